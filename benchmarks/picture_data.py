"""The evaluation pictures, and their split."""

import hashlib

SPLITS = ("tuning", "held-out", "all")


def is_held_out(file):
    """When the first byte of the SHA-256 of its name is odd."""
    return hashlib.sha256(file.name.encode()).digest()[0] % 2 == 1


def pictures(folder, split="all"):
    files = sorted(file for file in folder.rglob("*") if file.is_file())
    return [file for file in files if split in ("all", SPLITS[is_held_out(file)])]
