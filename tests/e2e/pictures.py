"""Decoding pictures with ffmpeg, and comparing them. A picture is an array of rows of RGB."""

import io
import json
import math

import numpy as np
from harness import need_program, run
from PIL import Image

# Start decoding at once instead of studying the stream for seconds.
QUICK_START = ("-analyzeduration", "500000", "-fpsprobesize", "0")


def load(path):
    return np.asarray(Image.open(path).convert("RGB"))


def snapshot(stitchd, query=""):
    """None while there is no panorama."""
    status, body = stitchd.request("/api/v1/snapshot.jpg" + (query and f"?{query}"))
    return load(io.BytesIO(body)) if status == 200 else None


def decode_command(source, options=(), frames=1):
    """An ffmpeg that writes the last of the first few frames of source as a picture for parse()."""
    return [
        need_program("ffmpeg"),
        *("-nostdin", "-v", "error", "-threads", "1", *QUICK_START, *options, "-i", str(source)),
        *("-vf", f"trim=start_frame={frames - 1}", "-sws_flags", "accurate_rnd+full_chroma_int"),
        *("-frames:v", "1", "-c:v", "ppm", "-f", "image2pipe", "-"),
    ]


def parse(output):
    assert output, "ffmpeg decoded no picture"
    return load(io.BytesIO(output))


def decode(source, options=(), frames=1):
    """Frame number `frames`, counted from 1, of a file or a URI. options are ffmpeg's for input."""
    return parse(run(*decode_command(source, options, frames), text=False).stdout)


def probe(source, options=()):
    """What ffprobe says of the video stream."""
    command = (need_program("ffprobe"), "-v", "error", *QUICK_START, *options, "-of", "json")
    return json.loads(run(*command, "-show_streams", source).stdout)["streams"][0]


def count_frames(path):
    """How many frames of a file can be decoded."""
    return int(probe(path, ("-count_frames",)).get("nb_read_frames", 0))


def resize(picture, width, height):
    return np.asarray(Image.fromarray(picture).resize((width, height), Image.BILINEAR))


def psnr(a, b):
    """In dB."""
    assert a.shape == b.shape, f"pictures of {a.shape} and {b.shape}"
    error = np.mean((a.astype(float) - b.astype(float)) ** 2)
    return 10 * math.log10(255**2 / error) if error else math.inf
