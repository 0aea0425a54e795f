"""Rings of cameras to measure with."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

from job import BUILD

# Cameras, their width, and the panorama's.
STANDARD = {
    "ring4-hd": (4, 1920, 1920),
    "ring4-4k": (4, 1920, 3840),
    "ring6-8k": (6, 3840, 7680),
}


def yaws(count: int) -> list[float]:
    return [360 * (i + 0.5) / count - 180 for i in range(count)]


def ring(path: Path, count: int, camera_width: int, width: int, roll: int = 90) -> Path:
    cameras = ",\n".join(
        f'{{ source = "sim:"; width = {camera_width}; height = {camera_width * 9 // 16};'
        ' lens = { model = "fisheye"; hfov = 180; };'
        f" pose = {{ yaw = {yaw}; roll = {roll}; }}; }}"
        for yaw in yaws(count)
    )
    panorama = f"panorama = {{ width = {width}; height = {width // 2}; fps = 30; }};"
    path.write_text(f"version = 1;\n{panorama}\ncameras = (\n{cameras}\n);\n")
    return path


def standard(folder: Path, name: str, roll: int = 90) -> Path:
    return ring(folder / f"{name}.conf", *STANDARD[name], roll)


@dataclass(frozen=True)
class Project:
    """A ring as a Hugin project: of fisheyes on their sides round a sphere, or of upright pinholes
    round a cylinder."""

    count: int
    camera_width: int
    width: int
    has_pinholes: bool = False

    def imported(self, path: Path, variables: str = "") -> Path:
        """Has `stitchctl import` write @path. @variables are more of each image's."""
        height, projection = (self.width // 6, 1) if self.has_pinholes else (self.width // 2, 2)
        lens = "f0 v90 r0" if self.has_pinholes else "f3 v180 r90"
        size = f"w{self.camera_width} h{self.camera_width * 9 // 16}"
        project = path.with_suffix(".pto")
        project.write_text(
            f"p f{projection} w{self.width} h{height} v360\n"
            + "".join(
                f'i {size} {lens} y{yaw} p0 {variables} n"camera{i}.png"\n'
                for i, yaw in enumerate(yaws(self.count))
            )
        )
        command = [str(BUILD / "stitchctl"), "import", str(project), "--force", "-o", str(path)]
        result = subprocess.run(command, check=False, capture_output=True, text=True)
        if result.returncode:  # its warnings are that the pictures are not there
            raise SystemExit(f"stitchctl import failed: {result.stderr.strip()}")
        return path


PROJECTS = {name: Project(*shape) for name, shape in STANDARD.items()} | {
    "big4-hd": Project(4, 3840, 1920),
    # Other scales and lenses, which show up any tuning to the rigs above.
    "shrink-1.4": Project(4, 1920, 2688),
    "shrink-3": Project(4, 3840, 2560),
    "pinholes": Project(5, 1920, 3600, has_pinholes=True),
}
