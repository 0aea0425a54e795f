"""What the tests of views on air share: steering, and the pictures that are to be expected."""

import json
import os
import threading

import numpy as np
import pictures
from harness import stitchctl, wait_for


def named(items, name):
    return next(item for item in items if item["name"] == name)


def views(**keys_by_name):
    """A config's `views`, from a dict of keys for each."""
    items = (
        " ".join(f"{key} = {json.dumps(value)};" for key, value in ({"name": name} | keys).items())
        for name, keys in keys_by_name.items()
    )
    return f"views = ( {', '.join(f'{{ {item} }}' for item in items)} );\n"


def steer(stitchd, name, **move):
    status, answer = stitchd.request(f"/api/v1/views/{name}", "PATCH", json.dumps(move))
    assert status == 200, answer


def rendered(folder, rig, view, *options):
    """What `stitchctl render` makes of a view with these keys. rig has no views or streams."""
    (folder / "render.conf").write_text(rig + views(it=view))
    (folder / "render.png").unlink(missing_ok=True)
    stitchctl(
        "render", folder / "render.conf", "--view", "it", "-o", folder / "render.png", *options
    )
    return pictures.load(folder / "render.png")


class RawFrames:
    """Receives a raw stream, and keeps the luma of each frame."""

    def __init__(self, path, width, height):
        self.frames = []
        self.pipeline = f"video/x-raw,format=I420 ! filesink buffer-mode=2 location={path}"
        os.mkfifo(path)
        threading.Thread(target=self.read, args=(path, width, height), daemon=True).start()

    def read(self, path, width, height):
        size = width * height * 3 // 2
        with path.open("rb") as pipe:
            while len(frame := pipe.read(size)) == size:
                self.frames.append(np.frombuffer(frame, np.uint8, width * height))

    def frame(self, number):
        wait_for(lambda: len(self.frames) > number, f"frame {number}")
        return self.frames[number]
