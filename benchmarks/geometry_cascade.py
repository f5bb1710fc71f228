"""Would the geometry detector help the cascade on the pictures where its networks are unsure?"""

import argparse
from pathlib import Path

import numpy as np
from geometry_fit import window
from picture_data import SPLITS, pictures
from picture_peers import cascade

from classifier.image.geometry.detector import find_figure


def unsure(paths):
    """Rows of (cascade flags, geometry flags), for the pictures on which the cascade asked NudeNet."""
    rows = []
    for path in paths:
        verdict = cascade().judge(path.read_bytes(), "standard", {})
        if any(measure.name == "NudeNet" for measure in verdict.measures):
            rows.append((verdict.flagged, find_figure(window(path)).flagged))
    return np.array(rows, bool).reshape(-1, 2)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds photos/ and standins/")
    parser.add_argument("--split", choices=SPLITS, default="all")
    arguments = parser.parse_args()
    print("| | Unsure | Cascade flags | Geometry flags | Both | Either |")
    for folder in ("standins/art", "standins/athletes", "photos"):
        rows = unsure(pictures(arguments.data / folder, arguments.split))
        counts = len(rows), *rows.sum(axis=0), rows.all(axis=1).sum(), rows.any(axis=1).sum()
        print(f"| {folder} | {' | '.join(map(str, counts))} |")


if __name__ == "__main__":
    main()
