"""Text, images and the nadir logo: in render, in the element, and on air."""

import itertools
import os
import re
from datetime import UTC, datetime

import numpy as np
import pictures
import pytest
from footage import counting_clip, ffmpeg, pair_rig, save, source, window_rig
from harness import (
    BUILD,
    PLUGIN,
    need_element,
    need_program,
    plugin_environment,
    run,
    slow,
    stitchctl,
    wait_for,
)
from PIL import Image, ImageDraw, ImageFont
from streams import FPS, padded, stream, wait_for_frames

WIDTH, HEIGHT = 320, 120
GREY, RED, BLUE = (128, 128, 128), (220, 30, 30), (30, 30, 220)
NOON = "2027-01-31T12:34:56.789Z"

# A clock that a test can read: in cells of 12 pixels, after 6 of padding.
MONO = "DejaVu Sans Mono"
CLOCK = (
    f'{{ text = "%{{%H%M%S%3N}}"; font = "{MONO}"; size = 20; background = "black";'
    ' x = 0; y = 0; timezone = "UTC"; }'
)


def font_file(pattern, package):
    found = run(need_program("fc-list"), "-f", "%{file}\n", pattern).stdout.splitlines()
    return found[0] if found else pytest.skip(f"{package} is not installed")


@pytest.fixture(scope="module")
def read_clock():
    """Gives the milliseconds of the day that CLOCK shows, by digits that Pillow draws."""
    font = ImageFont.truetype(font_file(f"{MONO}:style=Book", "fonts-dejavu-core"), 20)
    templates = []
    for baseline, digit in itertools.product((20, 21), "0123456789"):  # its hinting is not ours
        cell = Image.new("L", (12, 24))
        ImageDraw.Draw(cell).text((0, baseline), digit, 255, font, anchor="ls")
        templates.append(np.asarray(cell, float).ravel())

    def read(luma):
        cells = [luma[:24, 6 + 12 * i : 18 + 12 * i].ravel() for i in range(9)]
        scores = np.corrcoef(cells + templates)[:9, 9:]
        assert scores.max(axis=1).min() > 0.8, "there is no clock"
        text = "".join(map(str, scores.argmax(axis=1) % 10))
        return (int(text[:2]) * 60 + int(text[2:4])) * 60_000 + int(text[4:])

    return read


def flat(colour, width=WIDTH, height=HEIGHT):
    return np.full((height, width, len(colour)), colour, np.uint8)


def rig(folder, overlays="", scene=GREY, width=WIDTH, height=HEIGHT):
    still = folder / "scene.png"
    if not still.exists():
        save(still, flat(scene, width, height))
    panorama = f"fps = {FPS}; overlays = ({overlays});"
    return window_rig(source(still), width, height, panorama=panorama)


def render(folder, config, *options, **keywords):
    """The picture, and what was said."""
    (folder / "rig.conf").write_text(config)
    result = stitchctl(
        "render", folder / "rig.conf", "-f", "-o", folder / "out.png", *options, **keywords
    )
    return pictures.load(folder / "out.png").astype(int), result.stderr


def near(picture, colour, tolerance=12):
    return np.abs(picture.astype(int) - colour).max(axis=2) <= tolerance


def box(mask):
    """Left, top, width and height."""
    y, x = np.nonzero(mask)
    return x.min(), y.min(), np.ptp(x) + 1, np.ptp(y) + 1


def inked(picture):
    return np.abs(picture.mean(axis=2) - 128) > 20


@pytest.mark.parametrize(
    ("language", "timed", "plain"),
    [
        ("en", "<b>9%d</b> &amp; %{%a %e %b %T.%3N}", "<b>9%d</b> &amp; Sun 31 Jan 18:04:56.789"),
        ("ar", "البوابة %{%T} الشمالية", "البوابة 18:04:56 الشمالية"),
        pytest.param("he", "שער %{%F} צפוני", "שער 2027-01-31 צפוני", marks=slow),
        pytest.param("hi", "प्रवेश द्वार %{%R}", "प्रवेश द्वार 18:04", marks=slow),
        pytest.param("zh-cn", "北门 %{%R} 入口", "北门 18:04 入口", marks=slow),
    ],
    ids=lambda value: value if len(value) < 6 else "",
)
def test_a_time_in_pieces_looks_like_the_text_in_one(tmp_path, language, timed, plain):
    font_file(f":lang={language}", "fonts-noto-core or fonts-wqy-microhei")
    style = 'font = "DejaVu Sans"; size = 14; timezone = "Asia/Kolkata"; x = 0;'
    both = f'{{ text = "{timed}"; {style} y = 0; }}, {{ text = "{plain}"; {style} y = 60; }}'
    picture, said = render(tmp_path, rig(tmp_path, both, width=400), "--time", NOON)

    assert "warning" not in said
    assert box(inked(picture[:60]))[2] > 5 * len(plain) * (0.7 if language == "hi" else 1)
    assert np.abs(picture[:60] - picture[60:]).mean() < 0.1


@pytest.mark.parametrize("level", [255, pytest.param(0, marks=slow)])
def test_text_stands_out_on_any_scene(tmp_path, level):
    texts = (
        '{ text = "Gate"; }, { text = "Gate"; position = "bottom-right"; background = "none"; },'
        '{ text = "Gate"; position = "top-right"; colour = "black"; }'
    )
    picture, _ = render(tmp_path, rig(tmp_path, texts, [level] * 3, 640, 360))
    for corner in picture[:180, :320], picture[180:, 320:], picture[:180, 320:]:
        left, top, width, height = box(np.abs(corner.mean(axis=2) - level) > 60)
        assert 8 <= height <= 20 and 25 <= width <= 45
        assert np.ptp(corner[top : top + height, left : left + width]) > 140


def test_images_are_placed_sized_and_blended(tmp_path):
    save(tmp_path / "red.png", flat(RED, 40, 20))
    save(tmp_path / "half.png", flat((*BLUE, 128), 2000, 1000))
    overlays = """
        { image = "red.png"; position = "bottom-right"; x = 10; y = "5%"; },
        { image = "half.png"; }, { image = "half.png"; },
        { image = "red.png"; position = "centre"; x = -60; width = 80; opacity = 0.5; }
    """
    picture, _ = render(tmp_path, rig(tmp_path, overlays))

    def assert_box(colour, wanted):
        assert np.abs(np.subtract(box(near(picture, colour, 6)), wanted)).max() <= 3

    assert_box(RED, (270, 94, 40, 20))
    assert_box(np.add(RED, GREY) / 2, (60, 40, 80, 40))
    assert_box(np.add(BLUE, GREY) / 2, (258, 2, 60, 62))  # a quarter as high, and stacked


def test_a_png_of_any_kind_gives_the_same_picture(tmp_path):
    """Each is white on the left, and on the right transparent with black under that."""
    rgba = flat((255, 255, 255, 255), 16, 8)
    rgba[:, 8:] = 0
    plain = Image.fromarray(rgba)
    plain.save(tmp_path / "0.png")
    plain.convert("LA").save(tmp_path / "1.png")
    plain.convert("RGB").save(tmp_path / "2.png", transparency=(0, 0, 0))
    plain.convert("1").save(tmp_path / "3.png", transparency=0)
    plain.quantize(2).save(tmp_path / "4.png")
    ffmpeg(
        *("-i", tmp_path / "0.png", "-pix_fmt", "rgba64be", tmp_path / "5.png"),
        *("-flags", "+ildct", tmp_path / "6.png"),
    )
    overlays = ",".join(
        f'{{ image = "{i}.png"; position = "top-left"; x = {40 * i}; y = 0; size = 16; }}'
        for i in range(7)
    )
    picture, _ = render(tmp_path, rig(tmp_path, overlays))

    assert picture[8, 4].min() > 250 and near(picture[:, 20:40], GREY, 2).all()
    assert picture.min() >= 126, "the colour of transparent pixels shows"
    for i in range(1, 7):
        assert np.abs(picture[:, 40 * i : 40 * i + 40] - picture[:, :40]).max() <= 2, i


@pytest.mark.parametrize(
    ("panorama", "layout", "degrees"),
    [
        ("width = 512; height = 256; rotate = { pitch = 20; };", "e", 60),
        ('projection = "equiangular-cubemap"; width = 384; height = 256;', "eac", 110),
        pytest.param('projection = "cubemap"; width = 384; height = 256;', "c3x2", 110, marks=slow),
        pytest.param(
            'projection = "cylindrical"; width = 512; height = 1024;', None, 100, marks=slow
        ),
        pytest.param(
            'projection = "stereographic"; width = 400; height = 400; hfov = 200;'
            " rotate = { pitch = 90; };",
            "sg:ih_fov=200:iv_fov=200",
            60,
            marks=slow,
        ),
    ],
    ids=["equirectangular", "eac", "cubemap", "cylindrical", "stereographic"],
)
def test_the_nadir_logo_is_flat_and_round_in_a_player(tmp_path, panorama, layout, degrees):
    logo = flat(BLUE, 200, 200)
    logo[:100, :100] = RED
    save(tmp_path / "logo.png", logo)
    grey = source(save(tmp_path / "grey.png", flat(GREY, 160, 120)))
    overlays = f'overlays = ({{ nadir = "logo.png"; size = {degrees}; }});'
    config = pair_rig(grey, grey).replace("width = 128; height = 64;", panorama + overlays)
    picture, _ = render(tmp_path, config)

    if not layout:  # a cylinder has only the rim, 40 degrees below the horizon
        rim = 511.5 + 512 / (2 * np.pi) * np.tan(np.radians(40))
        assert abs(box(near(picture, BLUE))[1] - rim) < 2
        return
    down = 0 if layout.startswith("sg") else -90

    # Interpolated chroma would cross the edges of a cube's faces, in any scene.
    stitchctl("render", tmp_path / "rig.conf", "-o", tmp_path / "out.uyvy")
    raw = ("-f", "rawvideo", "-pix_fmt", "uyvy422", "-s", "{1}x{0}".format(*picture.shape))
    rgb = "scale=in_color_matrix=bt709:flags=neighbor+full_chroma_int,format=gbrp"
    player = f"{rgb},v360={layout}:output=flat:pitch={down}:h_fov=120:v_fov=120:w=240:h=240"
    ffmpeg(*raw, "-i", tmp_path / "out.uyvy", "-vf", player, tmp_path / "seen.png")
    seen = pictures.load(tmp_path / "seen.png")

    y, x = np.mgrid[:240, :240] - 119.5
    outside = np.hypot(x, y) - 120 * np.tan(np.radians(degrees / 2)) / np.tan(np.radians(60))
    blur = 3 if degrees < 90 else 8  # at a large disc's rim, a chroma sample is 6 pixels long
    clear = (np.minimum(abs(x), abs(y)) > 3) & (outside < -blur)
    is_red = (x < 0) & (y < 0)
    assert near(seen, RED, 25)[clear & is_red].all() and near(seen, BLUE, 25)[clear & ~is_red].all()
    assert np.ptp(seen, axis=2)[outside > blur].max() < 25


def test_what_is_missing_is_told(tmp_path):
    save(tmp_path / "logo.png", flat(RED, 8, 8))
    overlays = """{ text = "a\U0010fffd"; font = "Nonesuch"; },
                  { nadir = "logo.png"; }, { text = "%H:%M"; }"""
    (tmp_path / "rig.conf").write_text(rig(tmp_path, overlays))
    said = stitchctl("check", tmp_path / "rig.conf").stderr

    assert 'rig.conf:3: the font "Nonesuch" is not installed' in said
    assert "rig.conf:3: no installed font has U+10FFFD" in said
    assert "rig.conf:4: the panorama does not show the nadir" in said
    assert "put its fields in braces" in said

    (tmp_path / "fonts.conf").write_text("<fontconfig/>")
    bare = os.environ | {"FONTCONFIG_FILE": str(tmp_path / "fonts.conf")}
    assert "has no fonts" in stitchctl("check", tmp_path / "rig.conf", env=bare, status=2).stderr


def test_too_many_digits_and_too_large_a_text_are_refused(tmp_path):
    huge = f'overlays = ({{ text = "{"W" * 300}"; size = 2000; }});'
    (tmp_path / "rig.conf").write_text(window_rig(source("sim:"), 4000, 2000, panorama=huge))
    assert "it is too large" in stitchctl("check", tmp_path / "rig.conf", status=2).stderr

    (tmp_path / "rig.conf").write_text(rig(tmp_path, f'{{ text = "%{{{"%F " * 20}}}"; }}'))
    assert "the limit is 160" in stitchctl("check", tmp_path / "rig.conf", status=2).stderr


def test_a_debug_view_has_no_overlays(tmp_path):
    with_text, _ = render(tmp_path, rig(tmp_path, CLOCK), "--view", "seams")
    assert (with_text == render(tmp_path, rig(tmp_path), "--view", "seams")[0]).all()


def lumas(path, width=WIDTH, height=HEIGHT):
    """The whole frames of a file of UYVY."""
    data = np.fromfile(path, np.uint8)
    return data[: len(data) - len(data) % (2 * width * height)].reshape(-1, height, width, 2)[
        ..., 1
    ]


def test_render_and_the_element_show_each_frames_own_time(tmp_path, read_clock):
    clip = counting_clip(tmp_path / "clip.mp4", 4)
    view = (
        f'views = ({{ name = "gate"; width = {WIDTH}; height = {HEIGHT}; overlays = ({CLOCK}); }});'
    )
    config = tmp_path / "rig.conf"
    config.write_text(window_rig(source(clip), panorama=f"overlays = ({CLOCK});") + view)

    options = ("--view", "gate", "--start", 1, "--time", "2027-01-31T23:59:59.93Z")
    stitchctl("render", config, "-o", tmp_path / "gate.uyvy", *options)
    assert list(map(read_clock, lumas(tmp_path / "gate.uyvy"))) == [86_399_970, 10, 50]

    far_east = os.environ | {"TZ": "XYZ-9"}
    config.write_text(config.read_text().replace(' timezone = "UTC";', ""))
    said = stitchctl("render", config, "-o", tmp_path / "all.uyvy", env=far_east).stderr
    assert list(map(read_clock, lumas(tmp_path / "all.uyvy", 160))) == [0, 40, 80, 120]
    assert "--time" in said

    if not PLUGIN.exists():
        pytest.skip("this build has no element")
    pipeline = (
        f"videotestsrc num-buffers=3 ! video/x-raw,width=160,height=120,framerate=25/1 !"
        f" stitch config={config} ! video/x-raw,format=UYVY ! filesink location={tmp_path}/gst.uyvy"
    )
    launch = (need_program("gst-launch-1.0"), f"--gst-plugin-load={PLUGIN}")
    run(*launch, *pipeline.split(), env=plugin_environment() | {"TZ": "XYZ-9"})
    assert list(map(read_clock, lumas(tmp_path / "gst.uyvy", 160))) == [0, 40, 80]


def raw_stream(folder, name, keys=""):
    need_element("videoconvert", "videoscale")
    file = f"filesink location={folder}/{name}.uyvy buffer-mode=unbuffered"
    sink = f"videoconvert ! video/x-raw,format=UYVY ! {file}"
    return f'{{ name = "{name}"; codec = "raw"; pipeline = "{sink}"; {keys} }}'


def frames_of(folder, name, count, *size):
    path = folder / f"{name}.uyvy"
    wait_for(lambda: path.exists() and len(lumas(path, *size)) >= count, f"frames of {name}")
    return lumas(path, *size)


def milliseconds_of_day(time):
    return round(time.timestamp() * 1000) % 86_400_000


def apart(a, b):
    return abs((a - b + 43_200_000) % 86_400_000 - 43_200_000)


@pytest.mark.parametrize("memory", [None, "managed", pytest.param("device", marks=slow)])
def test_streams_and_snapshots_have_their_own_overlays(daemon, tmp_path, read_clock, memory):
    program = "tests/stitchd-standin" if memory else "stitchd"
    if not (BUILD / program).exists():
        pytest.skip("this build has no CUDA")
    logo = save(tmp_path / "logo.png", flat((255, 255, 255), 20, 20))
    own = 'overlays = ({ image = "logo.png"; position = "bottom-right"; x = 0; y = 0; });'
    small = 'width = 160; overlays = ({ text = "Small"; position = "bottom"; });'
    streams = [raw_stream(tmp_path, *each) for each in (["plain"], ["logo", own], ["small", small])]
    config = f"{rig(tmp_path, CLOCK)} streams = ({', '.join(streams)});"
    config += "faults = { capture_frames = true; };"
    if memory:
        config = config.replace('"cpu";', f'"cuda"; memory = "{memory}"; checked = true;')
    running = daemon(config, program=program)

    plain, marked = (frames_of(tmp_path, name, 4) for name in ("plain", "logo"))
    times = list(map(read_clock, plain))
    assert len(set(times)) == len(times)
    assert apart(times[-1], milliseconds_of_day(datetime.now(UTC))) < 60_000
    assert set(times) & set(map(read_clock, marked))
    assert marked[-1, -20:, -20:].min() == 235 and plain[-1, 30:].max() < 130

    left, top, width, height = box(frames_of(tmp_path, "small", 1, 160, 60)[0, 30:] > 180)
    assert abs(left + width / 2 - 80) <= 2 and height >= 8 and 30 + top + height > 52

    response = running.exchange("/api/v1/snapshot.jpg")
    taken = datetime.fromisoformat(response.getheader("X-Capture-Time"))
    shown = read_clock(pictures.parse(response.body)[..., 1])
    assert apart(shown, milliseconds_of_day(taken)) <= 1
    assert near(pictures.snapshot(running, "view=seams")[8:20, 8:100], GREY).all()

    stitchctl("capture", "--socket", running.socket, "-o", tmp_path / "asked.stcap")
    replayed = stitchctl("replay", tmp_path / "asked.stcap", "--backend", "cpu").stdout
    assert "with the captured frames\nfound nothing wrong" in replayed

    save(logo, flat((0, 0, 0), 20, 20))
    running.reload(config.replace(CLOCK, ""))
    wait_for(lambda: lumas(tmp_path / "logo.uyvy")[-1, -20:, -20:].max() == 16, "the new logo")
    assert near(pictures.snapshot(running), GREY).all()
    logo.write_text("no picture")
    assert "not a PNG file" in running.reload(config, status=2).stderr


def test_recordings_are_named_by_their_first_frame(daemon, tmp_path, read_clock):
    main = stream(
        send="rec/%{%F/%H%M%S%3N}.mkv",
        timezone="Asia/Kolkata",
        encoder=padded(12000),
        keyframe_s=2 / FPS,
        segment_s=0.2,
        max_disk_mb=1,
    )
    running = daemon(f"{rig(tmp_path, CLOCK)} streams = ({main});")
    running.wait_for_log("to stay within max_disk_mb")
    wait_for_frames(running, 0, 2)
    assert running.stop() == 0

    files = sorted(tmp_path.glob("rec/*/*.mkv"))
    removed = re.findall(r"removed \S*(rec/\S+)", running.log)
    assert len(files) > 1 and tmp_path / max(removed) < files[0]
    named = datetime.strptime(f"{files[0].parent.name} {files[0].stem}+0530", "%Y-%m-%d %H%M%S%f%z")
    assert abs((datetime.now(UTC) - named).total_seconds()) < 600
    shown = read_clock(pictures.decode(files[0])[..., 1])
    assert apart(shown, milliseconds_of_day(named)) <= 1000 / FPS
