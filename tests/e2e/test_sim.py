"""The options of sim:, each held against what the manual says of it."""

import numpy as np
import pytest
from geometry import camera, grid, rig_text, sphere_rays, write_rig
from harness import stitchctl, wait_for
from pictures import load, parse

WIDTH, HEIGHT = 360, 180
PANORAMA = f"width = {WIDTH}; height = {HEIGHT};"
LENS = 'width = 400; height = 400; lens = { model = "fisheye"; hfov = 200; };'
RAYS = sphere_rays(grid(WIDTH, HEIGHT), WIDTH).reshape(HEIGHT, WIDTH, 3)
OFF_AXIS = np.degrees(np.arccos(RAYS[..., 2]))
SEEN = OFF_AXIS < 95


@pytest.fixture
def render(tmp_path):
    def run(options, *arguments, **pose):
        config = write_rig(tmp_path, PANORAMA, camera(LENS, f"sim:{options}", **pose))
        stitchctl("render", config, "-o", tmp_path / "out.png", *arguments)
        return load(tmp_path / "out.png").astype(float)

    return run


def test_exposure_colour_and_vignette_act_on_light(render):
    coded = render("") / 255
    light = np.where(coded <= 0.04045, coded / 12.92, ((coded + 0.055) / 1.055) ** 2.4)
    radius = OFF_AXIS * 2 / np.hypot(200, 200)
    light *= 2**0.8 * np.array([1.2, 1, 0.7]) * (1 - 0.6 * radius[..., None] ** 2)
    assert (light[SEEN] > 1).mean() > 0.02, "nothing clips"
    expected = 255 * (1.055 * light.clip(0.0031308, 1) ** (1 / 2.4) - 0.055)
    error = np.abs(render("ev=0.8, red=1.2, blue=0.7, vignette=0.6") - expected)[SEEN]
    assert error.mean() < 1.2


def test_noise_is_seeded_and_differs_each_frame(render):
    clean = render("still")
    assert (render("still", "--start", 20) == clean).all()
    first, again, later, reseeded = (
        (render(f"still,noise=4{more}", "--start", start) - clean)[SEEN] @ [0.2126, 0.7152, 0.0722]
        for more, start in (("", 0), ("", 0), ("", 1), (",seed=1", 0))
    )
    assert (first == again).all()
    assert abs(first.mean()) < 0.1
    # Bilinear taps leave two thirds of it, and the picture's range is wider than the camera's.
    assert first.std() == pytest.approx(4 * 2 / 3 * 255 / 219, rel=0.1)
    for other in (later, reseeded):
        assert abs(np.corrcoef(first, other)[0, 1]) < 0.08


def test_zone_plate(render):
    angle = np.minimum(OFF_AXIS, 180 - OFF_AXIS)
    expected = 128 + 96 * np.cos(np.pi * 0.1 * angle**2 / 90)
    assert np.abs(render("zoneplate=0.1") - expected[..., None])[SEEN].max() < 4


@pytest.mark.parametrize("x", [-0.2, 0.2])
def test_the_near_ball_is_seen_from_the_cameras_own_place(render, x):
    picture = render("near=1,near_size=0.3,near_yaw=-10,near_pitch=20", "--start", 30, x=x)
    yaw = pitch = np.radians(20)
    way = np.array([np.cos(pitch) * np.sin(yaw) - x, -np.sin(pitch), np.cos(pitch) * np.cos(yaw)])
    metres = np.linalg.norm(way)
    past_edge = np.degrees(np.arccos(RAYS @ way / metres) - np.arcsin(0.15 / metres))
    is_ball = np.abs(picture - [224, 32, 224]).max(axis=2) < 40
    assert is_ball[past_edge < -2].all()
    assert not is_ball[past_edge > 1].any()


def test_a_bad_option_on_the_command_line_is_refused(tmp_path):
    config = write_rig(tmp_path, PANORAMA, camera(LENS))
    result = stitchctl("render", config, "-o", tmp_path / "out.png", "sim:evv=1", status=2)
    assert 'no option "evv"; did you mean ev?' in result.stderr


def test_a_reload_changes_the_options(daemon):
    def brightness():
        status, body = running.request("/api/v1/snapshot.jpg")
        return parse(body)[OFF_AXIS < 80].mean() if status == 200 else np.nan

    running = daemon(rig_text(PANORAMA, camera(LENS, "sim:still")))
    wait_for(lambda: brightness() > 100, "the scene")
    running.reload(rig_text(PANORAMA, camera(LENS, "sim:still,ev=-4")))
    wait_for(lambda: brightness() < 50, "a darker scene")


def test_the_rooms_walker_is_seen_from_the_cameras_own_place(render):
    """At life size, the red shirt starts 0.22 m to the left and 0.95 m ahead, at 1 m/s."""
    for nearest, x, frame, across in (0.7, 0.2, 0, -0.42), (700, 0.2, 10, 0.11):
        row = render(f"room={nearest}", "--start", frame, x=x)[HEIGHT // 2 + 8, 135:225]
        degrees = np.flatnonzero(row[:, 0] > 2 * row[:, 1]).mean() - 44.5
        assert degrees == pytest.approx(np.degrees(np.arctan2(across, 0.95)), abs=1.5)
