"""match_parallax in the simulated room, whose true look is known from any place.
scripts/quality measures it at full size and on real footage."""

import numpy as np
import pytest
from geometry import camera, rig_text
from harness import BUILD, run, slow, stitchctl

WIDTH, HEIGHT = 960, 240  # 45 degrees up and down
RADIUS = 0.04  # metres from the rig's middle to each camera
LENS = 'width = 400; height = 400; lens = { model = "fisheye"; hfov = 120; }; matrix = "bt709";'
MATCHING = "match_parallax = true;"
TABLE, WALKER = -90, 0  # their yaws


def pose_at(yaw):
    angle = np.radians(yaw)
    return {"yaw": yaw, "x": RADIUS * np.sin(angle), "z": RADIUS * np.cos(angle)}


class Seam:
    """Two cameras that meet at `yaw`, and their recorded frames."""

    def __init__(self, folder, yaw, scene, frames=1, turn=0):
        self.folder, self.yaw, self.scene, self.frames, self.turn = folder, yaw, scene, frames, turn
        self.poses = [pose_at(yaw - 45), pose_at(yaw + 45)]
        config = self.write("", [camera(LENS, f"sim:{scene}", **pose) for pose in self.poses])
        run(BUILD / "bench/simulate", config, folder, frames)

    def write(self, keys, cameras):
        panorama = f"width = {WIDTH}; height = {HEIGHT}; rotate = {{ yaw = {self.turn}; }};"
        (self.folder / "rig.conf").write_text(rig_text(panorama, *cameras) + keys)
        return self.folder / "rig.conf"

    def render(self, keys, cameras):
        """Luma within 3 degrees of the seam."""
        output = self.folder / "out.uyvy"
        stitchctl("render", self.write(keys, cameras), "-o", output, "--frames", self.frames)
        lumas = np.fromfile(output, np.uint8)[1::2].reshape(self.frames, HEIGHT, WIDTH)
        middle = (self.yaw + self.turn + 180) * WIDTH // 360
        return lumas.take(range(middle - 8, middle + 8), axis=2, mode="wrap").astype(float)

    def stitch(self, keys, has_positions=False):
        poses = [pose if has_positions else {"yaw": pose["yaw"]} for pose in self.poses]
        return self.render(keys, [camera(LENS, f"camera{i}.y4m", **poses[i]) for i in (0, 1)])

    def truth(self):
        """From half way between the cameras."""
        pose = {key: (self.poses[0][key] + self.poses[1][key]) / 2 for key in self.poses[0]}
        return self.render("", [camera(LENS, f"sim:{self.scene.split(',noise')[0]}", **pose)])


def error(picture, truth):
    return np.mean((picture - truth) ** 2)


def assert_ghosts_go(seam, blend="", has_positions=False):
    truth = seam.truth()
    plain, matched = (seam.stitch(keys, has_positions) for keys in ("", blend + MATCHING))
    assert error(plain, truth) > 30, "there is no parallax to match"
    assert error(matched, truth) < error(plain, truth) / 4


def test_near_things_look_as_from_between_the_cameras(tmp_path):
    assert_ghosts_go(Seam(tmp_path, TABLE, "room=0.7"))


@slow
@pytest.mark.parametrize("has_positions", [False, True])
@pytest.mark.parametrize(
    "blend", ['mode = "feather"', 'mode = "multiband"', 'mode = "cut"', 'seams = "dynamic"']
)
def test_a_walker_crosses_the_seam_whole(tmp_path, blend, has_positions):
    seam = Seam(tmp_path, WALKER, "room=0.7", frames=10)
    assert_ghosts_go(seam, f"blend = {{ {blend}; }};", has_positions)


@slow
def test_across_the_wrap(tmp_path):
    assert_ghosts_go(Seam(tmp_path, TABLE, "room=0.7", turn=-90))


@slow
@pytest.mark.parametrize("yaw", [TABLE, WALKER, 90, 180])
def test_a_scene_at_infinity_costs_under_half_a_decibel(tmp_path, yaw):
    seam = Seam(tmp_path, yaw, "room=1000000,still,noise=2", frames=3)
    truth = seam.truth()
    plain, matched = (error(seam.stitch(keys), truth) for keys in ("", MATCHING))
    assert 10 * np.log10(matched / plain) < 0.5
