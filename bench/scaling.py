"""Shows how stitchd's time and memory change with threads, formats, pixels and cameras."""

import argparse
import os
import tempfile
from pathlib import Path

import rigs
from job import ours

QUICK = ("--seconds", 0.2)


def scan_threads(folder: Path, _backend: str, _configs: list[Path]) -> None:
    config = rigs.PROJECTS["ring4-hd"].imported(folder / "rig.conf")
    one_ms = 0.0
    for threads in (count for count in (1, 2, 4, 8, 12, 16) if count <= (os.cpu_count() or 1)):
        own = ours(config, "--backend", "cpu", "--threads", threads, *QUICK)
        one_ms = one_ms or own["stitch_ms"]
        print(
            f"ring4-hd as imported, on {own['device']:<22}{own['stitch_ms']:7.3f} ms"
            f" {one_ms / own['stitch_ms']:5.2f}x; CPU time {own['frame_ms']:.3f} ms",
            flush=True,
        )


def show(title: str, config: Path, backend: str, *options: object) -> None:
    own = ours(config, "--backend", backend, *QUICK, *options)
    pixels = own["width"] * own["height"]
    line = (
        f"{title:<28}{own['sustained_ms']:8.4g} ms {own['sustained_ms'] * 1e9 / pixels:7.4g} ps/px"
        f"  tables {own['table_bytes'] / pixels:.2f} B/px"
        f"  plan {own['plan_bytes'] / 1e6:5.1f} MB {own['plan_ms']:5.0f} ms"
    )
    if own["backend"] == "cpu":
        line += f" = {own['plan_ms'] / own['stitch_ms']:.0f} frames"
    print(line, flush=True)


def scan_kinds(folder: Path, backend: str, configs: list[Path]) -> None:
    for name in rigs.STANDARD:
        show(name, rigs.standard(folder, name), backend)
        show("  into NV12", rigs.standard(folder, name), backend, "--output", "nv12")
        show("  landscape cameras", rigs.standard(folder, name, roll=0), backend)
    for config in configs:
        show(config.stem, config, backend)


def scan_sizes(folder: Path, backend: str, _configs: list[Path]) -> None:
    sizes = [(8, 1920), (8, 3840), (8, 7680), (8, 15360), (16, 7680), (32, 7680), (32, 15360)]
    for count, width in sizes:
        config = rigs.ring(folder / "ring.conf", count, min(width // 2, 3840), width)
        show(f"{count} cameras, {width}x{width // 2}", config, backend)


SCANS = {"threads": scan_threads, "kinds": scan_kinds, "sizes": scan_sizes}


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench scaling", description=__doc__)
    parser.add_argument("scan", choices=list(SCANS))
    parser.add_argument("configs", metavar="CONF", type=Path, nargs="*", help="more kinds of rig")
    parser.add_argument("--backend", default="auto")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        SCANS[arguments.scan](Path(folder), arguments.backend, arguments.configs)


if __name__ == "__main__":
    main()
