"""A model that runs on this machine, described without loading it or importing torch."""

import hashlib
import json
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal, get_args

from icl_bench.errors import Incompatible, InputError, require_at_least
from icl_bench.files import digest, write_atomically

Kind = Literal["causal", "seq2seq", "encoder"]
Dtype = Literal["float32", "bfloat16", "float16"]
MODEL_FILES = (".json", ".safetensors", ".bin", ".txt", ".model", ".jinja")


@dataclass(frozen=True)
class LocalModel:
    """The keys of `model`; docs/configuration.md describes them."""

    name: str
    dtype: Dtype = "float32"
    revision: str | None = None
    kind: Kind | None = None
    chat: bool = False
    quantization: Literal["nf4", "fp4"] | None = None
    context: int | None = None
    device: str = "auto"
    batch_tokens: int | None = None

    def __post_init__(self) -> None:
        if self.dtype not in get_args(Dtype):
            raise InputError(f"model.dtype is {self.dtype!r}. Choose one of: {', '.join(get_args(Dtype))}.")
        require_at_least(self, "model.", context=1, batch_tokens=1)

    def resolve(self, memo: Path | None = None) -> "LocalModel":
        """Fill in `kind`, and pin `revision` to a hub commit or a folder's content. Raises OSError if not found.

        A folder's hash is remembered in `memo` for as long as its files keep their sizes and times.
        """
        if self.quantization and not find_spec("bitsandbytes"):
            raise InputError("model.quantization needs bitsandbytes: pip install bitsandbytes")
        folder = Path(self.name).expanduser()
        if folder.is_dir():
            name, path = str(folder.resolve()), folder / "config.json"
            revision = _folder_digest(folder.resolve(), memo) if memo else None
        else:
            name, path = self.name, _hub_config(self.name, self.revision)
            revision = path.parent.name
        config = json.loads(path.read_text(encoding="utf-8"))
        if self.dtype == "float16" and "t5" in config.get("model_type", ""):
            raise Incompatible("T5 overflows in float16. Pass model.dtype=bfloat16 or float32.")
        return replace(self, name=name, revision=revision, kind=self.kind or _kind(config))

    def identity(self) -> dict[str, Any]:
        """All that can change the model's scores. A folder is known by its content, wherever it lies."""
        name = "folder" if self.revision and Path(self.name).is_absolute() else self.name
        keys = ("revision", "dtype", "quantization", "kind")
        return {"name": name} | {key: getattr(self, key) for key in keys}


def _kind(config: dict[str, Any]) -> Kind:
    if config.get("is_encoder_decoder"):
        return "seq2seq"
    names = config.get("architectures") or ["ForCausalLM"]
    return "causal" if names[0].endswith(("ForCausalLM", "LMHeadModel", "ForConditionalGeneration")) else "encoder"


def _hub_config(name: str, revision: str | None) -> Path:
    """The downloaded copy comes first, so that a repeated command needs no network and keeps its run ids."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        cached = try_to_load_from_cache(name, "config.json", revision=revision)
        return Path(cached if isinstance(cached, str) else hf_hub_download(name, "config.json", revision=revision))
    except Exception as error:  # the hub client's errors share no base class
        cause = str(error).strip().splitlines()[0].split(" (Request ID")[0]
        raise OSError(f"The model {name!r} is not a folder, and the hub did not give it: {cause}") from error


def _folder_digest(folder: Path, memo: Path) -> str:
    paths = sorted(path for path in folder.iterdir() if path.suffix in MODEL_FILES and path.is_file())
    note = memo / digest([(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in paths])
    if not note.exists():
        hashes = {}
        for path in paths:
            with path.open("rb") as file:
                hashes[path.name] = hashlib.file_digest(file, "sha256").hexdigest()
        write_atomically(note, digest(hashes))
    return note.read_text()
