"""Weights and tokenizers from the hub or a folder."""

import logging
import os
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub import snapshot_download
from torch import nn

from icl_bench.devices import SPREADING, has_apple_gpu, installed_gpus, visible_gpus
from icl_bench.engine.models.faster_layers import fuse_activations, onednn_is_faster, through_onednn
from icl_bench.engine.models.hub_kernels import NO_HUB_KERNELS, import_bitsandbytes
from icl_bench.engine.models.local_model import LocalModel
from icl_bench.engine.models.tokenizer import PromptTokenizer
from icl_bench.errors import InputError

log = logging.getLogger(__name__)

CLASSES = {"causal": "AutoModelForCausalLM", "seq2seq": "AutoModelForSeq2SeqLM", "encoder": "AutoModel"}
FIRST_GPU, APPLE_GPU = "cuda:0", "mps"
ONE_GPU_SHARE = 0.8
"""Weights up to this share of the first GPU's free memory stay on it; larger ones are spread by accelerate."""
SMALL_FILES = ["*.json", "*.txt", "*.model", "*.jinja"]
OTHER_FORMATS = "[!0-9]*/*"
"""Every subfolder but the numbered ones, which hold sentence-transformers' pooling."""


def load_tokenizer(spec: LocalModel) -> PromptTokenizer:
    config = _config(spec).get_text_config()
    tokenizer = transformers.AutoTokenizer.from_pretrained(spec.name, revision=spec.revision)
    if tokenizer.vocab_size <= len(tokenizer.all_special_ids):
        raise InputError(f"{spec.name} has no tokenizer files. Save the tokenizer beside the weights.")
    limit = getattr(config, "max_position_embeddings", None)
    if limit and spec.kind == "encoder":  # RoBERTa's 514 positions hold 512 tokens
        limit = min(limit, tokenizer.model_max_length)
    context = min(filter(None, (limit, spec.context)), default=None)
    tokens = PromptTokenizer(tokenizer, context, spec.kind in ("seq2seq", "encoder"), spec.reply_prefix or "")
    tokens.joins_labels = spec.label_version > 1
    return tokens


def load_weights(spec: LocalModel, auto_class: str | None = None) -> Any:
    """The frozen model, in the precision asked for and never the checkpoint's own."""
    transformers.logging.disable_progress_bar()
    auto = getattr(transformers, auto_class or CLASSES[str(spec.kind)])
    dtype = use_precision(spec)
    options: dict[str, Any] = dict(NO_HUB_KERNELS)
    if spec.quantization:
        import_bitsandbytes()
        options["quantization_config"] = transformers.BitsAndBytesConfig(
            load_in_4bit=True, bnb_4bit_quant_type=spec.quantization, bnb_4bit_compute_dtype=dtype
        )
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()  # its loading report is checked below
    try:
        model, report = auto.from_pretrained(
            spec.name,
            revision=spec.revision,
            dtype=dtype,
            device_map=_placement(spec, auto, dtype),
            output_loading_info=True,
            **options,
        )
    finally:
        transformers.logging.set_verbosity(verbosity)
    if missing := sorted(key for key in report["missing_keys"] if not key.startswith("pooler.")):
        raise InputError(f"{spec.name} lacks weights that a {spec.kind} model needs, such as {missing[0]}.")
    if spec.quantization and not any(type(part).__name__ == "Linear4bit" for part in model.modules()):
        raise InputError(f"No layer of {spec.name} was quantised. Pass model.quantization=null.")
    if offloaded(model):
        log.warning("%s does not fit in GPU memory. Part of it is copied in for every pass, which is slow.", spec.name)
    model.untrained_pooler = bool(report["missing_keys"])
    return speed_up(model).eval().requires_grad_(False)


def use_precision(spec: LocalModel) -> torch.dtype:
    """The weights' type. Turns TF32 on or off for the process, and `speed_up` ties that choice to the model."""
    _allow_tf32(spec.dtype == "tf32")
    return getattr(torch, spec.stored_as)


def speed_up(model: Any) -> Any:
    """The same function, in faster kernels."""
    if model.device.type == "cpu" and onednn_is_faster():
        through_onednn(model)
    if model.device.type != "cpu":
        _keep_precision(model)
    return fuse_activations(model)


def _keep_precision(model: Any) -> None:
    """Each pass begins by putting TF32 back as it is now, as a run may take turns with a helper model in float32."""
    restore = partial(_allow_tf32, torch.backends.cuda.matmul.allow_tf32)
    for part in model.modules():  # sentence-transformers skips the hooks of the whole model
        for first in part[:1] if isinstance(part, nn.ModuleList) else [part] if isinstance(part, nn.Embedding) else ():
            first.register_forward_pre_hook(restore)


def _allow_tf32(allowed: bool, *_: Any) -> None:
    torch.backends.cuda.matmul.allow_tf32 = allowed


def offloaded(model: Any) -> bool:
    """Whether accelerate keeps some of the weights off the GPUs between passes."""
    return any(weight.is_meta for weight in model.parameters())


def cuda_works() -> bool:
    """Raises where this process was given a GPU that torch can't use, as the run would then crawl on the CPU."""
    if torch.cuda.is_available():
        return True
    allotted = os.environ.get("SLURM_JOB_GPUS") or os.environ.get("SLURM_STEP_GPUS")
    if visible_gpus() and (allotted or (torch.version.cuda and installed_gpus())):
        build = f"is built for CUDA {torch.version.cuda}, and can't use it" if torch.version.cuda else "is a CPU build"
        raise InputError(
            f"There is a GPU, but torch {torch.__version__} {build}. CUDA 13 needs driver 580 or later. If nvidia-smi "
            "shows an older one, install torch's cu126 build, as pytorch.org describes. To run on the CPU, pass "
            "model.device=cpu."
        )
    return False


def default_device() -> str:
    return FIRST_GPU if cuda_works() else APPLE_GPU if has_apple_gpu() and torch.backends.mps.is_available() else "cpu"


def one_device(spec: LocalModel) -> str:
    """For a model that is not spread."""
    return default_device() if spec.device in SPREADING else spec.device


def hardware(model: Any) -> dict[str, Any]:
    devices = {str(weight.device): weight.device for weight in model.parameters()}
    names = [torch.cuda.get_device_name(device) if device.type == "cuda" else name for name, device in devices.items()]
    return {"device": ", ".join(names), "threads": torch.get_num_threads()}


def _config(spec: LocalModel) -> Any:
    return transformers.AutoConfig.from_pretrained(spec.name, revision=spec.revision)


def _placement(spec: LocalModel, auto: Any, dtype: torch.dtype) -> str:
    if spec.device != "auto":
        return spec.device
    if (device := one_device(spec)) == "cpu":
        return device
    with torch.device("meta"):
        parameters = auto.from_config(_config(spec)).num_parameters()
    size = parameters * (0.6 if spec.quantization else dtype.itemsize)
    if device == APPLE_GPU:  # which shares the CPU's memory, but may use only part of it, and has no fast 4-bit kernel
        return device if size < ONE_GPU_SHARE * torch.mps.recommended_max_memory() and not spec.quantization else "cpu"
    return device if size < ONE_GPU_SHARE * torch.cuda.mem_get_info(device)[0] else "auto"


def fetch_model(spec: LocalModel) -> Path:
    """Download it without loading its weights. Returns the folder that holds it, with those in one format."""
    folder = Path(spec.name)
    for weights in () if folder.is_absolute() else ("model*.safetensors", "pytorch_model*.bin"):
        patterns = [*SMALL_FILES, weights, f"[0-9]_*/{weights}"]
        folder = Path(
            snapshot_download(spec.name, revision=spec.revision, allow_patterns=patterns, ignore_patterns=OTHER_FORMATS)
        )
        if any(folder.glob(weights)):
            break
    load_tokenizer(spec)  # which also has the hub's cache note the optional files that don't exist
    return folder
