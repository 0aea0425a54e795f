"""libstitch's C interface, as <stitch/stitch.h> declares it."""

import ctypes
import os
from ctypes import POINTER, Structure, c_bool, c_char_p, c_double, c_int, c_int64, c_size_t
from ctypes import c_void_p as Handle
from typing import Any, Dict, Sequence, Tuple, TypeVar

SONAME = "libstitch.so.0"
MAX_CAMERAS = 32
MAX_SIDE = 16384
ERROR_INVALID = 2
MODE_DETERMINISTIC = 0

# Each name's place is its value in C.
BACKENDS = ("auto", "cuda", "cpu")
YUV_FORMATS = ("uyvy", "yuy2", "nv12", "i420")
MOVES = ("absolute", "relative", "centre", "continuous", "stop", "home", "preset", "tour")
RGB_ORDERS = ("rgb", "bgr")
PROJECTIONS = (
    "equirectangular",
    "cylindrical",
    "rectilinear",
    "ground",
    "stereographic",
    "cubemap",
    "equiangular-cubemap",
)


class Error(RuntimeError):
    """libstitch has failed. After a failure of the GPU, only a new process can use it again."""


class InvalidError(Error, ValueError):
    """The config or an argument is wrong."""


class GError(Structure):
    _fields_ = [("domain", ctypes.c_uint32), ("code", c_int), ("message", c_char_p)]


class Size(Structure):
    _fields_ = [("width", c_int), ("height", c_int)]


class Rate(Structure):
    _fields_ = [("num", c_int), ("den", c_int)]


class Colour(Structure):
    _fields_ = [("matrix", c_int), ("full_range", c_bool), ("siting", c_int)]


class Layout(Structure):
    _fields_ = [("format", c_int), ("width", c_int), ("height", c_int), ("pitch", c_int * 3)]


class Image(Structure):
    _fields_ = [("planes", Handle * 3), ("layout", Layout)]


class RgbImage(Structure):
    _fields_ = [
        ("pixels", Handle),
        ("pitch", ctypes.c_ssize_t),
        ("width", c_int),
        ("height", c_int),
        ("order", c_int),
    ]


class View(Structure):
    _fields_ = [
        ("projection", c_int),
        ("width", c_int),
        ("height", c_int),
        ("hfov", c_double),
        ("yaw", c_double),
        ("pitch", c_double),
        ("roll", c_double),
    ]


class ViewInfo(Structure):
    _fields_ = [("name", c_char_p), ("view", View)]


class ViewAngles(Structure):
    _fields_ = [("yaw", c_double), ("pitch", c_double), ("roll", c_double), ("hfov", c_double)]


class Point(Structure):
    _fields_ = [("x", c_double), ("y", c_double)]


class PtzLimits(Structure):
    _fields_ = [
        ("min_pitch", c_double),
        ("max_pitch", c_double),
        ("min_hfov", c_double),
        ("max_hfov", c_double),
    ]


class Move(Structure):
    _fields_ = [
        ("kind", c_int),
        ("angles", ViewAngles),
        ("keep", ctypes.c_uint),
        ("point", Point),
        ("zoom", c_double),
        ("speed", c_double),
        ("timeout_s", c_double),
        ("name", c_char_p),
    ]


class PtzStatus(Structure):
    _fields_ = [("angles", ViewAngles), ("moving", ctypes.c_uint), ("tour", c_char_p)]


class Preset(Structure):
    _fields_ = [
        ("name", ctypes.c_char * 129),
        ("token", ctypes.c_char * 65),
        ("angles", ViewAngles),
        ("is_saved", c_bool),
    ]


class DeviceParams(Structure):
    _fields_ = [
        ("backend", c_int),
        ("memory", c_int),
        ("gpu", c_int),
        ("threads", c_int),
        ("checked", c_bool),
        ("isa", c_int),
    ]


class DeviceInfo(Structure):
    _fields_ = [
        ("backend", c_char_p),
        ("memory", c_char_p),
        ("device", c_char_p),
        ("checked", c_bool),
        ("architecture", c_int),
        ("driver", c_int),
        ("runtime", c_int),
    ]


class CameraInfo(Structure):
    _fields_ = [("name", c_char_p), ("size", Size), ("colour", Colour), ("offset_ns", c_int64)]


class OutputInfo(Structure):
    _fields_ = [("size", Size), ("frame_size", Size), ("colour", Colour)]


class Picture(Structure):
    _fields_ = [("frame", Handle), ("colour", Colour)]


class FrameSet(Structure):
    _fields_ = [("pts_ns", c_int64), ("capture_ns", c_int64), ("pictures", Picture * MAX_CAMERAS)]


class Target(Structure):
    _fields_ = [("output", Handle), ("frame", Handle), ("sprites", Handle), ("sprite_count", c_int)]


_ERROR = POINTER(POINTER(GError))
_BY_CAMERA = (c_bool, Handle, c_int, Handle, c_size_t, Handle, _ERROR)
_BY_OUTPUT = (None, Handle, Handle, c_size_t, Handle)

# The result, and then the arguments.
_FUNCTIONS: Dict[str, Tuple[Any, ...]] = {
    "g_error_free": (None, POINTER(GError)),
    "st_version": (c_char_p,),
    "st_config_load": (Handle, c_char_p, _ERROR),
    "st_config_unref": (None, Handle),
    "st_config_device_params": (POINTER(DeviceParams), Handle),
    "st_config_context_params": (Handle, Handle),
    "st_config_rate": (Rate, Handle),
    "st_config_camera_count": (c_int, Handle),
    "st_config_camera": (CameraInfo, Handle, c_int),
    "st_config_view_count": (c_int, Handle),
    "st_config_view": (ViewInfo, Handle, c_int),
    "st_config_new_ptz": (Handle, Handle, c_char_p, _ERROR),
    "st_device_open": (Handle, POINTER(DeviceParams), _ERROR),
    "st_device_unref": (None, Handle),
    "st_device_get_info": (DeviceInfo, Handle),
    "st_device_layout": (Layout, c_int, c_int, c_int),
    "st_pool_new": (Handle, Handle, POINTER(Layout), c_int, _ERROR),
    "st_pool_free": (None, Handle),
    "st_pool_acquire": (Handle, Handle, c_int64),
    "st_frame_unref": (None, Handle),
    "st_frame_image": (POINTER(Image), Handle),
    "st_frame_submit": (None, Handle),
    "st_frame_wait": (c_bool, Handle, _ERROR),
    "st_image_from_rgb": (c_bool, POINTER(Image), POINTER(RgbImage), Colour, _ERROR),
    "st_image_to_rgb": (c_bool, POINTER(RgbImage), POINTER(Image), Colour, _ERROR),
    "st_context_new": (Handle, Handle, Handle),
    "st_context_free": (None, Handle),
    "st_context_panorama": (Handle, Handle),
    "st_context_add_output": (Handle, Handle, POINTER(View), _ERROR),
    "st_context_submit": (c_bool, Handle, POINTER(FrameSet), c_int, POINTER(Target), c_int, _ERROR),
    "st_output_get_info": (OutputInfo, Handle),
    "st_context_find_view": (Handle, Handle, c_char_p),
    "st_output_steer": (c_bool, Handle, POINTER(ViewAngles), _ERROR),
    "st_output_get_view": (View, Handle),
    "st_ptz_new": (Handle, POINTER(View), _ERROR),
    "st_ptz_free": (None, Handle),
    "st_ptz_get_limits": (PtzLimits, Handle),
    "st_ptz_set_limits": (c_bool, Handle, POINTER(PtzLimits), _ERROR),
    "st_ptz_move": (c_bool, Handle, POINTER(Move), c_int64, _ERROR),
    "st_ptz_get_status": (PtzStatus, Handle, c_int64),
    "st_ptz_preset": (POINTER(Preset), Handle, c_int),
    "st_ptz_tour_name": (c_char_p, Handle, c_int),
    "st_geometry_new": (Handle, Handle, POINTER(View), POINTER(Size), _ERROR),
    "st_geometry_free": (None, Handle),
    "st_geometry_output_to_camera": _BY_CAMERA,
    "st_geometry_camera_to_output": _BY_CAMERA,
    "st_geometry_camera_to_ray": _BY_CAMERA,
    "st_geometry_ray_to_camera": _BY_CAMERA,
    "st_geometry_output_to_ray": _BY_OUTPUT,
    "st_geometry_ray_to_output": _BY_OUTPUT,
    "st_geometry_find_cameras": (None, Handle, ctypes.c_uint32, Handle, c_size_t, Handle, Handle),
}


def _load() -> ctypes.CDLL:
    try:
        loaded = ctypes.CDLL(os.environ.get("STITCHD_LIBRARY") or SONAME)
    except OSError as cause:
        raise ImportError(
            f"stitchd needs libstitch ({cause}). Install it and run ldconfig, "
            "or give its path in STITCHD_LIBRARY"
        ) from None
    for name, (result, *arguments) in _FUNCTIONS.items():
        function = getattr(loaded, name)
        function.restype, function.argtypes = result, arguments
    return loaded


lib = _load()


def call(function: Any, *arguments: Any) -> Any:
    """Calls a function whose last argument is a GError, and raises that."""
    error = POINTER(GError)()
    result = function(*arguments, ctypes.byref(error))
    if not error:
        return result
    code, message = error.contents.code, error.contents.message.decode(errors="replace")
    lib.g_error_free(error)
    raise (InvalidError if code == ERROR_INVALID else Error)(message)


Choice = TypeVar("Choice")


def choose(what: str, value: Choice, choices: Sequence[Choice]) -> int:
    if value not in choices:
        raise InvalidError(f"{what} is {value!r}; expected one of {', '.join(map(repr, choices))}")
    return choices.index(value)


def library_version() -> str:
    """That of the libstitch in use."""
    return str(lib.st_version().decode())
