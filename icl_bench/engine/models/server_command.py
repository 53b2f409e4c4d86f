"""The command that starts a server, and what a run's id takes from it."""

import re
import shlex
from pathlib import Path

from icl_bench.engine.models.model_files import files_digest, folder_digest
from icl_bench.errors import InputError

PORT = "{port}"
INPUT_FILES = (".gguf", ".jinja", ".sh", ".py", ".yaml")
"""What a server reads. A file that it writes, such as its log, must not change an id."""
SECRET = re.compile(
    r"(api[-_]key|(hf|hub|access|auth)[-_]token|secret([-_]\w+)*|password|-hft)(=|\s)|://\S+@", re.IGNORECASE
)


def check(command: str) -> None:
    if SECRET.search(command):
        raise InputError(
            "model.command is recorded, so it may hold no key or token. Export the variable that the server reads, "
            "and name it in model.api_key_env."
        )
    if PORT not in command:
        raise InputError(f"model.command must hold {PORT}, where a free port is put in, as in --port {PORT}.")
    try:
        shlex.split(command)
    except ValueError as error:
        raise InputError(f"model.command can't be split into words: {error}.") from error


def anchored(command: str) -> str:
    """With paths that hold in any working directory."""
    return shlex.join(f"{flag}{path or rest}" for flag, rest, path in _words(command))


def inputs(command: str) -> list[Path]:
    return [path for _, _, path in _words(command) if path]


def by_content(command: str, memo: Path | None) -> str:
    """With a hash in place of each file and model folder, and the program without its folder."""
    words = [f"{flag}{_digest(path, memo) if path and memo else rest}" for flag, rest, path in _words(command)]
    return " ".join([Path(words[0]).name, *words[1:]])


def _words(command: str) -> list[tuple[str, str, Path | None]]:
    """Each word's `--flag=`, its rest, and the input that the rest names."""
    words = []
    for word in shlex.split(command):
        flag = "".join(word.partition("=")[:2]) if re.match(r"[\w-]+=", word) else ""
        rest = word.removeprefix(flag)
        path = Path(rest).expanduser().absolute() if rest.startswith("~/") else Path(rest).absolute()
        try:
            read = path.is_file() if path.suffix in INPUT_FILES else bool(rest and any(path.glob("*config.json")))
        except OSError:  # too long for a file's name
            read = False
        words.append((flag, rest, path if read else None))
    return words


def _digest(path: Path, memo: Path) -> str:
    if path.is_dir():
        return folder_digest(path, memo)
    split = re.fullmatch(r"(.*-)\d{5}(-of-(\d{5})\.gguf)", path.name)  # a command names only the first part
    parts = [path.with_name(f"{split[1]}{at + 1:05}{split[2]}") for at in range(int(split[3]))] if split else [path]
    return files_digest(parts, memo)
