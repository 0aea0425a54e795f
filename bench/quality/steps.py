"""The step across the seams of real rigs, against nona with enblend at the same geometry."""

import re
import shutil
import tempfile
from pathlib import Path

import cv2  # type: ignore
import numpy as np
from job import BUILD, Pixels, Unavailable

from quality.common import Levels, Report, need_data
from quality.project import quietly, write_project
from quality.step_measure import (
    NOBODY,
    Canvas,
    Numbers,
    Owners,
    Stitched,
    Stretch,
    mean_step,
    stretches,
)

RIGS = (
    "ring4-lounge",
    "car6-road",
    "dualfisheye-library",
    "fisheye3-bridge",
    "gear360-ride-video",
    "video3-hall",
    "surround4-paving",
)
WIDEST = 1920
REACH, WIDE_REACH = 8, 24  # pixels
BEST = 'blend = { mode = "multiband"; seams = "dynamic"; };\n'
ENBLEND_RUNS = 5  # each on new layers: nona's dither is random, and enblend's seams follow it
CROP, ZOOM, CROPS = 160, 3, 3


def load(path: Path) -> Levels:
    return np.asarray(cv2.imread(str(path), cv2.IMREAD_COLOR)[..., ::-1], np.float32)


def save(path: Path, picture: Levels) -> None:
    cv2.imwrite(str(path), picture[..., ::-1].clip(0, 255).astype(np.uint8))


def run_nona(folder: Path) -> list[Pixels]:
    """Each camera's layer, in B, G, R and alpha."""
    quietly("nona", "-m", "TIFF_m", "-z", "NONE", "-o", "layer", "rig.pto", folder=folder)
    names = sorted(folder.glob("layer*.tif"))
    layers = [cv2.imread(str(name), cv2.IMREAD_UNCHANGED) for name in names]
    for name in names:
        name.unlink()
    return layers


def run_enblend(folder: Path, canvas: Canvas, layers: list[Pixels]) -> Stitched:
    def blend(pictures: list[Pixels], *options: str) -> Levels:
        names = [Path(scratch, f"{number}.png") for number in range(len(pictures))]
        for name, picture in zip(names, pictures, strict=True):
            cv2.imwrite(str(name), picture)
        wrap = ["--wrap=horizontal"] * canvas.wraps
        quietly("enblend", *wrap, *options, "-o", "out.png", *names, folder=Path(scratch))
        return load(Path(scratch, "out.png"))

    # Its seams show when it uses them again, with next to no blending, on one colour a camera.
    marks = np.array([np.eye(3)[n % 3] * (255 - 128 * (n // 3)) for n in range(len(layers))])
    flats = [layer.copy() for layer in layers]
    for flat, mark in zip(flats, marks, strict=True):
        flat[..., :3] = mark[::-1]
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        picture = blend(layers, "--save-masks")
        owners = owners_by_marks(canvas, blend(flats, "--load-masks", "--levels=1"), marks)
    return Stitched(picture, owners, [layer[..., 2::-1].astype(np.float32) for layer in layers])


def owners_by_marks(canvas: Canvas, picture: Levels, marks: Levels) -> Owners:
    """Each camera owns what is nearest to a patch of its own pure mark."""
    distances = []
    for seen, mark in zip(canvas.seen, marks, strict=True):
        pure = seen & (np.abs(picture - mark).max(axis=2) < 10)
        patches = cv2.morphologyEx(pure.astype(np.uint8), cv2.MORPH_OPEN, np.ones((5, 5)))
        distances.append(cv2.distanceTransform(1 - patches, cv2.DIST_L2, 5) + 1e6 * ~seen)
    return np.where(np.any(canvas.seen, axis=0), np.argmin(distances, axis=0), NOBODY)


def run_ours(report: Report, canvas: Canvas, name: str, text: str) -> Stitched:
    config = report.folder / f"{name}.conf"
    config.write_text(text)

    def view(*options: object) -> Levels:
        path = report.render(config, "-view.png", "--view", *options)
        picture = load(path)
        path.unlink()
        return picture

    numbers = range(len(canvas.seen))
    from_primary = np.abs((np.c_[numbers] * 137.5 - [0, 120, 240] + 180) % 360 - 180)
    tints = (0.4 * 255 * (2 - from_primary / 60).clip(0, 1)).astype(np.float32)
    tinted = view("tint")
    owners = owners_by_marks(
        canvas, tinted - tinted.mean(axis=2, keepdims=True), tints - tints.mean(axis=1)[:, None]
    )
    cameras = [view("camera", "--camera", number) for number in numbers]
    return Stitched(load(report.render(config, ".png")), owners, cameras)


def write_crops(path: Path, pictures: list[Levels], found: list[Stretch]) -> None:
    """A row for each of the worst stretches, and in it a column for each picture."""
    height, width = pictures[0].shape[:2]
    corners: list[tuple[int, int]] = []
    for each in sorted(found, key=lambda each: -(each.brightness + each.colour) * each.length):
        x = min(max(each.x - CROP // 2, 0), width - CROP)
        y = min(max(each.y - CROP // 2, 0), height - CROP)
        if all(max(abs(x - u), abs(y - v)) > CROP for u, v in corners):
            corners.append((x, y))
    rows = [
        np.hstack(
            [np.pad(p[y : y + CROP, x : x + CROP], ((1, 1), (1, 1), (0, 0))) for p in pictures]
        )
        for x, y in corners[:CROPS]
    ]
    save(path, np.vstack(rows).repeat(ZOOM, axis=0).repeat(ZOOM, axis=1))


def median_step(canvas: Canvas, runs: list[Stitched], reach: int) -> Numbers:
    return np.asarray(np.median([mean_step(stretches(canvas, run, reach)) for run in runs], axis=0))


def measure_rig(parent: Report, rig: str) -> tuple[float, float]:
    """Returns the step in brightness of a plain cut, and enblend's."""
    report = Report(parent.folder / rig, parent.backend, parent.missed)
    folder = report.folder
    folder.mkdir(exist_ok=True)
    wraps, row_weights = write_project(need_data(rig), folder, WIDEST)
    canvas = Canvas([layer[..., 3] > 0 for layer in run_nona(folder)], wraps, row_weights)
    runs = [run_enblend(folder, canvas, run_nona(folder)) for _ in range(ENBLEND_RUNS)]
    hugin = runs[0]
    save(folder / "enblend.png", hugin.picture)

    quietly(BUILD / "stitchctl", "import", "rig.pto", "-fo", "rig.conf", folder=folder)
    imported = (folder / "rig.conf").read_text()
    bare = re.sub(r"(gain|vignetting\w*) = \[[^]]*\];|match_exposure = true;", "", imported)
    ours = run_ours(report, canvas, "multiband", imported + BEST)
    cut = run_ours(report, canvas, "cut", bare + 'blend = { mode = "cut"; };\n')

    own, theirs, control = (median_step(canvas, tools, REACH) for tools in ([ours], runs, [cut]))
    wide = [median_step(canvas, tools, WIDE_REACH) for tools in ([ours], runs)]
    for i, what in enumerate(("brightness", "colour")):
        report.figure(f"{rig}: {what}", own[i], "levels", at_most=theirs[i])
        report.figure("  of a cut with no matching", control[i], "levels")
        report.figure(f"  over {2 * WIDE_REACH} pixels", wide[0][i], "levels")
        report.figure("    of enblend", wide[1][i], "levels")

    pictures = [tool.picture for tool in (ours, hugin, cut)]
    for name, tool in {"ours": ours, "enblend": hugin, "cut": cut}.items():
        write_crops(folder / f"worst-of-{name}.png", pictures, stretches(canvas, tool, REACH))
    return control[0], theirs[0]


def measure(report: Report) -> None:
    for program in ("nona", "enblend"):
        if not shutil.which(program):
            raise Unavailable(f"{program} is not installed")
    print("The bounds are enblend's. Crops show ours, enblend's and the cut, from left to right.")
    cut, enblend = np.sum([measure_rig(report, rig) for rig in RIGS], axis=0)
    report.figure("The cut's step in brightness over enblend's", cut / enblend, "times", at_least=2)
