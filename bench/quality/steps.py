"""The step across the seams of real rigs, against nona with enblend at the same geometry."""

import re
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2  # type: ignore
import numpy as np
from job import Pixels

from quality.common import Levels, Report
from quality.project import (
    Project,
    chosen_rigs,
    load,
    quietly,
    save,
    without_photometry,
    write_project,
)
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

WIDEST = 1920
REACH, WIDE_REACH = 8, 24  # pixels
CROP, ZOOM, CROPS = 160, 3, 3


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


@dataclass
class Outcome:
    picture: Pixels
    found: dict[int, list[Stretch]]  # by reach

    @classmethod
    def of(cls, canvas: Canvas, tool: Stitched) -> "Outcome":
        found = {reach: stretches(canvas, tool, reach) for reach in (REACH, WIDE_REACH)}
        return cls(tool.picture.astype(np.uint8), found)


def hugins_outcome(project: Project) -> tuple[Canvas, Outcome]:
    """Each call differs: nona's dither is random, and enblend's seams follow it."""
    layers = project.layers()
    canvas = Canvas([layer[..., 3] > 0 for layer in layers], project.wraps, project.row_weights)
    return canvas, Outcome.of(canvas, run_enblend(project.report.folder, canvas, layers))


def median_step(runs: list[Outcome], reach: int) -> Numbers:
    return np.asarray(np.median([mean_step(run.found[reach]) for run in runs], axis=0))


def measure_project(project: Project, with_control: bool) -> tuple[float, float]:
    """Returns the step in brightness of the control, which is a plain cut, and enblend's."""
    report = project.report
    remembered = [
        project.remembered(f"steps{run}", partial(hugins_outcome, project))
        for run in range(report.choice.enblend_runs)
    ]
    canvas, runs = remembered[0][0], [outcome for _, outcome in remembered]
    theirs, their_wide = (median_step(runs, reach) for reach in (REACH, WIDE_REACH))
    save(report.folder / "enblend.png", runs[0].picture.astype(np.float32))

    outcomes = {}
    for variant, text in project.configs(("imported",)).items():
        ours = outcomes[variant] = Outcome.of(canvas, run_ours(report, canvas, variant, text))
        own, wide = (median_step([ours], reach) for reach in (REACH, WIDE_REACH))
        for i, what in enumerate(("brightness", "colour")):
            report.figure(
                f"{project.title}, {variant}: {what}",
                own[i],
                "levels",
                at_most=theirs[i],
                beside=f"over {2 * WIDE_REACH} pixels {wide[i]:.2f} to {their_wide[i]:.2f}",
            )
    outcomes["enblend"] = runs[0]

    control = 0.0, 0.0
    if with_control:
        imported = (report.folder / "rig.conf").read_text()
        bare = re.sub(r"(?m)^(match_\w+|blend) =.*", "", without_photometry(imported))
        cut = run_ours(report, canvas, "control", bare + 'blend = { mode = "cut"; };\n')
        outcomes["control"] = Outcome.of(canvas, cut)
        control = mean_step(outcomes["control"].found[REACH])
        report.figure("  brightness of a cut with no matching", control[0], "levels")
        report.figure("  its colour", control[1], "levels")

    pictures = [outcome.picture.astype(np.float32) for outcome in outcomes.values()]
    for name, outcome in outcomes.items():
        write_crops(report.folder / f"worst-of-{name}.png", pictures, outcome.found[REACH])
    return control[0], theirs[0]


def measure(report: Report) -> None:
    rigs, with_control = chosen_rigs(report), not report.choice.variants
    print("The bounds are enblend's. Crops show ours, enblend's and the cut, from left to right.")
    steps = []
    for rig in rigs:
        sound = write_project(report, rig, WIDEST, whole=False, spoilt=False)
        steps.append(measure_project(sound, with_control))
        measure_project(write_project(report, rig, WIDEST, whole=False, spoilt=True), False)
    if with_control:
        cut, enblend = np.sum(steps, axis=0)
        what = "The cut's step in brightness over enblend's"
        report.figure(what, cut / enblend, "times", at_least=None if report.choice.rigs else 2)
