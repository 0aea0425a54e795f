"""libstitch, the Python package and the examples, as they are installed."""

import copy
import importlib
import importlib.util
import multiprocessing
import os
import pickle
import re
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import example_runs
import numpy as np
import pytest
from harness import BUILD, SOURCE, need_program, run, stitchctl
from PIL import Image

LIBRARY = BUILD / ".libs/libstitch.so"
HEADERS = sorted((SOURCE / "src/include/stitch").glob("*.h"))

pytestmark = pytest.mark.skipif(
    bool(re.search("lib[at]san", run("ldd", LIBRARY).stdout)),
    reason="is for a build without sanitizers",
)


def test_it_exports_what_its_headers_declare_and_needs_no_gstreamer():
    exported = set(run("nm", "-Dj", "--defined-only", LIBRARY).stdout.split())
    text = "".join(header.read_text() for header in HEADERS)
    assert exported == set(re.findall(r"(?m)^ST_API [^(]*?(\w+)\(", text))
    assert len(exported) <= 80
    assert not re.search("gst|gobject|systemd|microhttpd|libcuda", run("ldd", LIBRARY).stdout)


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    if not importlib.util.find_spec("wheel"):
        pytest.skip("needs python3-pip and python3-wheel")
    folder = tmp_path_factory.mktemp("installed")
    clean = {name: value for name, value in os.environ.items() if not name.startswith("MAKE")}
    run("make", "-C", BUILD, "install", f"DESTDIR={folder / 'stage'}", env=clean)
    prefix = next(folder.rglob("bin/stitchd")).parents[1]
    example_runs.pip_install(example_runs.copy_python_package(folder / "source"), folder / "site")
    return prefix, example_runs.environment_for(prefix, folder / "site")


@pytest.mark.parametrize("program", ["stitch", "appsrc", "stitch.py", "steer.py"])
def test_an_example_builds_and_runs(installed, tmp_path, program):
    prefix, env = installed
    if program == "appsrc" and not env["GST_PLUGIN_PATH"]:
        pytest.skip("this build has no element")
    example_runs.run_example(
        program, prefix, tmp_path, env | {"GST_REGISTRY": str(tmp_path / "gst")}
    )


def test_each_header_stands_alone_and_links_in_cxx(installed, tmp_path):
    env = installed[1]
    flags = run("pkg-config", "--cflags", "--libs", "stitch", env=env).stdout.split()
    flags = [re.sub("^-I(?=.*glib)", "-isystem", flag) for flag in flags]
    strict = ["-Wall", "-Wextra", "-Wshadow", "-Wpedantic", "-Werror"]
    for header in HEADERS:
        source = f"#include <stitch/{header.name}>\n"
        run("cc", "-std=c11", *strict, "-fsyntax-only", "-xc", "-", *flags, input=source)

    names = run("nm", "-Dj", "--defined-only", LIBRARY).stdout.split()
    uses = "".join(f"auto *use_{name} = {name};" for name in names)
    source = f"#include <stitch/stitch.h>\n{uses} int main() {{ return !*st_version(); }}"
    compiler = need_program("c++")
    run(compiler, "-std=c++11", *strict, "-xc++", "-", *flags, "-o", tmp_path / "a", input=source)
    run(tmp_path / "a", env=env)


def test_the_package_is_typed_and_has_the_librarys_version(installed, stitchd):
    site = installed[1]["PYTHONPATH"]
    assert os.path.exists(f"{site}/stitchd/py.typed")
    assert os.path.exists(f"{site}/stitchd-{stitchd.library_version()}.dist-info")


def test_without_the_library_the_import_says_what_to_do(installed):
    env = installed[1] | {"STITCHD_LIBRARY": "/nowhere/libstitch.so"}
    error = run(sys.executable, "-c", "import stitchd", env=env, status=1).stderr
    assert "ImportError: stitchd needs libstitch" in error


# The Python package


@pytest.fixture(scope="module")
def stitchd(installed):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STITCHD_LIBRARY", installed[1]["LD_LIBRARY_PATH"] + "/libstitch.so.0")
        patch.syspath_prepend(installed[1]["PYTHONPATH"])
        return importlib.import_module("stitchd")


WIDTH, HEIGHT = 96, 72


def write_rig(folder, top="", camera="", size=(200, 100)):
    cameras = ",".join(
        f"""{{ name = "{name}"; source = "{name}.png"; width = {WIDTH}; height = {HEIGHT}; {camera}
               lens = {{ model = "fisheye"; hfov = 150; }}; pose = {{ yaw = {yaw}; }}; }}"""
        for name, yaw in (("left", -50), ("right", 50))
    )
    panorama = f"panorama = {{ width = {size[0]}; height = {size[1]}; hfov = 200; }};"
    (folder / "rig.conf").write_text(f'backend = "cpu"; {top} {panorama} cameras = ({cameras});')
    return folder / "rig.conf"


def smooth(seed, size=(WIDTH, HEIGHT)):
    coarse = np.random.default_rng(seed).integers(40, 215, (4, 5, 3), np.uint8)
    return np.asarray(Image.fromarray(coarse).resize(size, Image.BICUBIC))


FRAMES = [smooth(1), smooth(2)]


@pytest.fixture
def stitcher(stitchd, tmp_path):
    with stitchd.Stitcher(write_rig(tmp_path)) as opened:
        yield opened


def difference(a, b):
    assert a.shape == b.shape
    return np.abs(a.astype(int) - b)


def render(config, frames):
    for name, frame in zip(("left", "right"), frames, strict=True):
        Image.fromarray(frame[..., ::-1]).save(config.parent / f"{name}.png")
    stitchctl("render", config, "-o", config.parent / "out.png")
    return np.asarray(Image.open(config.parent / "out.png").convert("RGB"))[..., ::-1]


@pytest.mark.parametrize(
    ("top", "camera", "size"),
    [
        ("", "", (200, 100)),
        ('match_exposure = true; blend = { mode = "multiband"; };', "", (201, 99)),
    ],
)
def test_bgr_gives_the_picture_that_render_does(stitchd, tmp_path, top, camera, size):
    config = write_rig(tmp_path, top, camera, size)
    with stitchd.Stitcher(config) as stitcher:  # before its sources exist
        panorama = stitcher.stitch(FRAMES)
    assert panorama.dtype == np.uint8 and difference(panorama, render(config, FRAMES)).mean() < 1.2


def wall_seen_at(yaw):
    """A blotchy grey wall all round, as a camera of write_rig() sees it when turned by `yaw`."""
    down, across = (np.mgrid[:HEIGHT, :WIDTH].T + 0.5 - (HEIGHT / 2, WIDTH / 2)).T
    angle = np.hypot(across, down) * np.radians(150) / WIDTH
    sideways = np.sin(angle) / np.hypot(across, down)
    longitude = np.degrees(np.arctan2(across * sideways, np.cos(angle))) + yaw
    latitude = np.degrees(np.arcsin(down * sideways))
    blotches = Image.fromarray(np.random.default_rng(1).integers(30, 225, (22, 45), np.uint8))
    wall = np.asarray(blotches.resize((1440, 720), Image.BICUBIC).convert("RGB"))
    return wall[(4 * latitude + 360).astype(int), (4 * longitude + 720).astype(int)]


def test_parallax_is_matched_as_render_does(stitchd, tmp_path):
    """The cameras must show one scene, or the last bits of their levels would decide the flow."""
    frames = [wall_seen_at(-53), wall_seen_at(53)]
    with stitchd.Stitcher(write_rig(tmp_path)) as stitcher:
        plain = stitcher.stitch(frames)
    config = write_rig(tmp_path, "match_parallax = true;")
    with stitchd.Stitcher(config) as stitcher:
        matched = stitcher.stitch(frames)
    rendered, seam = render(config, frames), np.s_[:, 90:110]
    assert difference(matched, rendered)[seam].mean() < 1.2
    assert difference(plain, rendered)[seam].mean() > 5


@pytest.mark.parametrize("camera", ["", 'range = "full"; matrix = "bt601";'])
def test_a_colour_comes_through_whatever_the_cameras_coding(stitchd, tmp_path, camera):
    with stitchd.Stitcher(write_rig(tmp_path, camera=camera)) as stitcher:
        frames = [np.full((HEIGHT, WIDTH, 3), (200, 120, 30), np.uint8)] * 2
        assert difference(stitcher.stitch(frames)[50, 100], np.array([200, 120, 30])).max() <= 2
        as_rgb = stitcher.stitch(frames, output_format="rgb")
        assert difference(as_rgb[50, 100], np.array([30, 120, 200])).max() <= 2


def test_uyvy_and_nv12_keep_their_levels(stitcher):
    uyvy = np.tile(np.array([[90, 70], [160, 70]], np.uint8), (HEIGHT, WIDTH // 2, 1))
    out = stitcher.stitch([uyvy, uyvy], format="uyvy")
    assert out.shape == (100, 200, 2) and out[50, 100:102].tolist() == [[90, 70], [160, 70]]

    nv12 = np.full((HEIGHT * 3 // 2, WIDTH), 70, np.uint8)
    nv12[HEIGHT:] = [90, 160] * (WIDTH // 2)
    out = stitcher.stitch([nv12, nv12], format="nv12")
    assert out.shape == (150, 200) and out[50, 100] == 70 and list(out[125, 100:102]) == [90, 160]
    assert stitcher.stitch([nv12, nv12], format="nv12", output_format="uyvy")[50, 100, 1] == 70


def test_any_memory_order_gives_the_same_and_results_are_the_callers(stitcher):
    expected = stitcher.stitch(FRAMES)
    kept = expected.copy()
    awkward = [np.asfortranarray(FRAMES[0]), FRAMES[1][::-1, ::-1].copy()[::-1, ::-1]]
    assert np.array_equal(stitcher.stitch(awkward), expected)
    assert np.array_equal(stitcher.stitch(np.stack(FRAMES)), expected)
    larger = stitcher.stitch([smooth(1, (2 * WIDTH, 2 * HEIGHT)), FRAMES[1]])
    assert difference(larger, expected).mean() < 1.5
    assert difference(stitcher.stitch([None, FRAMES[1]]), expected)[:, 170:].max() == 0
    stitcher.close()
    assert np.array_equal(expected, kept)


@pytest.mark.parametrize(
    ("frames", "options", "kind", "message"),
    [
        ([FRAMES[0]], {}, ValueError, "1 frames were given for 2 cameras"),
        (FRAMES[0], {}, ValueError, "72 frames were given"),
        ([FRAMES[0], FRAMES[1] / 255], {}, TypeError, "'right' is an array of float64"),
        ([FRAMES[0], b"pixels"], {}, TypeError, "expected a NumPy array"),
        ([FRAMES[0], FRAMES[1][..., 0]], {}, ValueError, r"shape \(72, 96\)"),
        ([FRAMES[0], np.zeros((72, 96, 4), np.uint8)], {}, ValueError, r"width, 3\)"),
        ([FRAMES[0], np.zeros((), np.uint8)], {}, ValueError, "shape"),
        ([FRAMES[0], FRAMES[1][:0]], {}, ValueError, "96x0"),
        ([FRAMES[0], np.zeros((2, 16385, 3), np.uint8)], {}, ValueError, "16384 a side"),
        ([FRAMES[0], FRAMES[1][:40]], {}, ValueError, '"right": .* another aspect ratio'),
        (FRAMES, {"format": "uyvy"}, ValueError, r"width, 2\)"),
        ([np.zeros((72, 95, 2), np.uint8)] * 2, {"format": "uyvy"}, ValueError, "even width"),
        ([np.zeros((107, 96), np.uint8)] * 2, {"format": "nv12"}, ValueError, "3 / 2"),
        (FRAMES, {"format": "BGRA"}, ValueError, "expected one of 'bgr'"),
        (FRAMES, {"timestamp": float("nan")}, ValueError, "expected seconds"),
    ],
)
def test_a_wrong_frame_is_a_clear_error_and_spoils_nothing(
    stitcher, frames, options, kind, message
):
    before = stitcher.stitch(FRAMES)
    with pytest.raises(kind, match=message):
        stitcher.stitch(frames, **options)
    assert np.array_equal(stitcher.stitch(FRAMES), before)


def test_errors_of_the_library_are_exceptions(stitchd, stitcher, tmp_path):
    with pytest.raises(stitchd.InvalidError, match="missing.conf"):
        stitchd.Stitcher(tmp_path / "missing.conf")
    with pytest.raises(stitchd.InvalidError, match=r"rig.conf:\d+: .*colour"):
        stitchd.Stitcher(write_rig(tmp_path, "colour = 1;"))
    with pytest.raises(stitchd.InvalidError, match="hfov"):
        stitcher.add_view(64, 64, hfov=200)
    with stitchd.Stitcher(write_rig(tmp_path)) as other, pytest.raises(ValueError, match="of this"):
        stitcher.stitch_outputs(FRAMES, [other.panorama])
    with pytest.raises(stitchd.InvalidError, match="closed"):
        other.stitch(FRAMES)


def test_a_view_shows_what_the_geometry_says_in_the_panoramas_colours(stitchd, tmp_path):
    with stitchd.Stitcher(write_rig(tmp_path, "match_exposure = true;")) as stitcher:
        view = stitcher.add_view(48, 32, hfov=30, yaw=60, pitch=10)
        frames = [FRAMES[0], FRAMES[0][:, ::-1] // 3 * 2]
        panorama, flat = stitcher.stitch_outputs(frames, [stitcher.panorama, view])
        own, whole = view.geometry(), stitcher.geometry()

    pixels = np.stack(np.meshgrid(range(48), range(32)), -1)
    x, y = np.rint(whole.ray_to_output(own.output_to_ray(pixels))).astype(int).transpose(2, 0, 1)
    assert 140 < x.min() < x.max() < 180 and y.mean() < 45
    assert difference(flat, panorama[y, x]).mean() < 2.5

    cameras, at = own.find_cameras(pixels)
    assert (cameras == 1).all() and np.allclose(at, own.output_to_camera("right", pixels))
    assert np.allclose(own.camera_to_output(1, at), pixels, atol=1e-5, equal_nan=False)
    assert np.allclose(own.ray_to_camera(1, own.camera_to_ray(1, at)), at)
    assert flat.mean() > 1.1 * frames[1][tuple(np.rint(at).astype(int).T[::-1])].mean()  # matched
    assert own.find_cameras([47, 16], absent=["right"])[0] == -1
    assert np.isnan(whole.output_to_camera("left", [199, 50])).all()
    for camera, items in (("up", [0, 0]), (2**32, [0, 0]), (0, [0, 0, 1])):
        with pytest.raises(stitchd.InvalidError):
            own.output_to_camera(camera, items)


VIEWS = """views = ({ name = "door"; width = 48; height = 32; yaw = 20; hfov = 30;
    presets = ({ name = "a"; yaw = -40; }, { name = "b"; yaw = 40; pitch = 10; });
    tours = ({ name = "t"; stops = ["a", "b"]; speed = 0; dwell_s = 2; }); });"""


def test_a_view_is_steered_on_the_frames_time(stitchd, tmp_path):
    with stitchd.Stitcher(write_rig(tmp_path, VIEWS)) as stitcher:
        view = stitcher.views["door"]

        def at(seconds):
            (picture,) = stitcher.stitch_outputs(FRAMES, [view], timestamp=1.7e9 + seconds)
            return picture

        view.move_at(yaw=-10, timeout=3)
        at(0)
        moved = at(2)
        assert view.angles == pytest.approx((0, 0, 0, 30), abs=1e-4) and view.moving
        (fixed,) = stitcher.stitch_outputs(
            FRAMES, [stitcher.add_view(48, 32, hfov=30)], timestamp=1.7e9 + 2
        )
        assert difference(moved, fixed).max() <= 2

        ray = view.geometry().output_to_ray([40, 3])
        view.centre_on([40, 3], zoom=2)
        assert np.allclose(view.geometry().ray_to_output(ray), [23.5, 15.5])
        view.steer(yaw=5, pitch=0, hfov=40)
        view.move_by(roll=3)
        assert view.angles == (5, 0, 3, 40)
        view.start_tour("t")
        at(5)
        assert (view.angles, view.tour, view.tours) == (view.presets["b"], "t", ("t",))
        view.go_home()
        view.limits = view.limits._replace(min_hfov=1)
        view.steer(hfov=1)
        assert (view.angles, view.tour) == ((20, 0, 0, 1), None)

        for wrong in (
            lambda: view.steer(yaw=float("nan")),
            lambda: view.go_to_preset("a\0"),
            lambda: view.centre_on([48, 0]),
            lambda: view.move_at(yaw=1, timeout=0),
        ):
            with pytest.raises(stitchd.InvalidError):
                wrong()
    with pytest.raises(stitchd.InvalidError, match="closed"):
        view.stop()


def test_a_copy_of_a_geometry_outlives_the_first_and_none_is_pickled(stitcher):
    expected = stitcher.geometry().output_to_camera(0, [60, 50])
    for duplicate in (copy.copy, copy.deepcopy):
        kept = duplicate(stitcher.geometry())
        other = stitcher.geometry([(2 * WIDTH, 2 * HEIGHT)] * 2)  # would take freed memory
        assert np.array_equal(kept.output_to_camera(0, [60, 50]), expected)
    with pytest.raises(TypeError, match="cannot be pickled"):
        pickle.dumps(other)


def test_a_geometry_takes_an_iterator_of_sizes_no_pixels_and_one_absent_name(stitcher):
    sizes = [(2 * WIDTH, 2 * HEIGHT)] * 2
    geometry = stitcher.geometry(iter(sizes))
    expected = stitcher.geometry(sizes).output_to_camera(0, [60, 50])
    assert np.array_equal(geometry.output_to_camera(0, [60, 50]), expected)
    assert geometry.output_to_ray([]).shape == (0, 3)
    assert geometry.find_cameras([95, 50], absent="left")[0] == 1


def test_a_close_within_a_stitch_as_by_a_signal_handler_takes_effect_after_it(stitchd, tmp_path):
    stitcher = stitchd.Stitcher(write_rig(tmp_path))
    expected, results = stitcher.stitch(FRAMES), []

    class Interrupted(np.ndarray):
        @property
        def shape(self):
            with pytest.raises(stitchd.InvalidError, match="signal handler"):
                stitcher.stitch(FRAMES)
            stitcher.close()
            return FRAMES[1].shape

    frames = [FRAMES[0], FRAMES[1].view(Interrupted)]
    thread = threading.Thread(target=lambda: results.append(stitcher.stitch(frames)), daemon=True)
    thread.start()
    thread.join(20)
    assert len(results) == 1 and np.array_equal(results[0], expected)
    with pytest.raises(stitchd.InvalidError, match="closed"):
        stitcher.stitch(FRAMES)


def test_threads_take_turns_and_a_forked_child_makes_its_own(stitchd, stitcher, tmp_path):
    expected = stitcher.stitch(FRAMES)
    with ThreadPoolExecutor(4) as pool:
        assert all(
            np.array_equal(each, expected) for each in pool.map(stitcher.stitch, [FRAMES] * 20)
        )

    def child():
        with pytest.raises(stitchd.Error, match="after a fork"):
            stitcher.stitch(FRAMES)
        stitcher.close()
        assert np.array_equal(stitchd.Stitcher(tmp_path / "rig.conf").stitch(FRAMES), expected)

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(40)
    assert process.exitcode == 0
