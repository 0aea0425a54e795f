"""Times stitchd and its peers on each rig, UYVY in and out, and checks every panorama."""

import argparse
import functools
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import ffmpeg_peer
import opencv_peer
import rigs
from job import BUILD, SOURCE, Job, Unavailable, ours, output_of

# Peers blend and site chroma each in their own way. A camera out of place is off by far more.
MAX_MEAN_ERROR = 2.0


def report(name: str, ms: float, our_ms: float, error: float) -> None:
    print(f"  {name:<24}{ms:9.4g} ms  {ms / our_ms:5.2f}x ours  {error:.2f} levels off", flush=True)
    if error > MAX_MEAN_ERROR:
        sys.exit(f"{name} made a wrong panorama")


def compare_on_cpu(config: Path, job: Job) -> None:
    own = ours(config, "--backend", "cpu", "--threads", 1, "--brief")
    print(f"  {'stitchd':<24}{own['frame_ms']:9.4g} ms  {own['device']} of {own['machine']}")
    peers: dict[str, Callable[[Job], tuple[str, float]]] = {
        "OpenCV": opencv_peer.measure,
        "FFmpeg": ffmpeg_peer.measure,
    }
    for name, measure in peers.items():
        try:
            version, ms = measure(job)
        except Unavailable as reason:
            print(f"  {name} is skipped: {reason}")
        else:
            report(f"{name} {version}", ms, own["frame_ms"], job.error_of(name.lower()))


@functools.cache
def gpu_peers() -> Path:
    """Built here and not by make, since it needs NPP and only this machine's architecture."""
    program = BUILD / "bench/gpu-peers"
    sources = sorted((SOURCE / "bench/gpu").glob("*.cu"))
    changed = max(each.stat().st_mtime for each in (SOURCE / "bench/gpu").iterdir())
    if program.exists() and program.stat().st_mtime >= changed:
        return program
    nvcc = shutil.which("nvcc", path=f"{os.environ['PATH']}:/usr/local/cuda/bin")
    if not nvcc:
        raise Unavailable("nvcc is not installed")
    native = ["-arch=native"] if "native" in output_of(nvcc, "--help") else []
    output_of(nvcc, "-O3", "-std=c++11", *native, "-I", SOURCE, *sources, "-o", program,
              "-lnppig", "-lnppicc", "-lnppc")  # fmt: skip
    return program


def run_gpu_peers(job: Job) -> dict[str, float]:
    return dict(json.loads(output_of(gpu_peers(), job.folder)))


def compare_on_gpu(config: Path, job: Job) -> None:
    own = ours(config, "--backend", "cuda")
    theirs = run_gpu_peers(job)
    print(f"  {'stitchd':<24}{own['sustained_ms']:9.4g} ms  {own['device']}")
    for name, key in (("Naive kernel", "naive"), ("NPP", "npp")):
        report(name, theirs[f"{key}_ms"], own["sustained_ms"], job.error_of(key))
    print(
        f"  Host to host: {own['fps']:.0f} frames a second, {own['fps'] / theirs['naive_fps']:.2f}x"
        f" the {theirs['naive_fps']:.0f} of whole frames and the naive kernel in turn"
    )


def compare(config: Path, only: str | None) -> None:
    print(config.stem, flush=True)
    with tempfile.TemporaryDirectory() as folder:
        job = Job(config, Path(folder))
        if only != "gpu":
            compare_on_cpu(config, job)
        if only != "cpu":
            try:
                compare_on_gpu(config, job)
            except Unavailable as reason:
                print(f"  The GPU is skipped: {reason}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench peers", description=__doc__)
    parser.add_argument(
        "configs", metavar="CONF", type=Path, nargs="*", help="by default, the standard rings"
    )
    parser.add_argument("--only", choices=["cpu", "gpu"])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for config in arguments.configs or [rigs.standard(Path(folder), n) for n in rigs.STANDARD]:
            compare(config, arguments.only)


if __name__ == "__main__":
    main()
