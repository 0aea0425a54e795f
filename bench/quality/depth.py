"""The detail that seams double, lose or fade in the simulated room."""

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
BLENDS = {
    "feather": "",
    "multiband": 'blend = { mode = "multiband"; };',
    "cut": 'blend = { mode = "cut"; };',
    "dynamic": 'blend = { seams = "dynamic"; };',
}
CASES = {f"{rig}-{nearest}m": (rig, nearest) for nearest in NEAREST for rig in room.FIELDS}


def squeezed(strips: Levels) -> Levels:
    """By up to a quarter, as a warp that is smooth and right might do."""
    rows, columns = np.indices(strips.shape[2:], np.float32)
    columns += 6 * np.tanh((columns - room.COLUMNS / 2) / 20)
    moved = [[cv2.remap(strip, columns, rows, cv2.INTER_CUBIC) for strip in row] for row in strips]
    return np.array(moved)


def coincident(report: Report, rig: str) -> float:
    """The plain feather's score without parallax."""
    videos = room.record(report, rig, room.INFINITE, 5)
    (strips,) = room.stitched(report, room.ring(report.folder, rig, ""), [0], *videos)
    (views,) = room.true_strips(report, room.INFINITE, 0.5, [0])
    return float(np.sum([Truth([views[i]], 0).wrong(strip) for i, strip in enumerate(strips)]))


def measure_case(report: Report, case: str) -> None:
    rig, nearest = CASES[case]
    scene, count = f"room={nearest}", FRAMES[-1] + 1
    views = np.array([room.true_strips(report, scene, share, FRAMES) for share in VIEWPOINTS])
    disparity = room.SCALE * room.BASELINE / nearest
    truths = {
        place: Truth(list(views[:, place[0], place[1]]), disparity)
        for place in np.ndindex(*views.shape[1:3])
    }

    def stitch(keys: str, radius: float = 0) -> Levels:
        videos = room.record(report, rig, scene, count)
        return room.stitched(report, room.ring(report.folder, rig, keys, radius), FRAMES, *videos)

    def score(name: str, strips: Levels) -> Levels:
        """At each seam."""
        found = {place: truth.wrong(strips[place]) for place, truth in truths.items()}
        middle = [(len(FRAMES) // 2, seam) for seam in range(len(room.SEAMS))]
        pictures = [marked(strips[place], *found[place]) for place in middle]
        unmarked = [marked(strips[place], *(0 * part for part in found[place])) for place in middle]
        sheet = np.vstack([np.hstack(unmarked), np.hstack(pictures)])
        save(report.folder / f"{case}-{name}.png", sheet)
        amounts = np.array([np.sum(parts) for parts in found.values()], np.float32)
        return np.asarray(amounts.reshape(len(FRAMES), -1).mean(0))

    def unmatched(name: str) -> Levels:
        path = report.inputs / f"{case}-plain-{name}.npy"
        kept(path, lambda to: np.save(to, score(f"plain-{name}", stitch(BLENDS[name]))))
        return np.asarray(np.load(path))

    def compare(what: str, amounts: Levels, bound: float | None = None) -> None:
        ratio = float(amounts.sum() / plain.sum())
        report.figure(f"{case}: {what}", ratio, at_most=bound, beside=room.by_seam(amounts / plain))

    plain = unmatched("feather")
    report.figure(f"{case}: wrong detail of the plain feather", float(plain.sum()), "levels")
    if not report.choice.variants:
        between = room.true_strips(report, scene, VIEWPOINTS[4:6].mean(), FRAMES)
        compare("a true view from another place", score("true", between), CLEAN)
        compare("that view, squeezed at the seam", score("squeezed", squeezed(between)), CLEAN)
        ratio = coincident(report, rig) / float(plain.sum())
        report.figure(f"{case}: cameras in one place", ratio, at_most=CLEAN)
        for name in list(BLENDS)[1:]:
            compare(f"plain {name}", unmatched(name))
    ways = {name: f"{keys}\n{MATCHING}\n" for name, keys in BLENDS.items()}
    for name, keys in (ways | {"imported": imported_keys(report.folder)}).items():
        if name in report.choice.variants or not report.choice.variants:
            keys = with_keys(keys, "\n".join(report.choice.keys))
            bound = BOUND if nearest == NEAREST[0] else None
            compare(name, score(name, stitch(keys)), bound)
            placed = score(f"{name}-positions", stitch(keys, room.RADIUS))
            compare(f"{name}, with positions", placed, bound)


def measure(report: Report) -> None:
    for case in CASES:
        if case in report.choice.rigs or not report.choice.rigs:
            measure_case(report, case)
