#!/usr/bin/env python3
"""steer.py CONF: follows a spot of light with the config's first view, as a tracker would."""

import sys

import numpy as np

import stitchd

with stitchd.Stitcher(sys.argv[1] if len(sys.argv) > 1 else "rig.conf") as stitcher:
    view = next(iter(stitcher.views.values()))
    frames = [np.zeros((camera.height, camera.width, 3), np.uint8) for camera in stitcher.cameras]

    # Put the spot where a camera sees the view's upper left.
    camera, (x, y) = view.geometry().find_cameras([view.width / 4, view.height / 4])
    frames[int(camera)][int(y) - 2 : int(y) + 3, int(x) - 2 : int(x) + 3] = 255

    def find_spot() -> "tuple[float, float]":
        (picture,) = stitcher.stitch_outputs(frames, [view])
        rows, columns = np.nonzero(picture[..., 1] > 128)
        return float(columns.mean()), float(rows.mean())

    view.centre_on(find_spot(), zoom=2, speed=60)
    while view.moving:
        spot = find_spot()
        print(f"yaw {view.angles.yaw:.1f}: the spot is at {spot[0]:.0f}, {spot[1]:.0f}")
