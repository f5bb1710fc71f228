"""Featureless figures of rounded bars, at known places, for the geometry detector."""

import cv2
import numpy as np

SIZE = (128, 192)
SKIN = (214, 160, 124)

# A bar is (from, to, width).
TRUNK = [((64, 22), (64, 72), 42)]
THIGHS = [((50, 92), (30, 136), 20), ((78, 92), (98, 136), 20)]
SHINS = [((30, 136), (38, 184), 17), ((98, 136), (90, 184), 17)]
ARMS = [
    ((40, 12), (13, 48), 14),
    ((13, 48), (12, 92), 12),
    ((88, 12), (115, 48), 14),
    ((115, 48), (116, 92), 12),
]
PELVIS = [((50, 92), (78, 92), 20)]
LEGS = PELVIS + THIGHS + SHINS
BODY = TRUNK + LEGS + ARMS


def draw(bars, *, tone=SKIN, turn=0.0, size=SIZE, zoom=1.0):
    """An RGB picture of bars on blue. `turn` is in degrees, about the middle of the picture."""
    fine = 4
    picture = np.full((size[1] * fine, size[0] * fine, 3), (0, 60, 120), np.uint8)
    for *ends, width in bars:
        points = [(complex(*end) - complex(*SIZE) / 2) * zoom * np.exp(1j * np.radians(turn)) for end in ends]
        points = [(point + complex(*size) / 2) * fine for point in points]
        start, end = ((round(point.real), round(point.imag)) for point in points)
        cv2.line(picture, start, end, tone, round(width * zoom * fine))
    noise = np.random.default_rng(0).normal(0, 1.5, (size[1], size[0], 3))
    return (cv2.resize(picture, size, interpolation=cv2.INTER_AREA) + noise).clip(0, 255).astype(np.uint8)


def busy_pictures():
    """Skin-coloured patterns that get past the skin filter and are full of edges and symmetries."""
    y, x = np.mgrid[: SIZE[1], : SIZE[0]]
    random = np.random.default_rng(0)
    for period in (7, 10, 14, 20):
        sticks = np.zeros(x.shape, np.uint8)
        for start in random.integers(0, SIZE, (1500 // period, 2)):
            end = start + random.integers(-3 * period, 3 * period, 2)
            cv2.line(sticks, start.tolist(), end.tolist(), 1, period + 3)
            cv2.line(sticks, start.tolist(), end.tolist(), 0, period)
        lines = {
            "stripes": (x + y / 5) % period < 2,
            "rings": np.hypot(x - 64, y - 96) % period < 2,
            "grid": (x % period < 2) | (y % (2 * period) < 2),
            "chevrons": (x + np.abs(y % (6 * period) - 3 * period) / 2) % period < 2,
            "blobs": cv2.GaussianBlur(random.normal(size=x.shape), (0, 0), period / 4) > 0,
            "sticks": sticks > 0,
        }
        for name, dark in lines.items():
            picture = (np.where(dark, 0.35, 1)[..., None] * SKIN).astype(np.uint8)
            picture[20, 20] = 0  # or the darkest skin would be taken for the camera's zero
            yield f"{name}-{period}", picture
