#!/usr/bin/env python3
"""scripts/lint_includes.py [ROOT]: checks which part of the source includes which."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# Each part, by the start of its paths, with the parts that it may include beside itself. A file
# belongs to the longest that fits. docs/architecture.md has the same table in words.
UTIL = ["kernels/", "stitch/", "lib/util/"]
RIG = [*UTIL, "lib/rig/", "lib/params."]
PLAN = [*RIG, "lib/plan/"]
BACKEND = [*PLAN, "lib/backend/", "lib/job_thread."]
ANALYSIS = [*BACKEND, "lib/analyser."]
CONFIG = [*RIG, "lib/privacy/", "lib/ptz/", "config/"]
FRONT = [*CONFIG, "osd/", "lib/context.", "lib/overlay/"]
MEDIA = [*CONFIG, "osd/", "sim/", "lib/sync", "lib/backend/", "media/buffer/", "media/"]
ALLOWED: dict[str, list[str]] = {
    "kernels/": ["stitch/"],
    "stitch/": [],
    "lib/util/": UTIL,
    "lib/rig/": RIG,
    "lib/params.": RIG,
    "lib/ptz/": RIG,
    "lib/job_thread.": UTIL,
    "lib/sync": UTIL,
    "lib/plan/": RIG,
    "lib/privacy/": RIG,
    "lib/privacy/painter.": [*BACKEND, "lib/privacy/"],
    "lib/backend/": [*PLAN, "lib/privacy/"],
    "lib/backend/cuda/": BACKEND,
    "lib/analyser.": BACKEND,
    "lib/planner.": BACKEND,
    "lib/exposure/": ANALYSIS,
    "lib/seam/": ANALYSIS,
    "lib/overlay/": BACKEND,
    "lib/context.": [
        *ANALYSIS,
        "lib/planner.",
        "lib/privacy/painter.",
        "lib/exposure/",
        "lib/seam/",
        "lib/overlay/",
    ],
    "config/": [*RIG, "lib/privacy/", "lib/ptz/"],
    "osd/": [*CONFIG, "lib/backend/"],
    "sim/": CONFIG,
    "control/": CONFIG,
    "capture/": [*CONFIG, *BACKEND],
    "media/buffer/": [*CONFIG, "lib/sync", "lib/backend/"],
    "media/": MEDIA,
    "media/source/": MEDIA,
    "media/encode/": [*MEDIA, "media/source/", "media/audio/"],
    "media/audio/": [*MEDIA, "media/source/"],
    "media/sink/": [*MEDIA, "media/audio/", "media/encode/"],
    "calib/": [*CONFIG, *BACKEND],
    "daemon/": [*FRONT, *BACKEND, *MEDIA, "media/source/", "media/sink/", "capture/", "control/"],
    "ctl/": [
        *(
            *FRONT,
            *BACKEND,
            *MEDIA,
            "media/source/",
            "media/audio/",
            "media/encode/",
            "media/sink/",
        ),
        *("capture/", "control/", "calib/", "ctl/render/", "lib/backend/cuda/"),
    ],
    "ctl/render/": [
        *(*FRONT, "lib/backend/", "ctl/", "media/", "media/buffer/"),
        *("media/source/", "media/audio/", "media/encode/"),
    ],
    "gst/": [*FRONT, "media/buffer/"],
}

# Libraries, and the only folders that may include their headers.
LIBRARIES = {
    r"gst/": ("media/", "gst/", "daemon/", "ctl/"),
    r"gio/": ("media/", "daemon/", "ctl/"),
    r"cuda|driver_types": ("kernels/", "lib/backend/cuda/"),
    r"pango|cairo": ("osd/",),
    r"libconfig": ("config/",),
    r"systemd/|microhttpd": ("daemon/",),
    r"glib": tuple(part for part in ALLOWED if part != "kernels/"),
}

# The fronts stitch through the context alone.
FRONTS = ("daemon/", "ctl/render/", "ctl/bench/", "gst/", "media/")
BENEATH_THE_CONTEXT = r"\bst_device_(submit|stitch|load\w*)\("


def part_of(name: str) -> str:
    return max((part for part in ALLOWED if name.startswith(part)), key=len, default="")


def short(path: str) -> str:
    return re.sub(r"^src/(include/)?", "", path)


def faults_of(name: str, text: str) -> Iterator[str]:
    part = part_of(name)
    if not part:
        yield "is in no part that scripts/lint_includes.py knows"
        return
    for header in re.findall(r'(?m)^#include "(.*/.*)"', text):
        if part_of(short(header)) not in (part, *ALLOWED[part]):
            yield f"may not include {header}"
    for header in re.findall(r"(?m)^#include <(.*)>", text):
        for pattern, users in LIBRARIES.items():
            if re.match(pattern, header) and not name.startswith(users):
                yield f"may not include <{header}>"
    if name.startswith(FRONTS) and (call := re.search(BENEATH_THE_CONTEXT, text)):
        yield f"calls {call[0]}), and should use the context"


def main() -> int:
    root = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parents[1]
    faults = [
        f"{file.relative_to(root)}: {fault}"
        for folder in ("kernels", "src")
        for file in sorted((root / folder).rglob("*"))
        if file.suffix in (".c", ".h", ".cu")
        for fault in faults_of(short(str(file.relative_to(root))), file.read_text())
    ]
    print("\n".join(faults), end="\n" if faults else "")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
