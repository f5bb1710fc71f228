"""Would the geometry detector help the cascade on the pictures where its networks are unsure?"""

import argparse
from pathlib import Path

import numpy as np
from geometry_fit import window
from picture_data import SPLITS, pictures
from picture_peers import cascade

from classifier.image.geometry.detector import find_figure

FOLDERS = ("standins/art", "standins/athletes", "photos")


def unsure(paths):
    """Rows of (cascade flags, geometry flags, cascade's score), where the cascade asked NudeNet."""
    rows = []
    for path in paths:
        verdict = cascade().judge(path.read_bytes(), "standard", {})
        if any(measure.name == "NudeNet" for measure in verdict.measures):
            rows.append((verdict.flagged, find_figure(window(path)).flagged, verdict.score))
    return np.array(rows).reshape(-1, 3)


def area(art, photos, weight):
    """Under the ROC curve of the cascade's logit, raised by `weight` where geometry finds a figure."""
    art, photos = (np.log(rows[:, 2] / (1 - rows[:, 2])) + weight * rows[:, 1] for rows in (art, photos))
    return (np.sign(art[:, None] - photos).mean() + 1) / 2


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds photos/ and standins/")
    parser.add_argument("--split", choices=SPLITS, default="all")
    arguments = parser.parse_args()
    print("| | Unsure | Cascade flags | Geometry flags | Both | Either |")
    sets = {folder: unsure(pictures(arguments.data / folder, arguments.split)) for folder in FOLDERS}
    for folder, rows in sets.items():
        flags = rows[:, :2] > 0
        counts = len(rows), *flags.sum(axis=0), flags.all(axis=1).sum(), flags.any(axis=1).sum()
        print(f"| {folder} | {' | '.join(map(str, counts))} |")
    pair = sets["standins/art"], sets["photos"]
    random = np.random.default_rng(0)
    resamples = [[random.choice(rows, len(rows)) for rows in pair] for _ in range(2000)]
    print(f"ROC area, art against photos: {area(*pair, 0):.2f}")
    for weight in (0.5, 1, 2):
        low, high = np.percentile([area(*each, weight) - area(*each, 0) for each in resamples], (2.5, 97.5))
        print(
            f"  geometry at weight {weight}: {area(*pair, weight):.2f} (gain {low:+.2f} to {high:+.2f}, 95%)"
        )


if __name__ == "__main__":
    main()
