"""What the measures share: the report, rigs as text, and rendering."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from job import BUILD, SOURCE, Pixels, Unavailable, output_of
from numpy.typing import NDArray

SHARED = Path(os.environ.get("STITCHD_SHARED", SOURCE.parent / "shared"))

Levels = NDArray[np.float32]


@dataclass
class Choice:
    """Which of the real rigs' figures to take. An empty list means the usual ones."""

    rigs: list[str] = field(default_factory=list)
    variants: list[str] = field(default_factory=list)
    keys: list[str] = field(default_factory=list)  # lines that replace the imported config's
    enblend_runs: int = 5
    is_timed: bool = True


@dataclass
class Report:
    folder: Path  # for this measure's configs and pictures
    backend: str
    missed: list[str] = field(default_factory=list)
    choice: Choice = field(default_factory=Choice)

    @property
    def inputs(self) -> Path:
        """For what the measures of parallax share, and keep for the next run."""
        return self.folder.parent / "inputs"

    def within(self, name: str) -> "Report":
        """The same report, with a subfolder for its files."""
        (self.folder / name).mkdir(exist_ok=True)
        return replace(self, folder=self.folder / name)

    def figure(
        self,
        what: str,
        value: float,
        unit: str = "",
        *,
        at_most: float | None = None,
        at_least: float | None = None,
        beside: str = "",
    ) -> None:
        """Prints a figure, and holds it to its bounds if it has any."""
        bounds = [f"at least {at_least:.3g}"] if at_least is not None else []
        bounds += [f"at most {at_most:.3g}"] if at_most is not None else []
        bounds += [beside] if beside else []
        met = (at_most is None or value <= at_most) and (at_least is None or value >= at_least)
        line = f"{what:<60}{value:9.3f} {unit:<7} {', '.join(bounds)}{'' if met else '  MISSED'}"
        print(line.rstrip(), flush=True)
        if not met:
            self.missed.append(what)

    def render(self, config: Path, suffix: str, *options: object) -> Path:
        """Runs `stitchctl render` into a file that is named after the config."""
        path = self.folder / (config.stem + suffix)
        command = (BUILD / "stitchctl", "render", config, "-o", path, "--backend", self.backend)
        output_of(*command, *options)
        return path

    def frames(
        self, config: Path, width: int, height: int, count: int = 1, *options: object
    ) -> Pixels:
        """The first panoramas, as UYVY: an array of frames, rows, pixels, and chroma then luma."""
        path = self.render(config, ".uyvy", "--frames", count, *options)
        frames = np.fromfile(path, np.uint8).reshape(-1, height, width, 2)
        path.unlink()
        return frames


def need_data(name: str) -> Path:
    if not (path := SHARED / "data" / name).exists():
        raise Unavailable(f"{path} is not here; set STITCHD_SHARED")
    return path


def sim_ring(
    path: Path,
    options: Sequence[str],
    *,
    width: int = 1920,
    camera_width: int = 1920,
    hfov: float = 180,
    roll: float = 90,
    radius: float = 0,
    lens: str = "",
    rest: str = "",
) -> Path:
    """A ring of simulated 16:9 fisheyes, one for each text of `sim:` options, `radius` metres from
    the middle. `lens` is more keys for each lens, and `rest` for the config. With four cameras the
    defaults are ring4-hd, whose seams lie at yaws of 0, 90, 180 and -90 degrees."""
    cameras = []
    for i, text in enumerate(options):
        yaw = 360 * (i + 0.5) / len(options) - 180
        x, z = radius * np.sin(np.radians(yaw)), radius * np.cos(np.radians(yaw))
        cameras.append(
            f'{{ source = "sim:{text}"; width = {camera_width}; height = {camera_width * 9 // 16};'
            f' lens = {{ model = "fisheye"; hfov = {hfov}; {lens} }};'
            f" pose = {{ yaw = {yaw}; roll = {roll}; x = {x:.6f}; z = {z:.6f}; }}; }}"
        )
    listed = ",\n".join(cameras)
    panorama = f"panorama = {{ width = {width}; height = {width // 2}; fps = 30; }};"
    path.write_text(f"version = 1;\n{panorama}\n{rest}\ncameras = (\n{listed}\n);\n")
    return path


def rgb_of(uyvy: Pixels) -> Levels:
    """R, G and B from 0 to 255, unclipped, of frames in BT.709 limited range."""
    y = (uyvy[..., 1].astype(np.float32) - 16) * (255 / 219)
    u, v = (
        (uyvy[..., i::2, 0].astype(np.float32).repeat(2, axis=-1) - 128) * (255 / 224)
        for i in (0, 1)
    )
    return np.stack([y + 1.5748 * v, y - 0.1873 * u - 0.4681 * v, y + 1.8556 * u], axis=-1)
