"""Imported Hugin projects against Hugin's own tools: pano_trafo for positions, nona for coverage.

What a camera should see is worked out here from the project, not by our code.
"""

import re
from pathlib import Path

import numpy as np
import pytest
from geometry import hugins_map, our_map
from harness import need_program, need_shared, run, stitchctl
from PIL import Image

TOLERANCE = 0.05  # source pixels
ROUND_CROPS = (2, 8, 20)
# Degrees off the axis at which each of Hugin's lens types ends.
FIELDS = {0: 90, 8: 90, 20: 90 / 0.713}
MASK_EXCLUDE, MASK_EXCLUDE_FROM_STACK, MASK_EXCLUDE_FROM_LENS = 0, 2, 4


class Project:
    def __init__(self, path):
        self.path = Path(path)
        lines = {"p": [], "i": [], "k": []}
        for line in self.path.read_text(encoding="latin-1").splitlines():
            if line[:2] in ("p ", "i ", "k "):
                lines[line[0]].append(dict(re.findall(r'([A-Za-z]+)("[^"]*"|\S+)', line[2:])))
        self.panorama, self.images, self.masks = lines["p"][0], lines["i"], lines["k"]

    def holder(self, image, name):
        value = self.images[image].get(name, "0")
        return self.holder(int(value[1:]), name) if value.startswith("=") else image

    def value(self, image, name):
        return float(self.images[self.holder(image, name)].get(name, 0))

    def output_box(self):
        whole = f"0,{self.panorama['w']},0,{self.panorama['h']}"
        return [int(edge) for edge in self.panorama.get("S", whole).split(",")]

    def polygons(self, image):
        for mask in self.masks:
            owner, kind = int(mask["i"]), int(mask["t"])
            same_lens = self.holder(owner, "v") == self.holder(image, "v")
            if (kind in (MASK_EXCLUDE, MASK_EXCLUDE_FROM_STACK) and owner == image) or (
                kind == MASK_EXCLUDE_FROM_LENS and same_lens
            ):
                yield np.array(mask["p"].strip('"').split(), float).reshape(-1, 2)

    def direction(self, image, yaw, pitch):
        return ray_at(*(np.radians(self.value(image, name)) for name in (yaw, pitch)))

    def off_axis(self, image, points):
        """Degrees between the camera's axis and each point; nan off a translated image's plane."""
        kind, width, height, hfov = (float(self.panorama[name]) for name in "fwhv")
        half = np.radians(hfov / 2)
        scale = width / 2 / (np.tan(half) if kind == 0 else half)
        u, v = ((points - [(width - 1) / 2, (height - 1) / 2]) / scale).T
        longitude = np.arctan(u) if kind == 0 else u
        latitude = -{0: np.arctan(v / np.hypot(1, u)), 1: np.arctan(v), 2: v, 4: v}[kind]
        rays = ray_at(longitude, latitude)
        if kind == 4:
            u, v = np.array([u, v]) * np.tan(half / 2) / half
            rays = np.c_[2 * u, 2 * v, u * u + v * v - 1] / (1 + u * u + v * v)[:, None]
        position = np.array([self.value(image, name) for name in ("TrX", "TrY", "TrZ")])
        if position.any():
            approach = (rays @ self.direction(image, "Tpy", "Tpp"))[:, None]
            rays = rays / np.where(approach > 0, approach, np.nan) - position
        cosine = rays @ self.direction(image, "y", "p") / np.linalg.norm(rays, axis=1)
        return np.degrees(np.arccos(np.clip(cosine, -1, 1)))

    def shows(self, image, points):
        """Which points of the picture lie inside it and its crop, and outside its masks."""
        x, y = points.T
        inside = within(points, 0, self.value(image, "w"), 0, self.value(image, "h"))
        if "S" in self.images[image]:
            left, right, top, bottom = map(int, self.images[image]["S"].split(","))
            if self.value(image, "f") in ROUND_CROPS:
                radius = min(right - left, bottom - top) / 2
                inside &= np.hypot(x - (left + right) / 2, y - (top + bottom) / 2) < radius
            else:
                inside &= within(points, left, right, top, bottom)
        for polygon in self.polygons(image):
            inside &= winding(polygon, points) == 0
        return inside


def ray_at(longitude, latitude):
    """In Hugin's space: x right, y down, z behind."""
    level = np.cos(latitude)
    return np.stack([level * np.sin(longitude), -np.sin(latitude), -level * np.cos(longitude)], -1)


def within(points, left, right, top, bottom):
    return ((points + 0.5 > [left, top]) & (points + 0.5 < [right, bottom])).all(axis=1)


def winding(polygon, points):
    corners = polygon @ [1, 1j] - (points @ [1, 1j])[:, None]
    turns = np.angle(np.roll(corners, -1, axis=1) * corners.conj()).sum(axis=1)
    return np.rint(turns / (2 * np.pi))


def compare_with_pano_trafo(path, folder):
    project, config = Project(path), folder / "rig.conf"
    stitchctl("import", path, "-o", config)
    left, right, top, bottom = project.output_box()
    points = (np.random.default_rng(1).random((1500, 2)) * [right - left, bottom - top]).round(3)
    on_canvas = points + [left, top]
    worst = 0
    for image in range(len(project.images)):
        ours, theirs = our_map(config, image, points), hugins_map(project.path, image, on_canvas)
        field = FIELDS.get(project.value(image, "f"), 180)
        off_axis = project.off_axis(image, on_canvas)
        seen = project.shows(image, theirs) & (off_axis < field)
        assert seen.sum() >= 10, f"image {image} is hardly tested"
        errors = np.hypot(*(ours - theirs)[seen].T)
        assert (errors <= TOLERANCE).all(), f"image {image}"  # nan fails too
        assert np.isnan(ours[~seen & ~np.isnan(off_axis)]).all(), (
            f"image {image} sees more than in Hugin"
        )
        worst = max(worst, errors.max())
    print(f"worst error {worst:.6f} px")


@pytest.mark.parametrize(
    "name",
    [
        "car6-road/rig",
        "dualfisheye-library/rig",
        "fisheye3-bridge/rig",
        "gear360-ride-video/rig",
        "ring4-lounge/rig",
        "video3-hall/rig",
        "calibrations/hugin/four-circular-linked",
        "calibrations/hugin/gear360-c200-masks",
        "calibrations/hugin/gear360-translation-crlf",
        "calibrations/hugin/gear360-video3840-crlf",
        "calibrations/hugin/old-flat-mosaic",
        "calibrations/hugin/robot-arm-cylindrical",
        "calibrations/hugin/six-fullframe-fisheye",
    ],
)
def test_real_project_maps_as_in_hugin(name, tmp_path):
    compare_with_pano_trafo(need_shared(f"data/{name}.pto"), tmp_path)


def test_real_project_past_the_size_limit_is_told_so(tmp_path):
    project = need_shared("data/calibrations/hugin/equirect-to-cube.pto")
    refusal = stitchctl("import", project, "-o", tmp_path / "rig.conf", status=2).stderr
    assert "20480" in refusal and "16384" in refusal


TERMS = "a0.004 b-0.02 c0.01 d7.5 e-4.25 g3 t-2"
LINKS = "v=0 a=0 b=0 c=0 d=0 e=0 g=0 t=0"
LENSES = {0: 100, 1: 150, 2: 220, 3: 170, 4: 300, 8: 150, 10: 200, 20: 180, 21: 190}
OUTPUTS = {
    "equirectangular": "f2 w240 h120 v360",
    "odd equirectangular part": "f2 w201 h95 v200 S11,190,4,90",
    "cylindrical": "f1 w241 h131 v360 S0,241,10,120",
    "rectilinear": "f0 w161 h120 v130",
    "stereographic": "f4 w201 h150 v270",
}
CASES = [(lens, "equirectangular") for lens in LENSES] + [(2, name) for name in list(OUTPUTS)[1:]]


def write_project(folder, lens, output):
    """A cropped and masked picture, another through the same lens, and a portrait one."""
    for name, size in (("wide.png", (320, 240)), ("tall.png", (181, 255))):
        Image.new("RGB", size, "white").save(folder / name)
    hfov = LENSES[lens]
    (folder / "rig.pto").write_text(
        f'p {OUTPUTS[output]} n"TIFF_m"\n'
        f'i w320 h240 f{lens} v{hfov} {TERMS} y20 p-12 r7 S-10,290,15,260 n"wide.png"\n'
        f'i w320 h240 f{lens} {LINKS} y150 p125 r-90 n"wide.png"\n'
        f'i w181 h255 f{lens} v{hfov * 0.6} {TERMS} y-10 p5 r170 n"tall.png"\n'
        'k i0 t0 p"100 60 180 70 140 100 170 150 90 130"\n'
        'k i0 t4 p"200 100 330 90 330 160"\n'
        'k i2 t2 p"20 20 90 30 40 120"\n'
    )
    return folder / "rig.pto"


@pytest.mark.parametrize(("lens", "output"), CASES)
def test_lens_and_output_map_as_in_hugin(lens, output, tmp_path):
    compare_with_pano_trafo(write_project(tmp_path, lens, output), tmp_path)


def test_translation_maps_as_in_hugin(tmp_path):
    (tmp_path / "rig.pto").write_text(
        "p f2 w400 h200 v360\n"
        'i w320 h240 f0 v100 y10 p5 r3 TrX0.3 TrY-0.2 TrZ0.4 n"a.png"\n'
        'i w320 h320 f2 v200 y170 p-9 r20 TrX-0.1 TrY0.3 TrZ0.2 Tpy160 Tpp-25 n"b.png"\n'
    )
    compare_with_pano_trafo(tmp_path / "rig.pto", tmp_path)


def neighbourhoods(picture):
    return np.lib.stride_tricks.sliding_window_view(np.pad(picture, 1), (3, 3))


@pytest.mark.parametrize("lens", LENSES)
def test_crops_and_masks_cover_what_nona_does(lens, tmp_path):
    project, config = write_project(tmp_path, lens, "odd equirectangular part"), tmp_path / "a.conf"
    stitchctl("import", project, "-o", config)
    run(need_program("nona"), "-m", "TIFF_m", "-o", tmp_path / "layer", project)
    left, right, top, bottom = Project(project).output_box()
    rows, columns = np.mgrid[: bottom - top, : right - left]
    for image in range(3):
        theirs = np.array(Image.open(tmp_path / f"layer{image:04}.tif"))[..., 3] > 0
        ours = ~np.isnan(our_map(config, image, np.c_[columns.flat, rows.flat])[:, 0])
        # nona rounds to whole source pixels, which moves an edge by up to one of ours.
        on_edge = np.ptp(neighbourhoods(theirs.astype(int)), axis=(2, 3)) > 0
        assert theirs.any() and not theirs.all()
        assert ((ours.reshape(theirs.shape) == theirs) | on_edge).all(), f"image {image}"


@pytest.mark.parametrize(("model", "lens", "hfov"), [("pinhole", 0, 100), ("fisheye", 3, 220)])
def test_plain_lens_is_hugins(model, lens, hfov, tmp_path):
    (tmp_path / "rig.pto").write_text(
        f'p f2 w400 h200 v360\ni w640 h360 f{lens} v{hfov} y30 p-20 r90 n"a.png"\n'
    )
    (tmp_path / "rig.conf").write_text(
        'panorama = { width = 400; height = 200; };\ncameras = ( { source = "sim:"; width = 640;'
        f' height = 360; lens = {{ model = "{model}"; hfov = {hfov}; }};'
        " pose = { yaw = 30; pitch = -20; roll = 90; }; } );"
    )
    points = np.mgrid[215:250:5, 100:150:7].reshape(2, -1).T
    theirs = hugins_map(tmp_path / "rig.pto", 0, points)
    assert np.abs(our_map(tmp_path / "rig.conf", 0, points) - theirs).max() <= TOLERANCE


def test_gains_even_out_exposure_as_nona_does(tmp_path):
    colour = np.array([150, 120, 90])
    Image.new("RGB", (64, 48), tuple(colour)).save(tmp_path / "a.png")
    (tmp_path / "rig.pto").write_text(
        'p f2 w80 h40 v120 E10 n"TIFF_m"\n'
        'i w64 h48 f0 v60 y0 p0 r0 Eev10.4 Er1.2 Eb0.9 n"a.png"\n'
        'i w64 h48 f0 v60 y0 p0 r0 Eev9.6 Er1 Eb1 n"a.png"\n'
    )
    stitchctl("import", "rig.pto", "-o", "rig.conf", cwd=tmp_path)
    run(need_program("nona"), "-m", "TIFF_m", "-o", "layer", "rig.pto", cwd=tmp_path)
    gains = re.findall(r"gain = \[(.*?)\]", (tmp_path / "rig.conf").read_text())
    assert len(gains) == 2
    lines = (tmp_path / "rig.conf").read_text().splitlines()
    assert {"antialias = true;", "match_parallax = true;", "match_exposure = true;"} <= set(lines)
    for image, gain in enumerate(gains):
        theirs = np.array(Image.open(tmp_path / f"layer{image:04}.tif"))[20, 40, :3]
        assert np.abs(colour * np.array(gain.split(","), float) - theirs).max() <= 6


VIGNETTING = "Va0.9 Vb-0.5 Vc0.3 Vd-0.25 Vx20 Vy-10 Vm5"


@pytest.mark.parametrize(
    "photometry",
    [
        f"Eev10.3 Er1.1 {VIGNETTING}",
        f"Eev9.4 Eb1.2 Ra-1.5 Rb0.6 Rc0.3 Rd-0.2 Re0.1 {VIGNETTING}",
        f"Eev10.3 Rt1 {VIGNETTING}",
        "Eev9.5 Vb-0.5 Vm1",
        "Eev9.5 Vb-0.5",
    ],
)
def test_a_grey_card_comes_out_as_in_nona(tmp_path, photometry):
    Image.new("RGB", (160, 120), (105, 105, 105)).save(tmp_path / "a.png")
    (tmp_path / "rig.pto").write_text(
        f'p f0 w150 h110 v56 E10 n"TIFF_m"\ni w160 h120 f0 v60 y0 p0 r0 d2 {photometry} n"a.png"\n'
    )
    stitchctl("import", "rig.pto", "-o", "rig.conf", cwd=tmp_path)
    run(need_program("nona"), "-m", "PNG", "-o", "theirs", "rig.pto", cwd=tmp_path)
    options = ("--backend", "cpu", "--view", "camera", "--camera", 0)
    stitchctl("render", "rig.conf", "-o", "ours.png", *options, cwd=tmp_path)
    ours, theirs = (
        np.array(Image.open(tmp_path / f"{name}.png").convert("RGB"), float)
        for name in ("ours", "theirs")
    )
    assert np.abs(ours - theirs).mean() < 0.2 * np.abs(105 - theirs).mean()


@pytest.mark.parametrize("photometry", ["Eev11 Er1.1 Eb0.9", "Eev9 Er1.1 Eb0.9", "Eev10.5 Vb-0.5"])
def test_a_grey_scale_follows_nona_and_keeps_its_highlights(tmp_path, photometry):
    levels = np.array([40, 70, 100, 130, 160, 200, 225, 255], np.uint8)
    Image.fromarray(np.tile(levels.repeat(20), (40, 1))).convert("RGB").save(tmp_path / "a.png")
    (tmp_path / "rig.pto").write_text(
        f'p f0 w160 h40 v60 E10 n"TIFF_m"\ni w160 h40 f0 v60 y0 p0 r0 {photometry} n"a.png"\n'
    )
    stitchctl("import", "rig.pto", "-o", "rig.conf", cwd=tmp_path)
    stitchctl("export", "rig.conf", "-o", "back.pto", cwd=tmp_path)
    stitchctl("render", "rig.conf", "-o", "ours.png", "--backend", "cpu", cwd=tmp_path)
    for name in ("rig", "back"):
        run(need_program("nona"), "-m", "PNG", "-o", name, f"{name}.pto", cwd=tmp_path)
    ours, theirs, back = (
        np.array(Image.open(tmp_path / f"{name}.png").convert("RGB"), float)[20, 10::20]
        for name in ("ours", "rig", "back")
    )
    assert np.abs(ours / theirs - 1)[:5].max() < 0.1
    assert np.abs(back - theirs).max() <= 3
    assert (np.diff(ours, axis=0) > 5).all() and ours[-2].max() < 245 and ours[-1].min() >= 253
