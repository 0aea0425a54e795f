"""Doubled, lost or faded detail: a seam's strip held against true views from between its cameras.

This is Simakov et al.'s bidirectional similarity. Each window of the strip should be in one of the
true views, and each window that all of those show should be in the strip. A window may be moved or
stretched along its rows, which are epipolar lines, so no way of warping is favoured."""

from collections.abc import Sequence

import cv2  # type: ignore
import numpy as np

from quality.common import Levels

WINDOW = 16  # pixels a side
STEP = 4  # columns from one window to the next
STRETCHES = np.geomspace(2 / 3, 3 / 2, 9)
NEAR = 3  # columns by which a window is moved to find it in a true view
MARGIN = 28  # columns at either side in which windows are only looked for
# What resampling alone leaves between two pictures: levels, and a share of the window's contrast.
FLOOR, CONTRAST_SHARE = 3, 0.15


def mismatch(picture: Levels, other: Levels, reach: int) -> Levels:
    """For each window, the root mean square difference from the likest within `reach` columns."""
    rows, columns = picture.shape[0] // WINDOW, picture.shape[1] - 2 * MARGIN
    slack = WINDOW // 2  # half pixels by which a stretch moves a window's end
    half_on = cv2.filter2D(other, -1, np.array([[-1, 9, 9, -1]]) / 16, anchor=(1, 0))
    errors = np.empty((4 * reach + 2 * slack + 1, rows, columns), np.float32)
    for i in range(len(errors)):
        whole, half = divmod(i - 2 * reach - slack, 2)
        moved = (other, half_on)[half][:, MARGIN + whole : MARGIN + whole + columns]
        difference = (picture[:, MARGIN:-MARGIN] - moved)[: rows * WINDOW]
        difference = difference.reshape(rows, WINDOW, columns)
        errors[i] = np.einsum("ijk,ijk->ik", difference, difference)

    def sums(stretch: float) -> Levels:
        shifts = (slack + round((2 * x + 1 - WINDOW) * (stretch - 1)) for x in range(WINDOW))
        parts = [
            errors[shift : shift + 4 * reach + 1, :, x : columns - WINDOW + x : STEP]
            for x, shift in enumerate(shifts)
        ]
        return np.asarray(sum(parts[1:], parts[0]).min(0))

    return np.asarray(np.sqrt(np.min([sums(stretch) for stretch in STRETCHES], 0)) / WINDOW)


def tolerance(picture: Levels) -> Levels:
    mean, square = (cv2.blur(p, (WINDOW, WINDOW), anchor=(0, 0)) for p in (picture, picture**2))
    variance = (square - mean**2)[: 1 - WINDOW : WINDOW, MARGIN : -MARGIN - WINDOW : STEP]
    return np.asarray(FLOOR + CONTRAST_SHARE * np.sqrt(variance.clip(0)))


class Truth:
    """`views` are from evenly spaced places, from one camera's to the other's, between which
    nothing moves by more than `disparity` pixels."""

    def __init__(self, views: Sequence[Levels], disparity: float) -> None:
        self.views, self.middle = views, views[len(views) // 2]
        self.far = int(disparity / 2) + 3
        ends = [mismatch(self.middle, views[end], self.far) for end in (0, -1)]
        self.tolerance = tolerance(self.middle)
        self.unoccluded = np.maximum(*ends) < self.tolerance

    def wrong(self, strip: Levels) -> tuple[Levels, Levels]:
        """The levels by which each window is beyond its tolerance: doubled or faded, and lost."""
        foreign = np.min([mismatch(strip, view, NEAR) for view in self.views], 0) - tolerance(strip)
        lost = (mismatch(self.middle, strip, self.far) - self.tolerance) * self.unoccluded
        return foreign.clip(0), lost.clip(0)


def marked(strip: Levels, foreign: Levels, lost: Levels) -> Levels:
    """The strip in R, G and B: red where it is doubled or faded, and blue where detail is lost."""
    picture = np.dstack([strip[:, MARGIN:-MARGIN]] * 3)
    for channel, windows in (0, foreign), (2, lost):
        area = (15 * windows).clip(0, 120).repeat(WINDOW, 0).repeat(STEP, 1)
        picture[: len(area), WINDOW // 2 :, channel][:, : area.shape[1]] += area
    return picture
