"""Views in the daemon: their streams, rates, snapshots and reloads, and what idle ones cost."""

import io
import json
import re
import statistics
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pictures
import pytest
from footage import ffmpeg, source, window_rig
from harness import (
    Daemon,
    free_port,
    has_element,
    need_element,
    need_program,
    run,
    slow,
    stitchctl,
    wait_for,
)
from rtsp_viewer import Viewer
from streams import FPS, GOOD_DB, Scene, stream
from test_audio import TOLERANCE_MS, offsets_ms, with_audio
from test_spherical import sphere
from viewing import RawFrames, named, rendered, steer, views

SIZE = {"width": 96, "height": 64}
VIEWS = {
    "moving": SIZE | {"yaw": 20, "hfov": 70},
    "slow": SIZE | {"yaw": -100, "pitch": 30},
    "served": {"width": 128, "height": 72, "yaw": 57, "pitch": -12, "hfov": 50},
    "unused": {"width": 75, "height": 101, "yaw": 170, "roll": 20},
}
SLOW_FPS = 6  # which does not divide the rig's
TCP = ("-rtsp_transport", "tcp")


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    return Scene(tmp_path_factory.mktemp("scene"))


@pytest.fixture(scope="module")
def rig(tmp_path_factory, scene):
    """One daemon, all of whose streams show views."""
    folder = tmp_path_factory.mktemp("views")
    raw = RawFrames(folder / "frames", **SIZE)
    rtsp_port = free_port()
    uris = {"rtsp": f"rtsp://127.0.0.1:{rtsp_port}/served"}
    if has_element("srtsink"):
        uris["srt"] = f"srt://127.0.0.1:{free_port()}"
    streams = (
        stream("moving", view="moving", codec="raw", pipeline=raw.pipeline),
        stream("slow", view="slow", fps=SLOW_FPS, keyframe_s=0.5, send="slow.mkv"),
        # Only a stream that starts afresh for its viewer shows one anything in time.
        stream("served", view="served", keyframe_s=60, serve=list(uris.values())),
    )
    stitchd = Daemon(folder, scene.config(*streams) + views(**VIEWS))
    yield SimpleNamespace(
        folder=folder, stitchd=stitchd, raw=raw, uris=uris, rtsp_port=rtsp_port, streams=streams
    )
    status = stitchd.stop()
    print(stitchd.log)
    assert status == 0


def frames_of(status, view):
    return named(status["views"], view)["frames"]


def let_run(stitchd, sets):
    """The status before and after."""
    before = stitchd.status()
    wanted = before["panorama"]["frames"] + sets
    return before, stitchd.wait_for_status(lambda now: now["panorama"]["frames"] >= wanted, "sets")


def wait_until_idle(stitchd, name):
    return stitchd.wait_for_status(lambda now: named(now["streams"], name)["idle"], "idleness")


def assert_shows(picture, expected):
    db = pictures.psnr(picture, expected)
    assert db > GOOD_DB, f"the picture is {db:.1f} dB from the rendered view"


def test_each_output_is_stitched_only_as_often_as_its_streams_need(rig):
    before, after = let_run(rig.stitchd, FPS)
    sets = after["panorama"]["frames"] - before["panorama"]["frames"]
    stitched = {name: frames_of(after, name) - frames_of(before, name) for name in VIEWS}

    assert stitched.pop("slow") == pytest.approx(sets * SLOW_FPS / FPS, abs=1)
    assert stitched == {"moving": sets, "served": 0, "unused": 0}
    assert (after["panorama"]["idle"], after["panorama"]["stitched"]) == (True, 0)
    assert [view["idle"] for view in after["views"]] == [False, False, True, True]
    served = named(after["streams"], "served")
    assert (served["idle"], served["state"], served["frames"]) == (True, "running", 0)
    assert (served["view"], served["width"], served["height"]) == ("served", 128, 72)
    assert rig.stitchd.request("/healthz") == (200, b"ok\n")


def test_steering_shows_within_two_frames_and_leaves_no_gap(rig, scene):
    """Frames that a busy machine drops only make the one that is looked at a later one."""
    shown = rig.raw.frame(0)
    for angles in ({"yaw": 179, "hfov": 100}, {"pitch": 90}, {"yaw": -60, "pitch": -20, "roll": 9}):
        steer(rig.stitchd, "moving", **angles)
        status = rig.stitchd.status()
        assert named(status["views"], "moving").items() >= angles.items()

        second = frames_of(status, "moving") + 1
        assert np.abs(rig.raw.frame(second) - shown.astype(int)).mean() > 5
        shown = rig.raw.frame(second)
        assert np.array_equal(shown, rig.raw.frame(second + 2))

    colours = rendered(rig.folder, scene.rig, VIEWS["moving"] | {"hfov": 100} | angles)
    luma = 16 + colours @ [0.2126, 0.7152, 0.0722] * 219 / 255
    assert_shows(shown.reshape(luma.shape), luma)
    status = rig.stitchd.status()
    assert frames_of(status, "moving") == status["panorama"]["frames"]
    assert named(status["streams"], "moving")["restarts"] == 0


def test_a_continuous_move_changes_every_frame(rig):
    steer(rig.stitchd, "moving", velocity={"yaw": 40}, timeout=60)
    first = frames_of(rig.stitchd.status(), "moving") + 1
    frames = [rig.raw.frame(first + i) for i in range(6)]
    steer(rig.stitchd, "moving", stop=True)
    assert not any(np.array_equal(a, b) for a, b in pairwise(frames))


@pytest.mark.parametrize("scheme", ["rtsp", "srt"])
def test_a_viewer_wakes_a_stream_at_a_key_frame(rig, scene, scheme):
    uri = rig.uris.get(scheme) or pytest.skip("GStreamer lacks srtsink")
    expected = rendered(rig.folder, scene.rig, VIEWS["served"])
    for _ in range(2):
        before = wait_until_idle(rig.stitchd, "served")
        assert_shows(pictures.decode(uri, TCP if scheme == "rtsp" else ()), expected)
        after = wait_until_idle(rig.stitchd, "served")
        assert 0 < frames_of(after, "served") - frames_of(before, "served") < 30 * FPS

    before, after = let_run(rig.stitchd, 3)
    assert frames_of(after, "served") == frames_of(before, "served")
    assert named(after["streams"], "served")["restarts"] == 0


def test_a_woken_stream_goes_on_from_where_its_muxer_stopped(rig):
    uri = rig.uris.get("srt") or pytest.skip("GStreamer lacks srtsink")

    def times():
        command = (need_program("ffprobe"), "-v", "quiet", *pictures.QUICK_START, "-of", "json")
        command += ("-show_entries", "packet=dts_time", "-read_intervals", "%+#8", uri)
        return [float(each["dts_time"]) for each in json.loads(run(*command).stdout)["packets"]]

    start = wait_until_idle(rig.stitchd, "served")
    first = times()[0]
    wait_until_idle(rig.stitchd, "served")
    let_run(rig.stitchd, FPS)
    last = times()[-1]
    end = wait_until_idle(rig.stitchd, "served")
    missed = end["panorama"]["missed"] - start["panorama"]["missed"]
    assert (last - first) * FPS < frames_of(end, "served") - frames_of(start, "served") + missed + 5


def test_snapshots_show_idle_outputs_as_they_are_now_and_keep_no_frames(rig, scene):
    before = rig.stitchd.status()
    steer(rig.stitchd, "unused", yaw=-30, hfov=80)
    response = rig.stitchd.exchange("/api/v1/snapshot.jpg?view=unused")
    expected = rendered(rig.folder, scene.rig, VIEWS["unused"] | {"yaw": -30, "hfov": 80})
    assert_shows(pictures.load(io.BytesIO(response.body)), expected)
    assert response.headers["X-Capture-Time"] and b"GPano" not in response.body

    preview = rig.stitchd.request("/api/v1/preview.jpg?view=moving&size=48")[1]
    assert pictures.load(io.BytesIO(preview)).shape == (32, 48, 3)
    scene.check(pictures.snapshot(rig.stitchd))
    assert b"GPano" in rig.stitchd.request("/api/v1/snapshot.jpg?view=panorama")[1]
    assert pictures.psnr(pictures.snapshot(rig.stitchd, "view=tint"), scene.panorama) < GOOD_DB

    after = let_run(rig.stitchd, 1)[1]
    assert frames_of(after, "unused") == frames_of(before, "unused") + 1
    assert after["panorama"]["stitched"] == before["panorama"]["stitched"] + 3
    assert after["frame_bytes"] == before["frame_bytes"]


def test_an_unknown_view_is_refused_with_those_that_there_are(rig):
    status, answer = rig.stitchd.request("/api/v1/snapshot.jpg?view=gate")
    assert status == 422
    assert b"seams" in answer and b"moving, slow, served, unused" in answer
    assert rig.stitchd.request("/api/v1/snapshot.jpg?view=slow&camera=cam0")[0] == 422
    assert rig.stitchd.request("/api/v1/capture?view=gate", "POST")[0] == 422


def test_idle_outputs_can_be_captured(rig):
    sizes = []
    for view in ("served", "panorama"):
        status, capture = rig.stitchd.request(f"/api/v1/capture?view={view}", "POST")
        assert status == 200
        sizes.append((rig.folder / "now.stcap").write_bytes(capture))
        assert "found nothing wrong" in stitchctl("replay", rig.folder / "now.stcap").stdout
    assert sizes[0] != sizes[1]


def test_a_lower_rate_has_even_timestamps_and_its_key_frames_and_is_no_sphere(rig):
    def probe():
        entries = "stream=avg_frame_rate,width:packet=pts_time,flags"
        command = (need_program("ffprobe"), "-v", "quiet", "-of", "json", "-show_entries", entries)
        found = json.loads(run(*command, rig.folder / "slow.mkv").stdout)
        return len(found["packets"]) >= 2 * SLOW_FPS and found

    rig.stitchd.wait_for_status(
        lambda now: named(now["streams"], "slow")["frames"] >= 3 * SLOW_FPS, "a recording"
    )
    found = wait_for(probe, "the recording to be written")
    assert found["streams"] == [{"width": 96, "avg_frame_rate": f"{SLOW_FPS}/1"}]
    times = np.array([float(packet["pts_time"]) for packet in found["packets"]]) * SLOW_FPS
    assert np.abs(times - times.round()).max() < 0.01
    assert np.median(np.diff(times.round())) == 1
    keys = [
        time for time, packet in zip(times, found["packets"], strict=True) if "K" in packet["flags"]
    ]
    assert np.median(np.diff(keys)) == pytest.approx(0.5 * SLOW_FPS, abs=0.01)
    assert sphere(rig.folder / "slow.mkv") is None


def test_views_are_in_the_metrics_and_in_what_stitchctl_prints(rig):
    wait_until_idle(rig.stitchd, "served")
    assert {
        'stitchd_view_yaw_degrees{view="served"} 57',
        'stitchd_view_idle{view="slow"} 0',
        'stitchd_stream_idle{stream="served"} 1',
        'stitchd_stream_up{stream="served"} 1',
        "stitchd_panorama_idle 1",
    } <= set(rig.stitchd.request("/metrics")[1].decode().splitlines())
    text = stitchctl("status", "--socket", rig.stitchd.socket).stdout
    assert "view served: idle, 128x72, yaw 57, pitch -12, roll 0, hfov 50" in text
    assert re.search(r"stream slow: running, 96x64, \w+, view slow, 6 fps", text)
    assert "stream served: idle" in text
    text = stitchctl("check", rig.stitchd.config).stdout
    assert "served  128x72 rectilinear view  yaw 57, pitch -12, roll 0, hfov 50" in text
    assert "view slow  6 fps" in text


def test_reloads_change_views_under_a_viewer_who_stays(rig, scene):
    stitchd, (moving, slow_stream, served) = rig.stitchd, rig.streams

    def reload(*streams, **changed):
        kept = {name: keys for name, keys in (VIEWS | changed).items() if keys}
        stitchd.reload(scene.config(*streams) + views(**kept))
        seen = viewer.frames
        rig.raw.frame(len(rig.raw.frames) + 1)
        wait_for(lambda: viewer.frames >= seen + 2, "the viewer's next frames")
        return stitchd.status()

    with Viewer(rig.rtsp_port, "served") as viewer:
        viewer.watch()
        start = reload(*rig.streams)
        added = reload(*rig.streams, large={"width": 640, "height": 360})
        assert added["frame_bytes"] == start["frame_bytes"]
        assert pictures.snapshot(stitchd, "view=large").shape == (360, 640, 3)

        renamed = served.replace('view = "served"', 'view = "gate"')
        reload(renamed, moving, slow=None, served=None, gate=VIEWS["served"])
        assert stitchd.request("/api/v1/snapshot.jpg?view=served")[0] == 422

        lower = served.replace("{", "{ fps = 5;")
        reload(moving, slow_stream, lower, served=VIEWS["served"] | {"width": 160})
        stitchd.wait_for_status(lambda now: now["streams"][2]["width"] == 160, "the new size")

        panorama = stream("main", codec="raw", pipeline="fakesink")
        status = reload(panorama, *rig.streams)
        assert not status["panorama"]["idle"]
        scene.check(pictures.snapshot(stitchd))
        status = reload(*rig.streams)
        assert named(status["streams"], "served")["sinks"][0]["viewers"] == 1

    assert frames_of(status, "moving") == status["panorama"]["frames"]
    assert not any(each["restarts"] for each in status["streams"])


@slow
def test_audio_keeps_in_step_with_a_slower_view_that_has_been_idle(daemon, tmp_path):
    need_element("matroskademux")
    on = "between(mod(t,0.8),0.299,0.599)"
    ffmpeg(
        *("-f", "lavfi", "-i", f"color=s=64x48:r=50:d=1.6,drawbox=c=white:t=fill:enable='{on}'"),
        *("-f", "lavfi", "-i", f"aevalsrc='{on}*sin(6000*t)/2':d=1.6:s=44100"),
        *("-c:v", "rawvideo", "-pix_fmt", "yuv420p", "-c:a", "pcm_s16le", tmp_path / "clip.mkv"),
    )
    uri = f"rtsp://127.0.0.1:{free_port()}/view"
    near = with_audio('"clip.mkv"', name="near", view="near", fps=20, serve=uri)
    stitchd = daemon(
        window_rig(source("clip.mkv"), 64, 48, panorama="fps = 50;")
        + views(near={"width": 32, "height": 24, "hfov": 30})
        + f"streams = ({near});"
    )
    for _ in range(2):
        wait_until_idle(stitchd, "near")
        offsets = offsets_ms(uri, TCP)
        print([round(offset) for offset in offsets])
        # A flash is first seen up to one of the stream's periods after it begins.
        assert statistics.median(offsets) == pytest.approx(-25, abs=TOLERANCE_MS)
