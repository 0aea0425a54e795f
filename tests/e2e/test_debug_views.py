"""The debug views, from render and from a running daemon."""

import numpy as np
import pytest
from geometry import grid, our_map, rig_text
from harness import need_encoder, slow, stitchctl, wait_for
from pictures import decode, load, parse, psnr
from PIL import Image

WIDTH, HEIGHT = 360, 180  # a pixel a degree
PANORAMA = f"width = {WIDTH}; height = {HEIGHT}; fps = 15;"
NAMES = ("right", "left & 左")


def pair(right="", left="", source="sim:still", lens=""):
    """Two lenses back to back, whose seams lie in the panorama's middle and at its edges."""
    return rig_text(
        PANORAMA,
        *(
            f'{{ name = "{name}"; source = "{feed}"; width = 300; height = 300; {more}'
            ' crop = { shape = "circle"; };'
            f' lens = {{ model = "fisheye"; hfov = 220; {extra} }}; pose = {{ yaw = {yaw}; }}; }}'
            for name, feed, more, extra, yaw in (
                (NAMES[0], "sim:still", right, "", 90),
                (NAMES[1], source, left, lens, -90),
            )
        ),
    )


@pytest.fixture
def render(tmp_path):
    def run(config, view, *more, name="view.png"):
        (tmp_path / "rig.conf").write_text(config)
        stitchctl("render", "rig.conf", "-o", name, "--view", view, *more, cwd=tmp_path)
        return (load if name.endswith("png") else decode)(tmp_path / name).astype(int)

    return run


def yellow_columns(picture):
    red, green, blue = picture[HEIGHT // 2].T
    return set(np.flatnonzero((red > 200) & (green > 190) & (blue < 110)))


def test_seams_are_drawn_where_the_layer_has_them(render):
    seams, plain = render(pair(), "seams"), render(pair(), "panorama")
    lines = yellow_columns(seams) - yellow_columns(plain)
    assert {0, 179, 180, 358} <= lines <= {0, 1, 178, 179, 180, 181, 358, 359}
    assert (seams == plain)[40:140, 20:160].all()

    masked = pair(left="masks = ({ polygon = ([262, -9], [310, -9], [310, 310], [262, 310]); });")
    moved = yellow_columns(render(masked, "seams")) - yellow_columns(plain)
    assert not moved & {179, 180} and moved & set(range(150, 176))


def test_each_camera_has_its_tint_and_the_blend_mixes_them(render):
    red, green, _ = render(pair(), "tint")[HEIGHT // 2].T
    redness = red - green
    assert (redness[190:350] > 90).all() and (redness[10:170] < -90).all()
    assert (np.diff(redness[176:186:2]) > 10).all()


def test_the_difference_is_after_gain_and_vignetting(render):
    def overlap(**faults):
        return render(pair(**faults), "difference")[40:140, 165:195].mean(axis=(0, 1))

    assert overlap().max() < 14
    plain = render(pair(), "panorama")[40:140, 165:195].mean(axis=(0, 1))
    assert overlap(left="gain = [1, 1, 0.8];")[2] == pytest.approx(4 * 0.2 * plain[2], rel=0.1)
    dark = {"source": "sim:still,vignette=0.6"}
    assert overlap(**dark).min() > 35
    assert overlap(**dark, lens="vignetting = [-0.32];").max() < 18

    red, _, blue = render(pair(), "difference")[HEIGHT // 2].T
    assert set(np.flatnonzero(np.abs(blue - red - 48) > 4)) >= set(range(162, 198))
    assert (np.abs(blue - red - 48)[24:156] <= 4).all()


def test_one_camera_shows_all_that_it_sees_and_no_more(render, tmp_path):
    whole = render(pair(), "panorama")
    alone = render(pair(left="gain = 0.5;"), "camera", "--camera", 1)
    seen = ~np.isnan(our_map(tmp_path / "rig.conf", 1, grid(WIDTH, HEIGHT))[:, 0])
    seen = seen.reshape(HEIGHT, WIDTH)
    assert seen[90, 195] and not seen[90, 205]
    assert (alone.max(axis=2) > 0)[seen].mean() > 0.995
    assert (alone.max(axis=2) > 0)[~seen].mean() < 0.02
    assert np.abs(2 * alone - whole)[seen].mean() < 3


@pytest.fixture
def apart(tmp_path):
    """Two lenses back to back, whose pictures are 6 degrees apart at the panorama's edges."""
    blotches = np.random.default_rng(1).integers(30, 225, (30, 60), np.uint8)
    scene = np.asarray(Image.fromarray(blotches).resize((1440, 720), Image.BICUBIC))

    def config(settings):
        x, y = np.meshgrid(*[(np.arange(300) - 149.5) * np.radians(210) / 300] * 2)
        angle = np.hypot(x, y)
        x, y = x * np.sin(angle) / angle, y * np.sin(angle) / angle
        cameras = []
        for side in (1, -1):
            yaw, down = np.degrees([np.arctan2(x, np.cos(angle)), np.arcsin(y)])
            picture = scene[
                (4 * (down + 90)).astype(int) % 720,
                (4 * (yaw + 87 * side + 180)).astype(int) % 1440,
            ]
            Image.fromarray(picture).convert("RGB").save(tmp_path / f"{side}.png")
            cameras.append(
                f'{{ source = "{tmp_path}/{side}.png"; width = 300; height = 300;'
                ' lens = { model = "fisheye"; hfov = 210; }; crop = { shape = "circle"; };'
                f" pose = {{ yaw = {90 * side}; }}; }}"
            )
        return rig_text(PANORAMA, *cameras) + settings

    return config


MATCHING = "match_parallax = true;"
SEAM = np.s_[60:120, -4:]  # in tiles where, under a cut, the left camera has no patch


def test_the_views_are_warped_as_the_stitch_was(render, apart):
    cut = 'blend = { mode = "cut"; };'
    whole, plain = render(apart(cut + MATCHING), "panorama"), render(apart(cut), "panorama")
    right = render(apart(cut + MATCHING), "camera", "--camera", 0)
    assert np.abs(right - whole)[SEAM].mean() < 1 < np.abs(right - plain)[SEAM].mean() / 10


def test_the_difference_shows_a_wrong_pose_that_a_warp_takes_up(render, apart):
    matched, plain = (render(apart(more), "difference")[SEAM].mean() for more in (MATCHING, ""))
    assert matched == pytest.approx(plain, rel=0.02) and plain > 50


def test_the_tints_show_where_a_warp_has_moved_the_weights(render, apart):
    def redness(settings):
        return render(apart("blend = { width = 40; };" + settings), "tint") @ [1, -1, 0]

    change = np.abs(redness(MATCHING) - redness(""))
    assert change[60:120].max() > 12 and change[60:120, 30:150].max() == 0


@slow
def test_the_daemons_views_are_warped_too(daemon, render, apart):
    warped, plain = (render(apart(more), "camera", "--camera", 0) for more in (MATCHING, ""))
    running = daemon(apart(MATCHING))
    running.wait_for_status(lambda now: now["health"] == "ok", "both cameras")

    def shown():
        return parse(running.request("/api/v1/snapshot.jpg?view=camera&camera=0")[1])

    limit = np.abs(plain - warped)[SEAM].mean() / 3
    wait_for(lambda: np.abs(shown() - warped)[SEAM].mean() < limit, "a warped view")


def test_a_movie_holds_the_view(render):
    need_encoder()
    assert psnr(render(pair(), "tint", "--frames", 2, name="v.mp4"), render(pair(), "tint")) > 27


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--view", "seems"), 'there is no view "seems"; expected panorama, seams, tint'),
        (("--view", "camera"), "needs the name of a camera"),
        (("--camera", "right"), 'only the view "camera"'),
        (("--view", "camera", "--camera", "2"), "there is no camera '2'; expected right, left"),
    ],
)
def test_a_bad_choice_is_refused(tmp_path, options, message):
    (tmp_path / "rig.conf").write_text(pair())
    result = stitchctl("render", "rig.conf", "-o", "a.png", *options, cwd=tmp_path, status=2)
    assert message in result.stderr


def test_the_daemon_shows_what_render_does_and_follows_a_lost_camera(daemon, render, tmp_path):
    def snapshot(*options, status=0):
        command = ("snapshot", "--socket", running.socket, "-o", "-", "--view", *options)
        result = stitchctl(*command, text=False, status=status)
        return result.stderr.decode() if status else parse(result.stdout).astype(int)

    config = pair(left="gain = 0.8;")
    running = daemon(config)
    running.wait_for_status(lambda now: now["health"] == "ok", "both cameras")
    for view in (("seams",), ("tint",), ("difference",), ("camera", "--camera", NAMES[1])):
        expected = render(config, *view)
        wait_for(lambda v=view, e=expected: psnr(snapshot(*v), e) > 28, f"the view {view}")
    assert parse(running.request("/api/v1/preview.jpg?view=tint&size=90")[1]).shape == (45, 90, 3)
    assert "there is no camera 'top'" in snapshot("camera", "--camera", "top", status=2)
    assert running.request("/api/v1/snapshot.jpg?view=none")[0] == 422

    running.reload(pair(source=tmp_path / "missing.mp4"))
    wait_for(lambda: (snapshot("tint")[90, 165:175] @ [1, -1, 0] > 70).all(), "the seam to move")
    assert "has no picture" in snapshot("camera", "--camera", 1, status=1)
    assert snapshot("difference").min() > 15
