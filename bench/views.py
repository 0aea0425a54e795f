"""Times four moving 1080p views beside ring4-4k, and holds one against FFmpeg's v360 of the
panorama, for time and for sharpness, on real photographs."""

import argparse
import re
import resource
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2  # type: ignore
import numpy as np
import rigs
from job import BUILD, Unavailable, compared, ours, output_of
from quality.common import Levels, need_data
from settings import IMPORTED, PLAIN, beside, number, print_table

MOST_OVER_PANORAMA = 1.5
WIDTH, HEIGHT = 1920, 1080
FRAMES = 20
MAX_MEAN_ERROR = 8  # levels, beyond which the two cannot be showing the same place
DETAIL_BLUR = 2  # pixels; detail is what a Gaussian of this deviation takes away

# The panorama's width, and the view's yaw and field.
REAL = [
    ("ring4-lounge", 3840, 0, 60),
    ("ring4-lounge", 1920, 0, 60),
    ("dualfisheye-library", 1920, 60, 90),
]


def add_views(config: Path, yaws: Sequence[float], hfov: float) -> Path:
    views = ", ".join(
        f'{{ name = "v{i}"; width = {WIDTH}; height = {HEIGHT}; yaw = {yaw}; hfov = {hfov}; }}'
        for i, yaw in enumerate(yaws)
    )
    config.write_text(f"{config.read_text()}views = ({views});\n")
    return config


def cost_rows(folder: Path, backend: str, seconds: float) -> Iterator[Sequence[str]]:
    config = add_views(rigs.PROJECTS["ring4-4k"].imported(folder / "ring.conf"), rigs.yaws(4), 90)
    own = compared(config, "--backend", backend, "--threads", 1, "--brief", "--seconds", seconds)
    for setting, report in (PLAIN, own[PLAIN]), (IMPORTED, own):
        views = report["views"]
        yield (
            *(own["device"], setting, number(report["frame_ms"]), number(views["frame_ms"])),
            beside(views["over_panorama"], MOST_OVER_PANORAMA),
            *(number(views["host_ms"]), number(views["resting_host_ms"])),
        )


def real_config(folder: Path, name: str, width: int) -> Path:
    """As imported, but a whole sphere, which is what v360 reads."""
    config = folder / "real.conf"
    output_of(BUILD / "stitchctl", "import", need_data(name) / "rig.pto", "--force", "-o", config)
    sphere = f"panorama = {{ width = {width}; height = {width // 2}; }};"
    config.write_text(re.sub(r"(?ms)^panorama = .*?\};$", sphere, config.read_text(), count=1))
    return config


def ffmpeg_ms(source: Sequence[object], filters: str, *output: object) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    output_of("ffmpeg", "-v", "error", "-y", "-filter_threads", 1, *source, "-vf", filters, *output)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return 1000 * (after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime)


def v360_ms(source: Sequence[object], v360: str, frames: int, is_moving: bool) -> float:
    """The CPU time of each frame after the first, in I420."""
    loop = "format=yuv420p,loop=-1:1,setpts=N/25/TB"
    turn = ",sendcmd='0-1000 [expr] v360 yaw 1'" if is_moving else ""
    once, more = (
        ffmpeg_ms(source, f"{loop}{turn},{v360}", "-frames:v", count, "-f", "null", "-")
        for count in (1, 1 + frames)
    )
    return (more - once) / frames


def luma_of(path: Path) -> Levels:
    return np.fromfile(path, np.uint8).reshape(HEIGHT, WIDTH, 2)[..., 1].astype(np.float32)


def detail_of(luma: Levels) -> float:
    return float((luma - cv2.GaussianBlur(luma, (0, 0), DETAIL_BLUR)).std())


def peer_rows(folder: Path) -> Iterator[Sequence[str]]:
    view, panorama, theirs = (folder / f"{name}.uyvy" for name in ("view", "panorama", "theirs"))
    for name, width, yaw, hfov in REAL:
        config = add_views(real_config(folder, name, width), [yaw], hfov)
        render = (BUILD / "stitchctl", "render", config, "--backend", "cpu", "--force", "-o")
        output_of(*render, panorama)
        output_of(*render, view, "--view", "v0")
        options = ("--backend", "cpu", "--threads", 1, "--brief", "--output", "i420")
        own, luma = ours(config, *options)["views"], luma_of(view)
        case = f"{name}, {width}, {hfov}"
        times = number(own["resting_host_ms"]), number(own["frame_ms"])
        yield (case, "stitchd", *times, number(detail_of(luma)))

        size = f"{width}x{width // 2}"
        source = ("-f", "rawvideo", "-pix_fmt", "uyvy422", "-s", size, "-i", panorama)
        vfov = 2 * np.degrees(np.arctan(np.tan(np.radians(hfov / 2)) * HEIGHT / WIDTH))
        for kind in "linear", "lanczos":
            v360 = f"v360=e:flat:{kind}:w={WIDTH}:h={HEIGHT}:yaw={yaw}:h_fov={hfov}:v_fov={vfov}"
            ffmpeg_ms(source, v360, "-f", "rawvideo", "-pix_fmt", "uyvy422", theirs)
            if np.abs(luma_of(theirs) - luma).mean() > MAX_MEAN_ERROR:
                sys.exit(f"v360 shows another picture of {name}")
            resting = v360_ms(source, v360, FRAMES, is_moving=False)
            moving = v360_ms(source, v360, FRAMES // 10, is_moving=True)
            yield (
                case,
                f"v360, {kind}",
                *map(number, (resting, moving, detail_of(luma_of(theirs)))),
            )


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench views", description=__doc__)
    parser.add_argument("--only", choices=["cuda", "cpu", "v360"])
    parser.add_argument("--seconds", type=float, default=3, help="for each of the ring's figures")
    arguments = parser.parse_args()
    costs = ("Device", "Setting", "Panorama, ms", "Views, ms", "For each pixel (target)")
    peers = ("Rig, panorama, hfov", "Made by", "At rest, ms", "Moving, ms", "Detail, levels")
    with tempfile.TemporaryDirectory() as folder:
        for part in [arguments.only] if arguments.only else ["cuda", "cpu", "v360"]:
            try:
                if part == "v360":
                    print_table(peers, peer_rows(Path(folder)))
                else:
                    rows = cost_rows(Path(folder), part, arguments.seconds)
                    print_table((*costs, "Host, ms", "Host at rest, ms"), rows)
            except Unavailable as reason:
                print(f"Skipped {part}: {reason}.\n")


if __name__ == "__main__":
    main()
