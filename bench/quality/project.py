"""A real rig as a Hugin project, from which every tool stitches it."""

import re
import subprocess
from pathlib import Path

import numpy as np
from job import BUILD

from quality.step_measure import Numbers


def quietly(*command: object, folder: Path) -> None:
    words = [str(word) for word in command]
    result = subprocess.run(words, cwd=folder, capture_output=True, text=True, check=False)
    if result.returncode:
        raise RuntimeError(f"{' '.join(words)} failed: {result.stderr}")


def ground_project(data: Path, folder: Path) -> Path:
    """This rig has no project, so it gets ours."""
    files = [data / f"{name}.yaml" for name in ("front", "back", "left", "right")]
    stitchctl = BUILD / "stitchctl"
    options = ("--model", "fisheye", "--ground", "1200x1600")
    quietly(stitchctl, "import", *files, *options, "-fo", "ground.conf", folder=folder)
    quietly(stitchctl, "export", "ground.conf", "-fo", "ground.pto", folder=folder)
    return folder / "ground.pto"


def write_project(data: Path, folder: Path, widest: int) -> tuple[bool, Numbers]:
    """As rig.pto, no wider than `widest`. Returns whether it wraps, and its rows' weights."""
    source = data / "rig.pto" if (data / "rig.pto").exists() else ground_project(data, folder)
    lines = []
    for line in source.read_text(encoding="latin-1").splitlines():
        if line.startswith("p "):
            fields = dict(re.findall(r" ([fwhvSE])([-\d.,]+)", line))
            scale = min(widest / int(fields["w"]), 1)
            for name in set(fields) & set("whS"):
                sizes = (2 * round(int(size) * scale / 2) for size in fields[name].split(","))
                fields[name] = ",".join(map(str, sizes))
            line = " ".join(["p", *(name + value for name, value in fields.items()), 'n"TIFF_m"'])
        elif line.startswith("i "):
            line = re.sub(r' n"(.*)"', lambda name: f' n"{source.parent / name[1]}"', line)
        lines.append(line)
    (folder / "rig.pto").write_text("\n".join(lines) + "\n")
    top, bottom = map(int, fields.get("S", f"0,{fields['h']}").split(",")[-2:])
    rows = np.arange(top, bottom) + 0.5 - int(fields["h"]) / 2
    latitudes = rows * np.radians(float(fields["v"])) / int(fields["w"]) * (fields["f"] == "2")
    return float(fields["v"]) == 360, np.cos(latitudes)
