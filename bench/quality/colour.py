"""What a stitch does to the colours of real rigs, against nona with enblend.

Pixels are classed by the cameras' own, uncorrected levels. Doing nothing scores well on most of
these figures, so they go together with the steps across the seams.
"""

from dataclasses import dataclass

import cv2  # type: ignore
import numpy as np
from job import Pixels

from quality.common import Levels, Report
from quality.project import (
    SPOILT_CAMERA,
    VARIANTS,
    Project,
    chosen_rigs,
    load,
    quietly,
    save,
    write_project,
)
from quality.step_measure import Mask

WIDTH = 1600
WELL_EXPOSED, WHITE, BURNT, CLIPPED = 225, 235, 245, 245  # levels
GREY_LUMA, GREY_CHROMA = (60, 220), 6
FEWEST_PIXELS = 200
MORE_BURNT, MOST_LOST, MORE_CAST = 0.2, 3.5, 0.5  # the bounds
MOST_CHANGE = 3.5
NO_PHOTOMETRY = "Eev=0,Er=1,Eb=1,Vb=0,Vc=0,Vd=0,Ra=0,Rb=0,Rc=0,Rd=0,Re=0"


@dataclass
class Scene:
    hugin: Pixels  # R, G and B
    exposed: Mask  # well, by every camera that sees it
    white: Mask  # to every camera that sees it
    grey: Mask  # to those, and in Hugin's picture
    whiteness: Pixels  # the weakest colour, in the camera where that is highest
    inner: Mask  # the spoilt camera's share, far from its seams, where it has not clipped
    others: Mask  # the same of the other cameras


def luma_and_chroma(rgb: Pixels) -> tuple[Levels, Levels]:
    coded = cv2.cvtColor(cv2.blur(rgb, (3, 3)), cv2.COLOR_RGB2YCrCb).astype(np.float32)
    return coded[..., 0], np.hypot(coded[..., 1] - 128, coded[..., 2] - 128)


def looks_grey(rgb: Pixels) -> Mask:
    luma, chroma = luma_and_chroma(rgb)
    return (GREY_LUMA[0] < luma) & (luma < GREY_LUMA[1]) & (chroma < GREY_CHROMA)


def without_rim(mask: Mask) -> Mask:
    return np.asarray(cv2.erode(mask.astype(np.uint8), np.ones((5, 5), np.uint8)) > 0)


def depth_in(mask: Mask, wraps: bool) -> Levels:
    """How far each pixel is from the nearest that is not in the mask."""
    margin = mask.shape[1] // 2 * wraps
    wide = np.pad(mask.astype(np.uint8), ((0, 0), (margin, margin)), "wrap")
    depth = cv2.distanceTransform(wide, cv2.DIST_L2, 5)
    return np.asarray(depth[:, margin : margin + mask.shape[1]])


def far_from_seams(seen: list[Mask], wraps: bool) -> list[Mask]:
    """Of each camera's share, what is at least half as far from the others' as any of it."""
    owners = np.argmax([depth_in(mask, wraps) for mask in seen], axis=0)
    found = []
    for camera, mask in enumerate(seen):
        depth = depth_in((owners == camera) | ~np.any(seen, axis=0), wraps) * without_rim(mask)
        found.append(depth > depth.max() / 2)
    return found


def survey(project: Project) -> Scene:
    folder = project.report.folder
    names = []
    for number, layer in enumerate(project.layers()):
        names.append(folder / f"blended{number}.png")
        cv2.imwrite(str(names[-1]), layer)
    quietly("enblend", *["-w"] * project.wraps, "-o", "hugin.png", *names, folder=folder)
    hugin = load(folder / "hugin.png").astype(np.uint8, order="C")
    for name in names:
        name.unlink()

    quietly("pto_var", f"--set={NO_PHOTOMETRY}", "-o", "plain.pto", "rig.pto", folder=folder)
    quietly("pano_modify", "--output-exposure=0", "-o", "plain.pto", "plain.pto", folder=folder)
    layers = project.layers("plain.pto")
    seen = [layer[..., 3] > 0 for layer in layers]
    cameras = [cv2.cvtColor(layer, cv2.COLOR_BGRA2RGB) for layer in layers]
    weakest = [camera.min(axis=2) for camera in cameras]
    strongest = [camera.max(axis=2) for camera in cameras]

    def to_all(verdicts: list[Mask]) -> Mask:
        dissent = np.any(np.array(seen) & ~np.array(verdicts), axis=0)
        return without_rim(np.any(seen, axis=0) & ~dissent)

    inner = [
        mask & without_rim(levels < CLIPPED)
        for mask, levels in zip(far_from_seams(seen, project.wraps), strongest, strict=True)
    ]
    return Scene(
        hugin=hugin,
        exposed=to_all([levels <= WELL_EXPOSED for levels in strongest]),
        white=to_all([levels >= WHITE for levels in weakest]),
        grey=to_all([looks_grey(camera) for camera in cameras]) & looks_grey(hugin),
        whiteness=np.max(weakest, axis=0),
        inner=inner.pop(SPOILT_CAMERA),
        others=np.asarray(np.any(inner, axis=0)),
    )


def faults(scene: Scene, picture: Pixels, truly_grey: Mask) -> list[float | None]:
    """Percent burnt, levels that whites lose, and the cast on the scene's greys and on the true
    ones; None where there are too few such pixels."""
    luma, chroma = luma_and_chroma(picture)
    lost = scene.whiteness[scene.white].astype(float) - picture[scene.white].min(axis=1)
    samples = 100 * (luma[scene.exposed] >= BURNT), lost.clip(0), chroma[scene.grey]
    return [
        float(values.mean()) if len(values) >= FEWEST_PIXELS else None
        for values in (*samples, chroma[truly_grey])
    ]


def report_faults(
    report: Report, title: str, scene: Scene, picture: Pixels, unspoilt: Scene
) -> None:
    """A tinted camera shows as grey what is not, so the unspoilt greys are judged too."""
    names = "burnt", "whites lose", "cast", "cast on true greys"
    greys = unspoilt.grey & (scene.hugin.max(axis=2) > GREY_LUMA[0])  # enblend can leave holes
    figures = (faults(scene, each, greys) for each in (picture, scene.hugin))
    rows = zip(names, *figures, (MORE_BURNT, None, MORE_CAST, MORE_CAST), strict=True)
    for name, ours, hugins, more in list(rows)[: 3 if scene is unspoilt else 4]:
        if ours is not None and hugins is not None:
            report.figure(
                f"{title}: {name}",
                ours,
                "%" if name == "burnt" else "levels",
                at_most=MOST_LOST if more is None else hugins + more,
                beside=f"Hugin {hugins:.2f}",
            )


def report_change(report: Report, title: str, scene: Scene, before: Pixels, after: Pixels) -> None:
    """How far the spoilt camera is from its unspoilt self: as it is, and apart from the gains by
    which the other cameras have changed too."""
    old, new = (cv2.blur(picture, (3, 3)).astype(np.float32) for picture in (before, after))
    shared = new[scene.others].mean(axis=0) / old[scene.others].mean(axis=0)
    whole, own = (np.abs(new[scene.inner] / by - old[scene.inner]).mean() for by in (1, shared))
    gains = "the others " + " ".join(f"x{gain:.2f}" for gain in shared)
    report.figure(f"{title}: from unspoilt", whole, "levels", at_most=MOST_CHANGE, beside=gains)
    report.figure(f"{title}: less the others'", own, "levels", at_most=MOST_CHANGE)


def render(project: Project, variant: str, text: str, scene: Scene) -> Pixels:
    config = project.report.folder / f"{variant}.conf"
    config.write_text(text)
    picture = load(project.report.render(config, ".png"))
    save(config.with_name(f"{variant}-above-hugin.png"), np.vstack([picture, scene.hugin]))
    return picture.astype(np.uint8, order="C")


def measure_rig(report: Report, rig: str) -> None:
    sound = write_project(report, rig, WIDTH, whole=True, spoilt=False)
    spoilt = write_project(report, rig, WIDTH, whole=True, spoilt=True)
    scene = sound.remembered("colour", lambda: survey(sound))
    spoilt_scene = spoilt.remembered("colour", lambda: survey(spoilt))
    spoilt_configs = spoilt.configs(VARIANTS)
    for variant, text in sound.configs(VARIANTS).items():
        before = render(sound, variant, text, scene)
        report_faults(report, f"{sound.title}, {variant}", scene, before, scene)
        if variant != "unmatched":
            after = render(spoilt, variant, spoilt_configs[variant], spoilt_scene)
            report_faults(report, f"{spoilt.title}, {variant}", spoilt_scene, after, scene)
            report_change(report, f"{spoilt.title}, {variant}", spoilt_scene, before, after)


def measure(report: Report) -> None:
    for rig in chosen_rigs(report):
        measure_rig(report, rig)
