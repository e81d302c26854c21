"""Write a file whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO
from uuid import uuid4

from softsensor.errors import SoftsensorError


@contextmanager
def replacing(path: Path, failure: type[SoftsensorError]) -> Iterator[BinaryIO]:
    """A reader sees the old file or the new one, never a part. A link is written through."""
    if path.exists() and not path.is_file() and not path.is_dir():
        with path.open("wb") as device:  # /dev/stdout or a pipe: there is nothing to replace
            yield device
        return
    draft = path.resolve().with_name(f".{uuid4().hex}.part")
    try:
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path.resolve())
    except OSError as error:
        raise failure(f"cannot write {path}: {error.strerror or error}") from None
    finally:
        draft.unlink(missing_ok=True)
