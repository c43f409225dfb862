"""Writes a file whole or not at all."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from jts.numerics.brief import brief

PathLike = str | os.PathLike[str]


def check_path(path: Any) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"path must be a file's name or a Path, not {brief(path)}.")
    return Path(path).expanduser()


@contextmanager
def whole_file(path: PathLike) -> Iterator[BinaryIO]:
    """A draft beside the path, which takes its place only once all of it is on disk."""
    target = check_path(path).resolve()  # a link stays a link
    if target.exists() and not target.is_file():
        raise ValueError(f"path must name a file, and {str(path)!r} is a folder or a device.")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"The folder of path {str(path)!r} does not exist. Make it first.")
    draft = target.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
