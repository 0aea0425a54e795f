"""stitchctl calibrate, on rigs whose truth is known."""

import itertools
import re

import numpy as np
import pytest
from footage import ffmpeg
from geometry import our_map, rotation
from harness import BUILD, need_element, need_shared, slow, stitchctl
from PIL import Image
from scenery import (
    Camera,
    clouds,
    columns,
    degrees_between,
    groups_in,
    save,
    turns_in,
)

IS_BUILT = "#define HAVE_CALIBRATOR 1" in (BUILD / "config.h").read_text()
needs_calibrator = pytest.mark.skipif(not IS_BUILT, reason="this build has no calibrator")
PANORAMA = "panorama = { width = 256; height = 128; };\n"


def ring(model, hfov, yaws, roll=0, **lens):
    """Mounted a few degrees astray, and with no lens quite centred."""
    random = np.random.default_rng(7)
    return [
        Camera(
            model,
            hfov * random.uniform(0.995, 1.005),
            tuple(np.array([yaw, 0, roll]) + random.uniform(-3, 3, 3)),
            shift=tuple(random.uniform(-4, 4, 2)),
            **lens,
        )
        for yaw in yaws
    ]


def entry(number, camera, lens, source=None):
    width, height = camera.size
    return (
        f'{{ name = "cam{number}"; source = "{source or f"{number}.png"}"; '
        f"width = {width}; height = {height}; lens = {{ {lens} }}; }}"
    )


def write_config(folder, entries, panorama=PANORAMA):
    (folder / "in.conf").write_text(panorama + "cameras = (\n" + ",\n".join(entries) + ");\n")


def set_up(folder, cameras, hfov, world=None, lens=None):
    for i, camera in enumerate(cameras):
        save(camera.shoot(clouds() if world is None else world, i), folder / f"{i}.png")
    lens = lens or f'model = "{cameras[0].model}"; hfov = {hfov};'
    write_config(folder, [entry(i, camera, lens) for i, camera in enumerate(cameras)])


def calibrate(folder, *options, status=0):
    need_element("pngdec")
    result = stitchctl(
        "calibrate", "in.conf", "-o", "out.conf", *options, cwd=folder, status=status
    )
    print(result.stdout, result.stderr)
    if status:
        assert not list(folder.glob("out*"))
        return result.stderr
    return (folder / "out.conf").read_text(), result.stdout


def worst_error(config, cameras):
    """Degrees, in the rotation from any camera to any other."""
    both = zip(turns_in(config), (rotation(*camera.pose) for camera in cameras), strict=True)
    worst = max(
        degrees_between(found_a.T @ found_b, true_a.T @ true_b)
        for (found_a, true_a), (found_b, true_b) in itertools.combinations(both, 2)
    )
    print(f"worst error {worst:.4f} degrees")
    return worst


def tilt(config, cameras):
    """Degrees between down as found and the world's."""
    cosine = turns_in(config)[0][1] @ rotation(*cameras[0].pose)[1]
    return np.degrees(np.arccos(min(cosine, 1)))


PAIR = [Camera("pinhole", 70, (0, 0, 0), (240, 180)), Camera("pinhole", 70, (35, 2, 3), (240, 180))]


@needs_calibrator
def test_four_fisheyes_on_their_sides_in_any_order(tmp_path):
    cameras = ring("fisheye", 180, (0, 180, -90, 90), roll=90, k1=-0.02)
    set_up(tmp_path, cameras, 160, clouds() * np.linspace(1, 0.6, 1024)[:, None])
    config, said = calibrate(tmp_path)

    assert worst_error(config, cameras) < 0.05
    assert tilt(config, cameras) < 4
    for lens, camera in zip(groups_in(config, "lens"), cameras, strict=True):
        assert lens["hfov"] == pytest.approx(camera.hfov, abs=0.5)
        assert (lens["cx"], lens["cy"]) == pytest.approx(camera.centre, abs=0.2)
    assert "close a ring" in said
    for a, b in ((0, 2), (0, 3), (1, 2), (1, 3)):
        assert float(re.search(rf"cam{a} and cam{b}: \d+ points, median (\S+) px", said)[1]) < 0.2

    stitchctl("render", "out.conf", "-o", "again.jpg", "--backend", "cpu", cwd=tmp_path)
    assert (tmp_path / "out-preview.jpg").read_bytes() == (tmp_path / "again.jpg").read_bytes()


@needs_calibrator
def test_transparent_pixels_are_no_part_of_a_calibration(tmp_path):
    """Their outlines are alike at the two far sides, as if those were what overlaps."""
    set_up(tmp_path, PAIR, 70)
    holes = np.kron(np.random.default_rng(1).random((36, 20)) < 0.5, np.ones((5, 5), bool))
    for i in (0, 1):
        picture = np.array(Image.open(tmp_path / f"{i}.png").convert("RGBA"))
        picture[:, 140 * i : 140 * i + 100, 3][holes] = 0
        Image.fromarray(picture).save(tmp_path / f"{i}.png")
    config, said = calibrate(tmp_path)

    assert int(re.search(r"Matched (\d+)", said)[1]) < 1200  # 1720 with the outlines, else 800
    assert worst_error(config, PAIR) < 0.3
    assert "masks" not in config
    stitchctl("render", "out.conf", "-o", "again.jpg", "--backend", "cpu", cwd=tmp_path)
    assert (tmp_path / "out-preview.jpg").read_bytes() == (tmp_path / "again.jpg").read_bytes()


@needs_calibrator
@slow
def test_five_barrelled_pinholes_are_levelled_by_the_scene(tmp_path):
    cameras = ring("pinhole", 100, range(0, 360, 72), k1=-0.04)
    for camera in cameras:
        rolled = rotation(0, 7, -5) @ rotation(*camera.pose)
        camera.pose = np.degrees(
            [np.arctan2(*rolled[[0, 2], 2]), -np.arcsin(rolled[1, 2]), np.arctan2(*rolled[1, :2])]
        )
    world = clouds().copy()
    for left in columns(range(-180, 180, 72)) + 190:
        world[300:720, left : left + 60] = 128 + 100 * np.sin(np.arange(60) / 4)
    set_up(tmp_path, cameras, 90, world)
    config, said = calibrate(tmp_path)

    assert worst_error(config, cameras) < 0.05
    assert "vertical lines" in said
    assert tilt(config, cameras) < 0.3


@needs_calibrator
def test_two_220_degree_circles_in_one_picture(tmp_path):
    """Every tie is near 90 degrees off both axes, and half of them behind a lens."""
    cameras = ring("fisheye", 230, (0, 180), size=(400, 400), circle=191)
    save(np.hstack([c.shoot(clouds(), i) for i, c in enumerate(cameras)]), tmp_path / "both.png")
    both = Camera("fisheye", 400, (0, 0, 0), (800, 400))
    lens = 'model = "fisheye"; hfov = 210;'
    write_config(tmp_path, [entry(i, both, lens, "both.png") for i in (0, 1)])
    config, _ = calibrate(tmp_path, "--level", "none")

    assert worst_error(config, cameras) < 0.05
    for i, (crop, camera) in enumerate(zip(groups_in(config, "crop"), cameras, strict=True)):
        middle = (crop["left"] + crop["right"]) / 2 - 400 * i, (crop["top"] + crop["bottom"]) / 2
        assert middle == pytest.approx(camera.centre, abs=1)
        assert 186 < (crop["right"] - crop["left"]) / 2 <= 191

    angles = np.array([85, 90, 95, 108])
    text = "".join(f"{(angle / 360 + 0.5) * 256 - 0.5} 63.5\n" for angle in angles)
    found = stitchctl("map", tmp_path / "out.conf", 0, input=text).stdout.split()
    rays = np.stack([np.sin(np.radians(angles)), 0 * angles, np.cos(np.radians(angles))], -1)
    expected = cameras[0].project(rays @ rotation(*cameras[0].pose).T)
    assert np.abs(np.array(found, float).reshape(-1, 2) - expected).max() < 0.5


@needs_calibrator
def test_an_imported_pair_back_to_back_keeps_its_halves_alike_in_field_and_gain(tmp_path):
    """The project's fields differ by 4%, and the seam hardly tells how they share the sphere."""
    need_element("jpegdec")
    stitchctl("import", need_shared("data/gear360-ride-video/rig.pto"), "-o", tmp_path / "in.conf")
    config, _ = calibrate(tmp_path)
    front, back = (lens["hfov"] for lens in groups_in(config, "lens"))
    assert front == pytest.approx(back, rel=0.08)
    # The lens that faces the sun shows the seam 1.5 times as red, and 1.25 times as green.
    sunny, shaded = lists_in(config, "gain") if "gain" in config else np.ones((2, 3))
    assert (shaded / sunny).max() < 1.2 and np.ptp(np.log(shaded / sunny)) < 0.05


@needs_calibrator
@slow
def test_a_blank_overlap_is_named_and_no_rig_is_written(tmp_path):
    cameras = ring("fisheye", 130, (0, 90, 180, -90), size=(280, 210))
    world = clouds().copy()
    world[:, slice(*columns([105, 165]))] = 150
    set_up(tmp_path, cameras, 120, world)
    assert 'the overlap of "cam1" and "cam2" lacks texture' in calibrate(tmp_path, status=1)

    result = stitchctl("calibrate", "in.conf", "-o", "taken.conf", "--accept-blank", cwd=tmp_path)
    assert re.search('warning: the overlap of "cam1" and "cam2" lacks texture', result.stderr)
    assert "cam1 and cam2: no points" in result.stdout
    assert worst_error((tmp_path / "taken.conf").read_text(), cameras) < 0.1

    world[:, slice(*columns([-75, -15]))] = 150
    set_up(tmp_path, cameras, 120, world)
    message = calibrate(tmp_path, "--accept-blank", status=1)
    assert 'of "cam1" and "cam2", and of "cam0" and "cam3"' in message
    assert "(cam0, cam1 | cam2, cam3)" in message


@needs_calibrator
@pytest.mark.parametrize(
    "model", ['"hugin"; projection = "rectilinear"', '"extended-unified"; alpha = 0.05; beta = 1']
)
def test_other_models(tmp_path, model):
    set_up(tmp_path, PAIR, 0, lens=f"model = {model}; hfov = 60;")
    assert worst_error(calibrate(tmp_path)[0], PAIR) < 0.2


@needs_calibrator
@pytest.mark.parametrize(
    ("model", "truth", "guess"),
    [
        pytest.param("unified", {"sphere": {"xi": 1.2}, "k1": -0.1}, "xi = 1.2;", marks=slow),
        ("double-sphere", {"sphere": {"xi": -0.2, "alpha": 0.58}}, "xi = -0.2; alpha = 0.5;"),
        pytest.param(
            "extended-unified",
            {"sphere": {"alpha": 0.62, "beta": 1.1}},
            "alpha = 0.55; beta = 1.1;",
            marks=slow,
        ),
    ],
)
def test_a_ring_of_sphere_lenses(tmp_path, model, truth, guess):
    cameras = ring(model, 180, (0, 120, -120), **truth)
    set_up(tmp_path, cameras, 0, lens=f'model = "{model}"; hfov = 165; {guess}')
    config, _ = calibrate(tmp_path)

    assert worst_error(config, cameras) < 0.05
    for lens, camera in zip(groups_in(config, "lens"), cameras, strict=True):
        assert lens["hfov"] == pytest.approx(camera.hfov, abs=1)
        assert lens.get("alpha") == pytest.approx(camera.sphere.get("alpha"), abs=0.01)
        assert lens.get("distortion", 0) == pytest.approx(camera.k1, abs=0.02)


@needs_calibrator
@pytest.mark.parametrize(
    ("panorama_keys", "camera_keys", "warns"),
    [
        ("distance = 2;", "pose = { x = 0.1; };", True),
        ("", "pose = { x = 0.1; }; plane = { distance = 2; };", True),
        ("", "pose = { x = 0.1; };", False),
        ("distance = 2;", "", False),
    ],
)
def test_positions_that_will_shift_the_seams_are_named(tmp_path, panorama_keys, camera_keys, warns):
    need_element("pngdec")
    set_up(tmp_path, PAIR, 70)
    first, second = (entry(i, PAIR[i], 'model = "pinhole"; hfov = 70;') for i in (0, 1))
    write_config(
        tmp_path,
        [first, second[:-1] + camera_keys + "}"],
        PANORAMA.replace("}", panorama_keys + "}"),
    )
    result = stitchctl("calibrate", "in.conf", "-o", "out.conf", cwd=tmp_path)
    assert re.findall(r'"(\w+)": .*far away', result.stderr) == ["cam1"] * warns


@needs_calibrator
def test_pictures_of_different_places_make_no_rig(tmp_path):
    set_up(tmp_path, PAIR, 70)
    save(PAIR[1].shoot(clouds(2)), tmp_path / "1.png")
    assert '"cam0" and "cam1"' in calibrate(tmp_path, status=1)


@needs_calibrator
def test_a_video_is_read_at_several_instants(tmp_path):
    """Only the third frame shows anything."""
    need_element("multifilesrc")
    set_up(tmp_path, PAIR, 65)
    for i, frame in itertools.product((0, 1), range(5)):
        save(PAIR[i].shoot(clouds()) * np.uint8(frame == 2), tmp_path / f"{i}-{frame}.png")
    pipeline = (
        rf'pipeline = "multifilesrc location={tmp_path}/\1-%d.png caps=image/png,framerate=2/1'
        ' ! pngdec"'
    )
    text = re.sub(r'source = "(\d).png"', pipeline, (tmp_path / "in.conf").read_text())
    (tmp_path / "in.conf").write_text(text)

    assert "nothing matches" in calibrate(tmp_path, "--instants=1", "--interval=0.5", status=1)
    config, said = calibrate(tmp_path, "--interval=0.5")
    assert "Took 4 frames" in said
    assert worst_error(config, PAIR) < 0.2


def test_a_file_with_a_track_for_each_lens_is_not_cut_in_halves(tmp_path):
    need_element("avdec_h264", "qtdemux")
    set_up(tmp_path, PAIR, 65)
    ffmpeg(
        *("-i", tmp_path / "0.png", "-i", tmp_path / "1.png", "-map", 0, "-map", 1),
        *("-pix_fmt", "yuv420p", "-qp", 0, tmp_path / "both.mp4"),
    )
    text = re.sub(r'"\d.png"', '"both.mp4"', (tmp_path / "in.conf").read_text())
    (tmp_path / "in.conf").write_text(text)
    config, said = calibrate(tmp_path)
    assert "shares its source" not in said
    assert worst_error(config, PAIR) < 0.2


USERS_CONFIG = """# My rig { with ( odd " comments
panorama : { width = 256; height = 128; fps = 25 }   // lens = { no };
cameras = [
  { name = "a \\"}\\" b"; source = "0.png" /* pose = 1; */ width = 480; height = 360;
    lens = { model = "pinhole"; hfov = 70.0 }  # measured
    masks = ( { file = "mask.png"; } ), gain = 1.1  # no pose yet
  },
  { pose = { yaw = -100; x = 0.25 }; source = "1" ".png"; width = 240; height = 180;
    lens = { model = "pinhole"; hfov = 70.0 } },
];
streams = ( { name = "main"; send = [ "rtmp://127.0.0.1/live/secret" ]; } );
"""


@needs_calibrator
def test_known_lenses_and_all_else_stay_as_the_user_wrote_them(tmp_path):
    """The first camera's frames are half the size that its lens is given for."""
    set_up(tmp_path, PAIR, 70)
    save(np.zeros((180, 240), np.uint8), tmp_path / "mask.png")
    (tmp_path / "in.conf").write_text(USERS_CONFIG)
    (tmp_path / "in.conf").chmod(0o600)
    config, _ = calibrate(tmp_path, "--fix-gains", "--fix-lenses")

    def without_poses(text):
        return re.sub(r"\s*pose = \{[^}]*\};", "", text)

    assert without_poses(config) == without_poses(USERS_CONFIG)
    assert worst_error(config, PAIR) < 0.05
    assert groups_in(config, "pose")[1]["x"] == 0.25
    assert (tmp_path / "out.conf").stat().st_mode & 0o777 == 0o600

    elsewhere = tmp_path / "elsewhere"
    elsewhere.mkdir()
    stitchctl("calibrate", tmp_path / "in.conf", "-o", "rig", "--fix-lens", "cam1", cwd=elsewhere)
    assert (elsewhere / "rig").read_text().count("hfov = 70.0 }") == 1
    stitchctl("render", "rig", "-o", "look.png", "--backend", "cpu", cwd=elsewhere)


@needs_calibrator
def test_files_are_replaced_only_when_asked(tmp_path):
    need_element("pngdec")
    set_up(tmp_path, PAIR, 70)
    before = (tmp_path / "in.conf").read_text()
    for options, message in (
        (["-o", "in.conf"], "in.conf exists already; --force"),
        (["-o", "new.conf", "--preview", "1.png", "--force"], 'source of camera "cam1"'),
    ):
        assert message in stitchctl("calibrate", "in.conf", *options, cwd=tmp_path, status=2).stderr
    assert (tmp_path / "in.conf").read_text() == before

    stitchctl("calibrate", "in.conf", "-o", "in.conf", "-f", "--preview", "look.png", cwd=tmp_path)
    assert "pose" in (tmp_path / "in.conf").read_text()
    assert Image.open(tmp_path / "look.png").size == (256, 128)


@needs_calibrator
def test_frames_of_another_shape_are_refused(tmp_path):
    set_up(tmp_path, PAIR, 70)
    save(np.zeros((135, 240), np.uint8), tmp_path / "1.png")
    assert re.search('"cam1".*240x135.*240x180', calibrate(tmp_path, status=2))


@needs_calibrator
def test_a_known_lens_that_folds_is_warned_of(tmp_path):
    need_element("pngdec")
    cameras = [Camera("pinhole", 70, (yaw, 0, 0), (240, 180), k1=-0.25) for yaw in (0, 35)]
    set_up(tmp_path, cameras, 70, lens='model = "pinhole"; hfov = 70; distortion = [-0.25];')
    result = stitchctl("calibrate", "in.conf", "-o", "out.conf", "--fix-lenses", cwd=tmp_path)
    assert "turns back" in result.stderr
    assert worst_error((tmp_path / "out.conf").read_text(), cameras) < 0.05


@needs_calibrator
@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--instants", "0"], "expected 1 to 16"),
        (["--interval", "-1"], "expected seconds"),
        (["--level", "flat"], "expected auto, rig or none"),
        (["--fix-lens", "top"], 'no camera "top"'),
        (["--preview", "out.mp4"], "expected a .jpg or .png"),
        (["--points", "points.txt"], 'projection = "ground"'),
    ],
)
def test_bad_options(tmp_path, options, message):
    write_config(tmp_path, [entry(i, PAIR[i], 'model = "pinhole"; hfov = 70;') for i in (0, 1)])
    assert message in calibrate(tmp_path, *options, status=2)


CAR = [
    (Camera("fisheye", 190, (2, -35, 1), k1=-0.02, shift=(3, -2)), (0.1, -0.7, 2.2)),
    (Camera("fisheye", 190, (-88, -50, 179), k1=-0.02, shift=(-2, 1)), (-1.0, -1.1, 0.6)),
]


def set_up_ground(folder):
    """Returns the lines of ground control points: a grid round where each camera looks."""
    lines, lens = [], 'model = "fisheye"; hfov = 170;'
    for i, (camera, position) in enumerate(CAR):
        save(camera.shoot(clouds()), folder / f"{i}.png")
        for right, ahead in itertools.product((-3, -1, 0, 1, 3), (0.3, 1, 2.5)):
            x, _, z = position + rotation(camera.pose[0]) @ (right, 0, ahead)
            column, row = camera.project(np.array([x, 0, z]) - position)
            lines.append(f"cam{i} {column:.2f} {row:.2f} {x:.4f} {z:.4f}")
    write_config(
        folder,
        [entry(i, car[0], lens)[:-1] + "pose = { y = -2; }; }" for i, car in enumerate(CAR)],
        'panorama = { projection = "ground"; width = 96; height = 128; pixels_per_metre = 10; };\n',
    )
    return lines


@needs_calibrator
def test_a_ground_view_is_solved_from_control_points_despite_a_wrong_one(tmp_path):
    lines = set_up_ground(tmp_path)
    lines[3] = re.sub(r" \S+", " 100", lines[3], count=1)
    (tmp_path / "points.txt").write_text("# camera column row right ahead\r\n" + "\r\n".join(lines))
    need_element("pngdec")
    result = stitchctl(
        "calibrate", "in.conf", "-o", "out.conf", "--points=points.txt", cwd=tmp_path
    )
    config = (tmp_path / "out.conf").read_text()

    assert re.findall(r"points.txt:(\d+): this point is", result.stderr) == ["5"]
    for pose, found, (camera, at) in zip(
        groups_in(config, "pose"), turns_in(config), CAR, strict=True
    ):
        assert degrees_between(found, rotation(*camera.pose)) < 0.1
        assert (pose["x"], pose["y"], pose["z"]) == pytest.approx(at, abs=0.005)


@needs_calibrator
def test_ground_control_points_replace_the_warp_of_an_imported_homography(tmp_path):
    lines = set_up_ground(tmp_path)
    (tmp_path / "points.txt").write_text("\n".join(lines))
    warp = "pose = { y = -2; };\n  warp = { stretch = 0.05; shear = -0.03; }; # note\n"
    text = (tmp_path / "in.conf").read_text()
    (tmp_path / "in.conf").write_text(text.replace("pose = { y = -2; };", warp, 1))
    config, _ = calibrate(tmp_path, "--points", "points.txt")

    points = np.array([line.split()[1:] for line in lines if line.startswith("cam0")], float)
    found = our_map(tmp_path / "out.conf", 0, points[:, 2:] * (10, -10) + (47.5, 63.5))
    assert np.abs(found - points[:, :2]).max() < 0.2
    assert "warp" not in config and "# note" in config


@needs_calibrator
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda lines: lines[:18], '"cam1" has 3 control points'),
        (lambda lines: lines[::3], '"cam0" lie in a line'),
        (lambda lines: [re.sub(r"(\S+) (\S+)$", r"\2 \1", x) for x in lines], "under the ground"),
        (lambda lines: ["cam0 1 2 3,5 4", *lines], "points.txt:1: expected a camera's name"),
        (lambda lines: ["", "top 1 2 3 4"], 'points.txt:2: the config has no camera "top"'),
        (lambda lines: ["cam0 900 2 3 4"], "outside the 400x300 picture"),
    ],
)
def test_bad_ground_control_points(tmp_path, spoil, message):
    (tmp_path / "points.txt").write_text("\n".join(spoil(set_up_ground(tmp_path))))
    assert message in calibrate(tmp_path, "--points", "points.txt", status=2)


@pytest.mark.skipif(IS_BUILT, reason="this build has the calibrator")
def test_a_build_without_it_says_what_to_install(tmp_path):
    write_config(tmp_path, [entry(i, PAIR[i], 'model = "pinhole"; hfov = 70;') for i in (0, 1)])
    assert "libvlfeat-dev" in calibrate(tmp_path, status=1)


def set_up_photometry(folder, cameras, gains, falloff=0.0, spoil=None, more=""):
    """Pictures of 240x180 whose levels are divided by gains, and fall by falloff r^2."""
    world = 70 + clouds() / 2.5
    radius = np.hypot(*np.mgrid[-89.5:90, -119.5:120]) / 150
    for i, (camera, gain) in enumerate(zip(cameras, gains, strict=True)):
        # With one seed, they all have the same exposure to begin with.
        levels = (camera.shoot(world, 0) * (1 - falloff * radius**2))[..., None] / gain
        if spoil:
            spoil(i, levels)
        save(levels.clip(0, 255).astype(np.uint8), folder / f"{i}.png")
    lens = f'model = "{cameras[0].model}"; hfov = {cameras[0].hfov:.0f};'
    write_config(folder, [entry(i, c, lens)[:-1] + more + "}" for i, c in enumerate(cameras)])


def lists_in(config, key):
    return np.array(
        [text.split(",") for text in re.findall(rf"{key} = \[(.*?)\]", config, re.S)], float
    )


GAINS = np.array([[1.2, 1.1, 1.05], [0.8, 0.85, 0.9], [1, 1, 1], [0.95, 1.05, 1.1]])


@needs_calibrator
@slow
def test_gains_and_vignetting_are_found_despite_glare_and_a_passer_by(tmp_path):
    def spoil(number, levels):
        if number == 0:
            levels[20:80, 170:220] = [200, 60, 40]
        if number == 2:
            levels[100:, :60] += 150

    set_up_photometry(
        tmp_path, ring("fisheye", 180, (0, 90, 180, -90), size=(240, 180)), GAINS, 0.3, spoil
    )
    config, _ = calibrate(tmp_path)
    errors = lists_in(config, "gain") / GAINS
    assert np.abs(errors / errors.mean(axis=0) - 1).max() < 0.015
    squares = np.linspace(0, 0.8, 9)
    for k in lists_in(config, "vignetting"):
        assert np.abs(np.polyval([*k[::-1], 0], squares) + 0.3 * squares).max() < 0.025


def add_flare(levels, gain, light):
    """It adds to the light, which is 1 at white, before the camera's exposure scales that."""
    levels[:] = 255 * ((levels * gain / 255) ** 2.2 + light[..., None]) ** (1 / 2.2) / gain


@needs_calibrator
@pytest.mark.parametrize("gains", [GAINS, pytest.param(np.ones((4, 3)), marks=slow)])
def test_flare_goes_into_neither_gains_nor_vignetting(tmp_path, gains):
    """One lens faces the sun. Two others glow in the middle, as if they darkened outwards."""
    down, across = np.mgrid[-89.5:90, -119.5:120] / 150

    def spoil(number, levels):
        sun = 0.04 + 0.15 * np.exp(-((across - 0.3) ** 2) - (down + 0.4) ** 2)
        glow = 0.1 * np.exp(-3 * (across**2 + down**2))
        if number < 3:
            add_flare(levels, gains[number], glow if number else sun)

    cameras = ring("fisheye", 180, (0, 90, 180, -90), size=(240, 180))
    set_up_photometry(tmp_path, cameras, gains, spoil=spoil)
    config, _ = calibrate(tmp_path)
    assert "vignetting" not in config
    errors = (lists_in(config, "gain") if "gain" in config else 1) / gains
    assert np.abs(errors / errors.mean(axis=0) - 1).max() < 0.015


@needs_calibrator
def test_fixed_gains_and_lenses_keep_their_photometry(tmp_path):
    set_up_photometry(tmp_path, PAIR, GAINS[:2], 0.3)
    config, _ = calibrate(tmp_path, "--fix-gains", "--fix-lenses")
    assert "gain" not in config and "vignetting" not in config


@needs_calibrator
def test_no_vignetting_is_made_up_and_a_wrong_gain_is_replaced(tmp_path):
    set_up_photometry(tmp_path, PAIR, GAINS[:2], more="gain = 1.1;")
    config, _ = calibrate(tmp_path)
    assert "vignetting" not in config
    expected = 1.1 * GAINS[:2] / np.exp(np.log(GAINS[:2]).mean(axis=0))
    assert np.abs(lists_in(config, "gain") - expected).max() < 0.015


@needs_calibrator
@pytest.mark.parametrize(
    ("gain", "reason"), [([1, 1, 1], "differ by"), ([1, 1, 99], "too small, dark")]
)
def test_photometry_is_left_alone_if_it_is_even_or_cannot_be_told(tmp_path, gain, reason):
    set_up_photometry(tmp_path, PAIR, np.array([gain] * 2), more="gain = 1.1;")
    config, said = calibrate(tmp_path)
    assert config.count("gain = 1.1;") == 2 and "vignetting" not in config
    assert re.search(f"stay as they are; .*{reason}", said)
