"""The daemon on the stand-ins of a release of L4T, with ffmpeg as the viewer."""

import contextlib
import os
import re

import jetson
import numpy as np
import pictures
import pytest
import v4l2_devices
from footage import source
from harness import (
    BUILD,
    SLOW,
    SOURCE,
    free_port,
    has_element,
    has_rtsp_server,
    need_element,
    slow,
    wait_for,
)
from jetson import FPS, chart_clip
from network_cameras import H264_CAMERAS

PROGRAM = "tests/stitchd-standin"
pytestmark = pytest.mark.skipif(not (BUILD / PROGRAM).exists(), reason="built without CUDA")

SAMPLES = {
    "r28": "jetson-r28.conf",
    "r32": "jetson-r32.conf",
    "r35": "jetson-orin.conf",
    "orin-nano": "jetson-orin.conf",
}

# scripts/tx2/old-userland has R32's GStreamer.
r32_or_slow = () if os.environ.get("STITCHD_TEST_R32") else slow

# GStreamer takes a picture that has no tags for BT.709 only if it has more than 576 rows.
TALL, SMALL = (1024, 580), (256, 144)

# In levels of R, G or B. Taking BT.601 for BT.709, or the reverse, is 20 off.
TOLERANCE = 6


def shrink(camera):
    """The stand-in GPU is slow, so the quick cases have only one tall camera."""
    width, height = TALL if SLOW or camera[1] == "back" else SMALL
    return camera[0].replace("1920", str(width)).replace("1080", str(height))


def sample(release, zero_copy, folder=SOURCE / "conf"):
    """The release's sample, smaller and slower, and on ports that are free."""
    text = (folder / SAMPLES[release]).read_text()
    for pattern, replacement in {
        r"panorama = \{.*\}": f"panorama = {{ width = 192; height = 96; fps = {FPS}; }}",
        r'(?s)name = "(\w+)";\s+(?:source|pipeline).*?pose': shrink,
        r"match_parallax.*": "",  # the stand-in GPU takes seconds over the first flow
        r"framerate=30/1": f"framerate={FPS}/1",
        r"127.0.0.1:8554": f"127.0.0.1:{free_port()}",
        r"127.0.0.1:8080": f"127.0.0.1:{free_port()}",
    }.items():
        text, count = re.subn(pattern, replacement, text)
        assert count, f"the sample has no {pattern}"
    if not has_rtsp_server():
        text = re.sub(r"serve = .*\];", 'pipeline = "filesink location=air buffer-mode=2";', text)
    if zero_copy != "auto":
        text = re.sub(r"(?m)^zero_copy.*", "", text) + f'zero_copy = "{zero_copy}";\n'
    return text


def with_cameras(text, sources):
    """The same ring of four, fed with charts of 320x180."""
    cameras = ", ".join(
        f'{{ name = "cam{i}"; {each} width = 320; height = 180;'
        f' lens = {{ model = "fisheye"; hfov = 180; }}; pose = {{ yaw = {yaw}; roll = 90; }}; }}'
        for i, (each, yaw) in enumerate(zip(sources, (0, 90, 180, -90), strict=True))
    )
    return re.sub(r"(?ms)^cameras = \(.*?^\);", f"cameras = ({cameras});", text)


def watch(stitchd):
    """The newest picture that a viewer can get."""
    if has_rtsp_server():
        uri = re.search(r'serve = \[ "(.*?)"', stitchd.config.read_text())[1]
        return pictures.decode(uri, ("-rtsp_transport", "tcp"))
    air = stitchd.folder / "air"
    return pictures.decode(air, frames=pictures.count_frames(air) - 1)


def colour_errors(panorama):
    """How far each camera's patches are from their colours. The cameras lie on their sides."""
    height, width = panorama.shape[:2]
    step = width // 32  # from a camera's axis to the middle of a patch
    wanted = np.rot90(np.array(jetson.PATCHES), -1)
    rows = height // 2 + np.array([[-step], [step]])
    return [
        np.abs(panorama[rows, (axis + np.array([-step, step])) % width] - wanted).max()
        for axis in np.array([2, 3, 0, 1]) * width // 4
    ]


def check_colours(stitchd):
    """A busy machine can leave a camera out of a picture, so it looks until all are right."""
    errors = []

    def are_right():
        errors[:] = colour_errors(watch(stitchd))
        return max(errors) <= TOLERANCE

    stitchd.wait_for_status(
        lambda status: (
            all(camera["state"] == "live" for camera in status["cameras"])
            and status["streams"][0]["frames"] > 3
        ),
        "every camera and the stream",
    )
    try:
        wait_for(are_right, "the right colours")
    finally:
        print("the cameras' errors in levels:", errors)


def check_paths(stitchd, board, zero_copy):
    """The status must agree with the board, where only copies give nvvidconv work."""
    copies = zero_copy == "off"
    argus = re.findall(r'"(\w+)";\s+pipeline = "nvargus', stitchd.config.read_text())

    def agrees(part):
        """Argus copies each frame before it gives it."""
        wanted = ("host", False) if copies else ("nvmm", part["name"] not in argus)
        return (part["memory"], part["zero_copy"]) == wanted

    stitchd.wait_for_status(
        lambda status: all(map(agrees, status["cameras"] + status["streams"])), "the right paths"
    )
    before = board.counts()
    wait_for(lambda: board.counts()["encoded_frames"] >= before["encoded_frames"] + 2, "frames")
    after = board.counts()
    assert (after["vic_passes"] > before["vic_passes"]) == copies
    assert (after["egl_images_made"] == 0) == copies
    assert after["pending_key_requests"] == 0


def check_end(stitchd, board):
    assert stitchd.stop() == 0
    if "without waiting" in stitchd.log:
        pytest.skip("all was right, but it stopped too slowly here for its surfaces to be counted")
    assert (board.counts()["surfaces"], board.counts()["egl_images"]) == (0, 0)


def start_sample(daemon, board, config):
    camera = "tx2 chart=1 modes=" + "/".join(f"{w}x{h}@{FPS}" for w, h in (TALL, SMALL))
    devices = v4l2_devices.Devices(board.folder, camera, camera)
    return daemon(config, program=PROGRAM, env=board.env | devices.env)


@pytest.mark.parametrize(
    "release, zero_copy",
    [
        ("r32", "auto"),
        ("r35", "off"),
        pytest.param("r32", "off", marks=r32_or_slow),
        pytest.param("r35", "auto", marks=slow),
    ],
)
def test_a_sample_goes_on_air(daemon, tmp_path, release, zero_copy):
    board = jetson.Board(tmp_path, release)
    stitchd = start_sample(daemon, board, sample(release, zero_copy))
    check_colours(stitchd)
    check_paths(stitchd, board, zero_copy)
    assert stitchd.status()["streams"][0]["encoder"] == "nvv4l2h264enc"
    check_end(stitchd, board)


@slow
@pytest.mark.parametrize("release, encoder", [("r28", "omxh264enc"), ("orin-nano", "x264enc")])
def test_a_sample_goes_on_air_with_another_encoder(daemon, tmp_path, release, encoder):
    if encoder == "x264enc":
        need_element(encoder)
    board = jetson.Board(tmp_path, release)
    stitchd = start_sample(daemon, board, sample(release, "auto"))
    check_colours(stitchd)
    assert stitchd.status()["streams"][0]["encoder"] == encoder
    check_end(stitchd, board)


@slow
@pytest.mark.parametrize("zero_copy", ["auto", "off"])
def test_h265_has_the_right_colours(daemon, tmp_path, zero_copy):
    need_element("h265parse")
    board = jetson.Board(tmp_path, "r32")
    stitchd = start_sample(daemon, board, sample("r32", zero_copy).replace('"h264"', '"h265"'))
    check_colours(stitchd)
    assert stitchd.status()["streams"][0]["encoder"] == "nvv4l2h265enc"
    check_end(stitchd, board)


@slow
@pytest.mark.parametrize(
    "release, fault",
    [("r32", "old-header"), ("r32", "wrong-pitch"), ("r35", "stale-egl"), ("r35", "no-display")],
)
def test_a_sample_goes_on_air_where_zero_copy_does_not_work(daemon, tmp_path, release, fault):
    board = jetson.Board(tmp_path, release, fault)
    stitchd = start_sample(daemon, board, sample(release, "auto"))
    check_colours(stitchd)
    assert not stitchd.status()["streams"][0]["zero_copy"]
    check_end(stitchd, board)


@slow
def test_pipelines_that_leave_nvmm_by_themselves_have_the_right_colours(daemon, tmp_path):
    board = jetson.Board(tmp_path, "r32")
    config = sample("r32", "auto").replace('/1";', '/1 ! nvvidconv ! video/x-raw";')
    stitchd = start_sample(daemon, board, config)
    check_colours(stitchd)
    assert [each["zero_copy"] for each in stitchd.status()["cameras"][1:]] == [False] * 3


@slow
@pytest.mark.parametrize("release", ["r28", "r32", "r35"])
@pytest.mark.parametrize(
    "released", sorted(SOURCE.glob("tests/data/released/*/")), ids=lambda path: path.name
)
def test_a_released_sample_goes_on_air(daemon, tmp_path, released, release):
    board = jetson.Board(tmp_path, release)
    stitchd = start_sample(daemon, board, sample(release, "auto", released / "conf"))
    check_colours(stitchd)
    check_end(stitchd, board)


@contextlib.contextmanager
def coded_cameras(folder):
    """H.264 from RTSP and two files, and an H.265 file if GStreamer can parse that."""
    last = "libx265" if has_element("h265parse") else "libx264"
    with H264_CAMERAS["rtsp-udp"](chart_clip(folder / "live.flv", seconds=120), folder) as camera:
        yield [
            source(camera.uri),
            source(chart_clip(folder / "bt709.mp4")),
            source(chart_clip(folder / "full.mkv", matrix="smpte170m", levels="pc")),
            source(chart_clip(folder / "last.mp4", last)),
        ]


@pytest.mark.parametrize(
    "release, zero_copy, faults",
    [
        ("r32", "off", ""),
        ("r35", "auto", ""),
        pytest.param("r32", "auto", "", marks=r32_or_slow),
        pytest.param("r35", "off", "", marks=slow),
        pytest.param("r35", "off", "vic-keeps-colours", marks=slow),
    ],
)
def test_files_and_an_rtsp_camera_go_on_air(daemon, tmp_path, release, zero_copy, faults):
    board = jetson.Board(tmp_path, release, faults)
    with coded_cameras(tmp_path) as sources:
        config = with_cameras(sample(release, zero_copy), sources)
        stitchd = daemon(config, program=PROGRAM, env=board.env)
        check_colours(stitchd)
        check_paths(stitchd, board, zero_copy)
        assert board.counts()["decoded_frames"] > 0
        check_end(stitchd, board)
