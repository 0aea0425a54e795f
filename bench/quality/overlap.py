"""Where two cameras of a real rig overlap, and how the plain feather blends them."""

import re
from dataclasses import dataclass
from pathlib import Path

import cv2  # type: ignore
import numpy as np
from job import Pixels
from numpy.typing import NDArray

from quality.common import Levels, Report
from quality.parallax_rigs import Footage
from quality.project import kept, load

Mask = NDArray[np.bool_]

LEAST_WEIGHT = 0.1  # of each camera, where their pictures are compared
BORDER = 8  # columns of context beyond the overlap


def coverage(report: Report, config: Path) -> Levels:
    """Of each camera: whether it sees each pixel, and its weight there. Both are found by stitching
    blank pictures."""
    sizes = re.findall(r"width = (\d+); height = (\d+);", config.read_text().split("cameras =")[1])

    def lit(camera: int, *options: object) -> Levels:
        paths = [report.folder / f"blank{i}.png" for i in range(len(sizes))]
        for i, (width, height) in enumerate(sizes):
            grey = np.full((int(height), int(width), 3), 160 * (i == camera), np.uint8)
            cv2.imwrite(str(paths[i]), grey)
        return load(report.render(config, ".png", *options, *paths))[..., 1]

    def write(path: Path) -> None:
        seen = [lit(i, "--view", "camera", "--camera", i) > 80 for i in range(len(sizes))]
        shares = np.array([lit(i) for i in range(len(sizes))])
        np.save(path, np.array([seen, shares / shares.sum(0).clip(1)], np.float32))

    return np.asarray(np.load(kept(config.with_name("coverage.npy"), write)))


@dataclass
class Overlap:
    cameras: tuple[int, int]  # left and right
    rows: slice
    columns: NDArray[np.int64]  # which may cross the wrap
    seen: Mask  # by each
    weights: Levels  # of each
    area: Levels  # of a pixel in the blend; 0 outside it

    def cut(self, panoramas: Pixels) -> Pixels:
        """Y, U and V of UYVY frames."""
        rows, pairs = panoramas[:, self.rows], self.columns // 2 * 2
        planes = rows[:, :, self.columns, 1], rows[:, :, pairs, 0], rows[:, :, pairs + 1, 0]
        return np.ascontiguousarray(np.stack(planes, -1))


def find_overlap(cameras: tuple[int, int], seen: Mask, weights: Levels, is_sphere: bool) -> Overlap:
    """As wide as the overlap is half way along the seam, or as the blend if that is wider. On a
    sphere that leaves out most of what is stretched round the poles."""
    height, width = seen.shape[1:]
    latitudes = (np.arange(height)[:, None] + 0.5 - height / 2) * 2 * np.pi / width * is_sphere
    both, blend = seen.all(0), weights.min(0) >= LEAST_WEIGHT
    columns = np.arange(width)
    if is_sphere:  # two cameras may meet twice
        turns = np.exp(2j * np.pi * columns / width)
        left, right = (
            round(np.angle(row @ turns) * width / 2 / np.pi) for row in weights[:, height // 2]
        )
        columns = (left + np.arange((right - left) % width)) % width
    middle = int(np.median(np.nonzero(blend[:, columns])[0]))
    wanted = both[middle] | (blend & (np.abs(latitudes) < np.radians(50))).any(0)
    first, last = np.flatnonzero(wanted[columns])[[0, -1]]
    columns = (columns[0] + np.arange(first - BORDER, last + 1 + BORDER)) % width
    top, bottom = np.flatnonzero(both[:, columns].any(1))[[0, -1]]
    rows = slice(top, bottom + 1)
    area = (blend * np.cos(latitudes)).astype(np.float32)
    parts = (np.ascontiguousarray(part[..., rows, columns]) for part in (seen, weights, area))
    return Overlap(cameras, rows, columns, *parts)


def overlaps_of(report: Report, footage: Footage, config: Path) -> tuple[list[Overlap], int, int]:
    """With the panorama's width and height."""
    seen, weights = coverage(report, config)
    is_sphere = footage.is_ring and '"ground"' not in config.read_text()
    overlaps = [
        find_overlap(pair, seen[list(pair)] > 0, weights[list(pair)], is_sphere)
        for pair in footage.seams()
    ]
    return overlaps, seen.shape[2], seen.shape[1]
