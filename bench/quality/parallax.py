"""match_parallax on real footage beside DIS flow: agreement, flicker and CPU time."""

import time
from pathlib import Path

import cv2  # type: ignore
import numpy as np
from job import Pixels, ours

from quality.common import Levels, Report
from quality.dis_flow import Baseline, extend, sample
from quality.overlap import Mask, Overlap, overlaps_of
from quality.parallax_rigs import FOOTAGE, MATCHING, geometry_of
from quality.project import kept, save, with_keys

WAYS = ("unwarped", "DIS", "ours")
GROUND = "surround4-paving"  # which need only come to no harm
ROUNDS = 3  # of timing. A shared core is slow for seconds on end, so the least counts.
STEADY = 3  # levels by which a camera's frames may differ along their motion, where flicker counts


def blur(picture: Levels, deviation: float) -> Levels:
    return np.asarray(cv2.GaussianBlur(picture, (0, 0), deviation))


def similarity(a: Levels, b: Levels) -> Levels:
    """Wang et al.'s SSIM at each pixel."""
    mean_a, mean_b, squares, product = (blur(p, 1.5) for p in (a, b, a * a + b * b, a * b))
    c1, c2 = (0.01 * 255) ** 2, (0.03 * 255) ** 2
    both, each = 2 * mean_a * mean_b, mean_a**2 + mean_b**2
    return np.asarray((both + c1) * (2 * product - both + c2) / (each + c1) / (squares - each + c2))


class Seam:
    """One overlap's pictures. Arrays are by side, then by frame."""

    def __init__(self, overlap: Overlap, plain: list[Pixels], matched: list[Pixels]) -> None:
        self.overlap, self.baseline = overlap, Baseline(overlap)
        sides = list(zip(overlap.cameras, overlap.seen, strict=True))
        self.plain = np.array([extend(overlap.cut(plain[camera]), seen) for camera, seen in sides])
        warped = np.empty_like(self.plain)
        usable: Mask = np.ones(self.plain.shape[1:4], bool)
        for frame in range(len(usable)):
            for side, places in enumerate(self.baseline.maps(*self.plain[:, frame])):
                # Ours samples the cameras once. Linear taps on top of that would blur the
                # baseline's pictures, and blurred pictures agree better.
                warped[side, frame] = sample(self.plain[side, frame], places, cv2.INTER_CUBIC)
                usable[frame] &= sample(overlap.seen[side].astype(np.uint8), places) > 0
        own = np.array([extend(overlap.cut(matched[camera]), seen) for camera, seen in sides])
        self.pictures = dict(zip(WAYS, (self.plain, warped, own), strict=True))
        usable &= cv2.erode(overlap.seen.all(0).astype(np.uint8), np.ones((5, 5))) > 0
        self.area = overlap.area * usable

    def lumas(self, way: str) -> Levels:
        """From 0 to 255, with the sides' mean brightness evened out, by the same gains for all."""
        means = [np.average(side[..., 0] - 16.0, weights=self.area) for side in self.plain]
        gains = (255 / 219 * np.mean(means) / np.array(means)).astype(np.float32)
        return np.asarray(
            (self.pictures[way][..., 0] - np.float32(16)) * gains[:, None, None, None]
        )

    def agreement(self, way: str) -> tuple[float, float, float]:
        """Sums of the squared difference, of SSIM and of the area."""
        left, right = self.lumas(way)
        ssim = np.array([similarity(*pair) for pair in zip(left, right, strict=True)])
        error = (left - right) ** 2
        return np.sum(self.area * error), np.sum(self.area * ssim), np.sum(self.area)

    def flicker(self) -> Levels:
        """Sums, for each way and then of the area, of how a camera's picture changes from frame to
        frame along the motion that the unwarped one has (the warping error of Lai et al.)."""
        lumas = np.array([self.lumas(way) for way in WAYS])
        sums = np.zeros(len(WAYS) + 1, np.float32)
        for side, frame in np.ndindex(2, len(self.area) - 1):
            before, after = (self.plain[side, frame + i, ..., 0].copy() for i in (0, 1))
            places = self.baseline.places + self.baseline.dis.calc(after, before, None)
            changes = [
                np.abs(blur(way[frame + 1] - sample(way[frame], places, cv2.INTER_CUBIC), 1))
                for way in lumas[:, side]
            ]
            steady = cv2.dilate(changes[0], np.ones((5, 5))) < STEADY
            area = self.area[frame : frame + 2].min(0) * self.overlap.weights[side] * steady
            sums += [*(np.sum(change * area) for change in changes), area.sum()]
        return sums

    def baseline_ms(self, frame: int) -> float:
        pictures = self.plain[:, frame % len(self.area)]
        start = time.process_time()
        for picture, places in zip(pictures, self.baseline.maps(*pictures), strict=True):
            sample(picture, places)
        return 1000 * (time.process_time() - start)

    def blends(self, frame: int) -> Levels:
        """The ways side by side, in R, G and B."""
        weights = self.overlap.weights[..., None]
        yuv = np.hstack([(self.pictures[way][:, frame] * weights).sum(0) for way in WAYS])
        yuv += np.tile(1 - weights.sum(0), (1, len(WAYS), 1)) * (16, 128, 128)
        y, u, v = np.moveaxis((yuv - (16, 128, 128)) * 255 / (219, 224, 224), -1, 0)
        return np.dstack([y + 1.5748 * v, y - 0.1873 * u - 0.4681 * v, y + 1.8556 * u])


def compare_pictures(report: Report, name: str, seams: list[Seam]) -> None:
    psnr, ssim, each = {}, {}, {}
    for way in WAYS:
        errors, similarities, areas = np.array([seam.agreement(way) for seam in seams]).T
        psnr[way] = 10 * np.log10(255**2 * areas.sum() / errors.sum())
        ssim[way] = similarities.sum() / areas.sum()
        each[way] = " ".join(f"{value:.1f}" for value in 10 * np.log10(255**2 * areas / errors))

    def others(figures: dict[str, float], digits: int) -> str:
        return ", ".join(f"{way} {figures[way]:.{digits}f}" for way in WAYS[:2])

    bound = psnr["unwarped"] if name == GROUND else psnr["DIS"] - 1
    report.figure(f"{name}: PSNR", psnr["ours"], "dB", at_least=bound, beside=others(psnr, 2))
    if len(seams) > 1:
        print("  at each seam:", "; ".join(f"{way} {each[way]}" for way in WAYS))
    report.figure(f"{name}: SSIM", ssim["ours"], at_least=ssim["unwarped"], beside=others(ssim, 3))
    if FOOTAGE[name].frames > 1:
        *sums, area = np.sum([seam.flicker() for seam in seams], 0)
        flicker = dict(zip(WAYS, np.array(sums) / area, strict=True))
        mine, bound, beside = flicker["ours"], flicker["DIS"], others(flicker, 3)
        report.figure(f"{name}: flicker", mine, "levels", at_most=bound, beside=beside)


def compare_times(report: Report, name: str, seams: list[Seam], configs: list[Path]) -> None:
    options = ("--backend", "cpu", "--threads", 1, "--seconds", 0.2)
    rounds = [
        [ours(config, *options)["stitch_least_ms"] for config in configs]
        + [min(seam.baseline_ms(3 * turn + i) for i in range(3)) for seam in seams]
        for turn in range(ROUNDS)
    ]
    plain, matched, *flows = np.min(rounds, 0)
    beside = f"{matched - plain:.2f} ms on top of {plain:.2f}, DIS {sum(flows):.1f} ms"
    share, bound = (matched - plain) / sum(flows), None if name == GROUND else 0.2
    report.figure(f"{name}: CPU time over DIS's", share, at_most=bound, beside=beside)


def measure_set(report: Report, name: str) -> None:
    footage, plain = FOOTAGE[name], report.inputs / name / "rig.conf"
    geometry = geometry_of(name, plain.parent)
    matched = report.folder / f"{name}.conf"
    matched.write_text(with_keys(geometry, "\n".join([MATCHING, *report.choice.keys])))
    overlaps, width, height = overlaps_of(report, footage, plain)

    def views(config: Path) -> list[Pixels]:
        options = ("--start", footage.start, "--view", "camera", "--camera")
        return [
            report.frames(config, width, height, footage.frames, *options, camera)
            for camera in range(footage.cameras)
        ]

    unwarped = list(
        np.load(kept(plain.with_name("views.npy"), lambda to: np.save(to, views(plain))))
    )
    warped = views(matched)
    seams = [Seam(overlap, unwarped, warped) for overlap in overlaps]
    compare_pictures(report, name, seams)
    for frame, (number, seam) in ((f, s) for f in range(footage.frames) for s in enumerate(seams)):
        save(report.folder / f"{name}-{number}-{frame:02}.png", seam.blends(frame))
    if report.choice.is_timed:
        compare_times(report, name, seams, [plain, matched])


def measure(report: Report) -> None:
    cv2.setNumThreads(1)
    for name in FOOTAGE:
        if name in report.choice.rigs or not report.choice.rigs:
            measure_set(report, name)
