"""Cameras of known pose and lens in a textured world. It shares no maths with the product."""

import functools
import re
from dataclasses import dataclass, field

import numpy as np
from geometry import rotation
from PIL import Image

WORLD = (2048, 1024)


def degrees_between(one, other):
    return np.degrees(np.arccos(np.clip((np.trace(one.T @ other) - 1) / 2, -1, 1)))


@functools.cache
def clouds(seed=1):
    """An equirectangular picture with blotches of every size."""
    random, total = np.random.default_rng(seed), np.zeros(WORLD[::-1], np.float32)
    for cell in (8, 16, 32, 64):
        noise = random.normal(size=(WORLD[1] // cell, WORLD[0] // cell)).astype(np.float32)
        total += np.asarray(Image.fromarray(noise).resize(WORLD, Image.BICUBIC))
    return 128 + 100 * np.tanh(total / 2.5)


def columns(longitudes):
    return ((np.asarray(longitudes) / 360 + 0.5) * WORLD[0]).astype(int)


def look_up(world, rays):
    x = (np.arctan2(rays[..., 0], rays[..., 2]) / (2 * np.pi) + 0.5) * WORLD[0] - 0.5
    y = np.clip((np.arcsin(rays[..., 1].clip(-1, 1)) / np.pi + 0.5) * WORLD[1], 0, WORLD[1] - 1.01)
    left, top = np.floor(x).astype(int), y.astype(int)
    return sum(
        world[top + dy, (left + dx) % WORLD[0]] * (1 - abs(x - left - dx)) * (1 - abs(y - top - dy))
        for dx in (0, 1)
        for dy in (0, 1)
    )


def sphere_radius(angle, xi=0.0, alpha=0.0, beta=1.0):
    """The unified lens with only xi, the double sphere with alpha too, and the extended unified
    with alpha and beta."""
    sideways, depth = np.sin(angle), np.cos(angle) + xi
    return sideways / (alpha * np.sqrt(beta * sideways**2 + depth**2) + (1 - alpha) * depth)


@dataclass
class Camera:
    model: str
    hfov: float
    pose: tuple
    size: tuple = (400, 300)
    k1: float = 0.0
    shift: tuple = (0.0, 0.0)  # of the centre, in pixels
    circle: float = np.inf  # its radius
    sphere: dict = field(default_factory=dict)  # the terms of sphere_radius(), for its models
    centre: np.ndarray = field(init=False)

    def __post_init__(self):
        self.focal = self.size[0] / 2 / self.ideal_radius(np.radians(self.hfov / 2))
        self.centre = (np.array(self.size) - 1) / 2 + self.shift

    def ideal_radius(self, angle):
        if self.sphere:
            return sphere_radius(angle, **self.sphere)
        return np.tan(angle) if self.model == "pinhole" else angle

    def angle_at(self, ideal):
        if self.sphere:
            angles = np.linspace(0, np.radians(125), 4000)
            return np.interp(ideal, np.maximum.accumulate(self.ideal_radius(angles)), angles)
        return np.arctan(ideal) if self.model == "pinhole" else ideal

    def project(self, rays):
        own = rays @ rotation(*self.pose)
        sideways = np.hypot(own[..., 0], own[..., 1])
        ideal = self.ideal_radius(np.arctan2(sideways, own[..., 2]))
        radius = self.focal * ideal * (1 + self.k1 * ideal**2)
        return self.centre + own[..., :2] * (radius / sideways)[..., None]

    def shoot(self, world, seed=0):
        """With an exposure of its own, and noise."""
        x, y = np.meshgrid(*(np.arange(n) - c for n, c in zip(self.size, self.centre, strict=True)))
        radius, ideals = np.hypot(x, y) + 1e-9, np.linspace(0, np.pi, 4000)
        curve = np.maximum.accumulate(ideals * (1 + self.k1 * ideals**2))
        angle = self.angle_at(np.interp(radius / self.focal, curve, ideals))
        rays = np.stack([x / radius * np.sin(angle), y / radius * np.sin(angle), np.cos(angle)], -1)
        random = np.random.default_rng(seed)
        levels = look_up(world, rays @ rotation(*self.pose).T) * random.uniform(0.7, 1.05)
        levels = levels * (radius < self.circle) + random.normal(0, 1.5, radius.shape)
        return levels.clip(0, 255).astype(np.uint8)


def save(levels, path):
    Image.fromarray(levels).convert("RGB").save(path, compress_level=1)


def groups_in(config, key):
    """Each `key = { ... }` of a config's text, as a dictionary of its numbers."""
    return [
        {name: float(value) for name, value in re.findall(r"(\w+) =[\s\[]*([-+.\de]+)[;,\s]", body)}
        for body in re.findall(rf"\b{key} = \{{([^}}]*)\}}", config)
    ]


def turns_in(config):
    return [
        rotation(*(pose[a] for a in ("yaw", "pitch", "roll"))) for pose in groups_in(config, "pose")
    ]
