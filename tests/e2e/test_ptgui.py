"""Imported PTGui projects. PTGui does not run here, so the judges are the control points in real
projects, which must meet in our panorama, and the formulas that those confirm."""

import json
import re

import numpy as np
import pytest
from geometry import our_map, sphere_rays
from harness import SOURCE, need_element, need_shared, stitchctl
from PIL import Image

SAMPLES = SOURCE / "tests/data/calibrations"


def rays_of(config, camera, pixels, width):
    """Inverts `stitchctl map`: the nearest of a grid, then Newton's method."""
    grid = np.mgrid[0:width:40, 0 : width // 2 : 40].reshape(2, -1).T.astype(float)
    distances = np.linalg.norm(our_map(config, camera, grid)[None] - pixels[:, None], axis=2)
    points = grid[np.nanargmin(distances, axis=1)]
    for _ in range(3):
        nudged = np.r_[points, points + [0.1, 0], points + [0, 0.1]]
        here, right, below = np.split(our_map(config, camera, nudged), 3)
        slopes = np.stack([right - here, below - here], axis=2) / 0.1
        known = ~np.isnan(slopes).any(axis=(1, 2))
        points[known] += np.linalg.solve(slopes[known], (pixels - here)[known, :, None])[..., 0]
    return np.where(known[:, None], sphere_rays(points, width), np.nan)


def gaps(config, pairs, width):
    """Panorama pixels between the two ends, each (camera, x, y), of every control point."""
    ends = np.array(pairs, float).reshape(-1, 3)
    rays = np.zeros_like(ends)
    for camera in np.unique(ends[:, 0]):
        own = ends[:, 0] == camera
        rays[own] = rays_of(config, int(camera), ends[own, 1:], width)
    return np.linalg.norm(rays[::2] - rays[1::2], axis=1) * width / (2 * np.pi)


def test_real_text_project_has_the_errors_that_ptgui_noted(tmp_path):
    project, config = need_shared("data/calibrations/ptgui/old-text.pts"), tmp_path / "rig.conf"
    stitchctl("import", project, "-o", config)
    text = project.read_text()
    fields = re.findall(r"^c n(\d+) N(\d+) x(\S+) y(\S+) X(\S+) Y(\S+)", text, re.MULTILINE)
    pairs = [[(int(n) - 1, x, y), (int(m) - 1, u, v)] for n, m, x, y, u, v in fields]
    noted = np.array(re.findall(r"Control Point No \d+: (\S+)", text), float)
    difference = np.abs(gaps(config, pairs, 4008) - noted)
    print(f"median difference {np.nanmedian(difference):.2f} px of {np.median(noted):.2f}")
    assert np.isfinite(difference).sum() > 240 and np.nanmedian(difference) < 0.5


def test_real_json_project_joins_and_is_like_its_reference(tmp_path):
    need_element("jpegdec")
    folder, config = need_shared("data/fisheye3-bridge"), tmp_path / "rig.conf"
    assert (
        "3 cameras into 3840x1920" in stitchctl("import", folder / "rig.pts", "-o", config).stdout
    )
    assert config.read_text().count("file = ") == 2

    # The control points are judged without the masks, which hide some and take time to read.
    bare = tmp_path / "bare.conf"
    bare.write_text(re.sub(r"masks = \([^)]*\);", "", config.read_text()))
    points = json.loads((folder / "rig.pts").read_text())["project"]["controlpoints"]
    errors = gaps(bare, [[(p[e][0], *p[e][2:]) for e in "01"] for p in points], 3840)
    print(f"control points meet within {np.sqrt(np.mean(errors**2)):.2f} px rms")
    assert np.sqrt(np.mean(errors**2)) < 1.5

    config.write_text(
        re.sub(r"width = 3840; height = 1920;", "width = 480; height = 240;", config.read_text())
    )
    stitchctl("render", config, "-o", tmp_path / "bridge.png", "--backend", "cpu")
    ours, theirs = (
        np.array(Image.open(path).convert("L").resize((240, 120)), float).ravel()
        for path in (tmp_path / "bridge.png", folder / "reference.jpg")
    )
    print(f"correlation {np.corrcoef(ours, theirs)[0, 1]:.3f}")
    assert np.corrcoef(ours, theirs)[0, 1] > 0.9


def through_lens(rays, ideal_radius, unit, terms, centre):
    a, b, c = terms
    r = ideal_radius(np.arccos(rays[:, 2])) / unit
    radius = unit * r * (a * r**3 + b * r**2 + c * r + 1 - a - b - c)
    return centre + rays[:, :2] * (radius / np.hypot(*rays[:, :2].T))[:, None]


def compare(config, width, lens):
    points = (np.random.default_rng(1).random((1500, 2)) * [width - 1, width / 2 - 1]).round(3)
    ours = our_map(config, 0, points)
    seen = ~np.isnan(ours[:, 0])
    assert seen.sum() > 200
    assert np.abs(ours[seen] - lens(sphere_rays(points[seen], width))).max() <= 0.05
    return ours[seen]


@pytest.mark.parametrize("factor", [0, -0.3, -0.5, 0.1])
def test_json_lens_and_mask(factor, tmp_path):
    text = (SAMPLES / "ptgui.json").read_text().replace("-0.3,", f"{factor},")
    (tmp_path / "a.pts").write_text(text)
    assert "green mask" in stitchctl("import", "a.pts", "-o", "a.conf", cwd=tmp_path).stderr

    def ideal_radius(angle):
        bend = np.tan if factor > 0 else np.sin
        return 130 * (bend(factor * angle) / factor if factor else angle)

    terms, centre = (0.01, -0.03, 0.02), (319.5 + 8 + 2, 239.5 - 4 + 1)
    seen = compare(
        tmp_path / "a.conf", 408, lambda v: through_lens(v, ideal_radius, 210, terms, centre)
    )
    assert 79.5 <= seen[:, 1].min() < 90, "the red band hides the top 80 rows"
    assert 200 < np.hypot(*(seen - [328, 236]).T).max() <= 210


def test_text_lens_is_measured_against_its_crop(tmp_path):
    text = (SAMPLES / "ptgui-text.pts").read_text()
    (tmp_path / "a.pts").write_text(
        text.replace("y5 r-90 p2", "y0 r0 p0").replace("0.1 0.9", "0 1")
    )
    stitchctl("import", "a.pts", "-o", "a.conf", cwd=tmp_path)
    terms, centre, focal = (0.01, -0.04, 0.02), (329.5 + 3.5, 169.5 - 2), 620 / np.radians(190)
    compare(
        tmp_path / "a.conf", 400, lambda v: through_lens(v, lambda t: focal * t, 310, terms, centre)
    )


@pytest.mark.parametrize(
    ("name", "old", "new", "status", "message"),
    [
        (
            "ptgui-text.pts",
            "#-viewpoint 0 0",
            "#-viewpoint 0.1 0",
            0,
            "viewpoint correction is not",
        ),
        ("ptgui-text.pts", "#-imgrotate44", "#-imgrotate444", 2, "only 2 of its images"),
        ("ptgui-text.pts", "y175", "y175,5", 2, "a.pts:11: y is 175,5"),
        ("ptgui.json", '"roll": 0', '"roll": 0, "vpx": 1', 0, "viewpoint correction of cam0"),
        ("ptgui.json", '"equirectangular"', '"mercator"', 0, "'mercator' is not imported"),
        ("ptgui.json", '"mirrored": false', '"mirrored": true', 2, "mirrored"),
        ("ptgui.json", '"yaw": 0, ', "", 2, "yaw is missing"),
        ("ptgui.json", "iVBOR", "aVBOR", 2, "the mask of cam0: it is not a PNG"),
    ],
)
def test_what_cannot_be_honoured_is_named(name, old, new, status, message, tmp_path):
    (tmp_path / "a.pts").write_text((SAMPLES / name).read_text().replace(old, new))
    assert message in stitchctl("import", "a.pts", "-o", "a", cwd=tmp_path, status=status).stderr


def test_without_an_output_crop_the_p_lines_own_holds(tmp_path):
    text = re.sub(r"#-outputcrop.*\n", "", (SAMPLES / "ptgui-text.pts").read_text())
    (tmp_path / "a.pts").write_text(re.sub(r"(?m)^p ", "p S0,400,50,150 ", text))
    stitchctl("import", tmp_path / "a.pts", "-o", tmp_path / "rig.conf")
    assert "top = 50; bottom = 150;" in (tmp_path / "rig.conf").read_text()
