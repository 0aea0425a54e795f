"""match_exposure as a user meets it: in render and in the daemon."""

import re

import numpy as np
import pytest
from harness import sim_rig, stitchctl
from pictures import load

MATCH = 'match_exposure = { reference = "cam0"; };\n'
FAULTY = {1: 'source = "sim:ev=-1,still";', 2: 'source = "sim:red=0.8,still";'}
STILL = dict.fromkeys(range(4), 'source = "sim:still";')


def render(folder, config):
    (folder / "rig.conf").write_text(config)
    stitchctl("render", folder / "rig.conf", "-o", folder / "out.png", "--checked")
    return load(folder / "out.png").astype(float)


def test_a_still_comes_out_settled(tmp_path):
    truth = render(tmp_path, sim_rig(cameras=STILL))
    faulty = sim_rig(cameras=STILL | FAULTY)
    assert np.abs(render(tmp_path, faulty) - truth).mean() > 8
    assert np.abs(render(tmp_path, faulty + MATCH) - truth).mean() < 1.5


def test_a_lone_camera_keeps_its_gain(tmp_path):
    lone = (
        'backend = "cpu"; panorama = { width = 64; height = 32; }; cameras = ({ source = "sim:";'
        ' width = 64; height = 48; gain = 0.8; lens = { model = "fisheye"; hfov = 180; }; });'
    )
    assert (render(tmp_path, lone + "match_exposure = true;") == render(tmp_path, lone)).all()


def photograph(folder, name, yaw, light, flare):
    """A pinhole's picture of a plaid wall, with the `flare` at its right edge."""
    x, y = np.meshgrid(np.linspace(-1, 1, 160), np.linspace(-0.75, 0.75, 120))
    across, down = np.arctan(x) + np.radians(yaw), y / np.hypot(x, 1)
    grey = 0.2 * np.exp(0.9 * np.sin(9 * down) + 0.2 * np.sin(11 * across))
    scene = grey[..., None] * np.where(down[..., None] < -0.3, (0.3, 0.6, 1.2), 1)
    veil = flare * np.exp(-((x - 1) ** 2 + (y + 0.3) ** 2))
    levels = 255 * ((scene + veil[..., None]) * light).clip(0, 1) ** (1 / 2.2)
    (folder / name).write_bytes(b"P6 160 120 255\n" + levels.round().astype(np.uint8).tobytes())
    return (
        f'{{ source = "{name}"; width = 160; height = 120; pose = {{ yaw = {yaw}; }};'
        ' lens = { model = "pinhole"; hfov = 90; }; }'
    )


def render_pair(folder, settings, light=1, flare=0):
    """The left camera has the faults. The seam is a cut down the middle."""
    left = photograph(folder, "left.ppm", -35, light, flare)
    right = photograph(folder, "right.ppm", 35, 1, 0)
    return render(
        folder,
        'backend = "cpu"; panorama = { width = 192; height = 64; hfov = 150; };'
        f' blend = {{ mode = "cut"; }}; cameras = ({left}, {right}); {settings}',
    )


def test_flare_is_corrected_at_the_seam_and_nowhere_else(tmp_path):
    def step(picture):
        return np.abs(picture[:, 95] - picture[:, 96]).mean()

    plain = render_pair(tmp_path, "", flare=0.06)
    matched = render_pair(tmp_path, "match_exposure = true;", flare=0.06)
    assert step(plain) > 12
    assert step(matched) < 3.5
    for far in (slice(0, 60), slice(132, 192)):
        assert np.abs(matched - plain)[:, far].mean() < 2.5


def test_parallax_is_not_taken_for_flare(tmp_path):
    """The cameras are alike and 4 cm off centre, in a room with stripes and people at its seams."""
    rig = sim_rig(cameras=dict.fromkeys(range(4), 'source = "sim:room=0.7";'))
    for yaw in (-135, -45, 45, 135):
        x, z = 0.04 * np.sin(np.radians(yaw)), 0.04 * np.cos(np.radians(yaw))
        rig = rig.replace(f"yaw = {yaw};", f"yaw = {yaw}; x = {x:.4f}; z = {z:.4f};")
    change = render(tmp_path, rig + "match_exposure = true;") - render(tmp_path, rig)
    assert np.percentile(np.abs(change), 99.9) <= 3


@pytest.mark.parametrize(
    "light", [(2.2, 2, 1.8), (0.18, 0.2, 0.22), (1.15, 1, 0.85)], ids=["over", "under", "tinted"]
)
def test_of_two_cameras_the_badly_set_one_gives_way(tmp_path, light):
    truth = render_pair(tmp_path, "")
    matched = render_pair(tmp_path, "match_exposure = true;", light)
    unclipped = truth.max(axis=2) < 160
    assert np.abs(matched - truth)[unclipped].mean() < 1.5


def test_the_daemon_shows_its_gains_and_keeps_them_through_a_reload(daemon):
    def gains(status):
        return np.array([camera["gain"] for camera in status["cameras"]])

    def settled(status):
        expected = [[1, 1, 1], [1.37, 1.37, 1.37], [1.11, 1, 1], [1, 1, 1]]
        return np.abs(gains(status) - expected).max() < 0.03

    rig = sim_rig(cameras=STILL | FAULTY)
    running = daemon(rig + MATCH)
    running.wait_for_status(settled, "the gains to settle")
    metrics = running.request("/metrics")[1].decode()
    red = re.search(r'^stitchd_camera_gain{camera="cam2",colour="red"} (.*)', metrics, re.M)
    assert abs(float(red[1]) - 1.11) < 0.03
    assert re.search(
        r"camera cam1: .*gain 1\.[34]", stitchctl("status", "--socket", running.socket).stdout
    )

    running.reload(rig.replace("yaw = 45;", "yaw = 45.1;") + MATCH)
    assert settled(running.status())
    running.reload(rig)
    assert (gains(running.status()) == 1).all()
