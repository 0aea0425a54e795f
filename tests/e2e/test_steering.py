"""Steering views: over HTTP, by the view-only token, with stitchctl, in render and the element."""

import http.client
import io
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pictures
import pytest
from geometry import ask, grid, rotation
from harness import (
    PLUGIN,
    SOURCE,
    TIMEOUT,
    Daemon,
    exchange,
    free_port,
    gst_inspect,
    plugin_environment,
    run,
    slow,
    stitchctl,
    wait_for,
)
from PIL import Image

SAMPLE = SOURCE / "tests/data/version-1.stored.json"
TOKEN, VIEW_TOKEN = "open-sesame", "only-looking"
ODD = "Tür 1?&#%"
GATE = "/api/v1/views/gate"
WIDTH, HEIGHT = 96, 54

RIG = f"""backend = "cpu"; threads = 1;
panorama = {{ width = 64; height = 32; fps = 5; }};
cameras = ({{ source = "sphere.png"; width = 720; height = 360;
              lens = {{ model = "hugin"; projection = "equirectangular"; hfov = 360; }}; }});
views = (
  {{ name = "gate"; width = {WIDTH}; height = {HEIGHT}; yaw = 57; pitch = -12; hfov = 50;
     presets = ({{ name = "a"; yaw = 170; }}, {{ name = "b"; yaw = -160; }});
     tours = ({{ name = "round"; stops = ["a", "b"]; dwell_s = 0.2; speed = 60; }}); }},
  {{ name = "{ODD}"; projection = "equirectangular"; width = 64; height = 32; hfov = 360; }}
);
"""


def write_rig(folder):
    coarse = np.random.default_rng(3).integers(30, 225, (12, 24, 1), np.uint8).repeat(3, 2)
    wrapped = Image.fromarray(np.tile(coarse, (1, 3, 1))).resize((2160, 360), Image.BICUBIC)
    wrapped.crop((720, 0, 1440, 360)).save(folder / "sphere.png")
    (folder / "rig.conf").write_text(RIG)
    return folder / "rig.conf"


def rays_of(points, size=(WIDTH, HEIGHT), hfov=50, **angles):
    flat = (points + 0.5 - np.divide(size, 2)) * np.tan(np.radians(hfov / 2)) / (size[0] / 2)
    rays = np.c_[flat, np.ones(len(flat))] @ rotation(**angles).T
    return rays / np.linalg.norm(rays, axis=1, keepdims=True)


def assert_shows(picture, folder, **angles):
    """That the grey picture is the sphere's at these angles, worked out apart from our code."""
    height, width = picture.shape[:2]
    x, y, z = rays_of(grid(width, height), (width, height), **angles).T
    columns = ((np.degrees(np.arctan2(x, z)) + 180) * 2).astype(int) % 720
    rows = ((np.degrees(np.arcsin(y)) + 90) * 2).astype(int).clip(0, 359)
    expected = pictures.load(folder / "sphere.png")[rows, columns, 0].reshape(height, width)
    assert np.abs(picture.reshape(height, width, -1)[..., 0] - expected.astype(float)).mean() < 2


def angles_of(view):
    return [view[key] for key in ("yaw", "pitch", "roll", "hfov")]


# The daemon


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("steering"), free_port()
    write_rig(folder)
    tokens = f'token = "{TOKEN}"; view_token = "{VIEW_TOKEN}";'
    running = Daemon(folder, RIG + f'control = {{ listen = "localhost:{port}"; {tokens} }};')
    running.port = port
    running.wait_for_status(lambda now: now["health"] == "ok", "health")
    yield running
    assert running.stop() == 0
    assert VIEW_TOKEN not in running.log


@pytest.fixture
def stitchd(shared):
    change(shared, {"yaw": 57, "pitch": -12, "roll": 0, "hfov": 50})
    return shared


def change(stitchd, body=None, method="PATCH", path=GATE):
    status, answer = stitchd.request(path, method, None if body is None else json.dumps(body))
    assert status == 200, answer
    return json.loads(answer)


def look(stitchd):
    return change(stitchd, method="GET")


def test_each_kind_of_move_and_the_picture_follows(stitchd):
    assert angles_of(change(stitchd, {"yaw": 185})) == [-175, -12, 0, 50]
    assert angles_of(change(stitchd, {"relative": {"pitch": -200, "hfov": 40}})) == [
        -175,
        -90,
        0,
        90,
    ]
    assert_shows(
        pictures.snapshot(stitchd, "view=gate"), stitchd.folder, yaw=-175, pitch=-90, hfov=90
    )
    change(stitchd, {"pitch": 0})
    assert angles_of(change(stitchd, {"centre": {"x": -1}})) == pytest.approx([140, 0, 0, 90])
    assert angles_of(change(stitchd, {"preset": "b"})) == [-160, -12, 0, 50]
    assert angles_of(change(stitchd, {"home": True})) == [57, -12, 0, 50]

    change(stitchd, {"velocity": {"yaw": 100}, "timeout": 0.1})
    wait_for(lambda: not look(stitchd)["moving"], "the timeout")
    assert look(stitchd)["yaw"] == pytest.approx(67)
    assert change(stitchd, {"yaw": 0, "speed": 0.01})["moving"]
    assert change(stitchd, {})["moving"]
    assert not change(stitchd, {"stop": True})["moving"]
    assert change(stitchd, {"tour": "round"})["tour"] == "round"
    assert change(stitchd, {"tour": None})["tour"] is None


BAD_REQUESTS = [
    ("PATCH", "", '{"yaw": NaN}', 400, "not a JSON object"),
    ("PATCH", "", '{"yaw": 1e999}', 400, "not a JSON object"),
    ("PATCH", "", "", 400, "not a JSON object"),
    ("PATCH", "", "[]", 422, "not a JSON object"),
    ("PATCH", "", '{"yaw": "5"}', 422, "yaw is not a number"),
    ("PATCH", "", '{"jaw": 5}', 422, "did you mean yaw?"),
    ("PATCH", "", '{"yaw": 5, "hfov": 180}', 422, "hfov is 180; expected degrees from 5 to 140"),
    ("PATCH", "", '{"yaw": 5, "preset": "a"}', 422, "yaw and preset are two moves"),
    ("PATCH", "", '{"yaw": 5, "timeout": 1}', 422, "timeout goes only with velocity"),
    ("PATCH", "", '{"speed": 5}', 422, "speed goes only with"),
    ("PATCH", "", '{"velocity": {"yaw": 5}, "timeout": 0}', 422, "expected more than 0"),
    ("PATCH", "", '{"relative": 5}', 422, "relative is not a JSON object"),
    ("PATCH", "", '{"stop": false}', 422, "can only be true"),
    ("PATCH", "", '{"preset": "c"}', 422, 'no preset "c"'),
    ("PATCH", "s", "{}", 404, "did you mean gate?"),
    ("PUT", "/presets/a", "{}", 409, "is in the config"),
    ("DELETE", "/presets/a", "", 409, "is in the config"),
    ("DELETE", "/presets/c", "", 404, 'no preset "c"'),
    ("PUT", "/presets/c", '{"pitch": 91}', 422, "pitch is 91"),
    ("PUT", "/presets/%FF", "{}", 422, "UTF-8"),
    ("PUT", "/presets/" + "c" * 129, "{}", 422, "1 to 128 bytes"),
    ("PUT", "/presets/", "{}", 422, "1 to 128 bytes"),
    ("PUT", "/home", '{"yaw": 1}', 422, "an empty body"),
]


def test_a_bad_request_names_its_fault_and_changes_nothing(stitchd):
    before = look(stitchd)
    for method, suffix, body, status, message in BAD_REQUESTS:
        answer = stitchd.request(GATE + suffix, method, body)
        assert answer[0] == status and message in answer[1].decode(), (method, suffix, body, answer)
    assert look(stitchd) == before


def over_tcp(stitchd, token, path, method="GET", body=None):
    connection = http.client.HTTPConnection("127.0.0.1", stitchd.port, timeout=TIMEOUT)
    return exchange(connection, path, method, body, {"Authorization": f"Bearer {token}"})


def patiently(*request):
    """Refusals are dear, so the throttle may come between."""
    return wait_for(lambda: (got := over_tcp(*request)).status != 429 and got, "the throttle")


def test_the_view_token_may_get_and_nothing_else(stitchd):
    table = (SOURCE / "src/daemon/http/api.c").read_text().partition("} routes[] = {")[2]
    routes, before = re.findall(r'\{ "([A-Z]+)", "([^"]+)"', table), look(stitchd)
    assert len(routes) > 20
    for method, pattern in routes:
        path = re.sub(r"\{\w+\}", "main.js", pattern.replace("{view}", "gate"))
        body = None if method == "GET" else '{"yaw": 1}'
        status = patiently(stitchd, VIEW_TOKEN, path, method, body).status
        assert status == (200 if method == "GET" else 403), (method, path)
    assert look(stitchd) == before

    rigs = [json.loads(patiently(stitchd, t, "/api/v1/rig").body) for t in (VIEW_TOKEN, TOKEN)]
    assert [(rig["access"], bool(rig["files"])) for rig in rigs] == [("view", 0), ("full", 1)]
    assert "config" not in json.loads(patiently(stitchd, VIEW_TOKEN, "/api/v1/adjustments").body)
    assert patiently(stitchd, VIEW_TOKEN[:-1], GATE).status == 401
    capture = stitchd.request("/api/v1/capture", "POST")[1]
    assert b'"view_token"' in capture and VIEW_TOKEN.encode() not in capture


def test_dragging_is_not_throttled(stitchd):
    """At a change's usual price, even a full bucket would be empty after 40."""
    statuses = [over_tcp(stitchd, TOKEN, GATE, "PATCH", '{"yaw": 3}').status for _ in range(100)]
    assert set(statuses) == {200}


@pytest.mark.parametrize(
    ("keys", "message"),
    [("", "needs control.token too"), (f'token = "{VIEW_TOKEN}";', "another token")],
)
def test_a_view_token_that_would_guard_nothing_is_refused(tmp_path, keys, message):
    (tmp_path / "rig.conf").write_text(
        RIG + f'control = {{ view_token = "{VIEW_TOKEN}"; {keys} }};'
    )
    error = stitchctl("check", tmp_path / "rig.conf", status=2).stderr
    assert message in error and VIEW_TOKEN not in error


def view_command(stitchd, *arguments, status=0):
    return stitchctl("view", "--socket", stitchd.socket, *arguments, status=status)


def test_stitchctl_steers_saves_and_shows(stitchd, tmp_path):
    def steer(*arguments):
        return json.loads(view_command(stitchd, "gate", "--json", *arguments).stdout)

    assert angles_of(steer("--relative", "--yaw=-7", "--hfov", 40)) == [50, -12, 0, 90]
    assert steer("--velocity", "--pitch", 120, "--timeout", 0.1, "--wait")[
        "pitch"
    ] == pytest.approx(0)
    saved = steer("--centre", "1,0", "--speed", 500, "--save", "in/out?")["presets"][-1]
    assert saved["name"] == "in/out?" and angles_of(saved) == pytest.approx([95, 0, 0, 90])
    shown = view_command(stitchd).stdout
    assert "view gate: yaw 95, pitch 0, roll 0, hfov 90\n" in shown and f"view {ODD}: " in shown
    assert (
        "  preset in/out?: yaw 95, pitch 0, roll 0, hfov 90 (saved)\n  tour round: a, b\n" in shown
    )
    assert len(steer("--remove", "in/out?")["presets"]) == 2

    assert "yaw 30," in view_command(stitchd, ODD, "--yaw", 30).stdout
    stitchctl("snapshot", "--socket", stitchd.socket, "--view", ODD, "-o", tmp_path / "odd.jpg")
    assert Image.open(tmp_path / "odd.jpg").size == (64, 32)
    for arguments, message in [
        (("--yaw", 1), "name the view"),
        (("gat", "--home"), "did you mean gate?"),
        (("gate", "--yaw", "nan"), "expected a number"),
        (("gate", "--relative"), "needs --yaw"),
        (("gate", "--save", "a"), "is in the config"),
    ]:
        assert message in view_command(stitchd, *arguments, status=2).stderr


def test_presets_outlast_a_restart_and_angles_a_reload(daemon, tmp_path):
    write_rig(tmp_path)
    (tmp_path / "state").mkdir()
    options = {"name": "rig", "env": {"STATE_DIRECTORY": str(tmp_path / "state")}}
    first = daemon(RIG, **options)
    change(first, {"yaw": -30, "hfov": 80})
    change(first, method="PUT", path=GATE + "/home")
    saved = change(first, {"pitch": 25}, "PUT", GATE + "/presets/door")
    first.reload(RIG.replace("fps = 5", "fps = 6"))
    assert look(first) == saved
    first.reload(RIG.replace("yaw = 57", "yaw = 58"))
    assert angles_of(look(first)) == [58, -12, 0, 50]
    assert first.stop() == 0

    assert change(daemon(RIG, **options), {"home": True}) == saved
    assert (tmp_path / "state/rig.stored.json").exists()
    assert_shows(render(tmp_path, "--preset", "door"), tmp_path, yaw=-30, pitch=25, hfov=80)


# render, map and the element


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    made = write_rig(tmp_path_factory.mktemp("render")).parent
    shutil.copy(SAMPLE, made / "rig.stored.json")
    return made


def render(folder, *arguments, name="out.png", view="gate"):
    stitchctl("render", folder / "rig.conf", "--view", view, "-o", folder / name, *arguments)
    return pictures.load(folder / name) if name.endswith(".png") else (folder / name).read_bytes()


def greys(raw):
    luma = np.frombuffer(raw, np.uint8)[1::2].reshape(-1, HEIGHT, WIDTH)
    return (luma - 16.0) * 255 / 219


def test_render_shows_a_view_at_its_angles_a_preset_or_others(folder):
    assert render(folder).shape == (HEIGHT, WIDTH, 3)
    assert_shows(pictures.load(folder / "out.png"), folder, yaw=57, pitch=-12)
    picture = render(folder, "--preset", "yard", "--yaw", 179, "--width", 60, "--height", 80)
    assert picture.shape == (80, 60, 3)
    assert_shows(picture, folder, yaw=179, pitch=-40, roll=5, hfov=75)


def test_only_an_equirectangular_view_has_360_tags(folder):
    flat = render(folder, "--width", 48, name="out.jpg")
    assert Image.open(io.BytesIO(flat)).size == (48, 27) and b"GPano" not in flat
    assert b'FullPanoWidthPixels="128"' in render(folder, "--hfov", 180, name="out.jpg", view=ODD)


@slow
def test_a_movie_of_a_moving_view_of_stills_lasts_and_is_flat(folder):
    movie = render(folder, "--tour", "round", name="out.mp4")
    assert pictures.count_frames(folder / "out.mp4") == 25
    assert b"sv3d" not in movie and b"Spherical" not in movie
    assert pictures.probe(folder / "out.mp4")["width"] == WIDTH


TOUR = ("--preset", "a", "--tour", "round", "--frames", 8)


def test_render_runs_a_tour_by_the_frames_times(folder):
    """It dwells for 0.2 s, gathers speed for 0.25 s, and crosses the wrap."""
    frames = greys(render(folder, *TOUR, name="out.uyvy"))
    for frame, yaw in zip(frames, (170, 170, 174.8, 186.5, 197.3, 200, 199.7, 192.5), strict=True):
        assert_shows(frame, folder, yaw=yaw, pitch=-12)


@pytest.mark.skipif(not PLUGIN.exists(), reason="this build has no element")
def test_the_element_gives_what_render_does(folder):
    def launch(properties, status=0):
        pipeline = (
            f"stitch name=s config=rig.conf {properties} ! filesink location=element.uyvy "
            "filesrc location=sphere.png ! pngdec ! imagefreeze num-buffers=8 ! "
            "video/x-raw,framerate=5/1 ! s.sink_0"
        )
        program = Path(gst_inspect()).with_name("gst-launch-1.0")
        options = {"cwd": folder, "env": plugin_environment(), "status": status}
        return run(program, f"--gst-plugin-load={PLUGIN}", *pipeline.split(), **options).stderr

    launch("tour=round preset=a view=gate")
    frames = greys((folder / "element.uyvy").read_bytes())
    assert np.abs(frames - greys(render(folder, *TOUR, name="out.uyvy"))).max() < 2.5
    assert "did you mean gate?" in launch("view=gat", status=255)
    assert "the panorama cannot be steered" in launch("yaw=5", status=255)


def test_map_takes_a_view_of_the_config(folder):
    options = ("--view", "gate", "--preset", "yard", "--pitch", 0, "--to", "ray")
    points = grid(WIDTH, HEIGHT, 13)
    rays = ask(lambda **given: stitchctl("map", folder / "rig.conf", *options, **given), points)
    assert np.allclose(rays, rays_of(points, yaw=10, roll=5, hfov=75), atol=1e-8)


def test_render_names_what_is_wrong(folder):
    for arguments, message in [
        (("--view", "gat"), 'no view "gat"; did you mean gate?'),
        (("--yaw", 5), "--yaw needs --view"),
        (("--view", "seams", "--preset", "a"), "--preset needs --view"),
        (("--view", "gate", "--camera", 0), 'only the view "camera"'),
        (("--view", "gate", "--hfov", 170), "from 5 to 140"),
        (("--view", "gate", "--tour", "x"), 'no tour "x"'),
        (("--view", "gate", "--speed", 5), "needs angles or a --preset"),
    ]:
        command = ("render", folder / "rig.conf", "-o", folder / "no.png", *arguments)
        assert message in stitchctl(*command, status=2).stderr
