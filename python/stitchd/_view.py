"""A stitcher's outputs, and the steering of those that are views."""

import math
from typing import TYPE_CHECKING, Any, Dict, NamedTuple, Optional, Sequence, Tuple

from . import _library as c
from ._geometry import Geometry
from ._library import InvalidError, call, lib

if TYPE_CHECKING:
    from ._stitcher import _Rig


class Angles(NamedTuple):
    """In degrees, as in a camera's pose. A cubemap's hfov is 0."""

    yaw: float
    pitch: float
    roll: float
    hfov: float


class Limits(NamedTuple):
    """In degrees."""

    min_pitch: float
    max_pitch: float
    min_hfov: float
    max_hfov: float


def _angles(angles: Any) -> Angles:
    return Angles(angles.yaw, angles.pitch, angles.roll, angles.hfov)


def _name(name: str) -> bytes:
    if "\0" in name:
        raise InvalidError("the name holds a null byte")
    return name.encode()


def _positive(what: str, value: float) -> float:
    """In C, zero would stand for the default."""
    if math.isnan(value) or value <= 0:
        raise InvalidError(f"{what} is {value}; expected more than 0")
    return value


class Output:
    """A stitcher's panorama, or one of its views."""

    def __init__(self, rig: "_Rig", handle: int, view: Optional[c.View]) -> None:
        self._rig, self._handle, self._view = rig, handle, view
        self._info = lib.st_output_get_info(handle)
        self.width: int = self._info.size.width
        self.height: int = self._info.size.height

    def _follow(self) -> None:
        """With the rig in use: takes up the angles of the present time."""

    def geometry(self, frame_sizes: Optional[Sequence[Tuple[int, int]]] = None) -> Geometry:
        """Camera pixels are of these (width, height), or else of the calibrated sizes.

        That of a view holds for the angles that it has now.
        """
        with self._rig.in_use():
            self._follow()
            params = lib.st_config_context_params(self._rig.config)
            names = [camera.name for camera in self._rig.cameras]
            return Geometry(params, names, self._view, frame_sizes)


class View(Output):
    """An output that can be steered. Angles are in degrees, and speeds in degrees a second.

    Time is that of the frames: a move begins at the last stitch, and goes on with the timestamps
    of those that follow. Without a speed, it is made at once.
    """

    def __init__(self, rig: "_Rig", handle: int, view: c.View, name: Optional[str] = None) -> None:
        super().__init__(rig, handle, view)
        self.name = name
        self._own_ptz: Optional[int] = None

    def _ptz(self) -> int:
        if self._own_ptz is None:
            if self.name is None:
                self._own_ptz = call(lib.st_ptz_new, self._view)
            else:
                self._own_ptz = call(lib.st_config_new_ptz, self._rig.config, _name(self.name))
            self._rig.owned.callback(lib.st_ptz_free, self._own_ptz)
        return self._own_ptz

    def _follow(self) -> None:
        if self._own_ptz is not None:
            angles = lib.st_ptz_get_status(self._own_ptz, self._rig.time_ns).angles
            call(lib.st_output_steer, self._handle, angles)
            self._view = lib.st_output_get_view(self._handle)

    def _move(self, kind: str, **members: Any) -> None:
        move = c.Move(c.MOVES.index(kind), **members)
        with self._rig.in_use():
            call(lib.st_ptz_move, self._ptz(), move, self._rig.time_ns)

    def steer(
        self,
        *,
        yaw: Optional[float] = None,
        pitch: Optional[float] = None,
        roll: Optional[float] = None,
        hfov: Optional[float] = None,
        speed: float = 0,
    ) -> None:
        """Moves to the angles that are given, the short way round."""
        given = (yaw, pitch, roll, hfov)
        keep = sum(1 << axis for axis, angle in enumerate(given) if angle is None)
        angles = c.ViewAngles(*(0 if angle is None else angle for angle in given))
        self._move("absolute", angles=angles, keep=keep, speed=speed)

    def move_by(
        self,
        *,
        yaw: float = 0,
        pitch: float = 0,
        roll: float = 0,
        hfov: float = 0,
        speed: float = 0,
    ) -> None:
        """As far as the limits allow."""
        self._move("relative", angles=c.ViewAngles(yaw, pitch, roll, hfov), speed=speed)

    def centre_on(self, pixel: Sequence[float], *, zoom: float = 1, speed: float = 0) -> None:
        """Puts the pixel (x, y) in the middle, and shows things `zoom` times as large."""
        x, y = pixel
        if not (-0.5 <= x <= self.width - 0.5 and -0.5 <= y <= self.height - 0.5):
            raise InvalidError(f"({x}, {y}) is outside the view's {self.width}x{self.height}")
        point = c.Point((2 * x + 1) / self.width - 1, 1 - (2 * y + 1) / self.height)
        self._move("centre", point=point, zoom=_positive("zoom", zoom), speed=speed)

    def move_at(
        self,
        *,
        yaw: float = 0,
        pitch: float = 0,
        roll: float = 0,
        hfov: float = 0,
        timeout: float = 10,
    ) -> None:
        """Keeps moving at these degrees a second, for `timeout` seconds."""
        angles = c.ViewAngles(yaw, pitch, roll, hfov)
        self._move("continuous", angles=angles, timeout_s=_positive("timeout", timeout))

    def stop(self) -> None:
        self._move("stop")

    def go_home(self, *, speed: float = 0) -> None:
        self._move("home", speed=speed)

    def go_to_preset(self, name: str, *, speed: float = 0) -> None:
        self._move("preset", name=_name(name), speed=speed)

    def start_tour(self, name: str) -> None:
        self._move("tour", name=_name(name))

    def end_tour(self) -> None:
        """Stops, and lets no tour resume."""
        self._move("tour")

    @property
    def angles(self) -> Angles:
        with self._rig.in_use():
            self._follow()
            return _angles(self._view)

    @property
    def moving(self) -> bool:
        with self._rig.in_use():
            return bool(lib.st_ptz_get_status(self._ptz(), self._rig.time_ns).moving)

    @property
    def tour(self) -> Optional[str]:
        """The one that is running."""
        with self._rig.in_use():
            name: Optional[bytes] = lib.st_ptz_get_status(self._ptz(), self._rig.time_ns).tour
            return name.decode() if name else None

    @property
    def limits(self) -> Limits:
        with self._rig.in_use():
            limits = lib.st_ptz_get_limits(self._ptz())
            return Limits(limits.min_pitch, limits.max_pitch, limits.min_hfov, limits.max_hfov)

    @limits.setter
    def limits(self, limits: Limits) -> None:
        with self._rig.in_use():
            call(lib.st_ptz_set_limits, self._ptz(), c.PtzLimits(*limits))

    @property
    def presets(self) -> Dict[str, Angles]:
        """Those in the config, and those that the daemon has saved."""
        found: Dict[str, Angles] = {}
        with self._rig.in_use():
            while True:
                preset = lib.st_ptz_preset(self._ptz(), len(found))
                if not preset:
                    return found
                found[preset.contents.name.decode()] = _angles(preset.contents.angles)

    @property
    def tours(self) -> Tuple[str, ...]:
        found: Tuple[str, ...] = ()
        with self._rig.in_use():
            while True:
                name = lib.st_ptz_tour_name(self._ptz(), len(found))
                if not name:
                    return found
                found += (name.decode(),)
