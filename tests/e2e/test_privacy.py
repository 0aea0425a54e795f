"""Privacy masks from end to end: a magenta marker under one must reach no output."""

import io
import json
import random
import struct
import sys
from pathlib import Path

import jetson
import numpy as np
import pictures
import pytest
import test_nvmm
from footage import ffmpeg_command
from harness import (
    BUILD,
    PLUGIN,
    SOURCE,
    TIMEOUT,
    free_port,
    gst_inspect,
    need_element,
    need_encoder,
    need_rtsp_server,
    plugin_environment,
    run,
    slow,
    stitchctl,
    wait_for,
)
from onvif_clients import Client
from PIL import Image

SIDE, HFOV, YAWS = 160, 190, (0, 120, -120)
MAGENTA, GREEN = (255, 0, 255), (0, 160, 0)
POLYGON = [[48, 2], [72, 2], [72, 22], [48, 22]]  # across the seam of the first two cameras
MASK = f"privacy = ( {{ polygon = {POLYGON}; }} );\n"
FEATURES = """
blend = { mode = "multiband"; seams = "dynamic"; };
antialias = true; match_exposure = true; match_parallax = true;
"""


def draw_cameras(folder, colour=MAGENTA):
    """Equidistant fisheyes in a grey scene. The marker fills the polygon to its edges."""
    y, x = (np.mgrid[:SIDE, :SIDE] - (SIDE - 1) / 2) * np.radians(HFOV) / SIDE
    angle = np.hypot(x, y)
    pitch = np.degrees(np.arcsin(-np.sin(angle) * y / angle))
    for i, turn in enumerate(YAWS):
        yaw = np.degrees(np.arctan2(np.sin(angle) * x / angle, np.cos(angle))) + turn
        grey = 128 + 60 * np.sin(np.radians(yaw) * 9) * np.sin(pitch / 5)
        picture = np.dstack([grey] * 3).astype(np.uint8)
        picture[(abs(yaw - 60) < 12) & (abs(pitch - 12) < 10)] = colour
        Image.fromarray(picture).save(folder / f"cam{i}.png")


def rig(folder, settings="", *, live=(), lost=(), yaws=YAWS, panorama=""):
    """A still's frame is copied to be painted; a live camera's is painted in place."""

    def source(i):
        if i in live and i not in lost:
            return (
                f'pipeline = "filesrc location={folder}/cam{i}.png ! pngdec ! videoconvert'
                ' ! imagefreeze is-live=true ! video/x-raw,format=UYVY,framerate=10/1";'
            )
        return f'source = "{folder}/{"gone" if i in lost else "cam"}{i}.png";'

    cameras = ",\n".join(
        f'{{ name = "cam{i}"; {source(i)} width = {SIDE}; height = {SIDE};'
        f' lens = {{ model = "fisheye"; hfov = {HFOV}; }}; pose = {{ yaw = {yaw}; }}; }}'
        for i, yaw in enumerate(yaws)
    )
    return (
        f"panorama = {{ width = 256; height = 128; fps = 15; {panorama} }};\n"
        f"cameras = (\n{cameras}\n);\n"
        'views = ({ name = "gate"; width = 96; height = 64; yaw = 60; pitch = 12; hfov = 50; });\n'
        + ("" if "backend" in settings else 'backend = "cpu";\n')
        + settings
    )


def marked(picture):
    """How many pixels have even a tinge of magenta."""
    red, green, blue = np.moveaxis(picture.astype(int), -1, 0)
    return int((np.minimum(red, blue) - green > 25).sum())


def fetch(stitchd, path):
    status, body = stitchd.request(f"/api/v1/{path}")
    assert status == 200, body
    return pictures.load(io.BytesIO(body))


def ask(stitchd, method, path, body=None, status=200):
    found, answer = stitchd.request(f"/api/v1/{path}", method, body and json.dumps(body))
    assert found == status, answer
    return json.loads(answer) if answer.startswith(b"{") else answer.decode()


PICTURES = ("snapshot.jpg", "snapshot.jpg?view=gate", "preview.jpg?camera=cam0")


def shows_marker(stitchd):
    """Whether the panorama, the view and a raw picture do; they must agree."""
    (found,) = {marked(fetch(stitchd, path)) > 0 for path in PICTURES}
    return found


def captured_marker(stitchd):
    """In any format, only the marker's chroma has bytes above 200."""
    capture, at, frames = stitchd.request("/api/v1/capture", "POST")[1], 24, []
    while at < len(capture) - 32:
        tag, _, length = struct.unpack_from("<4sII", capture, at)
        at += 12 + length
        frames += [capture[at - length : at]] if tag == b"FRAM" else []
    assert frames
    return max(map(max, frames)) > 200


def start(daemon, config, **options):
    stitchd = daemon(config, name="rig", **options)
    stitchd.wait_for_status(
        lambda now: all(c["state"] == "live" for c in now["cameras"]), "cameras"
    )
    return stitchd


def render(config, *options):
    output = config.with_suffix(".png")
    stitchctl("render", config, "-o", output, *options)
    return pictures.load(output)


@pytest.fixture
def folder(tmp_path):
    draw_cameras(tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    ("memory", "steps"),
    [
        (None, 6),
        pytest.param(None, 36, marks=slow),
        pytest.param("managed", 12, marks=slow),
        pytest.param("device", 12, marks=slow),
    ],
)
def test_no_output_shows_it_under_steering_nudges_reloads_and_loss(daemon, folder, memory, steps):
    need_element("pngdec", "imagefreeze")
    program = "tests/stitchd-standin" if memory else "stitchd"
    if not (BUILD / program).exists():
        pytest.skip("this build has no CUDA")
    sink = "videoconvert ! video/x-raw,format=RGB ! filesink buffer-mode=unbuffered location="
    settings = f"""{FEATURES} faults = {{ capture_frames = true; }};
        streams = (
            {{ name = "all"; codec = "raw"; pipeline = "{sink}all.rgb"; }},
            {{ name = "gate"; view = "gate"; codec = "raw"; pipeline = "{sink}gate.rgb"; }} );
    """ + (f'backend = "cuda"; memory = "{memory}";' if memory else "")
    stitchd = start(daemon, rig(folder, settings + MASK, live=[0]), program=program)
    chance = random.Random(steps)
    views = ("seams", "tint", "difference", "camera&camera=cam0", "camera&camera=cam1")

    for step in range(steps):
        aim = {"yaw": chance.uniform(40, 80), "pitch": chance.uniform(-5, 30)}
        ask(stitchd, "PATCH", "views/gate", aim | {"hfov": chance.uniform(12, 100)})
        lost = [step // 6 % 2] if step % 6 == 3 else []
        if step % 6 in (3, 4):
            level = f"rotate = {{ roll = {chance.uniform(-9, 9)}; }};"
            stitchd.reload(rig(folder, settings + MASK, live=[0], lost=lost, panorama=level))
        elif step % 6 in (1, 2):
            pose = {"yaw": YAWS[step % 2] + chance.uniform(-9, 9), "x": chance.uniform(-0.1, 0.1)}
            turn = {"rotate": {"pitch": chance.uniform(-15, 15)}, "distance": chance.uniform(1, 5)}
            cameras = {f"cam{step % 2}": {"pose": pose}}
            ask(stitchd, "PATCH", "adjustments", {"panorama": turn, "cameras": cameras})
        paths = [*PICTURES[:2], f"preview.jpg?camera=cam{step % 2}"]
        for path in [*paths, f"snapshot.jpg?view={views[step % 5]}"]:
            status, body = stitchd.request(f"/api/v1/{path}")
            if status == 503 and b"has no picture" in body and step % 6 >= 3:
                continue
            assert status == 200, body
            picture = pictures.load(io.BytesIO(body))
            # These have colours of their own, but none so strong.
            if path.endswith(views[:3]):
                picture = picture[(picture[..., 1] < 40) & (picture[..., 0] > 200)]
                assert (picture[:, 2] > 200).sum() < 20, (step, path)
            else:
                assert not marked(picture), (step, path)

    def streamed(name):
        data = np.fromfile(folder / f"{name}.rgb", np.uint8)
        return data[: len(data) // 3 * 3].reshape(-1, 3)

    assert not captured_marker(stitchd)
    for name in ("all", "gate"):
        assert len(streamed(name)) > 3 * 96 * 64
        assert not marked(streamed(name))

    # Without the mask, each of them shows it.
    stitchd.reload(rig(folder, settings, live=[0]))
    ask(stitchd, "PATCH", "views/gate", {"yaw": 60, "pitch": 12, "hfov": 90})
    wait_for(lambda: marked(streamed("all")) and marked(streamed("gate")), "the marker")
    assert shows_marker(stitchd)
    assert captured_marker(stitchd)


@slow
@pytest.mark.parametrize("release", ["r32", "r35"])
def test_a_jetsons_surfaces_are_masked_and_given_back(daemon, tmp_path, release):
    """Argus gives CUDA arrays. The mask takes the upper half of each camera's chart."""
    board = jetson.Board(tmp_path, release)
    cameras = {"argus": test_nvmm.ARGUS, "v4l2": test_nvmm.V4L2}
    mask = "privacy = ( { polygon = ( [-9, 0.5], [9, 0.5], [9, 3], [-9, 3] ); nearest = 99; } );"
    stitchd = daemon(test_nvmm.rig(cameras) + mask, program=test_nvmm.STANDIN, env=board.env)
    test_nvmm.in_place(stitchd, cameras)

    def lower_halves_show():
        picture = fetch(stitchd, "snapshot.jpg")[:, [56, 72, 184, 200]].astype(int)
        return abs(picture[26] - jetson.PATCHES[1] * 2).max() < 16 and [picture]

    assert wait_for(lower_halves_show, "the charts")[0][:8].max() < 16
    test_nvmm.await_frames(stitchd, 20)
    test_nvmm.assert_nothing_left(stitchd, board)


def test_a_drawn_mask_holds_at_once_and_stays_on_its_pixels(daemon, folder):
    stitchd = start(daemon, rig(folder))
    nudges = {f"cam{i}": {"pose": {"yaw": YAWS[i] + 10}} for i in (0, 1)}
    ask(stitchd, "PATCH", "adjustments", {"panorama": {"rotate": {"yaw": -15}}, "cameras": nudges})
    assert shows_marker(stitchd)

    drawn = [[yaw - 5, pitch] for yaw, pitch in POLYGON]
    (mask,) = ask(stitchd, "PUT", "privacy/the%20door", {"polygon": drawn})["masks"]
    assert not shows_marker(stitchd)
    assert (mask["name"], mask["source"], mask["polygon"]) == ("the door", "drawn", drawn)
    assert mask["cameras"] == ["cam0", "cam1"]

    ask(stitchd, "POST", "adjustments/revert")
    assert np.allclose(ask(stitchd, "GET", "privacy")["masks"][0]["polygon"], POLYGON, atol=0.01)
    assert not shows_marker(stitchd)
    stitchd.stop()
    assert not marked(render(stitchd.config))

    # The config now says that the cameras point elsewhere, and has renamed one.
    stitchd = start(daemon, rig(folder, yaws=(12, 120, -120)).replace('"cam1"', '"new"'))
    assert not any(marked(fetch(stitchd, path)) for path in PICTURES)
    assert "draw it again" in ask(stitchd, "GET", "privacy")["masks"][0]["notice"]
    assert "draw it again" in stitchctl("check", stitchd.config).stderr

    assert ask(stitchd, "DELETE", "privacy/the%20door")["masks"] == []
    assert shows_marker(stitchd)
    assert marked(render(stitchd.config))


@slow
@pytest.mark.parametrize("way", ["put", "reload"])
def test_a_new_mask_holds_in_rtsp_streams_and_onvif_snapshots(daemon, folder, way):
    """Also for a viewer who comes after one who saw the place: no frame is left over."""
    need_element("pngdec", "imagefreeze")
    need_encoder()
    need_rtsp_server()
    base, recorder = f"rtsp://127.0.0.1:{free_port()}", Client(port := free_port())
    settings = f"""onvif = {{ listen = "127.0.0.1:{port}"; }};
        streams = (
            {{ name = "all"; serve = "{base}/all"; }},
            {{ name = "gate"; view = "gate"; fps = 5; serve = "{base}/gate";
               overlays = ( {{ text = "."; }} ); }} );
    """
    stitchd = start(daemon, rig(folder, settings, live=[0]))

    def shown(name):
        """In the stream's first frames, and in its snapshot."""
        command = ffmpeg_command(*pictures.QUICK_START, "-rtsp_transport", "tcp")
        command += ["-i", f"{base}/{name}", "-frames:v", 6, "-fps_mode", "passthrough"]
        frames = run(*command, "-pix_fmt", "rgb24", "-f", "rawvideo", "-", text=False).stdout
        assert len(frames) >= 6 * 96 * 64 * 3
        snapshot = recorder.send(path=f"/onvif/snapshot/{name}.jpg", method="GET").body
        played = np.frombuffer(frames, np.uint8).reshape(-1, 3)
        return marked(played) > 0, marked(pictures.load(io.BytesIO(snapshot))) > 0

    for name in ("all", "gate"):
        assert shown(name) == (True, True)
        if way == "put":
            ask(stitchd, "PUT", "privacy/door", {"polygon": POLYGON})
        else:
            stitchd.reload(rig(folder, settings + MASK, live=[0]))
        assert shown(name) == (False, False)
        if way == "put":
            ask(stitchd, "DELETE", "privacy/door")
        else:
            stitchd.reload(rig(folder, settings, live=[0]))


def test_a_drawn_mask_stays_on_the_pixels_of_a_renamed_camera(daemon, folder):
    stitchd = start(daemon, rig(folder))
    nudges = {f"cam{i}": {"pose": {"yaw": YAWS[i] + 15}} for i in (0, 1)}
    ask(stitchd, "PATCH", "adjustments", {"cameras": nudges})
    ask(stitchd, "PUT", "privacy/door", {"polygon": [[yaw + 15, pitch] for yaw, pitch in POLYGON]})
    ask(stitchd, "POST", "adjustments/revert")
    swapped = rig(folder).replace('"cam1"', '"x"').replace('"cam2"', '"cam1"')
    for config, name in [
        (rig(folder).replace('"cam1"', '"new"'), "new"),
        (rig(folder, yaws=(0, 100, -120)).replace('"cam1"', '"new"'), "new"),
        (swapped.replace('"x"', '"cam2"'), "cam2"),
    ]:
        stitchd.reload(config)
        wait_for(lambda: all(c["state"] == "live" for c in stitchd.status()["cameras"]), "cameras")
        assert not marked(fetch(stitchd, f"preview.jpg?camera={name}")), config
        assert not marked(fetch(stitchd, "snapshot.jpg")), config

    stitchd.reload(rig(folder).replace('name = "cam', 'name = "lens'))
    assert np.allclose(ask(stitchd, "GET", "privacy")["masks"][0]["polygon"], POLYGON, atol=0.01)


@slow
def test_a_camera_that_keeps_changing_size_never_shows_it(daemon, folder):
    need_element("pngdec", "multifilesrc")
    for frame in range(12):
        side = (SIDE, 2 * SIDE, SIDE // 2)[frame // 4]
        Image.open(folder / "cam0.png").resize((side, side)).save(folder / f"frame{frame}.png")
    source = (
        f'pipeline = "multifilesrc location={folder}/frame%d.png loop=true'
        ' caps=image/png,framerate=10/1 ! pngdec ! videoconvert ! identity sleep-time=100000";'
    )
    sink = (
        "videoconvert ! video/x-raw,format=RGB ! filesink buffer-mode=unbuffered location=all.rgb"
    )
    settings = f'streams = ( {{ name = "all"; codec = "raw"; pipeline = "{sink}"; }} );'
    config = rig(folder, settings + MASK).replace(f'source = "{folder}/cam0.png";', source)
    stitchd, sides = start(daemon, config), []

    def has_been_round_twice():
        status, body = stitchd.request("/api/v1/preview.jpg?camera=cam0&size=400")
        if status == 200:
            picture = pictures.load(io.BytesIO(body))
            assert not marked(picture)
            sides.extend({len(picture)} - set(sides[-1:]))
        return len(sides) > 6

    wait_for(has_been_round_twice, "each size")
    stitchd.stop()
    streamed = np.fromfile(folder / "all.rgb", np.uint8).reshape(-1, 128, 256, 3)
    assert len(streamed) > 6
    assert not marked(streamed)


@slow
def test_a_drawn_mask_holds_after_the_fallback_to_the_cpu(daemon, folder):
    test_nvmm.need_standin()
    config, options = rig(folder, 'backend = "auto";'), {"program": test_nvmm.STANDIN}
    stitchd = start(daemon, config, **options)
    assert shows_marker(stitchd)
    ask(stitchd, "PUT", "privacy/door", {"polygon": POLYGON})
    assert not shows_marker(stitchd)
    stitchd.stop()

    crash = {"name": "rig", "env": {"STITCHD_STANDIN_CRASH": "3"}, "ready": False}
    for _ in range(4):
        faulty = daemon(config, **crash, **options)
        faulty.process.wait(TIMEOUT)
        assert faulty.stop() == 1
    stitchd = start(daemon, config, **options)
    assert stitchd.status()["fallback"] == "cpu"
    assert not shows_marker(stitchd)


def test_a_stored_file_that_is_a_broken_link_shows_nothing(folder):
    (folder / "rig.conf").write_text(rig(folder))
    (folder / "rig.stored.json").symlink_to("unmounted/rig.stored.json")
    refusal = stitchctl("render", folder / "rig.conf", "-o", folder / "none.png", status=2).stderr
    assert "rig.stored.json: it is a link to a file that is not there" in refusal


def test_bad_masks_change_nothing_and_unreadable_ones_show_nothing(daemon, folder):
    stitchd = start(daemon, rig(folder, MASK))
    good = {"polygon": [[0, 0], [9, 0], [9, 9]]}
    for method, name, body, status, words in [
        ("DELETE", "mask-1", None, 409, "the config's"),
        ("PUT", "mask-1", good, 409, "the config's"),
        ("DELETE", "other", None, 404, "no mask"),
        ("PUT", "a", {"polygon": [[0, 0], [9, 0], [0, 9], [12, 9]]}, 422, "cross"),
        ("PUT", "a", {"polygon": [[0, 0], [9, 0], [9, "9"]]}, 422, "corner 3"),
        ("PUT", "a", good | {"style": "blur"}, 422, "solid"),
        ("PUT", "a", good | {"stile": "solid"}, 422, "did you mean style"),
        ("PUT", "a", good | {"margin": -1}, 422, "margin"),
        ("PUT", "a%0Ab", good, 422, "name"),
    ]:
        assert words in ask(stitchd, method, f"privacy/{name}", body, status)
    stitchd.reload(rig(folder, MASK.replace("[48, 2]", "[48]")), status=2)
    assert not shows_marker(stitchd)

    ask(stitchd, "PUT", "privacy/a", good)
    stored = folder / "rig.stored.json"
    whole = stored.read_text()
    for damaged in (whole[:-20], whole.replace('"polygon"', '"circle"')):
        stored.write_text(damaged)
        stitchd.reload(rig(folder, MASK))
        stripes = fetch(stitchd, "snapshot.jpg")
        assert stripes.max() < 115, "the scene is as bright as 188"
        assert "rig.stored.json" in ask(stitchd, "GET", "preview.jpg?camera=cam2", status=503)
        assert "rig.stored.json" in stitchd.status()["privacy"]["error"]
        assert stitchd.status()["health"] == "degraded"
        assert "mend" in ask(stitchd, "PUT", "privacy/b", good, 409)
        assert stored.read_text() == damaged
    stitchd.wait_for_log("nothing is shown")
    refusal = stitchctl("render", stitchd.config, "-o", folder / "none.png", status=2).stderr
    assert "rig.stored.json" in refusal
    assert not (folder / "none.png").exists()

    stored.write_text(whole)
    stitchd.reload(rig(folder, MASK))
    assert fetch(stitchd, "snapshot.jpg").max() > 160
    assert stitchd.status()["privacy"] == {"masks": 2, "error": None}


@slow
def test_the_tools_keep_masks_or_say_so(daemon, folder):
    left = [[48, 2], [60, 2], [60, 22], [48, 22]]
    stitchd = start(daemon, rig(folder, f"privacy = ( {{ polygon = {left}; }} );"))
    ask(stitchd, "PUT", "privacy/right", {"polygon": [[yaw + 12, pitch] for yaw, pitch in left]})
    nudges = {"cam0": {"pose": {"pitch": 9}}, "cam1": {"pose": {"yaw": 128}}}
    ask(stitchd, "PATCH", "adjustments", {"cameras": nudges})

    new = folder / "new.conf"
    said = stitchctl("adjust", stitchd.config, "--socket", stitchd.socket, "-o", new).stderr
    assert '"mask-1" has new corners' in said
    for camera in ("cam0", "cam1"):
        assert not marked(render(new, "--view", "camera", "--camera", camera))
    report = stitchctl("check", new).stdout
    assert "privacy   mask-1  solid  hides " in report
    assert "privacy   right  solid  hides " in report

    assert "no privacy masks" in stitchctl("export", new, "-o", folder / "new.pto").stderr
    refusal = stitchctl("import", folder / "new.pto", "-o", new, "--force", status=2).stderr
    assert "would be lost" in refusal

    new.write_text(rig(folder, MASK, yaws=(-120,)))
    assert '"mask-1": no camera sees it' in stitchctl("check", new).stderr


def by_render(config, *options):
    stitchctl("render", config, "-o", config.with_suffix(".uyvy"), *options)
    return config.with_suffix(".uyvy").read_bytes()


def by_view(config):
    return by_render(config, "--view", "gate")


def by_element(config):
    if not PLUGIN.exists():
        pytest.skip("this build has no element")
    need_element("pngdec")
    pipeline = f"stitch name=s config={config} ! video/x-raw,format=UYVY ! filesink location=out"
    for i in range(3):
        pipeline += f" filesrc location=cam{i}.png ! pngdec ! videoconvert ! s.sink_{i}"
    launch = Path(gst_inspect()).with_name("gst-launch-1.0")
    options = {"cwd": config.parent, "env": plugin_environment()}
    run(launch, f"--gst-plugin-load={PLUGIN}", *pipeline.split(), **options)
    return (config.parent / "out").read_bytes()


def by_python(config):
    script = (
        "import sys, numpy, stitchd; from PIL import Image;"
        "frames = [numpy.asarray(Image.open(f'cam{i}.png')) for i in range(3)];"
        "sys.stdout.buffer.write(stitchd.Stitcher(sys.argv[1]).stitch(frames).tobytes())"
    )
    env = plugin_environment(BUILD / ".libs/libstitch.so")
    env |= {"PYTHONPATH": str(SOURCE / "python"), "LD_LIBRARY_PATH": str(BUILD / ".libs")}
    command = (sys.executable, "-B", "-c", script, config)
    return run(*command, cwd=config.parent, env=env, text=False).stdout


@pytest.mark.parametrize(
    "front", [by_render, *(pytest.param(f, marks=slow) for f in (by_element, by_view, by_python))]
)
def test_inputs_that_differ_only_under_a_mask_give_the_same_bytes(tmp_path, front):
    config = tmp_path / "rig.conf"

    def outputs(settings):
        config.write_text(rig(tmp_path, settings))
        for colour in (MAGENTA, GREEN):
            draw_cameras(tmp_path, colour)
            yield front(config)

    assert len(set(outputs(FEATURES + MASK))) == 1
    assert len(set(outputs(""))) == 2
