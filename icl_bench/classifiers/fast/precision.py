"""An encoder in int8 or bfloat16, once a sample of the texts has shown that its answers are those of float32.

A lower precision changes a label only where two classes are nearly tied. So such texts are computed again in float32,
and the sample says how near a tie must be.
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from icl_bench.classifiers.classifier import Apply
from icl_bench.classifiers.encoder import Encoder, batches_of, open_encoder
from icl_bench.classifiers.fast.choices import GRAPH, Choice, keep, read_kept
from icl_bench.classifiers.fast.int8 import quantise
from icl_bench.classifiers.loading import from_logits
from icl_bench.classifiers.onnx_model import BATCH_TOKENS, OnnxEncoder, load_graph, open_session
from icl_bench.data.corpus import Text
from icl_bench.engine.cuts import counting_cuts
from icl_bench.errors import InputError, NonFinite
from icl_bench.files import write_atomically
from icl_bench.methods.fitted import Predictions
from icl_bench.metrics import confidence, is_right
from icl_bench.terminal import count

FITTED_TEXTS, FITTED_TOKENS, CHECKED_TEXTS = 200, 8192, 1000
CHANGED = 0.003
"""The share of the checked labels that may still differ. With 3 of 1,000, the odds that over 1% of all do are 1%."""
CHEAP = 0.05
"""Among this share of the texts, those nearest a tie, none may: it costs little, and leaves a student more room."""
MOST_REPEATED, MOST_SHIFT = 0.3, 0.02
"""A precision is refused if more of the texts need float32 too, or if confidences move further on average."""
Logits = Callable[[Sequence[Text]], np.ndarray]


def check(precision: str, exact: np.ndarray, rough: np.ndarray, several: bool = False) -> Choice:
    """From the logits of the same texts in float32 and in `precision`, [text, class]."""
    both = [Predictions.from_logits(logits, several) for logits in (exact, rough)]
    gaps, changed = top_gaps(rough, several), ~is_right(both[0].labels, both[1].labels)
    too_many = np.sort(gaps[changed])[::-1][int(CHANGED * len(gaps)) :]
    cheap = gaps[changed & (gaps <= np.quantile(gaps, CHEAP))]
    margin = float(np.append(too_many, cheap).max(initial=0))
    repeated = gaps <= margin
    sure, roughly = (confidence(np.asarray(own.probs), own.labels) for own in both)
    shift, agreed = np.mean(np.abs(sure - roughly) * ~repeated), np.mean(repeated | ~changed)
    found = f"On {count(len(gaps), 'text')} of this file, {precision} gave the label of float32"
    found += f" for {1 - changed.mean():.1%}"
    found += f", and for {agreed:.1%} with the closest {repeated.mean():.1%} done again in float32" * bool(margin)
    found += f". Confidences moved by {shift:.3f} on average."
    if repeated.mean() > MOST_REPEATED or shift > MOST_SHIFT:
        return Choice("float32", f"{found} That is too rough, so all texts take float32.")
    return Choice(precision, f"{found} Using {precision}.", margin)


def top_gaps(logits: np.ndarray, several: bool = False) -> np.ndarray:
    """[text]: how far it is from another answer. Each of `several` labels has its threshold at 0."""
    if several:
        return abs(logits).min(axis=1)
    best = np.partition(logits, -2, axis=1)
    return best[:, -1] - best[:, -2]


def in_precision(
    folder: Path,
    manifest: dict[str, Any],
    asked: str,
    work: Path,
    sample: Callable[[], Sequence[Text]],
    tell: Callable[[str], None],
) -> tuple[Apply, Apply]:
    """In float32, and in the precision that is chosen. The choice is made once, and kept in the folder `work`."""
    encoder, choice = open_encoder(folder, manifest), read_kept(Choice, work)
    suited, several = _suited_to(encoder) if asked == "auto" else asked, bool(manifest.get("several"))
    if choice is None or (choice.precision == "int8" and not (work / GRAPH).exists()):
        if suited != "float32" and encoder.inputs:
            tell(f"Checking {suited} against float32.")
        with counting_cuts():  # they count when their turn comes
            choice = _choose(encoder, folder, manifest, suited, work, sample())
        keep(choice, work)
        if choice.account:
            tell(choice.account)
    exact = from_logits(encoder.logits, several)
    if choice.precision == "float32" or choice.precision != suited:  # as when a CPU's work goes on with a GPU
        return exact, exact
    rough = _rough(encoder, folder, manifest, suited, work)

    def logits(texts: Sequence[Text]) -> np.ndarray:
        if len(close := np.flatnonzero(top_gaps(found := rough(texts), several) <= choice.margin)):
            found[close] = encoder.logits([texts[at] for at in close.tolist()])
        return found

    return exact, from_logits(logits, several)


def _suited_to(encoder: Encoder) -> str:
    if encoder.model.device.type == "cpu":
        return "int8"
    fast = torch.cuda.is_available() and torch.cuda.is_bf16_supported(including_emulation=False)
    return "bfloat16" if fast else "float32"


def _choose(
    encoder: Encoder, folder: Path, manifest: dict[str, Any], precision: str, work: Path, sample: Sequence[Text]
) -> Choice:
    if precision == "float32" or not encoder.inputs:
        return Choice("float32", "This model runs in float32 only." * (precision != "float32"))
    apart = min(FITTED_TEXTS, len(sample) // 2) if precision == "int8" else 0
    checked = sample[apart : apart + CHECKED_TEXTS]
    try:
        if precision == "int8":
            write_atomically(work / GRAPH, int8_graph(encoder, folder, manifest, sample[: apart or 1]))
        rough = _rough(encoder, folder, manifest, precision, work)(checked)
    except (InputError, NonFinite) as error:
        return Choice("float32", f"{error} So all texts take float32.")
    return check(precision, encoder.logits(checked), rough, bool(manifest.get("several")))


def int8_graph(encoder: Encoder, folder: Path, manifest: dict[str, Any], texts: Sequence[Text]) -> bytes:
    """Fitted to the first of `texts`."""
    tokens = encoder.tokenised(list(dict.fromkeys(encoder.windows_of(texts))))
    enough = 1 + np.searchsorted(np.cumsum(list(map(len, tokens["input_ids"]))), FITTED_TOKENS)
    tokens = {key: rows[:enough] for key, rows in tokens.items()}
    feeds = (encoder.padded(tokens, batch) for batch in batches_of(tokens, BATCH_TOKENS))
    quantise(graph := load_graph(folder, manifest), feeds, open_session)
    return graph.SerializeToString()


def _rough(encoder: Encoder, folder: Path, manifest: dict[str, Any], precision: str, work: Path) -> Logits:
    if precision == "int8":
        return OnnxEncoder(encoder, work / GRAPH).logits
    return open_encoder(folder, manifest, precision).logits
