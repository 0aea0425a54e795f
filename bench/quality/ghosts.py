"""What the seams do to a near ball that crosses them."""

from pathlib import Path

import cv2  # type: ignore
import numpy as np
from job import Pixels
from numpy.typing import NDArray

from quality.common import Report, rgb_of, sim_ring
from quality.parallax_rigs import MATCHING

WIDTH, HEIGHT = 1920, 960
FRAMES = 60  # in which the ball goes from 30 degrees before the seam at yaw 0 to 30 after it
WINDOW = np.s_[:, HEIGHT // 2 - 60 : HEIGHT // 2 + 60, WIDTH // 2 - 220 : WIDTH // 2 + 220]
RADIUS = 0.05  # metres from the rig's middle to each camera
BALL = "still,near=1.5,near_yaw=-30"
# Of the ball's contrast: a share below this is not counted as a ghost.
FAINTEST = 0.1

Cover = NDArray[np.float32]


def cover_of(frames: Pixels, empty: Pixels) -> Cover:
    """How much of each pixel is ball, by its way from the empty scene towards magenta."""
    scene = rgb_of(empty)
    way = np.array([224, 32, 224], np.float32) - scene
    return np.asarray(np.sum((rgb_of(frames) - scene) * way, -1) / np.sum(way * way, -1))


def wrong_area(cover: Cover, views: list[Cover]) -> float:
    """The pixels a frame that differ from the whole ball as one camera's place sees it, taking the
    better camera in each frame. So a part that is cut away counts, as one that is doubled does."""
    kernel = np.ones((2, 2), np.uint8)  # leaves out the outline's own softness
    areas = [
        [
            cv2.morphologyEx(wrong.astype(np.uint8), cv2.MORPH_OPEN, kernel).sum()
            for wrong in np.abs(cover - view) > FAINTEST
        ]
        for view in views
    ]
    return float(np.mean(np.min(areas, axis=0)))


def whole_view(report: Report, yaw: float, ball: str) -> Path:
    """A camera in the place of the one at `yaw`, which sees the ball all the way."""
    x, z = RADIUS * np.sin(np.radians(yaw)), RADIUS * np.cos(np.radians(yaw))
    path = report.folder / "view.conf"
    path.write_text(
        f"version = 1; panorama = {{ width = {WIDTH}; height = {HEIGHT}; fps = 30; }};\n"
        f'cameras = ({{ source = "sim:{ball}"; width = 960; height = 320;'
        f' lens = {{ model = "fisheye"; hfov = 90; }};'
        f" pose = {{ x = {x:.6f}; z = {z:.6f}; }}; }});\n"
    )
    return path


def measure_crossing(report: Report, name: str, roll: float, size: float, roomy: bool) -> None:
    def window(config: Path, count: int = FRAMES) -> Pixels:
        return report.frames(config, WIDTH, HEIGHT, count)[WINDOW].copy()

    ball = f"{BALL},near_size={size}"
    empty = window(whole_view(report, 0, "still"), 1)
    views = [cover_of(window(whole_view(report, yaw, ball)), empty) for yaw in (-45, 45)]
    areas, strips = {}, []
    dynamic = 'blend = { seams = "dynamic"; };'
    for what, rest in (
        ("fixed feather", ""),
        ("fixed cut", 'blend = { mode = "cut"; };'),
        ("dynamic feather", dynamic),
        ("dynamic multiband", 'blend = { mode = "multiband"; seams = "dynamic"; };'),
        ("matched fixed feather", MATCHING),
        ("matched dynamic feather", MATCHING + dynamic),
    ):
        config = sim_ring(
            report.folder / "rig.conf", [ball] * 4, roll=roll, radius=RADIUS, rest=rest
        )
        frames = window(config)
        areas[what] = wrong_area(cover_of(frames, empty), views)
        report.figure(f"{name}: wrong area, {what}", areas[what], "px")
        strips.append(np.vstack(list(rgb_of(frames[22:44:3]))))
    cv2.imwrite(str(report.folder / f"{name}.png"), np.hstack(strips)[..., ::-1].clip(0, 255))
    # Multiband spreads the coarse bands beyond a seam, so it needs room beside the ball.
    for what, bound in ("dynamic feather", 0.25), ("dynamic multiband", 0.25 if roomy else None):
        ratio = areas[what] / areas["fixed feather"]
        report.figure(f"{name}: {what} over fixed feather", ratio, at_most=bound)


def measure(report: Report) -> None:
    measure_crossing(report, "wide overlap", 0, 0.1875, True)
    measure_crossing(report, "ring4-hd, small ball", 90, 0.08, True)
    measure_crossing(report, "ring4-hd, large ball", 90, 0.1875, False)
