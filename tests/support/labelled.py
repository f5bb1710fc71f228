"""Folders of labelled, drawn pictures, laid out as `figleaf train` and `figleaf evaluate` take them."""

import numpy as np
from PIL import Image

# The "skin" is green, so that nothing passes on the strength of the shipped model.
GREEN, GREY = (40, 200, 60), (120, 120, 130)


def save(pixels, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)
    return path


def patch(share, seed=0, size=(64, 48)):
    """A noisy grey picture whose left `share` is green, and the mask of that part."""
    width, height = size
    mask = np.zeros((height, width), bool)
    mask[:, : round(share * width)] = True
    noise = np.random.default_rng(seed).integers(-12, 12, (height, width, 3))
    return (np.where(mask[..., None], GREEN, GREY) + noise).astype(np.uint8), mask


def masked_photos(folder, count=6):
    for seed in range(count):
        rgb, mask = patch(0.5, seed)
        save(rgb, folder / f"images/{seed}.png")
        save(mask, folder / f"masks/{seed}.png")
    return folder


def two_classes(folder, much, little, count=6):
    for seed in range(count):
        save(patch(0.5 + 0.03 * seed, seed)[0], folder / much / f"{seed}.png")
        save(patch(0.02 * seed, seed)[0], folder / little / f"{seed}.png")
    return folder
