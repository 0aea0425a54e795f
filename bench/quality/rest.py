"""Whether dynamic seams stay still in a still scene with noise."""

import re
from pathlib import Path

import cv2  # type: ignore
import numpy as np
from job import BUILD

from quality.common import Report, rgb_of, sim_ring
from quality.ghosts import RADIUS
from quality.project import quietly, with_keys, write_project

RIGS = ("ring4-lounge", "car6-road", "dualfisheye-library", "fisheye3-bridge", "video3-hall")
NOISE = 4  # levels
WIDTH, CAMERA_WIDTH = 960, 640
FRAMES, SETTLED = 210, 60
LINE = np.array([255, 240, 0], np.float32)  # as `--view seams` draws it


def measure_ball(report: Report) -> None:
    """A ball rests on a seam. The same noise is rendered with fixed seams too, and the pixels in
    which the two differ must be the same ones throughout."""
    options = ["still,noise=4,near=1.5,near_speed=0"] * 4
    runs = []
    for seams in ("fixed", "dynamic"):
        rest = f'blend = {{ seams = "{seams}"; }};'
        config = sim_ring(
            report.folder / "rig.conf",
            options,
            width=960,
            camera_width=960,
            roll=0,
            radius=RADIUS,
            rest=rest,
        )
        runs.append(report.frames(config, 960, 480, 150))
    # Where the weights differ, the noise does, in one frame or another of any ten.
    changed = (runs[0] != runs[1]).any(-1).reshape(15, 10, 480, 960).sum(1)
    plainly, at_all = changed >= 9, changed > 0
    strays = (plainly.any(0) & ~at_all.all(0)).sum()
    report.figure("a ball at rest: area that changes camera", plainly[0].sum(), "px", at_least=100)
    report.figure("a ball at rest: area that joins or leaves it in 5 s", strays, "px", at_most=0)


def freeze(picture: Path, path: Path, seed: int) -> Path:
    """Writes a video of one picture, with new noise in each frame."""
    still = cv2.imread(str(picture))
    scale = min(CAMERA_WIDTH / still.shape[1], 1)
    width, height = (2 * round(side * scale / 2) for side in still.shape[1::-1])
    small = cv2.resize(still, (width, height), interpolation=cv2.INTER_AREA)
    planes = cv2.cvtColor(small, cv2.COLOR_BGR2YUV_I420)
    random = np.random.default_rng(seed)
    with path.open("wb") as video:
        video.write(f"YUV4MPEG2 W{width} H{height} F30:1 Ip A1:1 C420\n".encode())
        for _ in range(FRAMES):
            noisy = np.rint(planes + NOISE * random.standard_normal(planes.shape, np.float32))
            video.write(b"FRAME\n" + noisy.clip(0, 255).astype(np.uint8).tobytes())
    return path


def measure_frozen(parent: Report, rig: str) -> None:
    """Real cameras disagree a little everywhere, so many routes are nearly as good as the best."""
    report = write_project(parent, rig, WIDTH, whole=False, spoilt=False).report
    quietly(BUILD / "stitchctl", "import", "rig.pto", "-fo", "rig.conf", folder=report.folder)
    config = report.folder / "rig.conf"
    config.write_text(with_keys(config.read_text(), 'blend = { seams = "dynamic"; };'))
    videos = [
        freeze(report.folder / name, report.folder / f"{seed}.y4m", seed)
        for seed, name in enumerate(re.findall(r'source = "(.*?)"', config.read_text()))
    ]
    height, width = cv2.imread(str(report.render(config, ".png"))).shape[:2]
    frames = report.frames(config, width, height, FRAMES, "--view", "seams", *videos)
    for video in videos:
        video.unlink()

    # A pixel beside a line shares its chroma, and with noise may pass for it in some frames.
    distances = np.array([np.abs(rgb_of(frame) - LINE).max(-1) for frame in frames[SETTLED:]])
    lines, clear = distances < 3, distances > 10 * NOISE
    moves = (lines[1:] & clear[:-1] | clear[1:] & lines[:-1]).any((1, 2)).sum()
    report.figure(f"{rig}: area of the seams' lines", lines[0].sum(), "px", at_least=100)
    report.figure(f"{rig}: times that they move in 5 s", moves, at_most=0)


def measure(report: Report) -> None:
    measure_ball(report)
    for rig in RIGS:
        measure_frozen(report, rig)
