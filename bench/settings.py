"""Times a frame plain, filtered and as imported, and holds the ratios against their targets.

Prints the tables of docs/performance.md. With 12 cores or more, half of them serve the GPU while
the others time the CPU on two rigs at once.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import opencv_peer
import peers
import rigs
from job import Job, Unavailable, compared, ours

SECONDS = 0.3
CORES_TO_SHARE = 12
FPS = 30
TX2_BYTES_A_SECOND = 30e9
PLAIN, FILTERED, IMPORTED = "plain", "filtered", "as imported"
MULTIBAND, EVERYTHING = "multiband", "everything"

# The settings beyond those three, for each backend and rig.
EXTRAS = {
    ("cuda", "ring4-hd"): (MULTIBAND, EVERYTHING),
    ("cuda", "ring6-8k"): (MULTIBAND,),
    ("cpu", "ring4-hd"): (MULTIBAND, EVERYTHING),
}
PEER_RIGS = {"cuda": ("ring4-hd", "ring6-8k"), "cpu": ("ring4-hd",)}

# The most that a setting may cost over plain: on the GPU, and on one CPU thread.
MOST_OVER_PLAIN: dict[tuple[str, str], tuple[float, float | None]] = {
    ("ring4-hd", FILTERED): (1.5, 1.8),
    ("big4-hd", FILTERED): (2, 2.5),
    ("ring4-hd", MULTIBAND): (2.5, None),
    ("ring6-8k", MULTIBAND): (2, None),
    **{(rig, IMPORTED): (4, 4) for rig in rigs.PROJECTS},
}
MOST_OVER_FLOOR = {"ring6-8k": 2.5}
LEAST_PEER_OVER_PLAIN = {
    ("NPP", "ring4-hd"): 12,
    ("NPP", "ring6-8k"): 17,
    ("OpenCV", "ring4-hd"): 10,
}
MOST_HOST_PERCENT = 10

Report = dict[str, Any]


@dataclass
class Results:
    """Of one backend."""

    reports: dict[tuple[str, str], Report] = field(default_factory=dict)  # by rig and setting
    peers: dict[tuple[str, str], float] = field(default_factory=dict)  # ms, by peer and rig
    notes: set[str] = field(default_factory=set)
    failures: list[str] = field(default_factory=list)

    def ms(self, rig: str, setting: str) -> float | None:
        report = self.reports.get((rig, setting))
        return report["frame_ms"] if report else None

    def over_plain(self, rig: str, setting: str) -> float | None:
        return quotient(self.ms(rig, setting), self.ms(rig, PLAIN))


def quotient(a: float | None, b: float | None) -> float | None:
    return a / b if a and b else None


# Measuring


def extra_config(folder: Path, rig: str, setting: str) -> Path:
    if setting == MULTIBAND:
        config, blend = rigs.standard(folder, rig), 'mode = "multiband";'
    else:
        config = rigs.PROJECTS[rig].imported(folder / "everything.conf", "Vm5 Va1 Vb-0.2")
        blend = 'mode = "multiband"; seams = "dynamic";'
    config.write_text(f"{config.read_text()}blend = {{ {blend} }};\n")
    return config


def time_peers(results: Results, backend: str, rig: str, folder: Path) -> None:
    job = Job(rigs.standard(folder, rig), folder)
    if backend == "cpu":
        version, ms = opencv_peer.measure(job)
        results.notes.add(f"OpenCV is {version}.")
        times = {"OpenCV": ms}
    else:
        theirs = peers.run_gpu_peers(job)
        times = {"naive": theirs["naive_ms"], "NPP": theirs["npp_ms"]}
    for name, ms in times.items():
        if job.error_of(name.lower()) > peers.MAX_MEAN_ERROR:
            sys.exit(f"{name} made a wrong panorama")
        results.peers[name, rig] = ms


def time_rig(results: Results, backend: str, rig: str, folder: Path) -> None:
    options = ["--backend", backend, "--threads", 1, "--seconds", SECONDS]
    is_full = backend == "cuda" and rig in rigs.STANDARD
    config = rigs.PROJECTS[rig].imported(folder / "imported.conf")
    own = compared(config, *options, *([] if is_full else ["--brief"]))
    results.reports |= {(rig, each): own[each] for each in (PLAIN, FILTERED)}
    results.reports[rig, IMPORTED] = own
    results.notes.add(f"{backend}: {own['device']}, on {own['machine']}.")
    if rig in PEER_RIGS[backend]:
        time_peers(results, backend, rig, folder)
    for setting in EXTRAS.get((backend, rig), ()):
        config = extra_config(folder, rig, setting)
        results.reports[rig, setting] = ours(config, *options, "--brief")


def run_on(cores: Sequence[int], results: Results, backend: str, rig: str) -> None:
    os.sched_setaffinity(0, cores)  # of this thread, and so of what it starts
    start = time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        try:
            time_rig(results, backend, rig, Path(folder))
        except Unavailable as reason:
            results.notes.add(f"Skipped on {backend}: {reason}.")
        except (SystemExit, subprocess.CalledProcessError) as reason:
            results.failures.append(f"{rig} on {backend}: {reason}")
    print(f"{rig} on {backend}: {time.monotonic() - start:.0f} s", file=sys.stderr, flush=True)


def measure(names: Sequence[str], backends: Sequence[str]) -> dict[str, Results]:
    results = {"cuda": Results(), "cpu": Results()}
    cores = sorted(os.sched_getaffinity(0))
    half = len(cores) // 2 if len(cores) >= CORES_TO_SHARE else 0
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(2) as second:
        turns = {
            "cuda": (first, cores[:half] or cores),
            "cpu": (second if half else first, cores[half:]),
        }
        runs = [
            turns[backend][0].submit(run_on, turns[backend][1], results[backend], backend, rig)
            for backend in backends
            for rig in names
        ]
        for run in runs:
            run.result()
    return results


# Reporting


def number(value: float | None, scale: float = 1) -> str:
    if value is None:
        return ""
    return f"{value * scale:.0f}" if value * scale >= 99.95 else f"{value * scale:#.3g}"


def print_table(titles: Sequence[str], rows: Iterator[Sequence[str]]) -> None:
    lines = [titles, *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    if len(lines) > 2:
        for line in lines:
            print("| " + " | ".join(map(str.ljust, line, widths)) + " |")
        print()


def cost_rows(gpu: Results, cpu: Results) -> Iterator[Sequence[str]]:
    reports = cpu.reports | gpu.reports
    for rig in rigs.PROJECTS:
        for setting in (IMPORTED, FILTERED, PLAIN, MULTIBAND, EVERYTHING):
            if (rig, setting) in reports:
                moved = reports[rig, setting]["moved_bytes"]
                yield (
                    *(
                        rig,
                        setting,
                        number(gpu.ms(rig, setting), 1000),
                        number(cpu.ms(rig, setting)),
                    ),
                    *(number(moved, 1e-6), f"{1000 * moved / TX2_BYTES_A_SECOND:.1f}"),
                )


def beside(value: float | None, most: float | None = None, least: float | None = None) -> str:
    if value is None or not (most or least):
        return number(value)
    holds = value <= most if most else value >= (least or 0)
    return f"{number(value)} ({most or least:g}{'' if holds else ', missed'})"


def ratio_rows(gpu: Results, cpu: Results) -> Iterator[Sequence[str]]:
    for setting in (IMPORTED, FILTERED, MULTIBAND, EVERYTHING):
        for rig in rigs.PROJECTS:
            targets = MOST_OVER_PLAIN.get((rig, setting), (None, None))
            ratios = [each.over_plain(rig, setting) for each in (gpu, cpu)]
            if any(ratios):
                yield (f"{setting.capitalize()} over plain", rig, *map(beside, ratios, targets))
    for rig in rigs.STANDARD:
        if own := gpu.reports.get((rig, IMPORTED)):
            ratio = quotient(gpu.ms(rig, PLAIN), own["floor_ms"])
            yield ("Plain over the memory floor", rig, beside(ratio, MOST_OVER_FLOOR.get(rig)), "")
    for results in (gpu, cpu):
        for (peer, rig), ms in sorted(results.peers.items()):
            ratio = quotient(ms, results.ms(rig, PLAIN))
            text = beside(ratio, least=LEAST_PEER_OVER_PLAIN.get((peer, rig)))
            columns = (text, "") if results is gpu else ("", text)
            yield (f"{peer[0].upper()}{peer[1:]} over plain", rig, *columns)


def frame_path_rows(gpu: Results) -> Iterator[Sequence[str]]:
    for rig in rigs.PROJECTS:
        if own := gpu.reports.get((rig, IMPORTED)):
            yield (
                *(rig, beside(own["host_ms"] * FPS / 10, MOST_HOST_PERCENT)),
                number(own["footprint_bytes"], 1e-6),
                *(number(own.get(key)) for key in ("host_to_host_ms", "fps", "plan_ms")),
            )


def report(gpu: Results, cpu: Results) -> None:
    print(*sorted(gpu.notes | cpu.notes), "", sep="\n")
    print_table(
        ("Rig", "Setting", "GPU, µs", "One CPU thread, ms", "MB moved", "TX2, estimated ms"),
        cost_rows(gpu, cpu),
    )
    print_table(("Ratio (target)", "Rig", "GPU", "One CPU thread"), ratio_rows(gpu, cpu))
    print_table(
        ("As imported", "Host, % of a core", "MB up", "Host to host, ms", "fps", "Plan, ms"),
        frame_path_rows(gpu),
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench settings", description=__doc__)
    parser.add_argument("--rig", action="append", choices=list(rigs.PROJECTS), help="or else all")
    parser.add_argument("--only", choices=["cpu", "gpu"])
    arguments = parser.parse_args()
    backends = {"cpu": ["cpu"], "gpu": ["cuda"], None: ["cuda", "cpu"]}[arguments.only]
    results = measure(arguments.rig or [*rigs.PROJECTS], backends)
    report(results["cuda"], results["cpu"])
    if failures := results["cuda"].failures + results["cpu"].failures:
        sys.exit("\n".join(failures))


if __name__ == "__main__":
    main()
