"""Writes small files that survive a crash."""

import os
from pathlib import Path


def write_durably(path: Path, text: str) -> None:
    """Replaces the file, so that a crash or a power cut leaves either the old text or the new."""
    draft = path.with_suffix(".draft")
    with draft.open("w") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
