"""What match_parallax does where it should do nothing: at infinity, and to a still scene."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2  # type: ignore
import numpy as np
from job import Pixels
from numpy.typing import NDArray

from quality import room
from quality.common import Levels, Report
from quality.parallax_rigs import MATCHING
from quality.project import kept, save, with_keys

CAMERA = (1080, 1920)
SETTLED = 4  # frames
FRAMES = 12
NEAR_SEAM = np.s_[..., room.COLUMNS // 2 - 32 : room.COLUMNS // 2 + 32]  # 6 degrees either way
UNCHANGED = 39.5  # dB, which is what noise of 4 levels does to the picture
PERIOD = 48  # of the ruler, in the camera's pixels
AMPLITUDE = 100

Phasors = NDArray[np.complex64]


def repainted(video: Path, name: str, paint: Callable[[Pixels, Pixels], None]) -> Path:
    """A copy of the video, after `paint` has changed its luma and its chroma."""

    def write(path: Path) -> None:
        data, pixels = np.fromfile(video, np.uint8), CAMERA[0] * CAMERA[1]
        mark, start = len("FRAME\n"), data[:200].tobytes().index(b"FRAME")
        for frame in data[start:].reshape(-1, mark + pixels * 3 // 2)[:, mark:]:
            paint(frame[:pixels].reshape(CAMERA), frame[pixels:].reshape(2, CAMERA[0] // 2, -1))
        data.tofile(path)

    return kept(video.parent / name / video.name, write)


def add_flare(luma: Pixels, _chroma: Pixels) -> None:
    """A veil, and a row of the aperture's reflections, in both of ring4-hd's overlaps."""
    rows, columns = np.indices(CAMERA, np.float32)
    from_edge = np.minimum(rows, CAMERA[0] - rows)
    light = 0.35 * np.exp(-(from_edge**2 + (columns - 800) ** 2) / 300**2)
    for column, radius in (700, 70), (950, 25), (1150, 45):
        light += 0.15 * ((radius - np.hypot(from_edge - 60, columns - column)) / 4).clip(0, 1)
    luma[:] = luma + light * (235 - luma.astype(np.float32))


def measure_infinity(report: Report, keys: str) -> None:
    def stitch(what: str, rig: str, videos: list[Path]) -> tuple[Levels, Levels]:
        plain, matched = (
            room.stitched(report, room.ring(report.folder, rig, lines), [SETTLED], *videos)[0]
            for lines in ("", keys)
        )
        sheet = np.vstack([np.hstack(list(s)) for s in (matched, 128 + 8 * (matched - plain))])
        save(report.folder / f"{rig}-{what}.png", np.dstack([sheet] * 3))
        return plain, matched

    def psnr(strips: Levels, wanted: Levels) -> Levels:
        """Of all seams, and then of each."""
        errors = ((strips - wanted)[NEAR_SEAM] ** 2).mean((1, 2)).clip(1e-4)
        return np.asarray(10 * np.log10(219**2 / np.append(errors.mean(), errors)))

    (truth,) = room.true_strips(report, room.INFINITE, 0.5, [0])
    for rig, what, faults, count in (
        ("ring4-hd", "clean", "", SETTLED + 1),
        ("wide-overlap", "clean", "", SETTLED + 1),
        ("ring4-hd", "noisy", ",noise=4", FRAMES),
    ):
        videos = room.record(report, rig, room.INFINITE + faults, count)
        before, after = (psnr(strips, truth) for strips in stitch(what, rig, videos))
        cost, *costs = before - after
        beside = f"from {before[0]:.1f} dB, {room.by_seam(costs)}"
        report.figure(f"{rig} at infinity, {what}: cost", cost, "dB", at_most=0.5, beside=beside)

    # These have no true picture, but nothing in them should move.
    clean, bright = (
        room.record(report, "ring4-hd", room.INFINITE + faults, SETTLED + 1)
        for faults in ("", ",ev=1")
    )
    flared = [repainted(video, "flare", add_flare) for video in clean[1::2]]
    for what, odd in ("a stop apart", bright[1::2]), ("with flare", flared):
        whole, *each = psnr(*stitch(what, "ring4-hd", [clean[0], odd[0], clean[2], odd[1]]))
        name = f"ring4-hd at infinity, {what}: PSNR to the plain"
        report.figure(name, whole, "dB", at_least=UNCHANGED, beside=room.by_seam(each))


def paint_ruler(axis: int, amplitude: complex, _luma: Pixels, chroma: Pixels) -> None:
    phase = np.indices(chroma.shape[1:])[axis] * 4 * np.pi / PERIOD
    chroma[0] = np.rint(128 + (amplitude * np.exp(1j * phase)).real)


def read_ruler(report: Report, config: Path, videos: list[Path], axis: int, count: int) -> Phasors:
    """Parallax is matched on Y and V. So U can carry a ruler, free of noise, whose phase in the
    panorama tells which place of a camera is shown. Of each two cameras, one has it. Its cosine and
    its sine take a stitch each."""

    def read(name: str, amplitude: complex) -> Levels:
        ruled = [
            repainted(video, "no-u", partial(paint_ruler, 0, 0))
            if i % 2
            else repainted(video, f"{name}{axis}", partial(paint_ruler, axis, amplitude))
            for i, video in enumerate(videos)
        ]
        frames = report.frames(config, room.WIDTH, room.HEIGHT, count, *ruled)[..., ::2, 0]
        return np.array(
            [room.strips_of(cv2.blur(u.repeat(2, 1) - np.float32(128), (3, 3))) for u in frames]
        )

    return np.asarray(read("cosine", AMPLITUDE) + 1j * read("sine", -1j * AMPLITUDE), np.complex64)


def measure_stillness(report: Report, keys: str, what: str, scene: str) -> None:
    videos = room.record(report, "ring4-hd", f"{scene},noise=4", FRAMES)
    squares, turned, warps = [], [], []
    for axis in 0, 1:
        config = room.ring(report.folder, "ring4-hd", "")
        (plain,) = read_ruler(report, config, videos, axis, 1)
        config.write_text(config.read_text().replace("fps =", "rotate = { yaw = 0.01875; }; fps ="))
        (moved,) = read_ruler(report, config, videos, axis, 1)
        ruler = read_ruler(report, room.ring(report.folder, "ring4-hd", keys), videos, axis, FRAMES)
        # In the middle of the blend, where both cameras are warped.
        blend = np.abs(np.abs(plain) / AMPLITUDE - 0.5) < 0.2
        slopes = [np.angle(plain * np.roll(plain, 2, way).conj()) / 2 for way in (1, 2)]
        pixels = blend / np.hypot(*slopes).clip(0.01)  # a radian of phase
        settled = ruler[SETTLED:]
        squares.append((np.angle(settled * settled.mean(0).conj()) * pixels) ** 2)
        warps.append((np.angle(settled.mean(0) * plain.conj()) * pixels) ** 2)
        turned.append((np.angle(moved * plain.conj()) * pixels)[:, 288:352] ** 2)

    known = np.sqrt(np.sum(turned) / blend[:, 288:352].sum())
    report.figure(f"{what}: a turn of 0.1 px reads as", known, "px", at_least=0.08, at_most=0.12)
    report.figure(f"{what}: is warped by", np.sqrt(np.sum(warps) / blend.sum()), "px")
    square = np.sum(squares, 0)
    seams = np.sqrt(square.mean(0).sum((1, 2)) / blend.sum((1, 2)))
    most = np.sqrt(np.percentile(square[:, blend], 99))
    beside = f"99% within {most:.2f}, {room.by_seam(seams)}"
    moves = np.sqrt(square[:, blend].mean())
    report.figure(f"{what}: moves by", moves, "px", at_most=0.1, beside=beside)
    save(report.folder / f"{what}.png", np.dstack([np.hstack(500 * np.sqrt(square.mean(0)))] * 3))


def measure(report: Report) -> None:
    keys = with_keys(f"{MATCHING}\n", "\n".join(report.choice.keys))
    measure_infinity(report, keys)
    measure_stillness(report, keys, "still room with noise", "room=0.7,still")
    measure_stillness(report, keys, "still room at infinity with noise", room.INFINITE)
