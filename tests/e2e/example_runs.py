"""Builds and runs the examples against an installed stitchd, and judges what they print."""

import os
import re
import shutil
import sys
from pathlib import Path

from harness import SOURCE, run

MIDDLE = "its middle is pixel 319.5, 319.5 of camera right"


def judge(program, lines):
    if program == "stitch":
        # 30 fps from cameras of 25: the nearest frames to sets 9, 19 and 29.
        times = [float(re.search(r"at (\S+) s", line)[1]) for line in lines[:-1]]
        assert all(abs(time - n / 30) < 0.021 for time, n in zip(times, (9, 19, 29), strict=True))
        assert all(line.endswith("the view's luma is 100") for line in lines[:-1])
        assert lines[-1] == MIDDLE
    elif program == "appsrc":
        picture = "960x480, with luma 60 on the left and 100 on the right"
        assert lines == [f"{n / 30:.3f} s: {picture}" for n in range(10)]
    elif program == "steer.py":
        spots = [
            [int(each) for each in re.findall(r"\d+", line.partition(":")[2])] for line in lines
        ]
        assert len(spots) > 10 and spots[0][0] < 85 and spots[0][1] < 50
        assert abs(spots[-1][0] - 160) <= 4 and abs(spots[-1][1] - 90) <= 4
    else:
        colour = "the view's strongest colour is red"
        assert lines == ["the panorama has the shape (480, 960, 3)", colour, MIDDLE]


def environment_for(prefix, site):
    """Makes a copy that is not where it was configured to be usable."""
    pc = next(prefix.rglob("stitch.pc"))
    configured = re.search(r"(?m)^prefix=(.*)", pc.read_text())[1]
    pc.write_text(pc.read_text().replace(f"={configured}", f"={prefix}"))
    plugins = [str(file.parent) for file in prefix.rglob("libgststitch.so")]
    return os.environ | {
        "PKG_CONFIG_PATH": str(pc.parent),
        "LD_LIBRARY_PATH": str(pc.parent.parent),
        "GST_PLUGIN_PATH": "".join(plugins),
        "PYTHONPATH": str(site),
    }


def pip_install(what, site):
    options = ["--quiet", "--no-build-isolation", "--no-index", "--no-deps", "--target", site]
    run(sys.executable, "-m", "pip", "install", *options, what)


def copy_python_package(folder):
    """pip builds in the source, which may be read-only."""
    shutil.copytree(SOURCE / "python", folder / "python", copy_function=shutil.copyfile)
    for each in folder.rglob("*"):
        each.chmod(0o755)
    for name in ("pyproject.toml", "setup.cfg", "setup.py"):
        shutil.copyfile(SOURCE / name, folder / name)
    return folder


def run_example(program, prefix, folder, env):
    shutil.copytree(prefix / "share/doc/stitchd/examples", folder, dirs_exist_ok=True)
    if program.endswith(".py"):
        command = [sys.executable, program]
    else:
        clean = {name: value for name, value in env.items() if not name.startswith("MAKE")}
        run("make", program, "CFLAGS=-Wall -Werror", cwd=folder, env=clean)
        command = [f"./{program}"]
    judge(program, run(*command, cwd=folder, env=env).stdout.splitlines())


if __name__ == "__main__":
    # example_runs.py PREFIX WHAT-PIP-INSTALLS, or PROGRAM with its output on stdin
    if len(sys.argv) == 2:
        judge(sys.argv[1], sys.stdin.read().splitlines())
    else:
        installed, site = Path(sys.argv[1]).resolve(), Path("site").resolve()
        pip_install(sys.argv[2], site)
        for each in ("stitch", "appsrc", "stitch.py", "steer.py"):
            run_example(each, installed, Path("examples"), environment_for(installed, site))
