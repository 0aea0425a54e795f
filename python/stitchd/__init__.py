"""Stitches the frames of a camera rig into panoramas, with libstitch.

with stitchd.Stitcher("rig.conf") as stitcher:
    panorama = stitcher.stitch([bgr0, bgr1])
"""

from ._geometry import Geometry
from ._library import Error, InvalidError, library_version
from ._stitcher import Camera, Stitcher
from ._view import Angles, Limits, Output, View

__all__ = [
    "Angles",
    "Camera",
    "Error",
    "Geometry",
    "InvalidError",
    "Limits",
    "Output",
    "Stitcher",
    "View",
    "library_version",
]
