"""A model's small files, read from its folder or the hub without loading it."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from icl_bench.files import digest, file_hash, write_atomically

MODEL_FILES = (".json", ".safetensors", ".bin", ".txt", ".model", ".jinja")


def find_file(name: str, revision: str | None, file: str) -> Path | None:
    """None if the model has no such file. Raises OSError if there is no such model.

    The downloaded copy comes first, so that a repeated command needs no network and keeps its run ids.
    """
    if (folder := Path(name)).is_dir():
        return folder / file if (folder / file).is_file() else None
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import EntryNotFoundError

    try:
        if (cached := try_to_load_from_cache(name, file, revision=revision)) is not None:
            return Path(cached) if isinstance(cached, str) else None
        return Path(hf_hub_download(name, file, revision=revision))
    except Exception as error:  # the hub client's errors share no base class
        status = getattr(getattr(error, "response", None), "status_code", None)
        if file != "config.json" and (isinstance(error, EntryNotFoundError) or status == 404):
            return None
        cause = str(error).strip().splitlines()[0].split(" (Request ID")[0]
        raise OSError(f"The model {name!r} is not a folder, and the hub did not give it: {cause}") from error


def is_downloaded(name: str, revision: str | None) -> bool:
    """Whether any of its weights are on this machine."""
    config = find_file(name, revision, "config.json")
    return Path(name).is_dir() or bool(config and [*config.parent.glob("*.safetensors"), *config.parent.glob("*.bin")])


def read_json(name: str, revision: str | None, file: str) -> Any:
    """Empty if the model has no such file."""
    path = find_file(name, revision, file)
    return json.loads(path.read_bytes()) if path else {}


def bare_tokenizer(name: str, revision: str | None) -> Any:
    """From its tokenizer.json, with neither padding nor truncation. None if it has no such file."""
    from tokenizers import Tokenizer

    if not (path := find_file(name, revision, "tokenizer.json")):
        return None
    tokenizer = Tokenizer.from_file(str(path))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


def chat_template(name: str, revision: str | None) -> str:
    """Empty if the model has none."""
    if inline := read_json(name, revision, "tokenizer_config.json").get("chat_template"):
        return str(inline)
    path = find_file(name, revision, "chat_template.jinja")
    return path.read_text(encoding="utf-8") if path else ""


def marks_word_starts(name: str, revision: str | None) -> bool:
    """Whether a word has other tokens alone than at the start of a line."""
    tokenizer = bare_tokenizer(name, revision)
    ends = {tokenizer.encode(text, add_special_tokens=False).ids[-1] for text in ("a", "\na")} if tokenizer else ()
    return len(ends) > 1


def prescribed_pooling(name: str, revision: str | None) -> str:
    """What sentence-transformers does to the token states, as in `mean` or `cls+Dense`. Scaling is left out.

    A folder's own hash does not cover its subfolders, so there a layer with weights is followed by theirs.
    """
    steps: list[str] = []
    for module in read_json(name, revision, "modules.json"):
        if (kind := module["type"].rpartition(".")[2]) == "Pooling":
            config = read_json(name, revision, f"{module['path']}/config.json")
            flags = [key.removeprefix("pooling_mode_") for key, on in config.items() if "_mode_" in key and on]
            modes = config.get("pooling_mode") or [
                flag.removesuffix("_tokens").removesuffix("_token") for flag in flags
            ]
            steps += [modes] if isinstance(modes, str) else modes
            if config.get("include_prompt") is False and Path(name).is_dir():
                prompted = read_json(name, revision, "config_sentence_transformers.json").get("default_prompt_name")
                steps += ["without prompt"] * bool(prompted)
        elif kind not in ("Transformer", "Normalize"):
            paths = sorted(path for path in Path(name, module["path"]).rglob("*") if path.is_file())
            steps.append(f"{kind} {digest(list(map(file_hash, paths)))[:12]}" if Path(name).is_dir() else kind)
    return "+".join(steps) or "mean"


def folder_digest(folder: Path, memo: Path) -> str:
    paths = sorted(path for path in folder.iterdir() if path.suffix in MODEL_FILES and path.is_file())
    return _remembered(paths, memo, lambda: digest({path.name: file_hash(path) for path in paths}))


def files_digest(paths: Sequence[Path], memo: Path) -> str:
    """Of their content alone, and not of their names."""
    return _remembered(paths, memo, lambda: digest(list(map(file_hash, paths))))


def _remembered(paths: Sequence[Path], memo: Path, compute: Callable[[], str]) -> str:
    """Kept in `memo` for as long as the files keep their sizes and times."""
    note = memo / digest([(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in paths])
    if not note.exists():
        write_atomically(note, compute())
    return note.read_text()
