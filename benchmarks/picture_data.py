"""The evaluation pictures, and their split."""

import hashlib

SPLITS = ("tuning", "held-out", "all")


def pictures(folder, split="all"):
    """A file is held out when the first byte of the SHA-256 of its name is odd."""
    files = sorted(file for file in folder.rglob("*") if file.is_file())
    return [
        file for file in files if split in ("all", SPLITS[hashlib.sha256(file.name.encode()).digest()[0] % 2])
    ]
