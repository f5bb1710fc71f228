"""Finds the separate pictures within a sheet, banner or letterboxed frame, by cutting along seams."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from classifier.image.decoding import Pixels

SMALLEST = 36  # pixels a side; nothing can be made out in less
DEEPEST = 4
FLAT = 14  # a line whose levels span no more than this is background
STEP_CAP = 32  # so that a short, stark edge cannot pass for a long one


class Box(NamedTuple):
    left: int
    top: int
    right: int
    bottom: int

    @property
    def area(self) -> int:
        return (self.right - self.left) * (self.bottom - self.top)

    def part(self, left: float, top: float, right: float, bottom: float) -> "Box":
        """Given as shares of this box."""
        width, height = self.right - self.left, self.bottom - self.top
        x, y = self.left, self.top
        return Box(
            x + int(left * width), y + int(top * height), x + int(right * width), y + int(bottom * height)
        )

    def of[Value: np.generic](self, pixels: NDArray[Value]) -> NDArray[Value]:
        return pixels[self.top : self.bottom, self.left : self.right]


def find_panels(view: Pixels) -> list[Box]:
    """The view without its plain margins, then the pieces that seams and gutters divide it into."""
    grey = np.asarray(cv2.cvtColor(view, cv2.COLOR_RGB2GRAY), np.uint8)
    return list(dict.fromkeys(_divide(grey, Box(0, 0, grey.shape[1], grey.shape[0]), DEEPEST)))


def _divide(grey: Pixels, box: Box, depth: int) -> Iterator[Box]:
    """Yields each piece at every depth, since a cut may follow a horizon or a door frame."""
    pixels = box.of(grey)
    if min(pixels.shape) < SMALLEST:
        return
    rows, columns = _pieces(pixels, axis=0), _pieces(pixels, axis=1)
    if not rows or not columns:
        return
    trimmed = Box(
        box.left + columns[0][0], box.top + rows[0][0], box.left + columns[-1][1], box.top + rows[-1][1]
    )
    if depth and trimmed.area < 0.9 * box.area:
        yield from _divide(grey, trimmed, depth - 1)
        return
    yield trimmed
    if depth and len(rows) * len(columns) > 1:
        if len(rows) >= len(columns):
            parts = [box._replace(top=box.top + start, bottom=box.top + end) for start, end in rows]
        else:
            parts = [box._replace(left=box.left + start, right=box.left + end) for start, end in columns]
        for part in parts:
            yield from _divide(grey, part, depth - 1)


def _pieces(grey: Pixels, axis: int) -> list[tuple[int, int]]:
    """The stretches along `axis` that lie between seams and plain lines."""
    lines = np.asarray(cv2.transpose(grey), np.uint8) if axis else grey
    flat = lines.max(axis=1) - lines.min(axis=1) <= FLAT
    steps = cv2.threshold(cv2.absdiff(lines[1:], lines[:-1]), STEP_CAP, 0, cv2.THRESH_TRUNC)[1]
    strength = cv2.reduce(steps, 1, cv2.REDUCE_AVG, dtype=cv2.CV_32F).ravel()
    padded = np.pad(strength, 4, mode="edge")
    before, after = np.minimum(padded[:-8], padded[2:-6]), np.minimum(padded[6:-2], padded[8:])
    seam = (strength > 13) & (strength > np.maximum(before, after) + 7)
    cuts = [0, *(np.flatnonzero(seam | (flat[1:] != flat[:-1])) + 1).tolist(), len(lines)]
    return [(start, end) for start, end in pairwise(cuts) if end - start >= SMALLEST and not flat[start]]
