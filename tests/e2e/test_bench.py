"""What stitchctl bench reports. No test judges a speed."""

import json
import os
import re
import sys

import pytest
from harness import BUILD, SOURCE, need_element, need_program, run, sim_rig, slow, stitchctl


@pytest.fixture
def config(tmp_path):
    path = tmp_path / "rig.conf"
    path.write_text(sim_rig(width=64))
    return path


@pytest.fixture
def planted(monkeypatch):
    # The stand-in runs a whole burst of kernels on the CPU within one wait, which is no hang.
    monkeypatch.setenv("STITCHD_GPU_TIMEOUT", "120")
    program = BUILD / "tests/stitchctl-planted"
    return program if program.exists() else pytest.skip("built without CUDA")


def test_a_wrong_panorama_gives_no_figures(planted, config):
    env = os.environ | {"PLANTED": "wrong pixel"}
    result = run(planted, "bench", config, "--seconds", "0.01", env=env, status=1)
    assert "the panorama is wrong: 8 levels from the reference" in result.stderr
    assert not result.stdout


def test_uploading_too_little_gives_no_figures(planted, config):
    config.write_text(config.read_text() + 'memory = "device";')
    env = os.environ | {"PLANTED": "empty footprint"}
    result = run(
        planted, "bench", config, "--backend=cuda", "--seconds=0.01", "--alone", env=env, status=1
    )
    assert "the panorama is wrong" in result.stderr
    assert not result.stdout


def test_the_figures_agree_with_the_rig_and_with_each_other(config):
    options = ["--threads", "1", "--input", "NV12", "--output", "i420", "--seconds", "0.01"]
    report = json.loads(stitchctl("bench", config, "--json", *options).stdout)

    assert (report["backend"], report["input"], report["output"]) == ("cpu", "NV12", "I420")
    assert "1 thread" in report["device"] and report["machine"]
    assert 0 < report["stitch_least_ms"] <= report["stitch_ms"] <= report["stitch_p99_ms"]
    assert 0 < report["host_to_host_ms"] <= report["host_to_host_p99_ms"]
    assert report["largest_difference"] == 0 and report["samples"] >= report["sets"] > 1
    assert report["frame_bytes"] == 4 * 320 * 240 * 3 // 2
    assert report["panorama_bytes"] == 64 * 32 * 3 // 2
    assert 0 < report["touched_bytes"] <= report["footprint_bytes"] <= report["frame_bytes"]
    moved = report["touched_bytes"] + report["panorama_bytes"]
    assert report["floor_ms"] == pytest.approx(1000 * moved / report["copy_bytes_per_s"], rel=1e-4)


def test_the_work_off_the_frame_path_is_counted_only_where_there_is_some(config):
    def report():
        return json.loads(
            stitchctl("bench", config, "--json", "--seconds=0.01", "--brief", "--alone").stdout
        )

    plain = report()
    config.write_text(
        config.read_text() + 'match_exposure = true; blend = { mode = "multiband"; width = 90; };'
    )
    full = report()
    assert plain["adapt_ms"] == 0 < full["adapt_ms"]
    assert full["table_bytes"] > plain["table_bytes"] and full["largest_difference"] == 0


@slow
@pytest.mark.parametrize("backend", ["cpu", "cuda"])
def test_views_are_timed_apart_if_the_config_has_any(planted, config, backend):
    options = ["--json", "--brief", "--alone", "--seconds=0.01", f"--backend={backend}"]
    assert "views" not in json.loads(run(planted, "bench", config, *options).stdout)

    config.write_text(config.read_text() + 'views = ({ name = "a"; width = 256; height = 128; });')
    views = json.loads(run(planted, "bench", config, *options).stdout)["views"]
    assert views["frame_ms"] > 0 and views["over_panorama"] > 0
    assert (views["frame_ms"] == views["host_ms"]) == (backend == "cpu")


def test_it_leads_with_the_config_and_compares_that_with_plain_and_filtered(config):
    def report(*options):
        options = ["--json", "--brief", "--seconds=0.01", *options]
        return json.loads(stitchctl("bench", config, *options).stdout)

    plain = report("--alone")
    assert not {"plain", "filtered", "fps"} & plain.keys()
    assert plain["read_bytes"] == plain["touched_bytes"] and plain["working_bytes"] == 0

    features = "match_exposure = true; antialias = true; match_parallax = true;"
    config.write_text(config.read_text() + features)
    full = report()
    assert full["plain"]["moved_bytes"] == plain["moved_bytes"]
    assert full["plain"]["adapt_ms"] == 0 < full["filtered"]["adapt_ms"]
    assert plain["read_bytes"] < full["filtered"]["read_bytes"] < full["read_bytes"]
    parts = ("read_bytes", "table_bytes", "working_bytes", "panorama_bytes")
    assert full["moved_bytes"] == sum(full[part] for part in parts)
    assert 0 < full["frame_least_ms"] <= full["frame_ms"] == full["host_ms"]


@pytest.mark.parametrize("backend", ["cpu", pytest.param("cuda", marks=slow)])
def test_matching_parallax_is_timed_and_verified(planted, config, backend):
    cameras = (
        '{ source = "sim:"; width = 64; height = 32; lens = { model = "pinhole"; hfov = 70; };'
        f" pose = {{ yaw = {yaw}; }}; }}"
        for yaw in (-20, 20)
    )
    config.write_text(
        'match_parallax = true; memory = "device";'
        f" panorama = {{ width = 64; height = 16; hfov = 90; }}; cameras = ({', '.join(cameras)});"
    )
    result = run(planted, "bench", config, "--backend", backend, "--json", "--seconds", "0.01")
    assert json.loads(result.stdout)["largest_difference"] <= (backend == "cuda")


@pytest.mark.parametrize("memory", ["managed", pytest.param("device", marks=slow)])
def test_on_the_stand_in_gpu(planted, config, memory):
    config.write_text(config.read_text() + f'memory = "{memory}";')
    options = ["--backend=cuda", "--seconds=0.01", *["--alone"] * (memory == "managed")]
    text = run(planted, "bench", config, *options).stdout

    assert f"{memory} memory" in text and "back to back" in text
    settings = re.findall(r"(?m)^(as configured|plain|filtered) ", text)
    assert settings == ([] if "--alone" in options else ["as configured", "plain", "filtered"])
    assert ("MB up" in text) == (memory == "device")


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--threads=-1", "--threads is -1; expected 0 to"),
        ("--threads=1025", "--threads is 1025; expected 0 to 1024"),
        ("--output=yuy2", '--output is "yuy2"; expected uyvy, nv12 or i420'),
        ("--input=rgb", '--input is "rgb"; expected uyvy, yuy2, nv12 or i420'),
        ("--seconds=0", "--seconds is 0; expected more than 0"),
    ],
)
def test_a_bad_option_is_named(config, option, message):
    assert message in stitchctl("bench", config, option, status=2).stderr


@slow
def test_the_cpu_peers_make_the_same_panorama(config):
    """The benchmark fails if one does not."""
    pytest.importorskip("cv2")
    need_program("ffmpeg")
    config.write_text(sim_rig(width=256).replace("hfov = 200", "hfov = 180"))
    text = run(sys.executable, "-B", SOURCE / "bench/peers.py", config, "--only", "cpu").stdout
    assert text.count("levels off") == 2


@pytest.mark.parametrize(
    ("fault", "status", "message"),
    [
        ("no device", 0, "The GPU is skipped: the NVIDIA driver finds no GPU"),
        pytest.param("wrong pixel", 1, "the panorama is wrong", marks=slow),
    ],
)
def test_the_peers_skip_a_missing_gpu_but_not_a_wrong_one(planted, config, fault, status, message):
    build = config.parent
    (build / "stitchctl").symlink_to(planted)
    (build / "bench").symlink_to(BUILD / "bench")
    env = os.environ | {"PLANTED": fault, "STITCHD_BUILD": str(build)}
    command = [sys.executable, "-B", SOURCE / "bench/peers.py", config, "--only", "gpu"]
    result = run(*command, env=env, status=status)
    assert message in result.stdout + result.stderr


def test_the_table_of_settings_goes_on_after_a_rig_that_fails(tmp_path):
    pytest.importorskip("numpy")
    (tmp_path / "stitchctl").symlink_to("/bin/false")
    command = [sys.executable, "-B", SOURCE / "bench/settings.py", "--only=cpu"]
    result = run(*command, env=os.environ | {"STITCHD_BUILD": str(tmp_path)}, status=1)
    for rig in ("ring4-hd", "pinholes"):
        assert f"{rig} on cpu: stitchctl import failed" in result.stderr


@slow
def test_the_table_of_settings_holds_an_imported_rig_against_its_target():
    env = os.environ | {"STITCHD_BUILD": str(BUILD)}
    command = [sys.executable, "-B", SOURCE / "bench/settings.py", "--rig=pinholes", "--only=cpu"]
    text = run(*command, env=env).stdout
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in text.splitlines()]
    costs = {row[1]: row for row in rows if row[:1] == ["pinholes"]}
    (cell,) = (row[3] for row in rows if row[:1] == ["As imported over plain"])

    ratio = float(costs["as imported"][3]) / float(costs["plain"][3])
    assert float(cell.split()[0]) == pytest.approx(ratio, rel=0.02)
    assert cell.endswith("(4, missed)" if ratio > 4.1 else "(4)") or 3.9 < ratio <= 4.1
    assert float(costs["as imported"][4]) > float(costs["plain"][4])


@slow
def test_the_benchmark_of_copies_runs_each_part_that_needs_no_gpu(tmp_path):
    need_program("ffmpeg")
    need_element("avdec_h265")
    run(sys.executable, "-B", SOURCE / "bench/zero_copy/clips.py", tmp_path, "--width=128")
    parts = [f"--part={part}" for part in ("cost", "element", "render", "speed", "restarts")]
    sizes = ["--camera-width=128", "--width=64", "--seconds=1"]
    text = run(
        *(sys.executable, "-B", "-m", "zero_copy", *sorted(tmp_path.glob("*.mp4"))),
        *("--backend=cpu", "--decoder=avdec_h265", *sizes, *parts),
        env=os.environ | {"PYTHONPATH": str(SOURCE / "bench"), "STITCHD_BUILD": str(BUILD)},
    ).stdout
    assert text.count("16 panoramas, of 15 different pictures; 0 bytes differ") == 2
    assert text.count("of a core") == text.count("stitched: ") == 2
    assert "6 reloads" in text
