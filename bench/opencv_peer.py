"""OpenCV on one thread: cached fixed-point maps, YUV throughout, and blending only in overlaps.

The frames lie one below the other in a single array, so one remap serves every camera. Chroma is
remapped in place as four channels, because remap has vector code for one or four but not for two.
"""

import statistics
import time
from typing import Any

import numpy as np
from job import NO_CAMERA, WHOLE_WEIGHT, Job, Pixels, Unavailable
from numpy.typing import NDArray

try:
    import cv2  # type: ignore
except ImportError:
    cv2 = None

ROTATED_BYTES = 384 << 20
SECONDS = 2
OVERLAP_COLUMNS = 256  # the overlaps' pairs of pixels are gathered into a picture this wide


class Remap:
    def __init__(self, positions: NDArray[np.float32]) -> None:
        halved = np.ascontiguousarray(positions[:, ::2] * np.array([0.5, 1], np.float32))
        self.luma_maps = cv2.convertMaps(positions, None, cv2.CV_16SC2)
        self.chroma_maps = cv2.convertMaps(halved, None, cv2.CV_16SC2)
        self.luma = np.empty(positions.shape[:2], np.uint8)
        self.pairs = np.empty((*halved.shape[:2], 4), np.uint8)

    def apply(self, frames: Pixels, luma: Pixels) -> Pixels:
        pairs = frames.reshape(len(frames), -1, 4)
        cv2.remap(luma, *self.luma_maps, cv2.INTER_LINEAR, self.luma, borderValue=16)
        cv2.remap(pairs, *self.chroma_maps, cv2.INTER_LINEAR, self.pairs, borderValue=(128,) * 4)
        cv2.insertChannel(self.luma, self.pairs.reshape(*self.luma.shape, 2), 1)
        return self.pairs


class Stitcher:
    def __init__(self, job: Job, stack_shape: tuple[int, ...]) -> None:
        cameras = job.array("choices.bin", np.uint8)
        weights = job.array("choices.bin", np.uint16)[..., 1].reshape(-1, 2) / WHOLE_WEIGHT
        tops = np.full(NO_CAMERA + 1, -8, np.float32)
        tops[: len(job.cameras)] = np.cumsum([0] + [each.height for each in job.cameras[:-1]])
        first, second = (job.array(name, np.float32) for name in ("first.map", "second.map"))
        first[..., 1] += tops[cameras[..., 0]]
        second[..., 1] += tops[cameras[..., 1]]

        blended = np.flatnonzero(weights.any(axis=1))
        rows = len(blended) // OVERLAP_COLUMNS + 1
        self.blended = np.resize(blended, (rows, OVERLAP_COLUMNS))
        self.first = Remap(first)
        self.second = Remap(second.reshape(-1, 4)[self.blended].reshape(rows, -1, 2))
        self.weights = weights[self.blended][..., [0, 0, 0, 1]].astype(np.float32).reshape(rows, -1)
        self.remainders = 1 - self.weights
        self.luma, self.unused = np.empty((2, *stack_shape[:2]), np.uint8)

    def stitch(self, frames: Pixels) -> Pixels:
        cv2.split(frames, [self.unused, self.luma])  # faster than extracting one channel
        panorama = self.first.apply(frames, self.luma)
        words: NDArray[Any] = panorama.view(np.uint32).reshape(-1)
        under = words.take(self.blended).view(np.uint8)
        over = self.second.apply(frames, self.luma).reshape(under.shape)
        words[self.blended] = cv2.blendLinear(under, over, self.remainders, self.weights).view(
            np.uint32
        )
        return panorama


def stack_frames(job: Job) -> Pixels:
    widest = max(camera.width for camera in job.cameras)
    if widest >= 2**14 or sum(camera.height for camera in job.cameras) >= 2**15 - 1:
        raise Unavailable("the cameras together exceed what remap can address")
    frames = [np.fromfile(each.path, np.uint8).reshape(each.height, -1, 2) for each in job.cameras]
    return np.vstack([np.pad(f, ((0, 0), (0, widest - f.shape[1]), (0, 0))) for f in frames])


def measure(job: Job) -> tuple[str, float]:
    """Returns the version and the median CPU time of a frame in ms, and writes opencv.uyvy."""
    if cv2 is None:
        raise Unavailable("Python has no cv2")
    cv2.setNumThreads(1)
    stack = stack_frames(job)
    sets = [stack.copy() for _ in range(min(ROTATED_BYTES // stack.nbytes + 1, 64))]
    stitcher = Stitcher(job, stack.shape)
    seconds: list[float] = []
    while len(seconds) < 10 or sum(seconds) < SECONDS:
        start = time.thread_time()
        panorama = stitcher.stitch(sets[len(seconds) % len(sets)])
        seconds.append(time.thread_time() - start)
    panorama.tofile(job.folder / "opencv.uyvy")
    return cv2.__version__, 1000 * statistics.median(seconds)
