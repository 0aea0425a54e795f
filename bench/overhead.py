"""Measures the CPU time that the daemon takes to stitch a rig as imported, at 30 fps.

The sources play a loop of moving pictures from files, and the sink discards. The sources' own
threads are left out, since reading a file is no camera's work. They also do the ingest, which the
daemon times by the clock and which is given apart. So keep the machine idle.
"""

import argparse
import ctypes
import json
import os
import re
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

import rigs
from job import BUILD, output_of

WARM_UP_FRAMES = 45
LOOP_FRAMES = 7  # so that successive sampling passes see different ones
SOURCE_THREADS = "multifilesrc"


def write_config(folder: Path, rig: str, backend: str) -> Path:
    project = rigs.PROJECTS[rig]
    config = project.imported(folder / "rig.conf")
    size = f"width={project.camera_width},height={project.camera_width * 9 // 16}"
    caps = f"video/x-raw,format=UYVY,{size},framerate=30/1"
    parser = f"rawvideoparse format=uyvy {size.replace(',', ' ')} framerate=30/1"
    pipeline = f"multifilesrc location={folder}/\\1-%d.uyvy loop=true ! {parser} ! {caps}"
    text = re.sub(r'source = "(camera\d+).png"', f'pipeline = "{pipeline}"', config.read_text())
    sink = '{ codec = "raw"; pipeline = "fakesink"; }'
    config.write_text(f'{text}backend = "{backend}";\nthreads = 1;\nstreams = ({sink});\n')
    output_of(BUILD / "bench/record_clip", config, folder, LOOP_FRAMES)
    return config


def cpu_ms(pid: int) -> float:
    clock = ctypes.c_int()
    if error := ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise OSError(error, os.strerror(error))
    return 1000 * time.clock_gettime(clock.value)


def thread_ms(task: Path) -> float:
    if (task / "schedstat").exists():
        return int((task / "schedstat").read_text().split()[0]) / 1e6
    user, system = (task / "stat").read_text().rpartition(")")[2].split()[11:13]
    return 1000 * (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def status_of(socket: Path) -> dict[str, Any]:
    return dict(json.loads(output_of(BUILD / "stitchctl", "status", "--json", "--socket", socket)))


def totals(pid: int, socket: Path) -> Counter[str]:
    """Microseconds so far: of each kind of thread, of them all, and of the ingest."""
    spent: Counter[str] = Counter(all=round(1000 * cpu_ms(pid)))
    for task in Path(f"/proc/{pid}/task").iterdir():
        name = re.sub(r"\d.*", "", (task / "comm").read_text().strip())
        spent[name] += round(1000 * thread_ms(task))
    cameras = status_of(socket)["cameras"]
    spent["ingest"] = round(1000 * sum(each["latency"]["ingest"]["total_ms"] for each in cameras))
    return spent


def measure(daemon: "subprocess.Popen[bytes]", socket: Path, seconds: float) -> None:
    while not socket.exists() or status_of(socket)["panorama"]["frames"] < WARM_UP_FRAMES:
        if daemon.poll() is not None:
            raise SystemExit("stitchd has ended")
        time.sleep(0.25)
    first, start, before = status_of(socket), time.monotonic(), totals(daemon.pid, socket)
    time.sleep(seconds)
    last, seconds, after = status_of(socket), time.monotonic() - start, totals(daemon.pid, socket)
    share = {name: spent / seconds / 1e4 for name, spent in (after - before).most_common()}
    rate = (last["panorama"]["frames"] - first["panorama"]["frames"]) / seconds
    host, ingest = share.pop("all") - share.pop(SOURCE_THREADS), share.pop("ingest")
    print(f"{rate:.1f} fps on {last['device']}; in percent of a core:")
    print(
        f"{host:5.1f} without the sources:",
        ", ".join(f"{n} {p:.1f}" for n, p in share.items() if p >= 0.05),
    )
    print(
        f"{ingest:5.1f} to ingest: copying each frame and, on a discrete GPU, queueing its upload"
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench overhead", description=__doc__)
    parser.add_argument("--backend", default="auto")
    parser.add_argument("--rig", default="ring4-hd", choices=list(rigs.PROJECTS))
    parser.add_argument("--seconds", type=float, default=10)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        socket = folder / "control.sock"
        config = write_config(folder, arguments.rig, arguments.backend)
        command = [BUILD / "stitchd", config, Path("--socket"), socket]
        with subprocess.Popen(command, cwd=folder) as daemon:
            try:
                measure(daemon, socket, arguments.seconds)
            finally:
                daemon.terminate()


if __name__ == "__main__":
    main()
