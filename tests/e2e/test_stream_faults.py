"""Viewers, receivers and disks that misbehave. Each may cost only its own sink."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pictures
import pytest
from harness import TIMEOUT, free_port, need_element, need_program, run, wait_for
from mediamtx import MediaMTX
from rtsp_viewer import Viewer
from soak_peers import Link
from streams import (
    FPS,
    Scene,
    in_namespace,
    padded,
    sinks,
    stream,
    wait_for_frames,
    wait_for_sink,
    wait_for_state,
)


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    return Scene(tmp_path_factory.mktemp("scene"))


def descriptors(daemon):
    return len(os.listdir(f"/proc/{daemon.process.pid}/fd"))


def last_picture(path):
    return pictures.decode(path, frames=pictures.count_frames(path))


def test_fifty_viewers_come_and_go_beside_a_steady_one(daemon, scene):
    port = free_port()
    uri = f"rtsp://127.0.0.1:{port}/main"
    running = daemon(scene.config(stream(serve=uri, keyframe_s=2 / FPS)))
    wait_for_frames(running, 0, FPS)

    def five_decode_and_one_is_cut_off(batch):
        command = [need_program("ffmpeg"), "-nostdin", "-v", "error"]
        for i in range(5):
            command += ["-probesize", "32", "-analyzeduration", "1", "-fpsprobesize", "0"]
            command += ["-threads", "1", "-rtsp_transport", ("udp", "tcp")[i % 2], "-i", uri]
        graph = "".join(f"[{i}]format=rgb24[p{i}];" for i in range(5)) + "[p0][p1][p2][p3][p4]"
        command += ["-filter_complex", f"{graph}vstack=5", "-frames:v", "1", "-c:v", "ppm"]
        stack = pictures.parse(run(*command, "-f", "image2pipe", "-", text=False).stdout)
        for picture in np.vsplit(stack, 5):
            scene.check(picture)
        Viewer(port, "main", udp=batch % 2).vanish()

    with Viewer(port, "main") as steady:
        steady.watch()
        before = (descriptors(running), sinks(running)[0]["frames"], steady.frames)
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(five_decode_and_one_is_cut_off, range(10)))

        sink = wait_for_sink(running, 0, lambda sink: sink["viewers"] == 1, "to be left alone")
        assert steady.frames - before[2] >= 0.8 * (sink["frames"] - before[1])
        wait_for(lambda: descriptors(running) <= before[0], "their descriptors to be closed")
    assert "CRITICAL" not in running.log


def test_served_streams_listen_only_where_they_were_told(daemon, scene):
    rtsp, srt = free_port(), free_port()
    running = daemon(scene.config(stream(serve=[f"rtsp://:{rtsp}/main", f"srt://:{srt}"])))
    for index in (0, 1):
        wait_for_state(running, index, "running")
    with Viewer(rtsp, "main", udp=True):
        lines = run(need_program("ss"), "-Hlnptu").stdout.splitlines()
    own = [line.split()[4] for line in lines if f"pid={running.process.pid}," in line]
    assert len(own) == 4, own  # the viewer's RTP and RTCP too
    assert all(address.startswith("127.0.0.1:") for address in own), own


def test_receivers_that_stop_reading_hold_up_neither_others_nor_the_exit(daemon, scene):
    port = free_port()
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        config = stream(
            encoder=padded(40000),
            serve=f"rtsp://127.0.0.1:{port}/main",
            send="all.mp4",
            pipeline=f"tcpclientsink host=127.0.0.1 port={deaf.getsockname()[1]}",
        )
        running = daemon(scene.config(config))
        wait_for_state(running, 0, "running")
        with Viewer(port, "main"), Viewer(port, "main") as steady:
            steady.watch()
            before = sinks(running)[0]["frames"]
            assert "has taken no data" in wait_for_state(running, 2, "failed")["error"]
            served, recording, _ = sinks(running)
            assert steady.frames >= 0.8 * (served["frames"] - before)

            # Stop while it is stuck again, with its queue overflowing.
            wait_for_state(running, 2, "running")
            drops = sinks(running)[2]["drops"]
            wait_for_sink(running, 2, lambda sink: sink["drops"] > drops, "to stick again")
            start = time.monotonic()
            assert running.stop() == 0
            assert time.monotonic() - start < 3 + 2  # the promise, and a margin for a busy machine

    movie = running.folder / "all.mp4"
    assert recording["drops"] == 0
    assert pictures.count_frames(movie) > recording["frames"]
    scene.check(pictures.decode(movie, frames=FPS))
    movie.unlink()


def relayed_picture(relay, path):
    """In a list, or None while the relay has a sender but not yet its tracks."""
    command = pictures.decode_command(relay.rtsp_uri(path), ("-rtsp_transport", "tcp"))
    result = subprocess.run(command, capture_output=True, timeout=TIMEOUT, check=False)
    return None if b"404 Not Found" in result.stderr else [pictures.parse(result.stdout)]


def test_a_server_that_freezes_is_given_up_and_found_again(daemon, scene, tmp_path):
    """It closes nothing, as when the network between is gone."""
    with MediaMTX(tmp_path) as relay:
        uris = [relay.rtsp_uri("0"), relay.rtmp_uri("1"), relay.srt_publish_uri("2")]
        running = daemon(scene.config(stream(encoder=padded(8000), send=[*uris, "all.ts"])))
        for index in range(3):
            wait_for_state(running, index, "running")

        relay.process.send_signal(signal.SIGSTOP)
        restarts = wait_for_state(running, 0, "failed")["restarts"]
        # Left to itself, GStreamer waits 20 s for the server before it closes.
        wait_for(lambda: sinks(running)[0]["restarts"] > restarts, "another try", timeout=15)
        for index in (1, 2):
            wait_for_state(running, index, "failed")

        relay.process.send_signal(signal.SIGCONT)
        for index in range(3):
            wait_for_state(running, index, "running")
            scene.check(*wait_for(partial(relayed_picture, relay, index), "the relay's picture"))
        recording = sinks(running)[3]
        assert (recording["drops"], recording["restarts"]) == (0, 0)


def test_a_healthy_rig_stops_with_nothing_left_behind(daemon, scene):
    """The exit status is 0 either way. On a busy machine one stop may miss its deadline."""

    def stops_whole():
        running = daemon(scene.config(stream(send="%d.mp4", pipeline="fakesink")))
        wait_for_frames(running, 0, 2)
        return running.stop() == 0 and "stuck" not in running.log

    assert any(stops_whole() for _ in range(5))


def test_a_sink_that_is_stuck_in_the_kernel_does_not_delay_the_exit(daemon, scene, tmp_path):
    """Opening a pipe that nobody reads cannot be cancelled, as on a dead network disk."""
    os.mkfifo(tmp_path / "pipe")
    running = daemon(scene.config(stream(send="all.mp4", pipeline="filesink location=pipe")))
    assert wait_for_state(running, 1, "failed")["error"] == "it does not answer"
    written = sinks(running)[0]["frames"]
    start = time.monotonic()
    assert running.stop() == 0
    assert time.monotonic() - start < 3
    assert pictures.count_frames(tmp_path / "all.mp4") >= written


def test_a_sink_at_one_frame_a_second_costs_only_its_own_frames(daemon, scene):
    slow = "identity sleep-time=1000000 ! fakesink"
    running = daemon(
        scene.config(
            stream(send="all.ts", pipeline=slow), stream("raw", codec="raw", pipeline=slow)
        )
    )
    wait_for_frames(running, 0, 2 * FPS)
    healthy, *others = sinks(running)
    assert healthy["drops"] == 0
    for sink in others:
        assert sink["drops"] > 0
        assert sink["latency"]["queue"]["p99_ms"] < 1500  # it drops what is a second old
    assert running.status()["streams"][0]["restarts"] == 0


def test_a_port_in_use_is_retried_until_it_is_free(daemon, scene):
    port = free_port()
    uris = [f"rtsp://127.0.0.1:{port}/main", f"srt://127.0.0.1:{port}"]
    with socket.create_server(("127.0.0.1", port)), socket.socket(type=socket.SOCK_DGRAM) as udp:
        udp.bind(("127.0.0.1", port))
        running = daemon(scene.config(stream(serve=uris)))
        for index in (0, 1):
            sink = wait_for_sink(running, index, lambda sink: sink["restarts"] >= 2, "to retry")
            assert sink["error"] == f"cannot listen on 127.0.0.1 port {port}: the port is in use"
    assert running.log.count("the port is in use") == 2
    for index in (0, 1):
        wait_for_state(running, index, "running")
    scene.check(pictures.decode(uris[0], frames=2))


def test_a_reload_keeps_the_viewers_of_what_it_does_not_change(daemon, scene):
    port = free_port()
    kept, dropped = (f"rtsp://127.0.0.1:{port}/{path}" for path in ("kept", "dropped"))
    running = daemon(scene.config(stream(serve=[kept, dropped])))
    for index in (0, 1):
        wait_for_state(running, index, "running")

    with Viewer(port, "kept") as staying, Viewer(port, "dropped") as leaving:
        staying.watch()
        leaving.watch()
        running.reload(
            scene.config(stream(serve=kept, bitrate_kbps=2000), stream("b", serve=dropped))
        )
        wait_for(lambda: not leaving.reader.is_alive(), "the other viewer to be disconnected")
        frames = staying.frames
        wait_for(lambda: staying.frames > frames + 5, "more frames")
    assert wait_for_state(running, 1, "running")["restarts"] == 0
    scene.check(pictures.decode(dropped))


def test_recordings_survive_sigkill_and_the_restart(daemon, scene, tmp_path):
    config = scene.config(stream(send=["one.mp4", "a/b/%03d.mkv", "%d.ts"]))
    running = daemon(config)
    written = wait_for_frames(running, 0, 3 * FPS)["frames"]
    running.stop(signal.SIGKILL)
    files = {tmp_path / name: None for name in ("one.mp4", "a/b/000.mkv", "0.ts")}
    files = {path: path.read_bytes() for path in files}

    running = daemon(config)
    for path in files:
        assert pictures.count_frames(path) >= written - FPS, path
        scene.check(pictures.decode(path, frames=written - FPS))
    wait_for_frames(running, 0, 1)
    assert running.stop() == 0
    assert all(path.read_bytes() == contents for path, contents in files.items())
    assert all((tmp_path / name).stat().st_size for name in ("one-1.mp4", "a/b/001.mkv", "1.ts"))


def test_a_recording_whose_folder_is_removed_goes_on_in_a_new_file(daemon, scene, tmp_path):
    running = daemon(scene.config(stream(send="one/a.mkv")))
    running.wait_for_status(lambda now: now["health"] == "ok", "the cameras")
    wait_for_frames(running, 0, 1)
    (tmp_path / "one").rename(tmp_path / "doomed")
    shutil.rmtree(tmp_path / "doomed")
    running.wait_for_log("a.mkv has been removed")
    wait_for_frames(running, 0, FPS)
    assert running.stop() == 0
    (new,) = tmp_path.glob("one/*.mkv")
    scene.check(pictures.decode(new))


def test_a_stream_key_may_follow_the_query_of_an_rtmp_application(daemon, scene):
    need_element("rtmp2sink")
    server = f"rtmp://127.0.0.1:{free_port()}"
    daemon(scene.config(stream(send=f"{server}/live2?backup=1/KEY123")))
    listen = ("-listen", "1", "-i", f"{server}/a/b", "-frames:v", "1", "-f", "null", "-")
    complaints = run(need_program("ffmpeg"), "-nostdin", *listen).stderr
    assert "App field don't match up: live2?backup=1 <-> a" in complaints
    assert "Unexpected stream KEY123," in complaints


class DistantLink(Link):
    """Passes RTMP's handshake, and is late with all that follows."""

    is_late = has_ended = False

    def step(self, connection):
        if self.steps >= 3:  # a greeting, the answer to it, and the reply to that
            self.is_late = True
            time.sleep(0.1)
        return super().step(connection)

    def end(self):
        super().end()
        self.has_ended = True


def test_an_rtmp_sink_that_is_removed_while_it_connects_hangs_up(daemon, scene, tmp_path):
    need_element("rtmp2sink")
    with MediaMTX(tmp_path) as relay:
        link = DistantLink("RTMP server", relay.rtmp)
        link.start()
        try:
            running = daemon(scene.config(stream(send=f"rtmp://127.0.0.1:{link.port}/live/a")))
            wait_for(lambda: link.is_late, "the handshake")
            running.reload(scene.config(stream(pipeline="fakesink")))
            wait_for(lambda: link.has_ended, "stitchd to hang up", timeout=8)
        finally:
            link.stop()


def test_segments_join_up_and_a_cap_removes_only_the_oldest_of_its_own(daemon, scene, tmp_path):
    (tmp_path / "capped").mkdir()
    stranger = tmp_path / "capped/1.mp4"
    stranger.write_bytes(bytes(2_000_000))
    capped = stream(
        "b", send="capped/%03d.mp4", encoder=padded(4000), max_disk_mb=1, keyframe_s=0.2
    )
    running = daemon(scene.config(stream(send="%d.mp4", segment_s=1), capped))
    wait_for((tmp_path / "capped/007.mp4").exists, "the eighth capped file")
    written = sinks(running)[0]["frames"]
    assert running.stop() == 0

    own = sorted(tmp_path.glob("capped/???.mp4"))
    assert stranger.exists()
    assert 400_000 < sum(path.stat().st_size for path in own) <= 1_000_000
    assert int(own[-1].stem) - int(own[0].stem) == len(own) - 1
    scene.check(pictures.decode(own[0]))

    counts = [pictures.count_frames(path) for path in tmp_path.glob("*.mp4")]
    assert len(counts) >= 2
    assert sum(counts) >= written


def test_a_full_disk_stops_only_the_recording_until_there_is_room(daemon, scene, tmp_path):
    (tmp_path / "disk").mkdir()
    program = in_namespace(tmp_path, "--mount", "mount -t tmpfs -o size=8m none disk")
    config = scene.config(stream(send=["disk/%d.mkv", "elsewhere.ts"]))
    running = daemon(config, program=program)
    disk = Path(f"/proc/{running.process.pid}/cwd/disk")
    wait_for_frames(running, 0, FPS)

    with pytest.raises(OSError, match="No space"):
        (disk / "ballast").write_bytes(bytes(9 << 20))
    wait_for_sink(running, 0, lambda sink: sink["error"] == "the disk is full", "to say why")
    wait_for_frames(running, 1, 5)
    scene.check(last_picture(disk / "0.mkv"))

    (disk / "ballast").unlink()
    wait_for_state(running, 0, "running")
    wait_for_frames(running, 0, 5)
    assert sorted(os.listdir(disk)) == [".%d.mkv.stitchd", "0.mkv", "1.mkv"]
    scene.check(pictures.decode(disk / "1.mkv"))
    assert sinks(running)[1]["restarts"] == 0


def network_of(daemon):
    """What to put before a command for it to run in the daemon's namespace."""
    command = (need_program("nsenter"), "--preserve-credentials", "--user", "--net", "--target")
    return (*command, str(daemon.process.pid))


def test_viewers_that_go_out_of_reach_give_up_their_places(daemon, scene, tmp_path):
    program = in_namespace(tmp_path, "--net", f"{need_program('ip')} link set lo up")
    running = daemon(scene.config(stream(serve="rtsp://127.0.0.1:8554/main")), program=program)
    wait_for_frames(running, 0, 1)
    before = descriptors(running)

    viewers = (
        "import rtsp_viewer, socket, sys;"
        "silent = socket.create_connection(('127.0.0.1', 8554));"
        "playing = rtsp_viewer.Viewer(8554, 'main', udp=True);"
        "print(flush=True); sys.stdin.read()"
    )
    command = (*network_of(running), sys.executable, "-Bc", viewers)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=Path(__file__).parent, **pipes) as process:
        assert process.stdout.readline()
        assert descriptors(running) > before
        run(*network_of(running), "ip", "link", "set", "lo", "down")
        wait_for_sink(running, 0, lambda sink: sink["viewers"] == 0, "to have no viewer")
        wait_for(lambda: descriptors(running) <= before, "their descriptors to be closed")


def test_multicast_starts_when_the_network_comes_up(daemon, scene, tmp_path):
    program = in_namespace(tmp_path, "--net", f"{need_program('ip')} link set lo up")
    running = daemon(scene.config(stream(send="udp://239.1.2.3:5000")), program=program)
    inside = network_of(running)

    assert "unreachable" in wait_for_state(running, 0, "failed")["error"]
    run(*inside, "ip", "route", "add", "224.0.0.0/4", "dev", "lo")
    wait_for_state(running, 0, "running")
    command = pictures.decode_command("udp://239.1.2.3:5000", frames=2)
    scene.check(pictures.parse(run(*inside, *command, text=False).stdout))


def test_no_playlist_outlives_its_segments(daemon, scene, tmp_path):
    """Key frames are so rare that no new segment ends, which would replace the playlist."""
    need_element("hlssink2")
    playlist, segment = tmp_path / "live.m3u8", tmp_path / "live-segment00007.ts"
    playlist.write_text(f"#EXTM3U\n#EXTINF:1,\n{segment.name}\n")
    segment.write_bytes(b"old")
    running = daemon(scene.config(stream(send="live.m3u8", keyframe_s=60)))
    wait_for_state(running, 0, "running")
    assert not segment.exists()
    assert not playlist.exists() or segment.name not in playlist.read_text()
