"""Where to look again. A network that sees a whole sheet or banner at once misses a small part of it."""

import cv2
import numpy as np

from classifier.image.decoding import Pixels
from classifier.image.panels import SMALLEST, Box, find_panels
from classifier.image.rules import AREA, PANEL
from classifier.image.whole import Heat

LONG = 2.4  # from this ratio of sides, squeezing a view into a square hides what it shows
WARM = -3.0  # a glance's logit for a cell, from which the skin there deserves a closer look
MAX_PANELS = 16
MAX_WINDOWS = 12


def second_looks(view: Pixels, skin: Pixels, heat: Heat | None) -> list[tuple[int, Box]]:
    """Panels with most skin first, then windows along a banner, then the skin that the glance noticed."""
    whole = Box(0, 0, view.shape[1], view.shape[0])
    panels = [
        box for box in find_panels(view) if box.area < 0.8 * whole.area and _is_photographic(box.of(view))
    ]
    panels.sort(key=lambda box: -_scaled(box, whole, skin).of(skin).mean())
    looks = [(PANEL, box) for box in panels if _elongation(box) < 1.5 * LONG][:MAX_PANELS]
    if _elongation(whole) >= LONG:
        looks += [(AREA, box) for box in _windows(whole) if _is_photographic(box.of(view))]
    elif area := _warmest_skin(whole, skin, heat):
        looks.append((AREA, area))
    return looks


def _elongation(box: Box) -> float:
    width, height = box.right - box.left, box.bottom - box.top
    return max(width / height, height / width)


def _scaled(box: Box, whole: Box, grid: Pixels | Heat) -> Box:
    """The cells of `grid` that `box` touches."""
    rows, columns = grid.shape
    left, right = box.left * columns // whole.right, -(-box.right * columns // whole.right)
    return Box(left, box.top * rows // whole.bottom, right, -(-box.bottom * rows // whole.bottom))


def _is_photographic(pixels: Pixels) -> bool:
    """Text, charts and toolbars are mostly one level; photos and shaded drawings spread over many."""
    sample = pixels[:: max(1, len(pixels) // 32), :: max(1, pixels.shape[1] // 32), 1]
    counts = np.sort(np.bincount(sample.ravel() >> 1, minlength=128))
    return bool(counts[:-6].sum() > 0.25 * sample.size)


def _windows(whole: Box) -> list[Box]:
    """Squares that overlap by a third, from one end to the other."""
    side, length = sorted(whole[2:])
    if side < SMALLEST:
        return []
    count = min(round(1.5 * (length / side - 1)) + 1, MAX_WINDOWS)
    reach = max(side, -(-length // count))
    starts = np.linspace(0, length - reach, count).astype(int).tolist()
    if whole.right > whole.bottom:
        return [Box(start, 0, start + reach, side) for start in starts]
    return [Box(0, start, side, start + reach) for start in starts]


def _warmest_skin(whole: Box, skin: Pixels, heat: Heat | None) -> Box | None:
    """Round one patch of skin that is large enough to be a body, and too small for the first look."""
    if heat is None or heat.max() < WARM:
        return None
    solid = cv2.morphologyEx(skin, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    patches = cv2.connectedComponentsWithStats(solid, ltype=cv2.CV_16U)[2][1:]
    across, down = whole.right / skin.shape[1], whole.bottom / skin.shape[0]
    warmest, found = WARM, None
    for left, top, width, height, _ in patches[patches[:, cv2.CC_STAT_AREA] >= 0.015 * skin.size].tolist():
        margin = 0.2 * max(width * across, height * down)
        box = Box(
            max(0, int(left * across - margin)),
            max(0, int(top * down - margin)),
            min(whole.right, int((left + width) * across + margin)),
            min(whole.bottom, int((top + height) * down + margin)),
        )
        warmth = float(_scaled(box, whole, heat).of(heat).max())
        if warmth >= warmest and (2 * SMALLEST) ** 2 <= box.area <= 0.35 * whole.area:
            warmest, found = warmth, box
    return found
