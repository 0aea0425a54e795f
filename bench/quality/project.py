"""A real rig as a Hugin project, from which every tool stitches it."""

import hashlib
import os
import pickle
import re
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

import cv2  # type: ignore
import numpy as np
from job import BUILD, Pixels, Unavailable

from quality.common import Levels, Report, need_data
from quality.step_measure import Numbers

RIGS = (
    "ring4-lounge",
    "car6-road",
    "dualfisheye-library",
    "fisheye3-bridge",
    "gear360-ride-video",
    "video3-hall",
    "surround4-paving",
)
BLENDS = ("feather", "multiband", "cut")
VARIANTS = ("imported", *BLENDS, "unmatched")
SPOILT_CAMERA = 1
SPOILT_LIGHT = 2 * np.array([1.1, 1, 0.9])  # on R, G and B

Result = TypeVar("Result")


def quietly(*command: object, folder: Path) -> None:
    words = [str(word) for word in command]
    result = subprocess.run(words, cwd=folder, capture_output=True, text=True, check=False)
    if result.returncode:
        raise RuntimeError(f"{' '.join(words)} failed: {result.stderr}")


def load(path: Path) -> Levels:
    return np.asarray(cv2.imread(str(path), cv2.IMREAD_COLOR)[..., ::-1], np.float32)


def save(path: Path, picture: Levels) -> None:
    cv2.imwrite(str(path), picture[..., ::-1].clip(0, 255).astype(np.uint8))


def chosen_rigs(report: Report) -> list[str]:
    for program in ("nona", "enblend"):
        if not shutil.which(program):
            raise Unavailable(f"{program} is not installed")
    return [rig for rig in RIGS if rig in report.choice.rigs or not report.choice.rigs]


def kept(path: Path, write: Callable[[Path], object]) -> Path:
    """Has `write` make the file unless it is there. Other runs never see it half written."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_stem(f"{path.stem}-{os.getpid()}")
        write(unfinished)
        unfinished.rename(path)
    return path


def with_keys(config: str, lines: str) -> str:
    """`lines` take the place of the top-level keys that they name."""
    for key in re.findall(r"(?m)^(\w+) *=", lines):
        config = re.sub(rf"(?m)^{key} *=.*\n", "", config)
    return f"{config}{lines}\n"


def without_photometry(config: str) -> str:
    return re.sub(r"(gain|vignetting\w*) = \[[^]]*\];", "", config)


def vary(imported: str, variant: str) -> str:
    """The imported config with another blend or without matching, and otherwise as it is."""
    if variant == "unmatched":
        return with_keys(imported, "match_exposure = false;")
    blend = "".join(re.findall(r"(?m)^blend *= *{(.*)};", imported))
    if variant in ("imported", *(re.findall(r'mode = "(\w+)"', blend) or ["feather"])):
        return imported
    others = re.sub(r" *(mode|width) = [^;]*;", "", blend)
    return with_keys(imported, f'blend = {{ mode = "{variant}";{others} }};')


@dataclass
class Project:
    report: Report  # whose folder is this project's own, and holds it as rig.pto
    cache: Path
    title: str
    wraps: bool
    row_weights: Numbers

    def remembered(self, name: str, compute: Callable[[], Result]) -> Result:
        """What Hugin's tools make of this project, which --keep saves from run to run."""
        digest = hashlib.sha256((self.report.folder / "rig.pto").read_bytes()).hexdigest()[:12]
        path = self.cache / f"{name}-{digest}.pickle"
        kept(path, lambda file: file.write_bytes(pickle.dumps(compute())))
        result: Result = pickle.loads(path.read_bytes())
        return result

    def layers(self, name: str = "rig.pto") -> list[Pixels]:
        """Each camera as nona remaps it, in B, G, R and alpha."""
        folder = self.report.folder
        quietly("nona", "-m", "TIFF_m", "-z", "NONE", "-o", "layer", name, folder=folder)
        paths = sorted(folder.glob("layer*.tif"))
        layers = [cv2.imread(str(path), cv2.IMREAD_UNCHANGED) for path in paths]
        for path in paths:
            path.unlink()
        return layers

    def configs(self, usual: tuple[str, ...]) -> dict[str, str]:
        """The variants that were chosen, or the usual ones, less those that repeat another."""
        folder, choice = self.report.folder, self.report.choice
        quietly(BUILD / "stitchctl", "import", "rig.pto", "-fo", "rig.conf", folder=folder)
        imported = (folder / "rig.conf").read_text()
        if choice.keys:
            imported = with_keys(imported, "\n".join(choice.keys))
        configs: dict[str, str] = {}
        for variant in choice.variants or usual:
            if (text := vary(imported, variant)) not in configs.values():
                configs[variant] = text
        return configs


def ground_project(data: Path, folder: Path) -> Path:
    """This rig has no project, so it gets ours."""
    files = [data / f"{name}.yaml" for name in ("front", "back", "left", "right")]
    stitchctl = BUILD / "stitchctl"
    options = ("--model", "fisheye", "--ground", "1200x1600")
    quietly(stitchctl, "import", *files, *options, "-fo", "ground.conf", folder=folder)
    quietly(stitchctl, "export", "ground.conf", "-fo", "ground.pto", folder=folder)
    return folder / "ground.pto"


def overexpose(source: Path, target: Path) -> None:
    """In linear light, by the sRGB curve."""
    coded = np.c_[0:256] / 255
    light = np.where(coded < 0.04045, coded / 12.92, ((coded + 0.055) / 1.055) ** 2.4)
    light = (light * SPOILT_LIGHT[::-1]).clip(0, 1)
    coded = np.where(light < 0.0031308, light * 12.92, 1.055 * light ** (1 / 2.4) - 0.055)
    picture = cv2.imread(str(source), cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION)
    table = np.rint(255 * coded).astype(np.uint8)[None]
    cv2.imwrite(str(target), cv2.LUT(picture, table), [cv2.IMWRITE_JPEG_QUALITY, 98])


def write_project(parent: Report, rig: str, width: int, *, whole: bool, spoilt: bool) -> Project:
    """If `whole`, the project's whole canvas at that width; otherwise its crop, and no wider.
    If `spoilt`, one camera is overexposed and tinted, which the project does not know."""
    report = parent.within(rig + "-spoilt" * spoilt)
    data, cache = need_data(rig), (parent.folder.parent / "hugin").resolve() / rig
    source = (
        data / "rig.pto" if (data / "rig.pto").exists() else ground_project(data, report.folder)
    )
    lines = source.read_text(encoding="latin-1").splitlines()

    (output,) = (i for i, line in enumerate(lines) if line.startswith("p "))
    fields = dict(re.findall(r" ([fwhvSE])([-\d.,]+)", lines[output]))
    scale = width / int(fields["w"]) if whole else min(width / int(fields["w"]), 1)
    if whole:
        fields.pop("S", None)
    for name in set(fields) & set("whS"):
        sizes = (2 * round(int(size) * scale / 2) for size in fields[name].split(","))
        fields[name] = ",".join(map(str, sizes))
    lines[output] = " ".join(["p", *(name + value for name, value in fields.items()), 'n"TIFF_m"'])

    for camera, i in enumerate([i for i, line in enumerate(lines) if line.startswith("i ")]):
        before, name, after = re.split(r' n"(.*)"', lines[i])
        picture = source.parent / name
        if spoilt and camera == SPOILT_CAMERA:
            picture = kept(cache / f"spoilt{picture.suffix}", partial(overexpose, picture))
        lines[i] = f'{before} n"{picture}"{after}'
    (report.folder / "rig.pto").write_text("\n".join(lines) + "\n")

    top, bottom = map(int, fields.get("S", f"0,{fields['h']}").split(",")[-2:])
    rows = np.arange(top, bottom) + 0.5 - int(fields["h"]) / 2
    latitudes = rows * np.radians(float(fields["v"])) / int(fields["w"]) * (fields["f"] == "2")
    title = rig + ", spoilt" * spoilt
    return Project(report, cache, title, float(fields["v"]) == 360, np.cos(latitudes))
