"""Featureless drawn figures, like an artist's wooden mannequin: a ball, a trunk and jointed limbs.

They give the adult detector large connected regions of skin colour to learn from, with nothing
explicit. Dressed ones, on the same backdrops, keep it from learning merely that a picture was drawn.
"""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

# From the palest skin to the darkest; tones in between are interpolated.
TONES = np.array(
    [
        (250, 222, 200),
        (236, 190, 160),
        (214, 160, 124),
        (180, 124, 88),
        (136, 88, 60),
        (96, 60, 42),
        (62, 40, 30),
    ]
)

type Point = NDArray[np.float64]
type Bone = tuple[Point, Point, float, float]  # its two ends, and the radius at each


def mannequin(
    seed: int,
    size: tuple[int, int] = (320, 240),
    *,
    tone: float | None = None,
    dressed: bool = False,
    backdrop: NDArray[np.uint8] | None = None,
) -> NDArray[np.uint8]:
    """An RGB picture of one figure. `tone` runs from 0 (palest) to 1; by default the seed picks."""
    random = np.random.default_rng(seed)
    width, height = size
    if backdrop is None:
        patches = random.uniform(20, 235, (4, 4, 1)) + random.normal(0, 14, (4, 4, 3))
        backdrop = patches.clip(0, 255).astype(np.uint8)
    picture = cv2.resize(backdrop, size, interpolation=cv2.INTER_CUBIC).astype(np.float32)
    chance_tone = random.random()
    position = (chance_tone if tone is None else tone) * (len(TONES) - 1)
    skin = np.array([np.interp(position, range(len(TONES)), channel) for channel in TONES.T])
    skin *= random.normal(1, 0.025, 3)
    cloth = random.uniform(20, 200) + random.uniform(0, 55) * np.array([-0.5, random.uniform(-1, 1), 1])
    extremities, body = _pose(random, size)
    _paint(picture, extremities, skin, random)
    _paint(picture, body, cloth if dressed else skin, random)
    picture += 3 * random.standard_normal((height, width, 3), np.float32)
    return picture.clip(0, 255).astype(np.uint8)


def _pose(random: np.random.Generator, size: tuple[int, int]) -> tuple[list[Bone], list[Bone]]:
    """The head and hands, and the rest, in pixels. The figure lies along the picture's longer side."""
    trunk = math.sqrt(size[0] * size[1]) * random.uniform(0.4, 0.95)
    down = (0 if size[0] > size[1] else np.pi / 2) + random.normal(0, 0.35)

    def step(start: Point, angle: float, length: float) -> Point:
        return start + trunk * length * np.array([np.cos(angle), np.sin(angle)])

    neck = step(np.array(size) * random.uniform(0.4, 0.6, 2), down, -0.65)
    hips = step(neck, down, 1)
    head = step(neck, down, -0.3)
    extremities = [(head, head, 0.19 * trunk, 0.19 * trunk), (head, neck, 0.09 * trunk, 0.09 * trunk)]
    body = [(step(neck, down, 0.22), step(hips, down, -0.1), 0.28 * trunk, 0.26 * trunk)]
    for side in (-1, 1):
        shoulder = step(step(neck, down, 0.12), down + side * np.pi / 2, 0.28)
        hip = step(hips, down + side * np.pi / 2, 0.14)
        for root, length, radius, spread in ((hip, 0.78, 0.16, 0.5), (shoulder, 0.55, 0.1, 1.5)):
            angle = down + side * random.uniform(0.05, spread)
            joint = step(root, angle, length)
            end = step(joint, angle + random.normal(0, 0.5), length)
            thick, middle, thin = trunk * radius * np.array([1, 0.75, 0.5])
            body += [(root, joint, thick, middle), (joint, end, middle, thin)]
        extremities.append((end, end, 0.09 * trunk, 0.09 * trunk))
    return extremities, body


def _paint(
    picture: NDArray[np.float32], bones: list[Bone], colour: Point, random: np.random.Generator
) -> None:
    height, width = picture.shape[:2]
    shape = np.zeros((height, width), np.uint8)
    for start, end, start_radius, end_radius in bones:
        for x, y, radius in np.linspace([*start, start_radius], [*end, end_radius], 24).round().astype(int):
            cv2.circle(shape, (x, y), radius, 1, cv2.FILLED)
    depth = cv2.distanceTransform(shape, cv2.DIST_L2, 3)
    inside = shape > 0

    def patches(spread: float, channels: int = 1) -> NDArray[np.float32]:
        coarse = spread * random.standard_normal((6, 6, channels), np.float32)
        smooth = cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)
        return np.asarray(smooth[inside], np.float32).reshape(-1, channels)

    # Real skin has shadows, changes of hue and a sheen. A flat colour would be a clue that it never gives.
    roundness = 0.75 + 0.3 * np.sqrt(depth[inside] / max(depth.max(), 1))[:, None]
    shaded = colour * roundness * (1 + patches(0.13) + patches(0.02, 3))
    picture[inside] = shaded + patches(0.1).clip(0) * (255 - shaded) * (1, 0.85, 0.75)
