"""A model that runs on this machine, described without loading it or importing torch."""

import json
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal, get_args

from icl_bench.engine.models import model_files
from icl_bench.engine.models.capabilities import BY_KIND, KINDS, Capability
from icl_bench.errors import Incompatible, InputError, require_at_least

Kind = Literal["causal", "seq2seq", "encoder"]
Dtype = Literal["float32", "tf32", "bfloat16", "float16"]
LABEL_VERSION = "labels.id_version"


@dataclass(frozen=True)
class LocalModel:
    """The keys of `model`; docs/configuration.md describes them."""

    name: str
    dtype: Dtype = "float32"
    revision: str | None = None
    kind: Kind | None = None
    chat: bool | Literal["auto"] = False
    quantization: Literal["nf4", "fp4"] | None = None
    context: int | None = None
    device: str = "auto"
    batch_tokens: int | None = None
    entailment: int | None = None  # which output of its classification head means entailment
    reply_prefix: str | None = None
    chat_version: int = 1  # 2 where the template reads the date or thinks, which version 1 left to it; 3 for gpt-oss
    label_version: int = 1  # 2 where a label has other tokens after the chat template than alone

    def __post_init__(self) -> None:
        if self.dtype not in get_args(Dtype):
            raise InputError(f"model.dtype is {self.dtype!r}. Choose one of: {', '.join(get_args(Dtype))}.")
        require_at_least(self, "model.", context=1, batch_tokens=1)

    def resolve(self, memo: Path | None = None) -> "LocalModel":
        """Fill in `kind` and `chat`, and pin `revision` to a hub commit or, given `memo`, to a folder's content.

        Raises OSError if the model is not found.
        """
        if self.quantization and not find_spec("bitsandbytes"):
            raise InputError(
                "model.quantization needs bitsandbytes, which is installed only on systems that it has a build for. "
                "Pass model.quantization=null, or build bitsandbytes yourself."
            )
        folder = Path(self.name).expanduser()
        name = str(folder.resolve()) if folder.is_dir() else self.name
        if (path := model_files.find_file(name, self.revision, "config.json")) is None:
            raise OSError(f"The model {name!r} has no config.json.")
        revision: str | None = path.parent.name
        if folder.is_dir():
            revision = model_files.folder_digest(folder.resolve(), memo) if memo else None
        config = json.loads(path.read_text(encoding="utf-8"))
        if self.dtype == "float16" and "t5" in config.get("model_type", ""):
            raise Incompatible("T5 overflows in float16. Pass model.dtype=bfloat16 or float32.")
        template = model_files.chat_template(name, revision) if self.chat else ""
        chat = bool(template) if self.chat == "auto" else self.chat
        varied = "enable_thinking" in template or ("strftime_now" in template and "date_string" not in template)
        channels = "<|channel|>" in template and not self.reply_prefix
        joined = "add_generation_prompt" in template and model_files.marks_word_starts(name, revision)
        return replace(
            self,
            name=name,
            revision=revision,
            kind=self.kind or _kind(config),
            chat=chat,
            chat_version=3 if channels else 2 if varied else 1,
            label_version=2 if joined else 1,
            entailment=_entailment(config) if self.entailment is None else self.entailment,
        )

    @property
    def capabilities(self) -> set[Capability]:
        """A model that was not found is given all, so that its runs fail for that cause."""
        if self.kind is None:
            return set(Capability)
        own = BY_KIND[self.kind] - ({Capability.TRAIN} if self.quantization or self.dtype == "float16" else set())
        if self.entailment is None:
            return own
        return {Capability.ENTAIL} | (own if self.kind == "encoder" else set())  # any other has lost its language head

    @property
    def stored_as(self) -> str:
        """The weights' type. Under tf32, a GPU rounds only the inputs of matrix products."""
        return "float32" if self.dtype == "tf32" else self.dtype

    def other_entailment(self) -> int | None:
        """`entailment`, unless it is the output that the model's own config names."""
        own = _entailment(model_files.read_json(self.name, self.revision, "config.json")) if self.kind else None
        return None if self.entailment == own else self.entailment

    def for_training(self) -> "LocalModel":
        """With float32 weights."""
        return self if self.dtype == "tf32" else replace(self, dtype="float32")

    @property
    def description(self) -> str:
        return KINDS[str(self.kind)] if self.entailment is None else "an entailment model"

    def prompt_identity(self, chat: bool) -> dict[str, Any]:
        """The keys that change how a prompt reaches the model, and not what given tokens score."""
        return {"context": self.context, "chat": chat or None} | (self.chat_identity() if chat else {})

    def chat_identity(self) -> dict[str, Any]:
        """Empty for most models."""
        keys = {"reply_prefix": self.reply_prefix, "id_version": self.chat_version, LABEL_VERSION: self.label_version}
        return {key: value for key, value in keys.items() if value and value != 1}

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


def _entailment(config: dict[str, Any]) -> int | None:
    if not (config.get("architectures") or [""])[0].endswith("ForSequenceClassification"):
        return None
    return next((int(at) for name, at in config.get("label2id", {}).items() if name.lower().startswith("entail")), None)
