"""How closely and how soon match_exposure brings simulated cameras together, and its flicker."""

from pathlib import Path

import cv2  # type: ignore
import numpy as np
from job import Pixels
from numpy.typing import NDArray

from quality.common import Report, rgb_of, sim_ring

# Neighbours are a stop apart, and 10% in red or blue.
FAULTS = ("ev=-0.5,red=1.1", "ev=0.5,blue=1.1", "ev=-0.5", "ev=0.5,red=1.1,blue=1.1")
SCENE = "vignette=0.3,still"
LENS = "vignetting = [-0.136, -0.012, 0];"  # that vignette, in coded values
MATCH = "match_exposure = true;"
WIDTH, HEIGHT, FPS = 480, 240, 30
FILM = 320, 240
FILM_HFOV = 110
STEP, SETTLED = 5, 2 * FPS  # frames: before the exposures part, and from then to the verdict

Series = NDArray[np.float64]


def differences(report: Report, config: Path, count: int = 1) -> Series:
    """For each frame, the mean difference over the worst overlap of neighbours: in luma, in chroma,
    and in R, G and B."""
    views = [
        report.frames(config, WIDTH, HEIGHT, count, "--view", "camera", "--camera", camera)
        for camera in range(len(FAULTS))
    ]

    def seen(view: Pixels) -> NDArray[np.bool_]:
        lit = (view[0, ..., 1] > 16).astype(np.uint8)
        return np.asarray(cv2.erode(lit, np.ones((5, 5), np.uint8)) > 0)

    def difference(a: Pixels, b: Pixels) -> Series:
        both = seen(a) & seen(b)
        rows = []
        for x, y in zip(a, b, strict=True):
            chroma, luma = np.abs(x[both].astype(float) - y[both]).mean(0)
            rgb = np.abs(rgb_of(x)[both].clip(0, 255) - rgb_of(y)[both].clip(0, 255)).mean()
            rows.append((luma, chroma, rgb))
        return np.array(rows)

    return np.asarray(np.max([difference(views[i - 1], views[i]) for i in range(len(views))], 0))


def report_difference(report: Report, what: str, figures: Series) -> None:
    report.figure(f"{what}: luma", figures[0], "levels", at_most=2)
    report.figure("  chroma", figures[1], "levels", at_most=2)
    report.figure("  R, G and B", figures[2], "levels")


def measure_ring(report: Report) -> None:
    def difference(options: list[str], lens: str, rest: str) -> Series:
        config = sim_ring(report.folder / "ring.conf", options, width=WIDTH, lens=lens, rest=rest)
        return np.asarray(differences(report, config)[0])

    faulty = [f"{fault},{SCENE}" for fault in FAULTS]
    report_difference(report, "ring4-hd, worst overlap", difference(faulty, LENS, MATCH))
    report.figure("  luma without matching", difference(faulty, LENS, "")[0], "levels", at_least=20)
    report.figure("  luma without lens.vignetting", difference(faulty, "", MATCH)[0], "levels")
    faultless = difference(["still"] * len(FAULTS), "", "")
    report.figure("  luma of faultless cameras", faultless[0], "levels")
    report.figure("  R, G and B of those", faultless[2], "levels")


def pinhole(source: str, yaw: int, lens: str = "") -> str:
    return (
        f'{{ source = "{source}"; width = {FILM[0]}; height = {FILM[1]}; pose = {{ yaw = {yaw}; }};'
        f' lens = {{ model = "pinhole"; hfov = {FILM_HFOV}; {lens} }};'
        ' matrix = "bt709"; range = "limited"; }'
    )


def photograph(report: Report, options: str, yaw: int) -> bytes:
    """A simulated pinhole's own picture, as a frame of a YUV4MPEG2 file."""
    config = report.folder / "photograph.conf"
    config.write_text(
        f'panorama = {{ projection = "rectilinear"; hfov = {FILM_HFOV}; width = {FILM[0]};'
        f" height = {FILM[1]}; rotate = {{ yaw = {-yaw}; }}; }};"
        f" cameras = ({pinhole('sim:' + options, yaw)});"
    )
    frame = report.frames(config, *FILM)[0]
    planes = frame[..., 1], frame[:, 0::2, 0], frame[:, 1::2, 0]
    return b"FRAME\n" + b"".join(plane.tobytes() for plane in planes)


def measure_settling(report: Report) -> None:
    """A render starts settled, so the faults begin a few frames into a film."""
    cameras = []
    for i, fault in enumerate(FAULTS):
        yaw, film = 90 * i - 135, report.folder / f"{i}.y4m"
        film.write_bytes(
            f"YUV4MPEG2 W{FILM[0]} H{FILM[1]} F{FPS}:1 Ip A1:1 C422\n".encode()
            + photograph(report, SCENE, yaw) * STEP
            + photograph(report, f"{fault},{SCENE}", yaw) * (SETTLED + 1)
        )
        cameras.append(pinhole(film.name, yaw, LENS))
    config = report.folder / "step.conf"
    config.write_text(
        f"panorama = {{ width = {WIDTH}; height = {HEIGHT}; }}; {MATCH}"
        f" cameras = ({', '.join(cameras)});"
    )
    after = differences(report, config, STEP + SETTLED + 1)[STEP:]
    luma = after[:, 0]
    report_difference(report, "Pinholes, 2 s after the faults begin", after[SETTLED])
    report.figure("  luma when they begin", luma[0], "levels", at_least=20)
    report.figure(
        "  within 2 levels after", (np.flatnonzero(luma > 2)[-1] + 1) / FPS, "s", at_most=2
    )


def measure_flicker(report: Report) -> None:
    def swing(rest: str) -> float:
        """Of the mean R, G or B of any camera's quarter of the panorama, once settled."""
        options = [f"{fault},{SCENE},noise=4" for fault in FAULTS]
        config = sim_ring(
            report.folder / "noise.conf",
            options,
            width=2 * WIDTH,
            camera_width=640,
            lens=LENS,
            rest=rest,
        )
        means = [
            rgb_of(frame).reshape(2 * HEIGHT, len(FAULTS), -1, 3).mean(0).mean(1, float)
            for frame in report.frames(config, 2 * WIDTH, 2 * HEIGHT, SETTLED + 10 * FPS)[SETTLED:]
        ]
        return float(np.ptp(np.array(means), axis=0).max())

    report.figure(
        "Flicker in 10 s of noise, from least to most", swing(MATCH), "levels", at_most=0.5
    )
    report.figure("  of the noise alone", swing(""), "levels")


def measure(report: Report) -> None:
    measure_ring(report)
    measure_settling(report)
    measure_flicker(report)
