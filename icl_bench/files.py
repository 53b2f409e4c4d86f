"""Content hashes, writes that a kill can't leave half done, and who may read what is written."""

import hashlib
import json
import os
import shutil
import stat
import threading
import uuid
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial, reduce
from operator import or_
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO

OWNER_ONLY = 0o077
_UMASK_LOCK, _masks = threading.Lock(), [0]
"""The process's own umask, and then the bits of each `hiding` that is under way."""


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


def hidden_bits(sources: Iterable[Path], folder: Path) -> int:
    """The permissions that a new file in `folder` must lack, for nobody to read it who can't read all of `sources`."""
    bits = 0
    for source in (path.stat() for path in sources if path.exists()):
        public = bool(source.st_mode & stat.S_IROTH)
        for_group = source.st_mode & stat.S_IRGRP and (public or _new_files_have_group(folder, source.st_gid))
        bits |= stat.S_IRWXO * (not public) | stat.S_IRWXG * (not for_group)
    return bits


def _new_files_have_group(folder: Path, group: int) -> bool:
    """On Linux they get the process's, unless the folder has the setgid bit, and on macOS always the folder's."""
    own = next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists()).stat()
    return own.st_gid == group and (bool(own.st_mode & stat.S_ISGID) or os.getegid() == group)


def as_private_as(sources: Iterable[Path], *folders: Path) -> AbstractContextManager[None]:
    """Meanwhile, what this process and its children create in `folders` is no more readable than any of `sources`."""
    bits = reduce(or_, map(partial(hidden_bits, list(sources)), folders))
    return hiding(bits) if bits else nullcontext()


@contextmanager
def hiding(bits: int) -> Iterator[None]:
    """Meanwhile, new files lack these permissions. Threads share the umask, and may leave in any order."""
    with _UMASK_LOCK:
        _masks.append(bits)
        _masks[0] = _masks[0] if len(_masks) > 2 else os.umask(OWNER_ONLY)
        os.umask(reduce(or_, _masks))
    try:
        yield
    finally:
        with _UMASK_LOCK:
            del _masks[_masks.index(bits, 1)]
            os.umask(reduce(or_, _masks))


def hidden_now() -> int:
    """The permissions that `hiding` withholds."""
    return reduce(or_, _masks[1:], 0)


def write_atomically(path: Path, content: str | bytes) -> None:
    """Readers see the old file or the whole new one."""
    with replacing(path, uuid.uuid4().hex) as file:
        file.write(content.encode() if isinstance(content, str) else content)


@contextmanager
def replacing(path: Path, draft_name: str) -> Iterator[BinaryIO]:
    """A hidden draft beside `path`, which takes its place once it is whole, and is no more readable than it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{draft_name}.tmp")
    try:
        draft.unlink(missing_ok=True)
        with open(draft, "xb", opener=partial(os.open, mode=0o666 & ~hidden_bits([path], path.parent))) as file:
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
        (draft := Path(scratch, "draft")).mkdir(0o777 & ~hidden_bits([folder], folder.parent))
        yield draft
        shutil.rmtree(folder, ignore_errors=True)
        draft.replace(folder)
