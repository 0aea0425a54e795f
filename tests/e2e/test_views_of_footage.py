"""conf/views.conf on a real ride, filmed by two fisheyes that are served as RTSP cameras. ffmpeg
plays its streams, and each is held to what `stitchctl render` makes of the same files."""

import contextlib
import re
import subprocess

import numpy as np
import pictures
from footage import ffmpeg, ffmpeg_command
from harness import SOURCE, free_port, need_element, need_shared, run, slow, stitchctl
from mediamtx import MediaMTX
from viewing import named, steer

SECONDS = 2
STEERED = {
    "gate": {"yaw": 172, "pitch": -15, "hfov": 60},
    "drive": {"yaw": -179, "pitch": 5, "hfov": 100},
    "yard": {"yaw": 20, "pitch": -20, "hfov": 80},
    "door": {"yaw": 150, "pitch": 15, "hfov": 40},
}
# Of a stream, after its encoding. A neighbouring frame of the ride gives about 30.
GOOD_DB = 33


def section(config, key):
    return re.search(rf"^{key} = \(.*?^\);", config, re.MULTILINE | re.DOTALL)[0]


def with_sources(config, sources):
    sources = iter(sources)
    return re.sub(r'source = "[^"]*";', lambda _: f'source = "{next(sources)}";', config)


def lumas(place, width, height, *options, frames=1000):
    command = ffmpeg_command(*pictures.QUICK_START, *options, "-i", place, "-frames:v", frames)
    command += ["-vf", "extractplanes=y", "-fps_mode", "passthrough", "-f", "rawvideo", "-"]
    return np.frombuffer(run(*command, text=False).stdout, np.uint8).reshape(-1, height, width)


def make_cameras(folder):
    """A clip for each lens, and their part of a config."""
    data = need_shared("data/gear360-ride-video")
    clips = [folder / f"lens{half}.mp4" for half in range(2)]
    for half, clip in enumerate(clips):
        alone = f"scale=1440:720,setsar=1,drawbox=x={720 * (1 - half)}:w=720:t=fill"
        encoding = ("-preset", "ultrafast", "-crf", 16, "-g", 12, "-colorspace", "bt709")
        ffmpeg("-i", data / "dual.mp4", "-t", SECONDS, "-an", "-vf", alone, *encoding, clip)
    stitchctl("import", data / "rig.pto", "-o", folder / "imported.conf")
    return clips, section((folder / "imported.conf").read_text(), "cameras")


@contextlib.contextmanager
def published(relay, clip):
    output = ("-c", "copy", "-f", "rtsp", "-rtsp_transport", "tcp", relay.rtsp_uri(clip.stem))
    with subprocess.Popen(ffmpeg_command("-re", "-stream_loop", -1, "-i", clip, *output)) as camera:
        try:
            relay.wait_for_publisher(clip.stem)
            yield camera
        finally:
            camera.kill()


@slow
def test_the_sample_gives_a_panorama_and_four_steered_views_of_rtsp_cameras(daemon, tmp_path):
    need_element("avdec_h264", "x264enc", "rtspsrc")
    clips, cameras = make_cameras(tmp_path)
    sample, port = (SOURCE / "conf/views.conf").read_text(), free_port()
    sample = re.sub(r"(?m)^#.*", "", sample).replace(section(sample, "cameras"), cameras)
    sample = re.sub(r"127\.0\.0\.1:(?!8554)\d+", lambda _: f"127.0.0.1:{free_port()}", sample)
    sample = sample.replace(":8554", f":{port}").replace("fps = 30", "fps = 24")
    sample += 'backend = "cpu";'

    def play(name, frames=20):
        size = named(stitchd.status()["streams"], name)
        uri = f"rtsp://127.0.0.1:{port}/{name}"
        played = lumas(uri, size["width"], size["height"], "-rtsp_transport", "tcp", frames=frames)
        assert len(played) == frames
        return played[-1]

    with contextlib.ExitStack() as stack:
        relay = stack.enter_context(MediaMTX(tmp_path))
        publishers = [stack.enter_context(published(relay, clip)) for clip in clips]
        stitchd = daemon(with_sources(sample, (relay.rtsp_uri(clip.stem) for clip in clips)))
        stitchd.wait_for_status(lambda now: now["health"] == "ok", "both cameras")
        played = {}
        for name, angles in STEERED.items():
            steer(stitchd, name, **angles)
            played[name] = play(name)
            snapshot = stitchd.request(f"/api/v1/snapshot.jpg?view={name}")[1]
            (tmp_path / f"{name}.jpg").write_bytes(snapshot)
        played["main"] = play("main")  # last, when the exposure has settled

        publishers[0].kill()
        stitchd.wait_for_status(lambda now: now["cameras"][0]["state"] == "lost", "the loss")
        assert pictures.psnr(play("yard"), played["yard"]) < 20
        assert not any(each["restarts"] for each in stitchd.status()["streams"])

    for name, picture in played.items():
        config, options = with_sources(sample, clips), ()
        if angles := STEERED.get(name):
            keys = " ".join(f"{key} = {value};" for key, value in angles.items())
            config = re.sub(rf'(name = "{name}"; width.*?) yaw = [^}}]*', rf"\1 {keys} ", config)
            options = ("--view", name)
        (tmp_path / "files.conf").write_text(config)
        stitchctl("render", tmp_path / "files.conf", *options, "-o", tmp_path / "out.uyvy")
        expected = np.fromfile(tmp_path / "out.uyvy", np.uint8)[1::2].reshape(-1, *picture.shape)
        (tmp_path / "out.uyvy").unlink()

        # The two cameras began at different times, so only one of them shows each rendered frame.
        middle = np.s_[:, 400:624] if name == "main" else np.s_[:]
        *others, db = sorted(pictures.psnr(picture[middle], frame[middle]) for frame in expected)
        print(f"{name}: {db:.1f} dB; the next best frame has {others[-1]:.1f}")
        assert db > GOOD_DB, name
