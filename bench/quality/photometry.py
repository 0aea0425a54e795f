"""How close imported gains and vignetting come to nona's, camera by camera."""

import cv2  # type: ignore
import numpy as np
from job import BUILD

from quality.common import Report
from quality.project import (
    chosen_rigs,
    load,
    quietly,
    with_keys,
    without_photometry,
    write_project,
)

WIDTH = 1000
BLUR = 2  # pixels
RIGS = ("ring4-lounge", "dualfisheye-library")  # whose projects have photometry
MOST_DIFFERENCE = 3.2  # levels


def measure_rig(parent: Report, rig: str) -> None:
    project = write_project(parent, rig, WIDTH, whole=False, spoilt=False)
    report, layers = project.report, project.remembered("layers", project.layers)
    quietly(BUILD / "stitchctl", "import", "rig.pto", "-fo", "rig.conf", folder=report.folder)
    imported = (report.folder / "rig.conf").read_text()
    imported = with_keys(imported, "match_exposure = false;")

    def difference(text: str) -> float:
        config = report.folder / "camera.conf"
        config.write_text(text)
        errors = []
        for number, layer in enumerate(layers):
            ours = load(report.render(config, ".png", "--view", "camera", "--camera", number))
            seen = cv2.erode(layer[..., 3], np.ones((8 * BLUR, 8 * BLUR), np.uint8)) > 0
            errors.append(cv2.GaussianBlur(ours - layer[..., 2::-1], (0, 0), BLUR)[seen])
        return float(np.abs(np.concatenate(errors)).mean())

    uncorrected = difference(without_photometry(imported))
    report.figure(
        f"{rig}: difference from nona",
        difference(imported),
        "levels",
        at_most=MOST_DIFFERENCE,
        beside=f"uncorrected {uncorrected:.2f}",
    )


def measure(report: Report) -> None:
    for rig in chosen_rigs(report):
        if rig in RIGS:
            measure_rig(report, rig)
