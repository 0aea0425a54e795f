"""What bench/prepare has written, and our own figures for the same rig."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

SOURCE = Path(__file__).resolve().parents[1]
BUILD = Path(os.environ.get("STITCHD_BUILD", SOURCE / "build"))
NO_CAMERA = 255
WHOLE_WEIGHT = 65535

Pixels = NDArray[np.uint8]


class Unavailable(Exception):
    """A peer cannot run here, or cannot stitch this rig."""


def output_of(*command: object) -> str:
    words = [str(word) for word in command]
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True).stdout


def compared(config: Path, *options: object) -> dict[str, Any]:
    """What `stitchctl bench` reports. Only the lack of a GPU is a reason to skip: a wrong panorama
    is a failure."""
    command = [BUILD / "stitchctl", "bench", config, "--json", *options]
    result = subprocess.run(list(map(str, command)), check=False, capture_output=True, text=True)
    if reason := result.stderr.partition("cannot stitch with CUDA: ")[2]:
        raise Unavailable(reason.strip())
    if result.returncode:
        raise SystemExit(f"stitchctl bench failed: {result.stderr.strip()}")
    return dict(json.loads(result.stdout))


def ours(config: Path, *options: object) -> dict[str, Any]:
    return compared(config, "--alone", *options)


@dataclass
class Camera:
    path: Path
    width: int
    height: int
    hfov: float  # 0 unless it is a plain fisheye
    yaw: float
    pitch: float
    roll: float


class Job:
    def __init__(self, config: Path, folder: Path) -> None:
        output_of(BUILD / "bench/prepare", config, folder)
        first, *rest = (line.split() for line in (folder / "rig.txt").read_text().splitlines())
        self.folder = folder
        self.width, self.height = int(first[0]), int(first[1])
        self.cameras = [
            Camera(folder / f"camera{i}.uyvy", int(words[0]), int(words[1]), *map(float, words[2:]))
            for i, words in enumerate(rest)
        ]

    def array(self, name: str, kind: Any) -> NDArray[Any]:
        """A file with some values of that kind for each pixel of the panorama."""
        return np.fromfile(self.folder / name, kind).reshape(self.height, self.width, -1)

    def error_of(self, name: str) -> float:
        """The mean difference in levels between a peer's panorama and the reference."""
        theirs = self.array(f"{name}.uyvy", np.uint8).astype(np.int16)
        return float(np.abs(theirs - self.array("panorama.uyvy", np.uint8)).mean())
