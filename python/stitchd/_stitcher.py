"""A rig on a device, and its outputs."""

import contextlib
import math
import operator
import os
import threading
import weakref
from typing import TYPE_CHECKING, Dict, Iterator, List, NamedTuple, Optional, Sequence, Tuple, Union

from . import _frames
from . import _library as c
from ._geometry import Geometry
from ._library import Error, InvalidError, call, choose, lib
from ._view import Output, View

if TYPE_CHECKING:
    from ._frames import Pixels


class Camera(NamedTuple):
    """With the size that its calibration holds for."""

    name: str
    width: int
    height: int


class _Rig:
    """All that a stitcher holds of the library. It is freed when closed, or when nobody has it."""

    def __init__(self, path: bytes, backend: Optional[str]) -> None:
        # A signal handler runs in the middle of a call, on the thread that holds the lock.
        self._lock, self._process = threading.RLock(), os.getpid()
        self._busy = self._closed = False
        self._pools: Dict[object, Tuple[bytes, int]] = {}
        self.time_ns = 0  # of the views' moves: it follows the timestamps, but never back
        self.last_ns: Optional[int] = None
        self.owned = owned = contextlib.ExitStack()
        self._finalizer = weakref.finalize(self, self._free, owned, self._pools, self._process)
        self._finalizer.atexit = False  # a daemon thread may still be stitching then

        self.config: int = call(lib.st_config_load, path)
        owned.callback(lib.st_config_unref, self.config)
        count = lib.st_config_camera_count(self.config)
        infos = [lib.st_config_camera(self.config, number) for number in range(count)]
        self.cameras = tuple(Camera(i.name.decode(), i.size.width, i.size.height) for i in infos)
        self.colours: List[c.Colour] = [info.colour for info in infos]

        params = c.DeviceParams.from_buffer_copy(lib.st_config_device_params(self.config).contents)
        if backend is not None:
            params.backend = choose("backend", backend, c.BACKENDS)
        self.device: int = call(lib.st_device_open, params)
        owned.callback(lib.st_device_unref, self.device)
        self.context: int = lib.st_context_new(
            self.device, lib.st_config_context_params(self.config)
        )
        owned.callback(lib.st_context_free, self.context)

    @staticmethod
    def _free(
        owned: contextlib.ExitStack, pools: Dict[object, Tuple[bytes, int]], process: int
    ) -> None:
        if os.getpid() == process:
            for _, pool in pools.values():
                lib.st_pool_free(pool)
            owned.close()

    def close(self) -> None:
        if os.getpid() == self._process:  # in a child, the lock may be held for ever
            with self._lock:
                self._closed = True
                if not self._busy:
                    self._finalizer()

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        if os.getpid() != self._process:
            raise Error("a stitcher cannot be used after a fork; make one in each process")
        with self._lock:
            if self._busy:
                raise InvalidError("a signal handler may close a busy stitcher, but not use it")
            try:
                self._busy = True
                if self._closed:
                    raise InvalidError("the stitcher is closed")
                yield
            finally:
                self._busy = False
                if self._closed:
                    self._finalizer()

    def acquire(self, user: object, pixel_format: str, size: c.Size) -> int:
        """The one frame of a camera or an output, for the caller to unref."""
        yuv = c.YUV_FORMATS.index("nv12" if pixel_format == "nv12" else "uyvy")
        layout = lib.st_device_layout(yuv, size.width, size.height)
        kept, pool = self._pools.get(user, (b"", 0))
        if kept != bytes(layout):
            self._pools[user] = bytes(layout), call(lib.st_pool_new, self.device, layout, 1)
            lib.st_pool_free(pool)
        frame: Optional[int] = lib.st_pool_acquire(self._pools[user][1], 0)
        if not frame:
            raise Error("the GPU has failed")
        return frame


class Stitcher:
    """The rig of a config file, with its saved adjustments. No source or stream is opened.

    `backend`, which is "auto", "cuda" or "cpu", overrules the config's. Any thread may use it;
    calls take turns, and do not hold the GIL while they work.
    """

    def __init__(
        self, config: Union[str, bytes, "os.PathLike[str]"], *, backend: Optional[str] = None
    ) -> None:
        path = os.fsencode(config)
        if b"\0" in path:
            raise InvalidError("the config's path holds a null byte")
        self._rig = rig = _Rig(path, backend)
        rate = lib.st_config_rate(rig.config)
        self._next_seconds = 0.0

        self.cameras: Tuple[Camera, ...] = rig.cameras
        self.fps: float = rate.num / rate.den
        self.backend: str = lib.st_device_get_info(rig.device).backend.decode()
        self.panorama = Output(rig, lib.st_context_panorama(rig.context), None)
        self.views: Dict[str, View] = {}
        for number in range(lib.st_config_view_count(rig.config)):
            info = lib.st_config_view(rig.config, number)
            name, handle = info.name.decode(), lib.st_context_find_view(rig.context, info.name)
            self.views[name] = View(rig, handle, info.view, name)

    def __enter__(self) -> "Stitcher":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Frees its memory, on the GPU too. The arrays that it has returned stay valid."""
        self._rig.close()

    def geometry(self, frame_sizes: Optional[Sequence[Tuple[int, int]]] = None) -> Geometry:
        """That of the panorama."""
        return self.panorama.geometry(frame_sizes)

    def add_view(
        self,
        width: int,
        height: int,
        *,
        hfov: float = 90,
        yaw: float = 0,
        pitch: float = 0,
        roll: float = 0,
        projection: str = "rectilinear",
    ) -> View:
        """Another output, for stitch_outputs(). Angles are in degrees, as in a camera's pose."""
        if not all(2 <= operator.index(side) <= c.MAX_SIDE for side in (width, height)):
            raise InvalidError(f"the view is {width}x{height}; expected 2 to {c.MAX_SIDE} a side")
        kind = choose("projection", projection, c.PROJECTIONS)
        view = c.View(kind, width, height, hfov, yaw, pitch, roll)
        with self._rig.in_use():
            return View(self._rig, call(lib.st_context_add_output, self._rig.context, view), view)

    def stitch(
        self,
        frames: "Sequence[Optional[Pixels]]",
        *,
        format: str = "bgr",
        output_format: Optional[str] = None,
        timestamp: Optional[float] = None,
    ) -> "Pixels":
        """The panorama of a frame from each camera, in their order; None is an absent camera.

        `format` is "bgr", "rgb", "uyvy" or "nv12", and so is the result unless `output_format` says
        otherwise. Exposure and seams follow the `timestamp`s, in seconds; without them, calls are
        taken to be 1 / fps apart.
        """
        return self.stitch_outputs(
            frames, [self.panorama], format=format, output_format=output_format, timestamp=timestamp
        )[0]

    def stitch_outputs(
        self,
        frames: "Sequence[Optional[Pixels]]",
        outputs: Sequence[Output],
        *,
        format: str = "bgr",
        output_format: Optional[str] = None,
        timestamp: Optional[float] = None,
    ) -> "List[Pixels]":
        """As stitch(), into each of `outputs`."""
        rig, frames, outputs = self._rig, list(frames), list(outputs)
        result_format = format if output_format is None else output_format
        choose("format", format, _frames.FORMATS)
        choose("output_format", result_format, _frames.FORMATS)
        if len(frames) != len(self.cameras):
            raise InvalidError(f"{len(frames)} frames were given for {len(self.cameras)} cameras")
        if len({each for each in outputs if getattr(each, "_rig", 0) is rig}) != len(outputs):
            raise InvalidError("expected outputs of this stitcher, each at most once")
        if timestamp is not None and not math.fabs(timestamp) < 4e9:
            raise InvalidError(f"the timestamp is {timestamp}; expected seconds")

        results = []
        with rig.in_use(), contextlib.ExitStack() as held:
            seconds = self._next_seconds if timestamp is None else float(timestamp)
            frame_set = c.FrameSet(round(seconds * 1e9), round(seconds * 1e9))
            for number, array in enumerate(frames):
                if array is not None:
                    size = _frames.size_of(array, format, self.cameras[number].name)
                    frame = rig.acquire(number, format, size)
                    held.callback(lib.st_frame_unref, frame)
                    colour = rig.colours[number]
                    _frames.write(lib.st_frame_image(frame).contents, array, format, colour)
                    lib.st_frame_submit(frame)
                    frame_set.pictures[number] = c.Picture(frame, colour)

            if rig.last_ns is not None:
                rig.time_ns += max(frame_set.pts_ns - rig.last_ns, 0)
            rig.last_ns = frame_set.pts_ns
            targets = (c.Target * len(outputs))()
            for target, output in zip(targets, outputs):
                output._follow()
                target.output = output._handle
                target.frame = rig.acquire(
                    str(target.output), result_format, output._info.frame_size
                )
                held.callback(lib.st_frame_unref, target.frame)
            mode = c.MODE_DETERMINISTIC
            call(lib.st_context_submit, rig.context, frame_set, mode, targets, len(targets))
            self._next_seconds = seconds + 1 / self.fps

            for target, output in zip(targets, outputs):
                call(lib.st_frame_wait, target.frame)
                image, info = lib.st_frame_image(target.frame).contents, output._info
                results.append(_frames.read(image, info.size, result_format, info.colour))
        return results
