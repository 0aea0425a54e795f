"""Rigs for the real footage with parallax, made as a user would: imported, or calibrated from a
rough guess. Their configs hold the geometry alone, so that a measure can add what it compares."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from job import BUILD

from quality.common import need_data
from quality.project import quietly

MATCHING = "match_parallax = true;"
PICTURE_KEYS = re.compile(r"^(?:antialias|match_\w+|blend) = (?:\{.*?\}|\w+);.*?\n", re.M | re.S)


def stitchctl(folder: Path, *words: object) -> str:
    """The config that a command writes."""
    quietly(BUILD / "stitchctl", *words, "-fo", "made.conf", folder=folder)
    return (folder / "made.conf").read_text()


def imported_keys(folder: Path) -> str:
    """The lines by which `import` chooses the picture."""
    images = "".join(f'i w64 h64 f3 v200 y{yaw} p0 r0 n"{yaw}.png"\n' for yaw in (0, 180))
    (folder / "any.pto").write_text(f"p f2 w128 h64 v360\n{images}")
    return "".join(PICTURE_KEYS.findall(stitchctl(folder, "import", "any.pto")))


def calibrated(folder: Path, panorama: str, cameras: list[str]) -> str:
    listed = ",\n".join(f"{{ {camera} }}" for camera in cameras)
    (folder / "rough.conf").write_text(f"panorama = {{ {panorama} }};\ncameras = (\n{listed}\n);\n")
    return stitchctl(folder, "calibrate", "rough.conf", "--fix-gains")


def for_each_camera(config: str, key: str, additions: list[str]) -> str:
    """Puts each addition after the next occurrence of `key`."""
    first, *others = config.split(key)
    return first + "".join(f"{key} {a}{rest}" for a, rest in zip(additions, others, strict=True))


def stereo_pair(
    folder: Path, cameras: list[dict[str, object]], sources: list[Path], overlap: int
) -> str:
    """From OpenCV's calibration, cropped to a left and a right part that share `overlap` pixels."""
    for name, camera in zip(("left", "right"), cameras, strict=True):
        (folder / f"{name}.json").write_text(json.dumps(camera))
    options = ("--source", f"left={sources[0]}", "--source", f"right={sources[1]}")
    config = stitchctl(folder, "import", "left.json", "right.json", *options)
    width, height, focal = (float(str(cameras[0][key])) for key in ("width", "height", "fx"))
    panorama = (
        f'panorama = {{ projection = "rectilinear"; width = {width // 2 * 2:.0f};'
        f" height = {height:.0f}; hfov = {2 * np.degrees(np.arctan(width / 2 / focal)):.4f}; }};\n"
    )
    config = re.sub(r"^panorama = .*?\};\n(?=\S|\n)", panorama, config, count=1, flags=re.M | re.S)
    crops = (f"right = {(width + overlap) // 2:.0f}", f"left = {(width - overlap) // 2:.0f}")
    return for_each_camera(config, "\n  {", [f"crop = {{ {crop}; }};" for crop in crops])


def doorway(data: Path, folder: Path) -> str:
    sockets = dict(json.loads((data / "calib.json").read_text())["cameraData"])
    to_right = sockets[1]["extrinsics"]
    poses = [
        (np.eye(3).tolist(), [0, 0, 0]),
        (to_right["rotationMatrix"], [to_right["translation"][axis] / 100 for axis in "xyz"]),
    ]
    cameras = []
    for socket, (rotation, translation) in zip((sockets[1], sockets[2]), poses, strict=True):
        (fx, _, cx), (_, fy, cy), _ = socket["intrinsicMatrix"]
        lens = {"fx": fx, "fy": fy, "cx": cx, "cy": cy, "D": socket["distortionCoeff"]}
        cameras.append({"width": 1280, "height": 800, "R": rotation, "T": translation} | lens)
    return stereo_pair(folder, cameras, [data / "left.mp4", data / "right.mp4"], 320)


def middlebury(data: Path, folder: Path) -> str:
    lens = {"fx": 994.978, "fy": 994.978, "cx": 370, "cy": 249.5, "D": [0] * 5}
    cameras: list[dict[str, object]] = [
        {"width": 741, "height": 500, "R": np.eye(3).tolist(), "T": [-x, 0, 0], **lens}
        for x in (0, 0.193)
    ]
    sources = [data / f"motorcycle_{side}.png" for side in ("left", "right")]
    return stereo_pair(folder, cameras, sources, 320)


def office(data: Path, folder: Path) -> str:
    cameras = [
        f'source = "{data / name}"; width = 640; height = 480;'
        f' lens = {{ model = "pinhole"; hfov = 60; }}; pose = {{ yaw = {yaw}; }};'
        for name, yaw in (("vid2.mp4", -28), ("vid1.mp4", 18))
    ]
    panorama = 'projection = "cylindrical"; width = 1024; height = 576; hfov = 130; fps = 24;'
    return calibrated(folder, panorama, cameras)


def theta(data: Path, folder: Path) -> str:
    cameras = [
        f'source = "{data / "theta1.m4v"}"; width = 1280; height = 720;'
        f' lens = {{ model = "fisheye"; fx = 181; cx = {x}; cy = 320; }};'
        f' crop = {{ shape = "circle"; left = {x - 310}; right = {x + 310};'
        f" top = 10; bottom = 630; }}; pose = {{ yaw = {yaw}; roll = {roll}; }};"
        for x, yaw, roll in ((320, 0, 90), (960, 180, -90))
    ]
    return calibrated(folder, "width = 1280; height = 640; fps = 29.97;", cameras)


def library(data: Path, folder: Path) -> str:
    return stitchctl(folder, "import", data / "rig.pto")


def car(data: Path, folder: Path) -> str:
    """With its three instants as numbered pictures, and the positions that the project lacks."""
    config = stitchctl(folder, "import", data / "rig.pto").replace("_0.jpg", "_%d.jpg")
    calibration = json.loads((data / "calibration.json").read_text())
    poses = dict(zip(calibration["names"], calibration["extrinsics"], strict=True))
    places = [poses[f"CAMERA_0{number}"]["translation"] for number in (1, 6, 8, 9, 7, 5)]
    metres = np.array([(-place["y"], -place["z"], place["x"]) for place in places])
    keys = [f"x = {x:.4f}; y = {y:.4f}; z = {z:.4f};" for x, y, z in metres - metres.mean(0)]
    return for_each_camera(config, "pose = {", keys)


def paving(data: Path, folder: Path) -> str:
    files = [data / f"{name}.yaml" for name in ("front", "right", "back", "left")]
    return stitchctl(folder, "import", *files, "--model", "fisheye", "--ground", "1200x1600")


@dataclass(frozen=True)
class Footage:
    make: Callable[[Path, Path], str]
    cameras: int  # from left to right
    is_ring: bool = False
    start: int = 0
    frames: int = 1

    def seams(self) -> list[tuple[int, int]]:
        return [(i, (i + 1) % self.cameras) for i in range(self.cameras - (not self.is_ring))]


FOOTAGE = {
    "doorway2-people-video": Footage(doorway, 2, start=240, frames=16),  # a man crosses the seam
    "middlebury-stereo": Footage(middlebury, 2),
    "office2-parallax-video": Footage(office, 2, frames=12),
    "theta-handheld-video": Footage(theta, 2, is_ring=True, frames=12),
    "dualfisheye-library": Footage(library, 2, is_ring=True),
    "car6-road": Footage(car, 6, is_ring=True, frames=3),
    "surround4-paving": Footage(paving, 4, is_ring=True),
}


def geometry_of(name: str, folder: Path) -> str:
    """The set's config, which is kept in `folder`."""
    path = folder / "rig.conf"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        config = PICTURE_KEYS.sub("", FOOTAGE[name].make(need_data(name), folder))
        path.write_text(re.sub(r" gain = [^;]*;", "", config))
    return path.read_text()
