"""The baseline for match_parallax: OpenCV's DIS flow at its medium preset, and a remap."""

import cv2  # type: ignore
import numpy as np
from job import Pixels

from quality.common import Levels
from quality.overlap import Mask, Overlap


def distance_to(pixels: Mask) -> Levels:
    return np.asarray(cv2.distanceTransform((~pixels).astype(np.uint8), cv2.DIST_L2, 5)).clip(
        0, 1e4
    )


def extend(pictures: Pixels, seen: Mask) -> Pixels:
    """Repeats the nearest pixel where there is none, so that the flow meets no black edge."""
    _, labels = cv2.distanceTransformWithLabels(
        (~seen).astype(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
    )
    rows, columns = np.nonzero(seen)
    return np.ascontiguousarray(pictures[:, rows[labels - 1], columns[labels - 1]])


class Baseline:
    """One flow a frame, from the left picture to the right. The viewpoint passes evenly from one
    camera to the other as ours does: over twice the feather, or the overlap if that is narrower.
    So both stretch a near thing alike, and neither's change of speed counts as more flicker."""

    def __init__(self, overlap: Overlap) -> None:
        left, right = overlap.seen
        from_left, from_right = distance_to(left & ~right), distance_to(right & ~left)
        is_right = overlap.weights[1] > overlap.weights[0]
        from_seam = distance_to(left & ~is_right) - distance_to(is_right)
        slope = np.median(np.hypot(*np.gradient(overlap.weights[1]))[overlap.area > 0])
        within = from_left / (from_left + from_right)
        banded = (0.5 + from_seam * slope / 2).clip(0, 1)
        share = np.where(is_right, np.maximum(within, banded), np.minimum(within, banded))
        self.share = np.dstack([share.astype(np.float32)] * 2)
        self.places = np.moveaxis(np.indices(left.shape, np.float32)[::-1], 0, -1).copy()
        self.dis = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)

    def maps(self, left: Pixels, right: Pixels) -> tuple[Levels, Levels]:
        """Where to sample each picture."""
        flow = self.dis.calc(cv2.extractChannel(left, 0), cv2.extractChannel(right, 0), None)
        # The flow is known at the left picture's pixels, so it is looked up where they come from.
        guess = cv2.subtract(self.places, cv2.multiply(self.share, flow))
        flow = cv2.remap(flow, guess, None, cv2.INTER_NEAREST, None, cv2.BORDER_REPLICATE)
        first = cv2.subtract(self.places, cv2.multiply(self.share, flow))
        return first, cv2.add(first, flow)


def sample(picture: Pixels, places: Levels, taps: int = cv2.INTER_LINEAR) -> Pixels:
    return np.asarray(cv2.remap(picture, places, None, taps, None, cv2.BORDER_REPLICATE))
