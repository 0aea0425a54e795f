"""The whole daemon on the stand-in CUDA runtime, which faults where a Jetson would."""

import io

import numpy as np
import pictures
import pytest
from harness import BUILD, TIMEOUT, sim_rig, stitchctl, wait_for

PROGRAM = "tests/stitchd-standin"
pytestmark = pytest.mark.skipif(not (BUILD / PROGRAM).exists(), reason="built without CUDA")

COLOURS = [(200, 40, 40), (40, 200, 40), (40, 40, 200), (200, 200, 40)]


def gpu_rig(backend="cuda", settings="", width=128, cameras=None):
    text = sim_rig(width=width, cameras=cameras).replace('"cpu"', f'"{backend}"')
    return f'{text}memory = "managed"; {settings}'


def flat_cameras(ending=None):
    """Cameras 0 and 1 write into our frames; a tee makes 2 and 3 keep theirs."""
    cameras = {}
    for i, form in enumerate(("UYVY", "NV12", "YUY2", "I420")):
        pipeline = (
            "videotestsrc is-live=true pattern=solid-color"
            f" foreground-color=0xff{bytes(COLOURS[i]).hex()} ! video/x-raw,format={form},"
            "width=320,height=240,framerate=15/1,colorimetry=bt601"
        )
        if i >= 2:
            pipeline += " ! tee name=t t. ! queue ! fakesink async=false t. ! queue"
        if i == ending:
            pipeline += " ! identity error-after=8"
        cameras[i] = f'pipeline = "{pipeline}";'
    return cameras


def wait_for_colours(stitchd, width, allowed):
    """allowed gives, for the middle of each camera's quarter, the cameras that may show there."""

    def shown():
        picture = pictures.snapshot(stitchd)
        if picture is None or picture.shape[1] != width:
            return False
        row = picture[width // 4].astype(int)
        return all(
            any(np.abs(row[(4 * i + 1) * width // 16] - COLOURS[c]).max() < 12 for c in cameras)
            for i, cameras in enumerate(allowed)
        )

    wait_for(shown, f"the colours of cameras {allowed}")


def assert_equals_the_reference(stitchd):
    path = stitchd.folder / "now.stcap"
    stitchctl("capture", "--socket", stitchd.socket, "-o", path)
    report = stitchctl("replay", path, "--backend", "cpu").stdout
    assert "managed memory" in report and "with the captured frames" in report


def test_four_capture_threads_through_reloads_and_camera_loss(daemon):
    frames = "faults = { capture_frames = true; };"
    each_its_own = [[0], [1], [2], [3]]
    stitchd = daemon(gpu_rig(settings=frames, cameras=flat_cameras()), program=PROGRAM)
    wait_for_colours(stitchd, 128, each_its_own)
    assert_equals_the_reference(stitchd)
    status = stitchd.status()
    assert (status["backend"], status["memory"]) == ("cuda", "managed")
    assert [camera["zero_copy"] for camera in status["cameras"]] == [True, True, False, False]
    assert status["gpu_allocations"] > 4

    stitchd.reload(gpu_rig(settings=frames, width=192, cameras=flat_cameras(ending=1)))
    stitchd.wait_for_status(lambda now: now["cameras"][1]["restarts"] >= 1, "a camera's return")
    assert_equals_the_reference(stitchd)

    gone = flat_cameras() | {1: 'source = "missing.png";'}
    stitchd.reload(gpu_rig(settings=frames, width=192, cameras=gone))
    wait_for_colours(stitchd, 192, [[0], [0], [2], [3]])

    stitchd.reload(gpu_rig(settings=frames + "checked = true;", cameras=flat_cameras()))
    stitchd.wait_for_status(lambda now: now["panorama"]["frames"], "the new device's first frame")
    wait_for_colours(stitchd, 128, each_its_own)
    assert_equals_the_reference(stitchd)
    status = stitchd.status()
    assert (status["checked"], status["violations"]) == (True, 0)
    assert not any(camera["refused"] for camera in status["cameras"])


def near_ball_rig(width, checked):
    """Every feature of the picture, and two cameras with a ball that keeps crossing their seams.
    Only one of them sees it, so the warp cannot align it."""
    balls = {-1: "", 1: ",near=1,near_size=0.5,near_speed=90"}
    cameras = (
        f'{{ source = "sim:still,ev={side / 2}{balls[side]}";'
        " width = 160; height = 160;"
        ' lens = { model = "fisheye"; hfov = 240; vignetting = [-0.1]; };'
        f" pose = {{ yaw = {90 * side}; x = {0.05 * side}; }}; }}"
        for side in (-1, 1)
    )
    return (
        f'backend = "cuda"; memory = "managed"; checked = {checked};'
        f" panorama = {{ width = {width}; height = {width // 2}; fps = 5; }};"
        " match_exposure = true; match_parallax = true; antialias = true;"
        ' blend = { mode = "multiband"; seams = "dynamic"; };'
        f" faults = {{ capture_frames = true; }}; cameras = ({', '.join(cameras)});"
    )


def test_seams_move_beside_the_kernels_and_free_their_old_layers(daemon):
    stitchd = daemon(near_ball_rig(256, "false"), program=PROGRAM)

    def allocations_after(moves):
        wanted = stitchd.status()["panorama"]["seam_moves"] + moves
        stitchd.wait_for_status(lambda now: now["panorama"]["seam_moves"] >= wanted, "moves")
        return stitchd.status()["gpu_allocations"]

    first = allocations_after(2)
    assert_equals_the_reference(stitchd)
    stitchd.reload(near_ball_rig(192, "false"))
    # A blend map has about twelve allocations, and a status may catch two that are being replaced.
    assert allocations_after(6) < first + 3 * 12

    stitchd.reload(near_ball_rig(256, "true"))
    allocations_after(2)
    assert_equals_the_reference(stitchd)
    assert stitchd.status()["violations"] == 0


def run_to_fault(daemon, rig, **env):
    """Returns the log."""
    stitchd = daemon(rig, program=PROGRAM, env=env, ready=False)
    stitchd.process.wait(TIMEOUT)
    assert stitchd.stop() == 1
    assert stitchd.log.count("the GPU has") == 1
    return stitchd.log


def metrics(stitchd):
    return stitchd.request("/metrics")[1].decode().splitlines()


@pytest.mark.parametrize("launch", ["1", "5"])
def test_a_fault_is_logged_once_though_samplers_and_cameras_meet_it_too(daemon, launch):
    rig = gpu_rig(settings="match_exposure = true;")
    log = run_to_fault(daemon, rig, STITCHD_STANDIN_CRASH=launch)
    assert "captured in" in log
    assert "dropped a frame" not in log


def test_repeated_faults_lead_to_checked_mode_then_the_cpu_and_are_forgotten(daemon, tmp_path):
    rig = gpu_rig("auto", "faults = { keep_captures = 3; };")
    for faults in range(4):
        log = run_to_fault(daemon, rig, STITCHD_STANDIN_CRASH="2")
        assert f"(cudaErrorIllegalAddress); captured in ./captures/fault-00000{faults + 1}" in log
        assert ("falling back to checked mode" in log) == (faults >= 2)
    assert len(list((tmp_path / "captures").iterdir())) == 3

    insistent = daemon(gpu_rig("cuda"), program=PROGRAM)
    assert (insistent.status()["backend"], insistent.status()["fallback"]) == ("cuda", "checked")
    assert insistent.stop() == 0

    stitchd = daemon(rig, program=PROGRAM)
    status = stitchd.status()
    assert "falling back to the CPU after 4 GPU faults" in stitchd.log
    assert (status["backend"], status["fallback"], status["health"]) == ("cpu", "cpu", "degraded")
    assert {'stitchd_fallback{to="cpu"} 1', "stitchd_gpu_faults 4"} <= set(metrics(stitchd))

    stitchd.reload(gpu_rig("auto", "faults = { forget_s = 1; };"))
    stitchd.wait_for_log("earlier GPU faults are forgotten")
    assert stitchd.stop() == 0
    status = daemon(rig, program=PROGRAM).status()
    assert (status["backend"], status["checked"], status["fallback"]) == ("cuda", False, None)


def test_a_bad_plan_crashes_twice_and_is_then_named_on_air(daemon, tmp_path):
    rig, deed = gpu_rig(width=512), "a read of mesh node 2000000000; allowed is 0 to "
    for _ in range(2):
        run_to_fault(daemon, rig, STITCHD_TEST_BAD_PLAN="1")
    report = stitchctl("replay", tmp_path / "captures/fault-000001.stcap", status=1).stdout
    assert 'camera "cam1", output pixel ' in report and deed in report

    stitchd = daemon(rig, program=PROGRAM, env={"STITCHD_TEST_BAD_PLAN": "1"})
    stitchd.wait_for_log("the first faulty stitch is captured in ./captures/fault-000003.stcap")
    stitchd.wait_for_status(lambda now: now["violations"] > 3, "more checked stitches")
    assert "checked mode: kernel stitch_tiles, frame " in stitchd.log and deed in stitchd.log
    assert 'stitchd_fallback{to="checked"} 1' in metrics(stitchd)


def test_a_hung_kernel_is_captured_and_ends_the_process(daemon, tmp_path):
    rig = gpu_rig(settings="faults = { capture_frames = true; };")
    log = run_to_fault(daemon, rig, STITCHD_STANDIN_HANG="3")
    assert "the GPU has hung: frame 2 is not finished after 4 s; captured in " in log
    report = stitchctl("replay", tmp_path / "captures/fault-000001.stcap").stdout
    assert "frame 2, " in report and "found nothing wrong" in report


def test_previews_and_adjustments_keep_to_the_rules_of_managed_memory(daemon):
    stitchd = daemon(gpu_rig(cameras=flat_cameras()), program=PROGRAM)
    wait_for_colours(stitchd, 128, [[0], [1], [2], [3]])

    def is_previewed(camera):
        code, body = stitchd.request(f"/api/v1/preview.jpg?camera=cam{camera}&size=100")
        return code == 200 and np.allclose(pictures.load(io.BytesIO(body)), COLOURS[camera], atol=6)

    for camera in range(4):
        wait_for(lambda camera=camera: is_previewed(camera), f"the picture of camera {camera}")
    stitchctl("adjust", "--socket", stitchd.socket, "--yaw", "90")
    wait_for_colours(stitchd, 128, [[3], [0], [1], [2]])
