"""Telling the files that icl-bench wrote, which it may replace, from those that someone made or edited."""

from collections.abc import Iterable, Iterator
from itertools import count
from pathlib import Path

from icl_bench.files import digest, file_hash


class Written:
    """The list of them in an output folder: a line for each, which is a hash of its name and its content."""

    def __init__(self, output_dir: Path) -> None:
        self._list = output_dir / "written.ledger"

    def add(self, *paths: Path) -> None:
        """These files, and the files in these folders."""
        entries = set(map(_entry, _files(paths))) - self._entries()
        self._list.parent.mkdir(parents=True, exist_ok=True)
        with self._list.open("a") as file:
            file.write("".join(f"\n{entry}" for entry in entries))

    def foreign(self, *paths: Path) -> list[Path]:
        """Those of these files, or of the files in these folders, that were made or edited by someone else."""
        known = self._entries()
        return [file for file in _files(paths) if file.stat().st_size and _entry(file) not in known]

    def _entries(self) -> set[str]:
        return set(self._list.read_text(errors="replace").split()) if self._list.exists() else set()


def numbered_names(name: str) -> Iterator[str]:
    return (f"{name}-{number}" if number > 1 else name for number in count(1))


def _files(paths: Iterable[Path]) -> list[Path]:
    return [file for path in paths for file in (sorted(path.rglob("*")) if path.is_dir() else [path]) if file.is_file()]


def _entry(path: Path) -> str:
    """With no more of the path, so that the folders may move."""
    return digest([path.name, file_hash(path)])
