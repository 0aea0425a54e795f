"""Dynamic seams as a user meets them: in render and in the daemon."""

import re

import numpy as np
from harness import stitchctl, wait_for
from pictures import load, snapshot
from test_parallax import MATCHING, TABLE, Seam, error

DYNAMIC = 'blend = { seams = "dynamic"; };'


def rig(blend):
    """Two cameras 10 cm apart, with a near ball on the seam between them."""
    ball = 'source = "sim:still,near=1,near_size=0.2,near_speed=0";'
    cameras = (
        f'{{ {ball} width = 240; height = 180; lens = {{ model = "fisheye"; hfov = 160; }};'
        f" pose = {{ yaw = {50 * side}; x = {0.05 * side}; }}; }}"
        for side in (-1, 1)
    )
    panorama = 'backend = "cpu"; panorama = { width = 640; height = 320; fps = 10; };'
    return f"{panorama} cameras = ({', '.join(cameras)}); {blend}"


def ball_area(picture):
    if picture is None:
        return 0
    return int((np.abs(picture.astype(int) - (224, 32, 224)).max(-1) < 50).sum())


def render(folder, blend, *options):
    (folder / "rig.conf").write_text(rig(blend))
    stitchctl("render", folder / "rig.conf", "-o", folder / "out.png", "--checked", *options)
    return load(folder / "out.png")


def test_a_still_shows_the_ball_as_one_camera_does(tmp_path):
    views = [render(tmp_path, "", "--view", "camera", "--camera", i) for i in "01"]

    def wrong_area(blend):
        picture = render(tmp_path, blend).astype(int)
        return min((np.abs(picture - view)[145:175, 300:340].max(-1) > 40).sum() for view in views)

    assert wrong_area("") > 100
    assert wrong_area('blend = { mode = "cut"; };') > 100
    assert wrong_area(DYNAMIC) < 10
    assert wrong_area('blend = { mode = "cut"; seams = "dynamic"; };') < 10


def test_the_daemon_moves_its_seams_and_follows_reloads(daemon, tmp_path):
    whole = ball_area(render(tmp_path, DYNAMIC))
    running = daemon(rig(DYNAMIC))

    def area():
        return ball_area(snapshot(running))

    wait_for(lambda: area() > 0.75 * whole, "the ball to be whole")
    assert running.status()["panorama"]["seam_moves"] > 0
    metrics = running.request("/metrics")[1].decode()
    assert re.search(r"^stitchd_panorama_seam_moves_total [1-9]", metrics, re.M)

    running.reload(rig(""))
    wait_for(lambda: 0 < area() < 0.6 * whole, "the fixed feather")
    running.reload(rig(DYNAMIC))
    wait_for(lambda: area() > 0.75 * whole, "the ball to be whole again")


def test_a_seam_stays_on_what_the_warp_has_aligned(tmp_path):
    seam = Seam(tmp_path, TABLE, "room=0.7")
    truth = seam.truth()
    fixed, dynamic = (error(seam.stitch(keys + MATCHING), truth) for keys in ("", DYNAMIC))
    assert dynamic < 1.1 * fixed


def test_a_seam_avoids_what_the_warp_cannot_align(daemon, tmp_path):
    """Only one camera sees the ball, so no flow matches it, and the feather fades it."""
    smaller = rig(MATCHING).replace("near_size=0.2", "near_size=0.1").replace("0.05", "0.0")
    config = smaller.replace(",near=1,near_size=0.1,near_speed=0", "", 1)

    def still(blend, *options):
        (tmp_path / "one.conf").write_text(config + blend)
        stitchctl("render", tmp_path / "one.conf", "-o", tmp_path / "out.png", *options)
        return load(tmp_path / "out.png").astype(int)

    views = [still("", "--view", "camera", "--camera", i) for i in "01"]

    def is_one_cameras(picture):
        return picture is not None and any(
            (np.abs(picture - view)[150:170, 310:330].max(-1) > 40).sum() < 10 for view in views
        )

    assert not is_one_cameras(still(""))
    assert is_one_cameras(still(DYNAMIC, "--checked"))

    running = daemon(config + DYNAMIC)
    wait_for(lambda: running.status()["panorama"]["seam_moves"] > 0, "the seam to move")
    wait_for(lambda: is_one_cameras(snapshot(running)), "the ball to be whole or gone")
