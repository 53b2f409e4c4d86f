"""Content hashes, and writes that a kill can't leave half done."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO


def digest(value: Any) -> str:
    """A stable 80-bit hash of JSON data."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def unwritable(path: Path, error: OSError) -> OSError:
    """The system's own message names no file, or a temporary one."""
    return OSError(
        error.errno, f"{path} can't be written: {error.strerror}. Check that disk's space, quota and permissions"
    )


def write_atomically(path: Path, content: str | bytes) -> None:
    """Readers see the old file or the whole new one."""
    with replacing(path, uuid.uuid4().hex) as file:
        file.write(content.encode() if isinstance(content, str) else content)


@contextmanager
def replacing(path: Path, draft_name: str) -> Iterator[BinaryIO]:
    """A hidden draft beside `path`, which takes its place once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{draft_name}.tmp")
    try:
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise unwritable(path, error) from error
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def drafting(folder: Path) -> Iterator[Path]:
    """An empty folder, which replaces `folder` only once it is whole."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=folder.parent, prefix=".") as scratch:
        (draft := Path(scratch, "draft")).mkdir()
        yield draft
        shutil.rmtree(folder, ignore_errors=True)
        draft.replace(folder)
