"""The simulated room as a ring of four cameras records it, and strips along its seams."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import cv2  # type: ignore
import numpy as np
from job import BUILD, output_of

from quality.common import Levels, Report, sim_ring
from quality.detail import MARGIN
from quality.project import kept

WIDTH, HEIGHT = 1920, 960
SCALE = WIDTH / (2 * np.pi)  # pixels a radian
RADIUS = 0.04  # metres from the rig's middle to each camera
BASELINE = RADIUS * np.sqrt(2)
SEAMS = {"table": -90, "walker": 0, "plant": 90, "railing": 180}  # by their yaws
FIELDS = {
    "ring4-hd": 180,
    "wide-overlap": 240,
}  # of their lenses, which overlap by 11 and 45 degrees
INFINITE = "room=1000000,still"
ROWS = 640  # of a strip: 60 degrees up and down
COLUMNS = 2 * (128 + MARGIN)  # 24 degrees to either side


def by_seam(figures: Iterable[float]) -> str:
    return ", ".join(f"{seam} {figure:.2f}" for seam, figure in zip(SEAMS, figures, strict=True))


def strips_of(panorama: Levels) -> Levels:
    """For each seam, at the same scale everywhere, with the epipolar lines as rows."""
    across, along = np.meshgrid(
        *((np.arange(size) - (size - 1) / 2) / SCALE for size in (COLUMNS, ROWS))
    )
    longitude = np.arctan2(np.sin(across), np.cos(across) * np.cos(along))
    rows = np.arcsin(np.cos(across) * np.sin(along)) * SCALE + (HEIGHT - 1) / 2
    strips = []
    for yaw in SEAMS.values():
        columns = (longitude + np.radians(yaw)) * SCALE + (WIDTH - 1) / 2
        places = np.dstack([columns, rows]).astype(np.float32)
        strips.append(cv2.remap(panorama, places, None, cv2.INTER_CUBIC, None, cv2.BORDER_WRAP))
    return np.array(strips)


def stitched(report: Report, config: Path, frames: Sequence[int], *sources: Path) -> Levels:
    """The luma of those frames' strips."""
    lumas = report.frames(config, WIDTH, HEIGHT, frames[-1] + 1, *sources)[..., 1]
    return np.array([strips_of(lumas[frame].astype(np.float32)) for frame in frames])


def true_strips(
    report: Report, scene: str, share: float, frames: Sequence[int], antialias: bool = False
) -> Levels:
    """From a camera at each seam, `share` of the way from the left camera to the right."""
    cameras = []
    for yaw in SEAMS.values():
        sine, cosine = np.sin(np.radians(yaw)), np.cos(np.radians(yaw))
        ahead, right = BASELINE / 2, BASELINE * (share - 0.5)
        x, z = ahead * sine + right * cosine, ahead * cosine - right * sine
        cameras.append(
            f'{{ source = "sim:{scene}"; width = 800; height = 1360;'
            f' lens = {{ model = "fisheye"; hfov = 75; }};'
            f" pose = {{ yaw = {yaw}; x = {x:.6f}; z = {z:.6f}; }}; }}"
        )
    config = report.folder / "truth.conf"
    config.write_text(
        f"panorama = {{ width = {WIDTH}; height = {HEIGHT}; }};\n"
        f"antialias = {str(antialias).lower()};\n"
        f'blend = {{ mode = "cut"; }};\ncameras = ({", ".join(cameras)});\n'
    )
    path = report.inputs / f"truth-{scene}-{share:.3f}{'-antialiased' * antialias}.npy"
    return np.asarray(np.load(kept(path, lambda to: np.save(to, stitched(report, config, frames)))))


def ring(folder: Path, rig: str, keys: str, radius: float = 0, scene: str = "") -> Path:
    """Without a radius the config has no positions. All rigs have the same pixels a degree."""
    path, hfov = folder / "rig.conf", FIELDS[rig]
    sim_ring(path, [scene] * 4, camera_width=hfov * 32 // 3, hfov=hfov, radius=radius, rest=keys)
    path.write_text(path.read_text().replace(" lens =", ' matrix = "bt709"; lens ='))
    return path


def record(report: Report, rig: str, scene: str, count: int) -> list[Path]:
    """The cameras' videos."""

    def write(folder: Path) -> None:
        folder.mkdir()
        config = ring(folder, rig, "", RADIUS, scene)
        output_of(BUILD / "bench/simulate", config, folder, count)

    return sorted(kept(report.inputs / f"{rig}-{scene}-{count}", write).glob("*.y4m"))
