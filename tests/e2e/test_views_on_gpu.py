"""The daemon's views on the stand-in CUDA runtime: their surfaces, and faults in their stitches."""

import re

import pictures
import pytest
from desktop_gpu import DAEMON
from harness import BUILD, free_port, stitchctl, wait_for
from streams import stream
from test_standin_daemon import COLOURS, flat_cameras, gpu_rig, run_to_fault
from test_surfaces import (  # noqa: F401
    CUDA,
    bars,
    costs,
    downloads,
    gpu,
    let_run,
    nvenc_installation,
)
from test_surfaces import rig as bars_rig
from viewing import named, steer, views

pytestmark = pytest.mark.skipif(not (BUILD / DAEMON).exists(), reason="built without CUDA")

SMALL = {"width": 64, "height": 32, "hfov": 20}


def raw_streams(*names):
    items = (stream(name, view=name, codec="raw", pipeline="fakesink") for name in names)
    return f"streams = ({', '.join(items)});"


def test_a_view_is_stitched_into_surfaces_and_copied_only_for_streams_that_are_due(
    daemon,
    gpu,  # noqa: F811
    tmp_path,
):
    config = bars_rig(
        stream("encoded", view="bar", send="bar.ts"),
        stream("other", view="other", codec="raw", pipeline=f"{CUDA} ! fakesink"),
        stream("host", view="bar", fps=5, codec="raw", pipeline="fakesink"),
    )
    size = {"width": 324, "height": 104}
    config += views(bar=size | {"yaw": -4, "hfov": 3}, other=size)
    stitchd = daemon(config, program=DAEMON, env=gpu.env)
    before = downloads(gpu)
    let_run(stitchd)
    assert costs(stitchd) == [("cuda", 0), ("cuda", 0), ("host", 1)]
    planes = downloads(gpu) - before
    assert 0 < planes <= 2 * (stitchd.status()["panorama"]["frames"] // 3 + 2)

    snapshot = pictures.snapshot(stitchd, "view=bar")
    assert pictures.snapshot(stitchd).shape == (104, 324, 3)
    assert stitchd.stop() == 0
    recorded = pictures.decode(
        tmp_path / "bar.ts", frames=pictures.count_frames(tmp_path / "bar.ts")
    )
    for picture in (snapshot, recorded):
        assert picture == pytest.approx(0 * picture + [16, 210, 235], abs=8)


@pytest.mark.parametrize("memory", ["managed", "device"])
def test_a_steered_view_is_checked_and_can_be_replayed(daemon, tmp_path, memory):
    settings = "checked = true; faults = { capture_frames = true; };"
    config = gpu_rig(settings=settings, cameras=flat_cameras()).replace("managed", memory)
    stitchd = daemon(config + views(on=SMALL, off=SMALL) + raw_streams("on"), program=DAEMON)

    def shows(name, camera):
        colour = pictures.snapshot(stitchd, f"view={name}").mean(axis=(0, 1))
        return colour == pytest.approx(COLOURS[camera], abs=12)

    for name, camera in (("on", 0), ("off", 3), ("on", 2)):
        steer(stitchd, name, yaw=90 * camera - 135)
        wait_for(lambda: shows(name, camera), f"camera {camera} in the view")  # noqa: B023
    for name in ("on", "off"):
        (tmp_path / "now.stcap").write_bytes(
            stitchd.request(f"/api/v1/capture?view={name}", "POST")[1]
        )
        report = stitchctl("replay", tmp_path / "now.stcap", "--backend", "cpu").stdout
        assert "with the captured frames" in report
    assert stitchd.status()["violations"] == 0


def test_faults_in_views_are_captured_and_the_views_go_on_after_the_fallback(daemon, tmp_path):
    config = gpu_rig("auto", "faults = { keep_captures = 1; };")
    config += views(left=SMALL | {"yaw": -90}, right=SMALL | {"yaw": 90})
    config += raw_streams("left", "right")

    # In the second set's first view, while both are pending.
    log = run_to_fault(daemon, config, STITCHD_STANDIN_CRASH="3")
    paths = re.findall(r"captured in ([^;\s]+)", log)
    assert len(paths) == 2
    for path in paths:
        assert "found nothing wrong" in stitchctl("replay", tmp_path / path).stdout
    for launch in "124":
        assert "captured in" in run_to_fault(daemon, config, STITCHD_STANDIN_CRASH=launch)

    stitchd = daemon(config, program=DAEMON)
    status = stitchd.wait_for_status(
        lambda now: named(now["streams"], "right")["frames"] > 1, "the views"
    )
    assert (status["backend"], status["fallback"]) == ("cpu", "cpu")


def test_a_fault_while_nothing_is_stitched_still_ends_the_process(daemon):
    config = gpu_rig(settings="match_exposure = true;") + views(unwatched=SMALL)
    config += f"streams = ({stream(view='unwatched', serve=f'rtsp://127.0.0.1:{free_port()}/v')});"
    log = run_to_fault(daemon, config, STITCHD_STANDIN_CRASH="1")
    assert "not captured: nothing was being stitched" in log
