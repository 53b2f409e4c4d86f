"""A saved encoder as an ONNX graph, and ONNX Runtime to run one."""

import json
import os
import shutil
import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnx
import torch
from tokenizers import Tokenizer

from icl_bench.classifiers import folders
from icl_bench.classifiers.encoder import Encoder, Tokens, batches_of
from icl_bench.data.corpus import Text
from icl_bench.engine.batching import in_order
from icl_bench.engine.training.export import save_windows
from icl_bench.errors import InputError
from icl_bench.files import as_private_as, drafting
from icl_bench.terminal import progress

MODEL, OPSET = "model.onnx", 17
BATCH_TOKENS = 384
"""So few that a batch stays in a core's cache."""
TOLERANCE = 1e-3
"""Of an exported graph's logits."""


def export_folder(folder: Path, out: Path | None = None) -> Path:
    """Write model.onnx, tokenizer.json, and a README.md with the code that runs them. The default is `folder`/onnx."""
    manifest = folders.read_manifest(folder)
    if manifest["library"] != folders.ENCODER:
        raise InputError(
            f"{folder} holds {manifest['method']}, and only an encoder can be exported: a model that advise saved from "
            "strong_probe, linear_probe, setfit, finetune, lora or distill."
        )
    if (out := out or folder / "onnx").exists() and (out.is_file() or any(out.iterdir())):
        raise InputError(f"{out} exists. Name a new or empty folder with --out.")
    with as_private_as([folder / folders.MANIFEST], out), drafting(out) as draft:
        encoder = export_graph(folder, manifest | {"nearness": None}, draft / MODEL)
        tokenizer = Tokenizer.from_str(encoder.model.tokenizer.backend_tokenizer.to_str())
        tokenizer.enable_truncation(encoder.limit, direction=encoder.model.tokenizer.truncation_side)
        tokenizer.enable_padding(pad_id=encoder.model.tokenizer.pad_token_id or 0)
        tokenizer.save(str(draft / "tokenizer.json"))
        about = {key: manifest.get(key) for key in ("classes", "columns", "pairs", "cleaning", "base_model")}
        about |= {"several": True} if manifest.get("several") else {}
        about |= {"prompt": encoder.prompt, "max_tokens": encoder.limit, "unknown": encoder.splitter.unknown}
        about |= save_windows(encoder.windows, draft, encoder.ngrams) if encoder.windows else {}
        (draft / "config.json").write_text(json.dumps(about, ensure_ascii=False, indent=1), encoding="utf-8")
        shutil.copy(Path(__file__).with_name("onnx_card.md"), draft / "README.md")
    return out


def export_graph(folder: Path, manifest: dict[str, Any], path: Path) -> Encoder:
    """From token ids to logits. A trace may freeze a shape, so the graph is checked on texts of other lengths."""
    encoder = Encoder(folder, manifest, "cpu")
    if not encoder.inputs:
        raise InputError(f"{encoder.name} can't be exported as ONNX: its inputs are not just its tokenizer's.")
    encoder.model.transformers_model.set_attn_implementation("eager")  # the others trace to more operators
    texts = [tuple(column * times for column in encoder.example) for times in (1, 2, 3, 9, encoder.limit)]
    axes = {key: {0: "text", 1: "token"} for key in encoder.inputs}
    axes[output := "embedding" if encoder.gated else "logits"] = {0: "text"}
    with warnings.catch_warnings(action="ignore"):
        traced = tuple(map(torch.from_numpy, encoder.padded(tokens := encoder.tokenised(texts), [0, 1]).values()))
        try:
            names: dict[str, Any] = {"input_names": encoder.inputs, "output_names": [output], "dynamic_axes": axes}
            torch.onnx.export(encoder, traced, str(path), dynamo=False, opset_version=OPSET, **names)
            found = OnnxEncoder(encoder, path).outputs(tokens)
        except OSError:
            raise
        except Exception as error:  # torch and ONNX Runtime share no base class
            raise InputError(f"{encoder.name} can't be exported as ONNX: {str(error)[:300]}") from error
        if not np.allclose(found, encoder.outputs(tokens), rtol=TOLERANCE, atol=TOLERANCE):
            raise InputError(f"{encoder.name} can't be exported as ONNX: the graph gives other logits than the model.")
    return encoder


def load_graph(folder: Path, manifest: dict[str, Any]) -> onnx.ModelProto:
    with TemporaryDirectory(prefix="icl-bench-") as scratch:
        export_graph(folder, manifest, path := Path(scratch, MODEL))
        if len(list(path.parent.iterdir())) > 1:
            raise InputError("Its weights take more than the 2 GB of one ONNX file.")
        return onnx.load(path)


def open_session(model: Path | bytes) -> Any:
    """Each call computes on its caller's thread alone, so results don't depend on the number of cores."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


class OnnxEncoder:
    """Runs `model` on the tokens of `encoder`, a batch on each core."""

    def __init__(self, encoder: Encoder, model: Path | bytes) -> None:
        self._encoder, self._session = encoder, open_session(model)

    def logits(self, texts: Sequence[Text]) -> np.ndarray:
        """[text, class]"""
        return self._encoder.logits(texts, self.outputs)

    def outputs(self, tokens: Tokens) -> np.ndarray:
        """The graph's, for each text."""
        found = []
        batches, pool = batches_of(tokens, BATCH_TOKENS), ThreadPoolExecutor(torch.get_num_threads())
        try:
            results = pool.map(lambda batch: self._session.run(None, self._encoder.padded(tokens, batch)), batches)
            with progress("Encoding", len(tokens["input_ids"])) as advance:
                for [own] in results:
                    found.append(own)
                    advance(len(own))
        finally:
            pool.shutdown(cancel_futures=True)
        return in_order(np.concatenate(found), batches)
