"""conf/views.conf on a real ride, filmed by two fisheyes that are served as RTSP cameras.

From another host, both ONVIF clients find and steer its views, and ffmpeg plays them. Each picture
is held to what `stitchctl render` makes of the same files. The hosts are network namespaces.
"""

import contextlib
import json
import re
import shlex
import subprocess

import numpy as np
import pictures
from footage import ffmpeg, ffmpeg_command
from harness import SOURCE, need_element, need_shared, run, slow, stitchctl
from mediamtx import MediaMTX
from onvif_clients import (
    RIG_ADDRESS,
    entering,
    give_address,
    libonvif_client,
    npm_client,
    other_host,
)
from PIL import Image
from streams import in_namespace
from viewing import named, steer

SECONDS = 2
LOGIN = ("nvr", "choose-a-secret")

# The two cameras begin at different times, so each of these keeps to one of them.
STEERED = {
    "gate": {"yaw": 172, "pitch": 3},
    "drive": {"yaw": -179, "pitch": 5},
    "yard": {"yaw": 30, "pitch": -10, "hfov": 80},  # with a part of the privacy mask
    "door": {"yaw": 150, "pitch": 15, "hfov": 40},
}
# Of a stream, after its encoding. A neighbouring frame of the ride gives about 30.
GOOD_DB = 33


def section(config, key):
    return re.search(rf"^{key} = \(.*?^\);", config, re.MULTILINE | re.DOTALL)[0]


def with_sources(config, sources):
    sources = iter(sources)
    return re.sub(r'source = "[^"]*";', lambda _: f'source = "{next(sources)}";', config)


def play(place, uri, width, height):
    """The luma of its twentieth frame."""
    command = ffmpeg_command(*pictures.QUICK_START, "-rtsp_transport", "tcp", "-i", uri)
    command += ["-frames:v", 20, "-vf", "extractplanes=y", "-fps_mode", "passthrough"]
    frames = run(*place, *command, "-f", "rawvideo", "-", text=False).stdout
    return np.frombuffer(frames, np.uint8).reshape(20, height, width)[-1]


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


def start_relay(stack, relay, place):
    script = relay.config.with_suffix(".sh")
    script.write_text(f'#!/bin/sh\nexec {shlex.join([*place, relay.program])} "$@"\n')
    script.chmod(0o755)
    relay.program = script
    stack.enter_context(relay)


def publish(stack, relay, place, clip):
    output = ("-c", "copy", "-f", "rtsp", "-rtsp_transport", "tcp", relay.rtsp_uri(clip.stem))
    command = ffmpeg_command("-re", "-stream_loop", -1, "-i", clip, *output)
    camera = stack.enter_context(subprocess.Popen([*place, *command]))
    stack.callback(camera.kill)
    relay.wait_for_publisher(clip.stem)
    return camera


def steer_by_onvif(stitchd, recorder):
    """Returns the URIs that the two clients were given."""
    gate = json.loads(run(*recorder, *npm_client(), *LOGIN, "gate", "token").stdout)["stream"]
    assert named(stitchd.status()["views"], "gate")["yaw"] == -90

    libonvif = (*recorder, *libonvif_client(stitchd.folder), *LOGIN, 1)
    drive = run(*libonvif, "in").stdout.splitlines()[1]
    stitchd.wait_for_status(lambda now: named(now["views"], "drive")["hfov"] < 85, "the zoom")
    run(*libonvif, "stop")
    return {"gate": gate, "drive": drive}


def best_match_db(folder, config, view, picture):
    """Against any frame of the files. view is from the status, or None for the panorama."""
    options, part = (), np.s_[:, 400:624]
    if view:
        keys = " ".join(f"{key} = {view[key]};" for key in ("yaw", "pitch", "hfov"))
        config = re.sub(
            rf'("{view["name"]}"; width.*?) yaw = .*?hfov = \d+;', rf"\1 {keys}", config
        )
        options, part = ("--view", view["name"]), np.s_[len(picture) // 6 :]  # below the time
    (folder / "files.conf").write_text(config)
    stitchctl("render", folder / "files.conf", *options, "-o", folder / "out.uyvy")
    frames = np.fromfile(folder / "out.uyvy", np.uint8)[1::2].reshape(-1, *picture.shape)
    (folder / "out.uyvy").unlink()
    return max(pictures.psnr(picture[part], frame[part]) for frame in frames)


@slow
def test_the_sample_gives_a_panorama_and_four_steered_views_of_rtsp_cameras(daemon, tmp_path):
    need_element("avdec_h264", "x264enc", "rtspsrc")
    clips, cameras = make_cameras(tmp_path)
    sample = re.sub(r"(?m)^#.*", "", (SOURCE / "conf/views.conf").read_text())
    sample = sample.replace(section(sample, "cameras"), cameras).replace("fps = 30", "fps = 24")
    sample = re.sub(r"127\.0\.0\.1(?!:8080)", "0.0.0.0", sample) + 'backend = "cpu";'
    sample = sample.replace("discovery = false", "discovery = true")
    # Cameras that are out of step get other gains than their files do.
    sample = sample.replace("match_exposure = true", "match_exposure = false")

    relay = MediaMTX(tmp_path)
    config = with_sources(sample, (relay.rtsp_uri(clip.stem) for clip in clips))
    stitchd = daemon(config, program=in_namespace(tmp_path, "--net", "ip link set lo up"))

    def watch(name):
        size = named(stitchd.status()["streams"], name)
        uri = uris.get(name, f"rtsp://{RIG_ADDRESS}:8554/{name}")
        return play(recorder, uri, size["width"], size["height"])

    with contextlib.ExitStack() as stack:
        rig = entering(stitchd.process.pid)
        recorder = stack.enter_context(other_host(stitchd))
        give_address(stitchd)
        start_relay(stack, relay, rig)
        publishers = [publish(stack, relay, rig, clip) for clip in clips]
        stitchd.wait_for_status(lambda now: now["health"] == "ok", "both cameras")

        uris, played = steer_by_onvif(stitchd, recorder), {}
        for name, angles in STEERED.items():
            steer(stitchd, name, **angles)
            played[name] = watch(name)
        played["main"] = watch("main")
        for name, picture in played.items():
            Image.fromarray(picture).save(tmp_path / f"{name}.png")

        publishers[0].kill()
        status = stitchd.wait_for_status(lambda now: now["cameras"][0]["state"] == "lost", "a loss")
        assert pictures.psnr(watch("yard"), played["yard"]) < 20
        assert not any(each["restarts"] for each in stitchd.status()["streams"])

    assert stitchd.stop() == 0
    for name, picture in played.items():
        view = named(status["views"], name) if name in STEERED else None
        db = best_match_db(tmp_path, with_sources(sample, clips), view, picture)
        print(f"{name}: {db:.1f} dB")
        assert db > GOOD_DB, name
