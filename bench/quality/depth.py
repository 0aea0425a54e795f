"""The detail that seams double, lose or fade in the simulated room."""

from functools import cache, partial

import cv2  # type: ignore
import numpy as np

from quality import room
from quality.common import Levels, Report
from quality.detail import Truth, marked
from quality.parallax_rigs import MATCHING, imported_keys
from quality.project import kept, save, with_keys

NEAREST = (0.7, 0.5)  # metres. Only the first has the bound.
BOUND = 0.2  # of the plain feather's
CLEAN = 0.04  # the most that a picture without faults may score
FRAMES = (3, 6, 9)  # while two people cross seams
VIEWPOINTS = np.linspace(0, 1, 13)
ANTIALIAS = "antialias = true;"
BLENDS = {
    "feather": "",
    "multiband": 'blend = { mode = "multiband"; };',
    "cut": 'blend = { mode = "cut"; };',
    "dynamic": 'blend = { seams = "dynamic"; };',
}
CASES = {f"{rig}-{nearest}m": (rig, nearest) for nearest in NEAREST for rig in room.FIELDS}


def squeezed(strips: Levels) -> Levels:
    """By up to a fifth, as a warp that is smooth and right might do."""
    rows, columns = np.indices(strips.shape[2:], np.float32)
    columns += 2.5 * np.tanh((columns - room.COLUMNS / 2) / 10)
    moved = [[cv2.remap(strip, columns, rows, cv2.INTER_CUBIC) for strip in row] for row in strips]
    return np.array(moved)


def coincident(report: Report, rig: str) -> Levels:
    """The plain feather's score without parallax."""
    videos = room.record(report, rig, room.INFINITE, 1)
    (strips,) = room.stitched(report, room.ring(report.folder, rig, ""), [0], *videos)
    (views,) = room.true_strips(report, room.INFINITE, 0.5, [0])
    return np.array([np.sum(Truth([views[i]], 0).wrong(strip)) for i, strip in enumerate(strips)])


class Case:
    """A rig in the room. A stitch is held against views with the same antialiasing as its own."""

    def __init__(self, report: Report, name: str, antialias: bool) -> None:
        self.report, self.name, self.antialias = report, name, antialias
        self.rig, self.nearest = CASES[name]
        self.scene = f"room={self.nearest}"
        views = np.array([self.true_strips(share) for share in VIEWPOINTS])
        disparity = room.SCALE * room.BASELINE / self.nearest
        self.truths = {
            (frame, seam): Truth(list(views[:, frame, seam]), disparity)
            for frame, seam in np.ndindex(*views.shape[1:3])
        }
        self.plain = self.unmatched("feather")

    def true_strips(self, share: float) -> Levels:
        return room.true_strips(self.report, self.scene, share, FRAMES, self.antialias)

    def stitch(self, keys: str, radius: float = 0) -> Levels:
        videos = room.record(self.report, self.rig, self.scene, FRAMES[-1] + 1)
        config = room.ring(self.report.folder, self.rig, keys, radius)
        return room.stitched(self.report, config, FRAMES, *videos)

    def score(self, way: str, strips: Levels) -> Levels:
        """At each seam. Saves the middle frame's strips, above the same with their faults."""
        found = {place: truth.wrong(strips[place]) for place, truth in self.truths.items()}
        middle = [(len(FRAMES) // 2, seam) for seam in range(len(room.SEAMS))]
        sheet = [
            np.hstack([marked(strips[at], *(shown * part for part in found[at])) for at in middle])
            for shown in (0, 1)
        ]
        save(self.report.folder / f"{self.name}-{way}.png", np.vstack(sheet))
        amounts = np.array([np.sum(parts) for parts in found.values()], np.float32)
        return np.asarray(amounts.reshape(len(FRAMES), -1).mean(0))

    def unmatched(self, blend: str) -> Levels:
        way = f"plain-{blend}{'-antialiased' * self.antialias}"
        keys = f"{BLENDS[blend]}\n{ANTIALIAS * self.antialias}"
        path = self.report.inputs / f"{self.name}-{way}.npy"
        kept(path, lambda to: np.save(to, self.score(way, self.stitch(keys))))
        return np.asarray(np.load(path))

    def compare(self, what: str, amounts: Levels, bound: float | None = None) -> None:
        ratio, beside = float(amounts.sum() / self.plain.sum()), room.by_seam(amounts / self.plain)
        self.report.figure(f"{self.name}: {what}", ratio, at_most=bound, beside=beside)

    def validate(self) -> None:
        between = self.true_strips(VIEWPOINTS[4:6].mean())
        self.compare("a true view from another place", self.score("true", between), CLEAN)
        self.compare("that view, squeezed", self.score("squeezed", squeezed(between)), CLEAN)
        self.compare("cameras in one place", coincident(self.report, self.rig), CLEAN)
        for blend in list(BLENDS)[1:]:
            self.compare(f"plain {blend}", self.unmatched(blend))

    def measure(self, way: str, keys: str) -> None:
        bound = BOUND if self.nearest == NEAREST[0] else None
        self.compare(way, self.score(way, self.stitch(keys)), bound)
        placed = self.score(f"{way}-positions", self.stitch(keys, room.RADIUS))
        self.compare(f"{way}, with positions", placed, bound)


def measure(report: Report) -> None:
    ways = {way: f"{keys}\n{MATCHING}\n" for way, keys in BLENDS.items()}
    ways["imported"] = imported_keys(report.folder)
    for name in (name for name in CASES if name in (report.choice.rigs or CASES)):
        case_of = cache(partial(Case, report, name))
        if not report.choice.variants:
            case_of(False).validate()
        for way in (way for way in ways if way in (report.choice.variants or ways)):
            keys = with_keys(ways[way], "\n".join(report.choice.keys))
            case_of(ANTIALIAS in keys).measure(way, keys)
