"""The source of a user's own method, retriever or order. An edit changes its results, and so its runs' ids."""

import inspect
import sys
from functools import cache
from pathlib import Path
from types import ModuleType

from icl_bench.files import digest, file_hash, write_atomically
from icl_bench.methods.identity import Component, declared_name, part_types, with_its_parts
from icl_bench.tracking.record_types import Record
from icl_bench.tracking.records import Records


def plugin_digest(method: Component, versioned: bool = True) -> str | None:
    """None for a method that is wholly icl-bench's own. `versioned` takes in the classes that set `id_version`."""
    cls: type = type(method)
    found = [_class_digest(cls) if versioned or "id_version" not in vars(cls) else None]
    found += [plugin_digest(getattr(method, key), versioned) for key in part_types(method)]
    return digest(found) if any(found) else None


def is_plugin(method: Component) -> bool:
    return any(type(own).__module__.partition(".")[0] != "icl_bench" for own in with_its_parts(method))


def source_in_ids(method: Component, data: str, output_dir: Path) -> str | None:
    """Up to 0.2.0, no id held the source. Where this very source has such runs on `data`, it goes on without.

    Those releases took probabilities that lacked a class's column, and mislabelled the rows. Such runs don't count,
    even for a class that sets `id_version`.
    """
    if not plugin_digest(method):
        return None
    source = plugin_digest(method, versioned=False)
    records, own = Records(output_dir), {"method.target": declared_name(type(method)), "dataset.digest": data}
    earlier = [
        (records.read(record["id"], details=True) or record).get("details", {})
        for record in records.finished()
        if own.items() <= record["settings"].items() and "method.source" not in record["settings"]
        if not source or _source_of(record, method, output_dir) == plugin_digest(method)
    ]
    if any(len(probs[0][0]) != len(run["classes"]) for run in earlier if (probs := run.get("probs"))):
        return source or "corrected"
    return None if earlier else source


def _source_of(record: Record, method: Component, output_dir: Path) -> str | None:
    """The oldest records don't tell their plugin's source, so the first that they are planned with is taken for it."""
    cls: type = type(method)
    if (told := record["environment"].get("plugin_code")) or not _class_digest(cls):
        return told
    if not (note := output_dir / "plugins" / digest(declared_name(cls))).exists():
        write_atomically(note, str(plugin_digest(method)))
    return note.read_text()


@cache
def _class_digest(cls: type) -> str | None:
    """Of the modules that define it and its bases, and of those that they import from their own folder or package."""
    hashes: dict[Path, str] = {}

    def visit(module: ModuleType | None, root: Path | None = None) -> None:
        if module is None or not (path := _source(module)) or path in hashes:
            return
        root = root or _root(module, path)
        if _root(module, path) in (root, root / module.__name__.partition(".")[0]):
            hashes[path] = file_hash(path)
            for value in list(vars(module).values()):
                if inspect.ismodule(value) or inspect.isclass(value) or inspect.isfunction(value):
                    visit(inspect.getmodule(value), root)

    for base in (base for base in cls.__mro__ if issubclass(base, Component)):
        visit(sys.modules.get(base.__module__))
    return digest(sorted(hashes.values())) if hashes else None


def _source(module: ModuleType) -> Path | None:
    path = Path(vars(module).get("__file__") or "")
    bundled = module.__name__.partition(".")[0] == "icl_bench"
    return path if path.suffix == ".py" and path.is_file() and not bundled else None


def _root(module: ModuleType, path: Path) -> Path:
    """Its top package's folder or, for a module that stands alone, the folder that it lies in."""
    return path.parents[max(0, module.__name__.count(".") - (path.stem != "__init__"))]
