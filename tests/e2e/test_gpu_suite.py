"""scripts/test-gpu, with the stand-in for a GPU. Shell scripts stand in for the -G build and for
compute-sanitizer, so this judges the suite and not the kernels."""

import os
import shutil
import tempfile

import pytest
from harness import (
    BUILD,
    SOURCE,
    free_port,
    need_encoder,
    need_program,
    need_rtsp_server,
    run,
    slow,
)

UNITS = (
    "test_backends",
    "test_camera_table",
    "test_checked",
    "test_flow_history",
    "test_frames",
    "test_launches",
    "test_privacy",
    "test_sampler",
    "test_sprites",
    "test_steering",
    "test_tone",
    "test_uploads",
    "test_warp",
)
PROGRAMS = {name: BUILD / f"tests/unit/{name}_standin" for name in UNITS} | {
    "stitchd": BUILD / "tests/stitchd-standin",
    "stitchctl": BUILD / "tests/stitchctl-planted",
}
pytestmark = pytest.mark.skipif(not PROGRAMS["stitchd"].exists(), reason="built without CUDA")


def write_script(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


@pytest.fixture
def suite(tmp_path):
    """Returns the output. scripts replaces some of the programs."""
    need_encoder()
    need_rtsp_server()
    need_program("gst-launch-1.0")

    # A socket's path must be short, and pytest's folders are not.
    logs = tempfile.mkdtemp(prefix="stitchd-")

    def run_suite(scripts=None, status=0, **environment):
        working = {f"optimised/{name}": f'exec "{path}" "$@"' for name, path in PROGRAMS.items()}
        working["debug/test_launches"] = working["optimised/test_launches"]
        working["debug/stitchctl"] = "PLANTED_NVCCFLAGS=-G " + working["optimised/stitchctl"]
        working["bin/compute-sanitizer"] = "echo '[  PASSED  ]'; echo 'ERROR SUMMARY: 0 errors'"
        for name, text in (working | (scripts or {})).items():
            write_script(tmp_path / name, text)
        environment |= {
            "PATH": f"{tmp_path / 'bin'}:{os.environ['PATH']}",
            "TMPDIR": logs,
            "STITCHD_TEST_PORT": str(free_port()),
            "STITCHD_TEST_RIGS": "2",
            "STITCHD_TEST_LAUNCHES": "25",
        }
        command = [SOURCE / "scripts/test-gpu", "--built", "optimised", "debug"]
        result = run(*command, status=status, cwd=tmp_path, env=os.environ | environment)
        return result.stdout + result.stderr

    yield run_suite
    shutil.rmtree(logs)


@slow
def test_an_integrated_gpu_is_tested_in_managed_memory_too(suite):
    output = suite()
    assert "The daemon, in managed memory: passed" in output
    assert output.count("25 launches on") == 6


@slow
def test_a_discrete_gpu_is_never_given_managed_memory(suite):
    output = suite(STITCHD_STANDIN_DISCRETE="1")
    assert "managed memory was not tested" in output
    assert output.count("25 launches on") == 3


def test_without_a_gpu_nothing_passes(suite):
    assert "there is no working GPU to test" in suite(status=1, PLANTED="no driver")


def test_every_stage_can_fail(suite):
    scripts = {
        "optimised/test_backends": "echo '[  PASSED  ]'; echo 'skipped: no GPU'",
        "optimised/test_camera_table": "exit 1",
        "optimised/test_checked": "exit 1",
        "optimised/test_flow_history": "exit 1",
        "optimised/test_frames": "exit 1",
        "optimised/test_privacy": "exit 1",
        "optimised/test_sampler": "exit 1",
        "optimised/test_sprites": "exit 1",
        "optimised/test_steering": "exit 1",
        "optimised/test_tone": "exit 1",
        "optimised/test_uploads": "exit 1",
        "optimised/test_warp": "exit 1",
        "optimised/test_launches": "echo 'digest 1'; [ -e ran ] || { touch ran; exit 1; }",
        "debug/test_launches": "echo 'digest 2'",
        "optimised/stitchd": "exit 1",
        "optimised/stitchctl": f'[ "$2" != --paths ] && exec "{PROGRAMS["stitchctl"]}" "$@"',
        "bin/compute-sanitizer": "echo 'ERROR SUMMARY: 1 error'",
    }
    output = suite(scripts, status=1)
    assert output.count(": passed in") == 1 and "Doctor: passed" in output
    assert "the two builds give different output" in output
