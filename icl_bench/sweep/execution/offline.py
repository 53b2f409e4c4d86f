"""A model on a node that may have no network."""

import os
import platform
from functools import cache
from pathlib import Path

from icl_bench.engine.models.local_model import LocalModel
from icl_bench.engine.models.model_files import is_downloaded
from icl_bench.errors import InputError
from icl_bench.sweep.planning.spec import RunSpec
from icl_bench.terminal import say


def local_models(spec: RunSpec) -> list[LocalModel]:
    """The run's own, if it is local, and then its method's helpers."""
    return [model for model in (spec.model, *spec.traits.helpers) if isinstance(model, LocalModel)]


@cache
def require_on_node(model: LocalModel) -> Path | None:
    """The folder with its weights, or None if they are still to be fetched from a hub that answers."""
    from huggingface_hub import constants, try_to_load_from_cache

    if Path(model.name).is_absolute():
        if Path(model.name, "config.json").is_file():
            return Path(model.name)
        raise InputError(f"{platform.node()} does not see {model.name}. Move it to a file system that the nodes share.")
    cause = _why_offline(model)
    config = try_to_load_from_cache(model.name, "config.json", revision=model.revision)
    if isinstance(config, str) and is_downloaded(model.name, model.revision):
        return Path(config).parent
    if cause:
        raise InputError(
            f"{platform.node()} has no weights of {model.name} in {constants.HF_HUB_CACHE}, and can't reach the hub "
            f"({cause}). Run `icl-bench prepare` with the same arguments where there is a network, with HF_HOME on a "
            "file system that the nodes share."
        )
    return None


def _why_offline(model: LocalModel) -> str | None:
    """Turns on the hub's offline mode if it does not answer.

    Otherwise transformers asks for many optional files, even of a cached model, and retries each for half a minute.
    """
    from huggingface_hub import constants, get_hf_file_metadata, hf_hub_url

    if constants.HF_HUB_OFFLINE:
        return "HF_HUB_OFFLINE is set, or an earlier request failed"
    try:
        get_hf_file_metadata(hf_hub_url(model.name, "config.json", revision=model.revision))
    except Exception as error:  # the hub client's errors share no base class
        if getattr(error, "response", None) is None:
            constants.HF_HUB_OFFLINE, os.environ["HF_HUB_OFFLINE"] = True, "1"
            say(f"The hub does not answer ({error!r}), so models come from {constants.HF_HUB_CACHE} alone.")
            return str(error).strip() or repr(error)
    return None
