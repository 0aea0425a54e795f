"""Injects overlapping faults into a stitchd that uses every feature, and checks that it recovers
from each, stays on air and ends flat.

usage: scripts/soak [--sanitize address|thread] [--faults N] [--seed N] [--fps N] [--busy]
"""

import argparse
import collections
import contextlib
import functools
import json
import os
import random
import re
import shutil
import signal
import socket
import statistics
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from footage import ffmpeg_command
from harness import TIMEOUT, Daemon, free_port, has_element, need_program, run, wait_for
from mediamtx import MediaMTX
from rtsp_viewer import STEPS, Viewer
from soak_peers import CAMERA_SIZE, Link, MjpegCamera, RawCamera, Receiver
from viewing import named, views

# A sanitizer's own allocator holds on to what is freed, and reports leaks itself.
SANITIZED = "STITCHD_SANITIZED" in os.environ

SHARES = {"viewer": 0.42, "camera": 0.24, "sink": 0.26, "reload": 0.08}
RELOADS = (
    *("pose", "lens", "camera", "blend", "features", "panorama", "stream", "bitrate"),
    *("recording", "audio source", "audio codec", "served path", "bad config"),
    *("view", "view name", "view size"),
)
DISCONNECTING_RELOADS = ("audio codec", "served path")
VIEWERS = 6
BUSY_GAP_MS = 1000  # which a busy machine does not cause by itself
FEWEST_TO_WARM_UP = 30
FEWEST_FOR_SLOW_FAULTS = 200

# Retries come ever later, until a try has lasted 5 s.
FAULTS_BETWEEN_RESTS = 4
REST_SECONDS = 5.2

# stitchd returns free pages to the system within this time; those that are partly in use stay.
TRIM_SECONDS = 6
MEMORY_SLACK_KB = 3072
# Both keep megabytes of freed blocks, which would hide a leak or look like one: GLib before 2.76
# those of each peak, and glibc up to 240 kB in each thread, which thousands of faults fill.
NO_ALLOCATOR_CACHES = {"G_SLICE": "always-malloc", "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"}
# All but what hlssink2 makes its muxer say when it fails between two segments, and what GStreamer
# says of an event of its own when an RTSP connection breaks. stitchd numbers no events.
COMPLAINTS = re.compile(
    r"^(?!.*(<mpegtsmux\d+:sink_\d+> Got data flow|gst_segment_to_running_time: assertion))"
    r"(?!.*gst_event_set_seqnum: assertion)"
    r".*(CRITICAL|-WARNING|Sanitizer|runtime error|stuck).*",
    re.MULTILINE,
)


def make_media(folder, fps):
    size = "x".join(map(str, CAMERA_SIZE))
    video = f"testsrc2=size={size}:rate={fps}:duration=1.5"
    inputs = ("-f", "lavfi", "-i", video, "-f", "lavfi", "-i", "sine=duration=1.5")
    outputs = (
        *("-t", "0.7", "-pix_fmt", "yuv420p", folder / "short.y4m"),
        *("-pix_fmt", "yuv420p", folder / "long.y4m"),
        *("-pix_fmt", "yuv420p", folder / "clip.mp4"),
        *("-t", "1", "-an", "-c:v", "mjpeg", folder / "clip.mkv"),
        folder / "tone.wav",
        *("-frames:v", "1", folder / "still.png"),
    )
    run(*ffmpeg_command(*inputs, *outputs))
    shutil.copy(folder / "clip.mp4", folder / "other.mp4")


class Soak:
    """Each target has a thread, which injects one fault at a time and waits for the recovery."""

    def __init__(self, folder, seed, fps, relay, slow_faults):
        self.folder, self.fps, self.slow_faults = folder, fps, slow_faults
        self.random = random.Random(seed)
        self.rtsp_port, self.feed_port, self.srt_port = (free_port() for _ in range(3))
        self.cameras = [RawCamera(fps) for _ in range(6)] + [MjpegCamera(fps) for _ in range(2)]
        self.rtsp_camera = Link("RTSP camera", self.feed_port)
        self.rtsp_audio = Link("RTSP audio", self.feed_port)
        self.receivers = [Receiver(can_stall=slow_faults and i == 0) for i in range(8)]
        self.servers = {
            scheme: Link(f"{scheme.upper()} server", getattr(relay, scheme), ("close", "reset"))
            for scheme in ("rtsp", "rtmp")
            if relay
        }
        self.steady = Receiver()  # never disturbed: what a viewer of the whole soak would see
        self.steady_view = Receiver()  # likewise, of a view that keeps being steered
        self.peers = [*self.cameras, self.rtsp_camera, self.rtsp_audio, *self.receivers]
        self.peers += [*self.servers.values(), self.steady, self.steady_view]
        self.datagrams = socket.socket(type=socket.SOCK_DGRAM)
        self.datagrams.bind(("127.0.0.1", 0))

        self.changes = set()
        self.disconnections = 0  # odd while a reload may be disconnecting viewers
        self.daemon = None
        self.changed = threading.Condition()  # guards the rest
        self.status, self.status_asked = None, 0
        self.begun, self.injected = collections.Counter(), collections.Counter()
        self.wanted = 0
        self.failed = False

    def choose(self, change, plain, changed):
        return changed if change in self.changes else plain

    def cameras_config(self):
        files = ("short.y4m", "long.y4m", "clip.mp4", "other.mp4", "clip.mkv", "still.png")
        sources = {name: f'source = "{self.choose("stills", name, files[-1])}";' for name in files}
        sources["sim"] = 'source = "sim:";'
        sources |= {str(camera.port): camera.source() for camera in self.cameras}
        # It shows our own stream. By its sender reports, each panorama would wait for an earlier
        # one, ever longer, and the other cameras' waiting frames would look like a leak.
        feed = f"rtspt://127.0.0.1:{self.rtsp_camera.port}/feed"
        sources["rtsp"] = f'source = "{feed}"; clock = "arrival";'
        if "camera" in self.changes:
            sources["extra"] = (
                'pipeline = "videotestsrc is-live=true ! video/x-raw,width=64,height=48";'
            )
        return ", ".join(
            f'{{ name = "{name}"; {source} width = {CAMERA_SIZE[0]}; height = {CAMERA_SIZE[1]};'
            f' lens = {{ model = "fisheye"; hfov = {self.choose("lens", 50, 56)}; }};'
            f" pose = {{ yaw = {21 * i - 180}; pitch = {self.choose('pose', 0, 5)}; }}; }}"
            for i, (name, source) in enumerate(sources.items())
        )

    def steered_name(self):
        return self.choose("view name", "steered", "renamed")

    def views_config(self):
        keys = {
            "watched": {"width": self.choose("view size", 64, 48), "height": 32},
            self.steered_name(): {"width": 48, "height": 32},
        }
        if "view" in self.changes:
            keys["extra"] = {"width": 32, "height": 32, "projection": "stereographic"}
        return views(**keys)

    def streams_config(self):
        def texts(items):
            return json.dumps(list(items))

        paths = range(VIEWERS - ("served path" in self.changes))
        codec = self.choose("audio codec", "aac", "opus")
        audio = self.choose("audio source", "tone.wav", "clip.mp4")
        files = ["rec/%05d.mp4", *self.choose("recording", ["rec/%05d.mkv"], [])]
        files += ["www/live.m3u8"] * has_element("hlssink2")
        sent = [
            f"{scheme}://127.0.0.1:{link.port}/live/by-{scheme}"
            for scheme, link in self.servers.items()
        ]
        sent.append(f"udp://127.0.0.1:{self.datagrams.getsockname()[1]}")
        served = [f"srt://127.0.0.1:{self.srt_port}"] * has_element("srtsink")
        small = "keyframe_s = 0.2; bitrate_kbps = 60;"
        streams = {
            # It shows a view, so viewers keep waking it.
            "watched": f'{small} view = "watched"; fps = {self.fps * 0.8};'
            f" serve = {texts(f'rtsp://127.0.0.1:{self.rtsp_port}/{i}' for i in paths)};"
            f' audio = {{ source = "silence"; codec = "{codec}";'
            " channels = 1; };",
            "feed": f"{small} width = {CAMERA_SIZE[0]}; height = {CAMERA_SIZE[1]};"
            f' serve = "rtsp://127.0.0.1:{self.feed_port}/feed"; {self.steady.sink()}'
            f' audio = {{ source = "silence"; codec = "opus"; channels = 1; }};',
            "recorded": "keyframe_s = 0.5; segment_s = 3; max_disk_mb = 1;"
            f" bitrate_kbps = {self.choose('bitrate', 900, 800)}; send = {texts(files)};"
            f' audio = {{ source = "{audio}"; codec = "opus"; }};'
            f" {self.receivers[1].sink('mpegtsmux ! ')}",
            "sent": f"{small} width = 96; send = {texts(sent)}; serve = {texts(served)};"
            f' audio = {{ source = "rtspt://127.0.0.1:{self.rtsp_audio.port}/feed"; channels = 1;'
            f" bitrate_kbps = 32; }}; {self.receivers[2].sink('matroskamux streamable=true ! ')}",
            "steered": f'view = "{self.steered_name()}"; codec = "raw"; {self.steady_view.sink()}',
            "large": f'codec = "raw"; width = 512; height = 256; {self.receivers[0].sink()}',
            "shared": 'codec = "raw"; width = 32;'
            ' pipeline = "shmsink socket-path=shm shm-size=200000 wait-for-connection=false";',
        }
        for i, receiver in enumerate(self.receivers[3:]):
            codec = "raw" if i % 2 else "mjpeg"
            streams[f"{codec}{i}"] = f'codec = "{codec}"; width = 32; {receiver.sink()}'
        if "stream" in self.changes:
            streams["extra"] = f'{small} pipeline = "mpegtsmux ! filesink location=own/a.ts";'
        return ", ".join(f'{{ name = "{name}"; {keys} }}' for name, keys in streams.items())

    def config(self):
        features = self.choose("features", "true", "false")
        # A sanitizer makes the flow of so many seams too dear for a short soak on a busy machine.
        parallax = "false" if SANITIZED and not self.slow_faults else features
        mode = self.choose("blend", "multiband", "feather")
        return f"""backend = "cpu"; threads = 2;
            match_exposure = {features}; match_parallax = {parallax}; antialias = {features};
            blend = {{ mode = "{mode}"; seams = "dynamic"; }};
            panorama = {{ width = 192; height = {self.choose("panorama", 48, 64)};
                          fps = {self.fps}; }};
            cameras = ( {self.cameras_config()} );
            {self.views_config()}
            streams = ( {self.streams_config()} );
        """

    def poll(self):
        """One request serves all the threads that wait for something."""
        asked = time.monotonic()
        status = self.daemon.status()
        with self.changed:
            self.status, self.status_asked = status, asked
            self.changed.notify_all()

    def wait_for_status(self, condition, what):
        """Only a status that is asked for after this call counts."""
        start = time.monotonic()
        with self.changed:
            met = self.changed.wait_for(
                lambda: self.failed or (self.status_asked > start and condition(self.status)),
                TIMEOUT,
            )
            assert met, f"gave up waiting for {what}: {self.status}"
            return self.status

    def wait_for_camera(self, name):
        def camera(status):
            return named(status["cameras"], name)

        frames = camera(self.wait_for_status(bool, "a status"))["frames"]
        self.wait_for_status(
            lambda now: camera(now)["state"] == "live" and camera(now)["frames"] != frames,
            f"camera {name} to be live",
        )

    def wait_for_sink(self, text, condition, what):
        """A sink that a reload has removed meets any condition."""
        self.wait_for_status(
            lambda now: all(
                condition(sink)
                for stream in now["streams"]
                for sink in stream["sinks"]
                if sink["location"].endswith(text) or f"{text}/" in sink["location"]
            ),
            f"sink {text} {what}",
        )

    def fail_peer(self, peer, dice):
        quick = [fault for fault in peer.faults if fault != "stall"]
        fault = dice.choice([*quick, *peer.faults])
        peer.fail(fault)
        return f"{peer.kind}, {fault}"

    def fail_camera(self, peer, name, dice):
        fault = self.fail_peer(peer, dice)
        self.wait_for_camera(name)
        return fault

    def fail_audio(self, dice):
        fault = self.fail_peer(self.rtsp_audio, dice)
        self.wait_for_status(
            lambda now: named(now["streams"], "sent")["audio"]["state"] == "running", "the audio"
        )
        return fault

    def fail_file(self, name, dice):
        path = self.folder / name
        contents = path.read_bytes()
        fault, damage = dice.choice((("emptied", b""), ("overwritten", bytes(len(contents)))))
        self.wait_for_camera(name)
        path.write_bytes(damage)
        self.wait_for_status(
            lambda now: named(now["cameras"], name)["state"] != "live", f"{name} to be missed"
        )
        path.write_bytes(contents)
        self.wait_for_camera(name)
        return f"{path.suffix} file, {fault}"

    def fail_receiver(self, peer, dice):
        fault = self.fail_peer(peer, dice)
        self.wait_for_sink(str(peer.port), lambda sink: sink["state"] == "running", "to run")
        return fault

    def fail_folder(self, name, pattern, _):
        def written():
            with contextlib.suppress(FileNotFoundError):
                return any(path.stat().st_size for path in (self.folder / name).glob(pattern))

        wait_for(written, f"{name}/{pattern}")
        doomed = (self.folder / name).rename(self.folder / f"{name}-removed")
        shutil.rmtree(doomed)
        wait_for(written, f"a new {name}/{pattern}")
        return f"folder of {pattern}, removed"

    def visit(self, path, dice):
        step, udp = dice.choice(STEPS), dice.random() < 0.5
        tracks = dice.choice(((0, 1), (0, 1), (0,), (1,)))
        if self.slow_faults and dice.random() < 0.01:
            transport = ("-rtsp_transport", "udp" if udp else "tcp", "-analyzeduration", "1")
            uri = f"rtsp://127.0.0.1:{self.rtsp_port}/{path}"
            try:
                run(*ffmpeg_command(*transport, "-i", uri, "-t", "0.3", "-f", "null", "-"))
            except AssertionError as error:
                raise ConnectionError(error) from error
            return "ffmpeg"
        Viewer(self.rtsp_port, path, udp, tracks, step).vanish(reset=dice.random() < 0.5)
        return f"leaves after {step}"

    def fail_viewer(self, path, dice):
        while not self.failed:
            before = self.disconnections
            self.wait_for_status(
                lambda now: (
                    self.disconnections % 2 == 0
                    and any(
                        sink["location"].endswith(f"/{path}") and sink["state"] == "running"
                        for sink in named(now["streams"], "watched")["sinks"]
                    )
                    or path == VIEWERS - 1
                    and "served path" in self.changes
                ),
                f"path {path} to be served",
            )
            try:
                fault = self.visit(path, dice)
                break
            except ConnectionError:
                gone = path == VIEWERS - 1 and "served path" in self.changes
                if before == self.disconnections and before % 2 == 0 and not gone:
                    raise
        else:
            return None
        self.wait_for_sink(
            f":{self.rtsp_port}/{path}", lambda sink: not sink["viewers"], "to empty"
        )
        return fault

    def reload(self, expected=200):
        self.daemon.config.write_text(self.config() + ("" if expected == 200 else "oops = ;"))
        status, answer = self.daemon.request("/api/v1/reload", "POST")
        assert status == expected, answer

    def fail_reload(self, dice):
        fault = dice.choice(RELOADS)
        if fault == "bad config":
            self.reload(expected=422)
            return fault
        self.disconnections += fault in DISCONNECTING_RELOADS
        self.changes ^= {fault}
        self.reload()
        frames = self.wait_for_status(bool, "a status")["panorama"]["frames"]
        self.wait_for_status(
            lambda now: (
                now["panorama"]["frames"] != frames
                and all(stream["state"] == "running" for stream in now["streams"])
                and all(sink["state"] == "running" for sink in now["streams"][0]["sinks"])
            ),
            f"the streams to run after a change of {fault}",
        )
        self.disconnections += fault in DISCONNECTING_RELOADS
        return fault

    def use_controls(self):
        """What an operator does meanwhile. None of it counts as a fault."""
        yaw = json.dumps({"panorama": {"rotate": {"yaw": self.random.randrange(-90, 90)}}})
        request = self.random.choice(
            (
                ("/api/v1/snapshot.jpg",),
                ("/api/v1/preview.jpg?size=64",),
                ("/api/v1/preview.jpg?camera=sim",),
                ("/api/v1/snapshot.jpg?view=seams",),
                ("/api/v1/snapshot.jpg?view=watched",),
                ("/metrics",),
                ("/api/v1/adjustments", "PATCH", yaw),
                ("/api/v1/adjustments/save", "POST"),
                ("/api/v1/adjustments/revert", "POST"),
            )
        )
        status, answer = self.daemon.request(*request)
        assert status in (200, 503), (request, answer)  # a reload may leave no picture for a moment
        self.injected["(no fault)", request[0] if status == 200 else "unavailable"] += 1

    def steer_a_view(self):
        dice = self.random
        angles = {"yaw": dice.uniform(-180, 180), "pitch": dice.choice((0, 0, 10, -45, 90, -90))}
        kind, move = dice.choice(
            (
                ("at once", angles | {"hfov": dice.uniform(10, 110), "roll": dice.uniform(-9, 9)}),
                ("at a speed", angles | {"speed": dice.uniform(30, 300)}),
                ("relative", {"relative": {"yaw": dice.uniform(-90, 90)}}),
                ("continuous", {"velocity": {"yaw": dice.uniform(-90, 90)}, "timeout": 5}),
                ("home", {"home": True}),
            )
        )
        name = dice.choice(("watched", self.steered_name(), self.steered_name()))
        path = f"/api/v1/views/{name}"
        status, answer = self.daemon.request(path, "PATCH", json.dumps(move))
        # A reload may be renaming it.
        assert status == 200 or (status == 404 and name != "watched"), (path, move, answer)
        self.injected["(no fault)", f"steering, {kind}"] += status == 200

    def targets(self):
        """Each is its kind, what injects a fault, and whether stitchd backs off from it."""
        bind = functools.partial
        yield from (("viewer", bind(self.fail_viewer, i), False) for i in range(VIEWERS))
        for peer in self.cameras:
            yield "camera", bind(self.fail_camera, peer, str(peer.port)), True
        yield "camera", bind(self.fail_camera, self.rtsp_camera, "rtsp"), True
        yield "camera", self.fail_audio, True
        yield from (
            ("camera", bind(self.fail_file, name), True) for name in ("long.y4m", "other.mp4")
        )
        for peer in (*self.receivers, *self.servers.values()):
            yield "sink", bind(self.fail_receiver, peer), True
        yield "sink", bind(self.fail_folder, "rec", "*.mp4"), True
        if has_element("hlssink2"):
            yield "sink", bind(self.fail_folder, "www", "*.m3u8"), True
        yield "reload", self.fail_reload, False

    def is_over(self):
        return self.failed or sum(self.begun.values()) >= self.wanted

    def take_turn(self, kind, rest_seconds):
        """No kind may run ahead of its share. Returns False once there are faults enough."""
        with self.changed:
            self.changed.wait_for(self.is_over, rest_seconds)
            self.changed.wait_for(
                lambda: (
                    self.is_over()
                    or self.begun[kind] < SHARES[kind] * (sum(self.begun.values()) + 20)
                )
            )
            if self.is_over():
                return False
            self.begun[kind] += 1
            return True

    def keep_failing(self, kind, fail, backs_off, dice):
        count = 0
        while self.take_turn(
            kind, REST_SECONDS * (backs_off and count > 0 and count % FAULTS_BETWEEN_RESTS == 0)
        ):
            fault = fail(dice)
            count += 1
            with self.changed:
                self.injected[kind, fault] += 1

    def inject(self, count):
        self.wanted += count
        targets = list(self.targets())
        with ThreadPoolExecutor(len(targets)) as pool:
            try:
                threads = [
                    pool.submit(self.keep_failing, *target, random.Random(self.random.random()))
                    for target in targets
                ]
                while threads:
                    for thread in [thread for thread in threads if thread.done()]:
                        threads.remove(thread)
                        thread.result()
                    self.poll()
                    self.steer_a_view()
                    if self.random.random() < 0.15:
                        self.use_controls()
                    time.sleep(0.15)
            except BaseException:
                with self.changed:
                    self.failed = True
                    self.changed.notify_all()
                raise

    def usage(self):
        process = Path("/proc") / str(self.daemon.process.pid)
        fields = dict(line.split(":", 1) for line in (process / "status").read_text().splitlines())
        descriptors = self.descriptors()
        return {
            "eventfds": descriptors.pop("anon_inode:[eventfd]", 0),
            "memory_kb": int(fields["RssAnon"].split()[0]),
            "descriptors": sum(descriptors.values()),
            "threads": int(fields["Threads"]),
        }

    def descriptors(self):
        """How many there are of each kind."""
        kinds = collections.Counter()
        for link in Path(f"/proc/{self.daemon.process.pid}/fd").iterdir():
            with contextlib.suppress(FileNotFoundError):
                kinds[re.sub(r"\d+", "N", link.readlink().name)] += 1
        return dict(sorted(kinds.items()))

    def settle(self, *changes):
        """Goes back to the first config, but for these changes, with every peer healthy."""
        self.changes = set(changes)
        self.reload()

        def is_healthy():
            time.sleep(0.1)
            self.poll()
            sinks = (sink for stream in self.status["streams"] for sink in stream["sinks"])
            return (
                self.status["health"] == "ok"
                and all(sink["state"] == "running" for sink in sinks)
                and all(peer.is_working() for peer in self.peers)
            )

        wait_for(is_healthy, "everything to be healthy")

    def steady_usage(self, pick):
        """Counts are medians: those of the second that `pick` picks. Memory is the least."""
        seconds = []
        for _ in range(3 if SANITIZED else TRIM_SECONDS):
            samples = [time.sleep(0.1) or self.usage() for _ in range(9)]
            seconds.append({key: statistics.median(s[key] for s in samples) for key in samples[0]})
        usage = {key: pick(each[key] for each in seconds) for key in seconds[0]}
        return usage | {"memory_kb": min(each["memory_kb"] for each in seconds)}

    def run(self, faults, max_gap_ms):
        # Every change once, and the first fifth, load every plugin and fill every cache.
        self.changes.update(RELOADS)
        self.reload()
        self.settle()
        self.inject(max(faults // 5, FEWEST_TO_WARM_UP))
        # Each loop of a video opens a decoder of some MB, which would hide a leak of that size.
        self.settle("stills")
        before = self.steady_usage(max)
        kinds = self.descriptors()
        self.settle()
        while self.wanted < faults:
            self.inject(min(faults - self.wanted, max(faults // 5, 200)))
            if self.wanted < faults:
                print(f"{self.wanted} faults: {self.usage()}", flush=True)
        self.settle("stills")

        def is_flat():
            self.after = self.steady_usage(min)
            return all(self.after[key] <= before[key] for key in ("descriptors", "threads"))

        # GLib keeps idle threads for 15 s.
        with contextlib.suppress(AssertionError):
            wait_for(is_flat, "descriptors and threads to fall back")
        if self.after["descriptors"] > before["descriptors"]:
            print(f"descriptors after a fifth: {kinds}\nat the end: {self.descriptors()}")
        status = self.daemon.status()
        self.settle()
        self.stop_under_viewers()
        self.judge(status, before, self.after, max_gap_ms)
        assert not (found := COMPLAINTS.search(self.daemon.log)), found[0]

    def judge(self, status, before, after, max_gap_ms):
        gaps_ms = status["panorama"]["longest_gap_ms"], self.steady.longest_gap * 1000
        for (kind, fault), count in sorted(self.injected.items()):
            print(f"{count:5} {kind}: {fault}")
        print(f"{self.wanted} faults: {dict(self.begun)}")
        print(f"{status['panorama']['frames']} panoramas, {status['panorama']['missed']} missed")
        print(f"longest gap: {gaps_ms[0]:.0f} ms stitched, {gaps_ms[1]:.0f} ms received")
        view_gap_ms = self.steady_view.longest_gap * 1000
        print(f"longest gap in the steered view: {view_gap_ms:.0f} ms received")
        print(f"limit: {max_gap_ms:.0f} ms")
        for key in before:
            print(f"{key}: {before[key]} after a fifth, {after[key]} at the end")

        assert gaps_ms[0] <= max_gap_ms, "the panoramas had a gap"
        # This one spans the encoder's restarts, which a sanitizer makes four times as slow.
        assert gaps_ms[1] <= max_gap_ms * (4 if SANITIZED else 1), "the stream had a gap"
        assert view_gap_ms <= max_gap_ms * (4 if SANITIZED else 1), "the view had a gap"
        assert self.steady.connections == 1, "the steady receiver was disturbed"
        assert self.steady_view.connections == 1, "the view's receiver was disturbed"
        assert any(count for (_, what), count in self.injected.items() if "steering" in what)
        assert not any(camera["refused"] for camera in status["cameras"])
        assert after["descriptors"] <= before["descriptors"], "descriptors leak"
        # A source has one only while it waits for its socket, which depends on the machine's load.
        assert after["eventfds"] <= before["eventfds"] + len(self.cameras), "eventfds leak"
        assert after["threads"] <= before["threads"], "threads leak"
        assert SANITIZED or after["memory_kb"] <= before["memory_kb"] + MEMORY_SLACK_KB, (
            "memory leaks"
        )

    def stop_under_viewers(self):
        with contextlib.ExitStack() as stack:
            for i, step in enumerate(STEPS):
                stack.enter_context(Viewer(self.rtsp_port, i % VIEWERS, i % 2, (0, 1), step))
            assert self.daemon.stop() == 0, "stitchd did not stop cleanly"


def soak(folder, faults, seed, fps, max_gap_ms):
    make_media(folder, fps)
    (folder / "own").mkdir()
    with contextlib.ExitStack() as stack:
        relay = stack.enter_context(MediaMTX(folder)) if shutil.which("mediamtx") else None
        if not relay:
            print("MediaMTX is not installed, so nothing is sent by RTSP or RTMP")
        test = Soak(folder, seed, fps, relay, slow_faults=faults >= FEWEST_FOR_SLOW_FAULTS)
        stack.enter_context(test.datagrams)
        for peer in test.peers:
            peer.start()
            stack.callback(peer.stop)
        stack.callback(lambda: [setattr(peer, "running", False) for peer in test.peers])
        test.daemon = Daemon(folder, test.config(), env=NO_ALLOCATOR_CACHES)
        try:
            test.run(faults, max_gap_ms)
        except BaseException:
            if not test.daemon.ended:
                print(f"stitchd's exit status: {test.daemon.process.poll()}")
                test.daemon.stop(signal.SIGKILL)
            log = test.daemon.log
            found = COMPLAINTS.search(log)
            print(log[max(found.start() - 2000, 0) :][:20000] if found else log[-6000:])
            raise


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="scripts/soak", description=__doc__.split("\n\n")[0])
    parser.add_argument("--faults", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1, help="of the faults; not of their overlap")
    parser.add_argument("--fps", type=int, default=10)
    parser.add_argument("--busy", action="store_true", help="allow gaps of 1 s, not three periods")
    options = parser.parse_args()
    need_program("ffmpeg")
    with tempfile.TemporaryDirectory(prefix="stitchd-soak-") as scratch:
        max_gap_ms = BUSY_GAP_MS if options.busy or SANITIZED else 3 * 1000 / options.fps
        soak(Path(scratch), options.faults, options.seed, options.fps, max_gap_ms)
    print("1 passed, 0 failed, 0 skipped")
