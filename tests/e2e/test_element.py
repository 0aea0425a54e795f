"""The plugin as gst-launch-1.0 loads it, held to `stitchctl render`."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from footage import (
    HEIGHT,
    WIDTH,
    counting_clip,
    ffmpeg,
    pair_rig,
    save,
    scene,
    set_matrix,
    source,
    window_rig,
)
from harness import (
    PLUGIN,
    SIM,
    gst_inspect,
    need_element,
    need_encoder,
    need_program,
    plugin_environment,
    run,
    stitchctl,
    wait_for,
)

FRAME_BYTES = 128 * 64 * 2

pytestmark = pytest.mark.skipif(not PLUGIN.exists(), reason="this build has no element")


@pytest.fixture
def gst_launch(tmp_path):
    """gst_launch(config, pipeline) gives the command and its options, and writes rig.conf."""
    environment = plugin_environment()

    def prepare(config, pipeline):
        (tmp_path / "rig.conf").write_text(config)
        program = Path(gst_inspect()).with_name("gst-launch-1.0")
        command = (program, f"--gst-plugin-load={PLUGIN}", *pipeline.split())
        return command, {"cwd": tmp_path, "env": environment}

    return prepare


@pytest.fixture
def launch(gst_launch):
    def run_pipeline(config, pipeline, status=0):
        command, options = gst_launch(config, pipeline)
        result = run(*command, status=status, **options)
        return result.stdout + result.stderr

    return run_pipeline


def rendered(folder):
    stitchctl("render", "rig.conf", "-o", "render.uyvy", cwd=folder)
    return (folder / "render.uyvy").read_bytes()


TO_FILE = "stitch name=s config=rig.conf shortest=true ! filesink location=element.uyvy"


def test_it_exports_only_its_descriptor():
    symbols = run(need_program("nm"), "-D", "--defined-only", PLUGIN).stdout.split()[2::3]
    assert symbols == ["gst_plugin_stitch_get_desc"]


def test_it_links_nothing_that_only_the_programs_need():
    needed = re.findall(r"NEEDED.*\[(.*)\]", run(need_program("readelf"), "-d", PLUGIN).stdout)
    assert any("gstbase" in name for name in needed)
    assert not [name for name in needed if re.search("http|rtsp|systemd|xml|yaml", name)]


def test_uneven_late_and_offset_videos_equal_render(launch, tmp_path):
    need_element("matroskademux", "qtdemux")
    uneven = ("-vf", "select='lt(n,9)+not(mod(n,3))'", "-vsync", "passthrough", "-an")
    counting_clip(tmp_path / "a.mkv", 25, options=("-an", "-output_ts_offset", "0.5"))
    counting_clip(tmp_path / "b.mp4", 45, 30, (*uneven, "-output_ts_offset", "2"))
    launch(
        pair_rig(source("a.mkv"), source("b.mp4") + "offset_ms = -200;"),
        f"{TO_FILE} filesrc location=a.mkv ! decodebin ! queue ! s.sink_0"
        " filesrc location=b.mp4 ! decodebin ! queue ! s.sink_1",
    )
    output = (tmp_path / "element.uyvy").read_bytes()
    assert len(output) == 25 * FRAME_BYTES
    assert output == rendered(tmp_path)


@pytest.mark.parametrize(
    ("offset_ms", "shortest", "frames"),
    [(5000, True, 0), (-5000, True, 0), (1960, True, 1), (5000, False, 50)],
)
def test_offsets_that_leave_no_frame_are_an_error(launch, tmp_path, offset_ms, shortest, frames):
    need_element("matroskademux")
    counting_clip(tmp_path / "a.mkv", 50, options=("-an",))
    counting_clip(tmp_path / "b.mkv", 50, options=("-an",))
    said = launch(
        pair_rig(source("a.mkv"), source("b.mkv") + f"offset_ms = {offset_ms};"),
        f"stitch name=s config=rig.conf shortest={shortest} ! filesink location=element.uyvy"
        " filesrc location=a.mkv ! decodebin ! queue ! s.sink_0"
        " filesrc location=b.mkv ! decodebin ! queue ! s.sink_1",
        status=0 if frames else 1,
    )
    assert ("with their offset_ms, the videos have no time in common" in said) == (frames == 0)
    assert (tmp_path / "element.uyvy").stat().st_size == frames * FRAME_BYTES


def test_it_waits_for_the_pad_of_a_slow_demuxer(launch, tmp_path):
    """That pad is the first video's, so it sets the rate too."""
    need_element("matroskademux")
    counting_clip(tmp_path / "a.mkv", 5, options=("-an",))
    counting_clip(tmp_path / "b.mkv", 10, 50, ("-an",))
    launch(
        pair_rig(source("a.mkv"), source("b.mkv")),
        f"{TO_FILE} filesrc location=a.mkv blocksize=99999 ! queue ! identity sleep-time=500000"
        " ! decodebin ! s.sink_0 filesrc location=b.mkv ! decodebin ! s.sink_1",
    )
    assert (tmp_path / "element.uyvy").read_bytes() == rendered(tmp_path)


def test_it_follows_saved_adjustments(launch, daemon, tmp_path):
    need_element("matroskademux")
    ffmpeg(
        *("-f", "lavfi", "-i", f"testsrc2=s={WIDTH}x{HEIGHT}", "-frames:v", 1),
        *("-c:v", "rawvideo", tmp_path / "a.mkv"),
    )
    config = pair_rig(source("a.mkv"), source("a.mkv"))
    stitchd = daemon(config, name="rig")
    stitchctl("adjust", "--socket", stitchd.socket, "--pitch=20", "--save")
    launch(config, f"{TO_FILE} filesrc location=a.mkv ! matroskademux ! s.sink_0")
    adjusted = rendered(tmp_path)
    (tmp_path / "rig.adjustments.json").unlink()
    assert (tmp_path / "element.uyvy").read_bytes() == adjusted != rendered(tmp_path)


@pytest.mark.parametrize("settings", ["", "match_exposure = true; match_parallax = true;"])
def test_videos_equal_render(launch, tmp_path, settings):
    """Of other lengths, formats and sizes, at another rate than the config's, and with a gain."""
    need_element("matroskademux")
    for name, pattern, frames, size, layout in (
        ("left.mkv", "testsrc2", 7, f"{WIDTH}x{HEIGHT}", "yuv420p"),
        ("right.mkv", "testsrc", 9, "200x150", "uyvy422"),
    ):
        ffmpeg(
            *("-f", "lavfi", "-i", f"{pattern}=s={size}:r=25", "-frames:v", frames),
            *("-pix_fmt", layout, "-c:v", "rawvideo", tmp_path / name),
        )
    config = pair_rig(source("left.mkv") + " gain = [1.2, 1, 0.8];", source("right.mkv"))
    launch(
        config + settings,
        f"{TO_FILE} filesrc location=left.mkv ! matroskademux ! queue ! s.sink_0"
        " filesrc location=right.mkv ! matroskademux ! queue ! s.sink_1",
    )
    output = (tmp_path / "element.uyvy").read_bytes()
    frames = np.frombuffer(output, np.uint8).reshape(-1, FRAME_BYTES)
    assert len(np.unique(frames, axis=0)) == 7
    assert output == rendered(tmp_path)


@pytest.mark.parametrize(
    ("name", "decoder"), [("both.png", "pngdec"), ("both.jpg", "jpegdec idct-method=islow")]
)
def test_a_still_that_two_cameras_share_equals_render(launch, tmp_path, name, decoder):
    need_element(decoder.split()[0])
    save(tmp_path / name, scene())
    launch(
        pair_rig(source(name), source(name)),
        f"{TO_FILE} filesrc location={name} ! {decoder} ! queue ! s.sink_0",
    )
    assert (tmp_path / "element.uyvy").read_bytes() == rendered(tmp_path)


FULL_RANGE = ("-vf", "scale=out_range=pc:out_color_matrix=bt709", "-color_range", "pc")
BT709 = ("-colorspace", "bt709", "-color_primaries", "bt709", "-color_trc", "bt709")
HLG = ("-colorspace", "bt2020nc", "-color_primaries", "bt2020", "-color_trc", "arib-std-b67")
HEVC = ("-c:v", "libx265", "-x265-params", "log-level=none:pools=none")


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("full.mp4", FULL_RANGE + BT709),
        ("full.mov", FULL_RANGE + BT709 + HEVC),
        ("limited.mp4", BT709),
        ("hlg.mp4", HLG + HEVC + ("-pix_fmt", "yuv420p10le")),
        ("fields.ts", ("-vf", "setfield=tff", "-flags", "+ilme+ildct")),
        ("turned.mp4", ("-vf", "transpose")),
        ("alpha.mkv", ("-vf", "format=rgba,geq=99:99:99:4*X", "-c:v", "ffv1", "-pix_fmt", "bgra")),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_decoded_file_is_taken_as_render_takes_it(launch, tmp_path, name, options):
    need_element("avdec_h264", "avdec_h265", "qtdemux", "tsdemux")
    video = ("-f", "lavfi", "-i", f"testsrc2=s={WIDTH}x{HEIGHT}", "-frames:v", 3)
    ffmpeg(*video, *options, tmp_path / name)
    if name == "turned.mp4":
        set_matrix(tmp_path / name, 0, 1, 1, 0)
    launch(
        pair_rig(source(name), source(name)),
        f"{TO_FILE} filesrc location={name} ! decodebin ! queue ! s.sink_0",
    )
    assert (tmp_path / "element.uyvy").read_bytes() == rendered(tmp_path)


def test_an_orientation_tag_that_follows_the_caps_is_obeyed(launch, tmp_path):
    need_element("pngdec", "taginject")
    save(tmp_path / "a.png", scene())
    save(tmp_path / "mirrored.png", scene()[:, ::-1])
    launch(
        window_rig(source("mirrored.png")),
        f"{TO_FILE} filesrc location=a.png ! pngdec"
        " ! taginject tags=image-orientation=flip-rotate-0 ! queue ! s.sink_0",
    )
    assert (tmp_path / "element.uyvy").read_bytes() == rendered(tmp_path)


def test_live_sources_are_asked_for_the_calibrated_size_and_encoded(launch, tmp_path):
    need_encoder()
    cameras = " ".join(f"videotestsrc is-live=true num-buffers=8 ! s.sink_{i}" for i in (0, 1))
    output = launch(
        pair_rig(SIM, SIM),
        "-v stitch name=s config=rig.conf ! x264enc ! h264parse ! matroskamux"
        f" ! filesink location=out.mkv {cameras}",
    )
    assert re.search(rf"sink_1: caps = .*width=\(int\){WIDTH}, height=\(int\){HEIGHT}", output)
    entries = "stream=width,height,r_frame_rate,color_space"
    probe = (need_program("ffprobe"), "-v", "error", "-show_entries", entries, "-of", "csv=p=0")
    assert run(*probe, tmp_path / "out.mkv").stdout.strip() == "128,64,bt709,15/1"


@pytest.mark.parametrize(
    ("properties", "message"),
    [
        ("", "name the rig's file with config=PATH"),
        ("config=none.conf", "none.conf"),
        ("config=rig.conf backend=gpu", "unknown backend 'gpu'"),
    ],
)
def test_mistaken_properties_are_named(launch, properties, message):
    assert message in launch(pair_rig(SIM, SIM), f"stitch {properties} ! fakesink", status=255)


@pytest.mark.parametrize(
    ("pipeline", "message"),
    [
        ("videotestsrc ! s.sink_2 stitch name=s config=rig.conf ! fakesink", "has no camera"),
        (
            "videotestsrc ! video/x-raw,width=160,height=90 ! stitch config=rig.conf ! fakesink",
            r'camera "left": .*160x90',
        ),
        (
            "videotestsrc ! stitch config=rig.conf ! video/x-raw,width=64 ! fakesink",
            r"does not take the panorama, which is .*width=\(int\)128",
        ),
    ],
)
def test_mistaken_links_are_named(gst_launch, tmp_path, pipeline, message):
    """gst-launch-1.0 never exits after an error that comes before its main loop has begun."""
    command, options = gst_launch(pair_rig(SIM, SIM), pipeline)
    log = tmp_path / "errors.log"
    with log.open("w") as errors, subprocess.Popen(command, stderr=errors, **options) as process:
        try:
            wait_for(lambda: re.search(f"ERROR: .*{message}", log.read_text()), "the error")
        finally:
            process.kill()
