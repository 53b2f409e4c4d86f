"""A logistic regression on a prompt's hidden state and a sentence embedding, with the calibrated prompt as its prior.

Related: FADS-ICL (arXiv 2405.10738) and kNN prompting (Xu et al. 2023). docs/combined.md has the equations.
"""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from safetensors.numpy import load

from icl_bench.data.corpus import Text
from icl_bench.engine.models.capabilities import KINDS, Capability
from icl_bench.engine.models.local_model import LocalModel
from icl_bench.engine.scoring.local_backend import LocalBackend
from icl_bench.errors import Incompatible, InputError, require_at_least
from icl_bench.methods.base import Inputs, Traits, with_optional_labels
from icl_bench.methods.combined.probe_regression import features, fit_residual
from icl_bench.methods.fitted import WEIGHTS, Fitted, Predictions, Saved, trained_on
from icl_bench.methods.identity import derived, neutral
from icl_bench.methods.kept_files import as_safetensors
from icl_bench.methods.prompting.base import FittedPrompt, Prompted, prompt_state, write_prompts
from icl_bench.methods.prompting.calibration import Array, normalised, probabilities
from icl_bench.methods.prompting.prompter import CHUNK, Prompter
from icl_bench.methods.search import Searchable
from icl_bench.methods.task import Context, Setup, Task
from icl_bench.methods.trust import trust
from icl_bench.methods.tuning.gate import learn_gate
from icl_bench.methods.tuning.linear_probe import class_examples, joined, pooling_of
from icl_bench.methods.work import VECTOR_BYTES, Work, embedding, prompting, some_labelled
from icl_bench.terminal import progress

Probe = dict[str, Array]
"""`bias` and `weight` of the prompt's log-probabilities, `mean` and `scale` of the states, `head` and any `gate`."""


class Read(NamedTuple):
    """What the two models make of some texts, and what each text cost when it was computed."""

    states: Array
    logprobs: Array
    embeddings: Array
    seconds: Array
    tokens: Array
    computed: int  # prompts that were in no cache


@dataclass(eq=False)
class FittedProbe(Fitted):
    context: Context
    encoder: LocalModel | None
    probe: Probe

    def predict(self, texts: Sequence[Text]) -> Predictions:
        read, probe = _read(texts, self.context, self.encoder, self.probe.get("gate")), self.probe
        inputs = features(read.states, probe["mean"], probe["scale"], read.embeddings)
        probs = probabilities(inputs @ probe["head"] + probe["weight"] * (read.logprobs - probe["bias"]))
        each = {"seconds_per_prediction": read.seconds.mean(), "tokens_per_prediction": read.tokens.mean()}
        return Predictions.of(probs, **each, tokens=read.tokens.sum(), prompts_computed=read.computed)

    def files(self) -> dict[str, bytes]:
        return {WEIGHTS: as_safetensors(self.probe)}

    def shift(self, offsets: np.ndarray) -> bool:
        self.probe["head"][-1] += offsets
        return True

    def save(self, folder: Path, temperature: float) -> dict[str, Any]:
        from icl_bench.engine.training.export import save_windows

        super().save(folder, temperature)
        whole = self.encoder and self.context.setup.whole_texts
        entries = save_windows({"split": "all" if "gate" in self.probe else "long"}, folder) if whole else {}
        prompts = write_prompts(folder, [FittedPrompt(self.context, state=self.state)])["prompts"]
        return entries | {"prompts": prompts, "usage": Path(__file__).with_name("prompt_probe.md").read_text()}


@dataclass(frozen=True, kw_only=True)
class PromptProbe(Searchable, Prompted):
    c: float = 3.0
    fade: float = 32.0  # the labels at which the prompt's weight has halved
    embedder: str | None = "sentence-transformers/all-mpnet-base-v2"
    embedder_revision: str | None = None
    save: bool = neutral(False)
    class_texts: tuple[str, ...] = derived(())  # from `dataset.descriptions`: a first example of each class

    id_name = "prompt_probe"
    id_keys = ("c", "fade", "embedder", "embedder_revision")
    role = "combined"
    sources = ("split", "labels")
    needs = (Capability.SCORE,)

    def __post_init__(self) -> None:
        require_at_least(self, "method.", c=1e-9, fade=1e-9)
        if any(key.startswith("embedder") for key in self.search or ()):
            raise InputError("method.search can't vary the embedder. Sweep method.embedder instead.")

    def bind(self, given: Inputs) -> Self:
        if not self.encoder:
            return replace(self, embedder_revision=None, class_texts=())
        encoder, texts = given.pinned(self.encoder, "embedder"), given.dataset.class_texts(given.corpus.classes)
        return replace(self, embedder=encoder.name, embedder_revision=encoder.revision, class_texts=texts)

    def resolve_defaults(self, setup: Setup) -> Setup:
        if setup.dev_size is None:
            raise InputError("dev_size must be a number for this method.")
        return replace(with_optional_labels(setup), scoring="batch", shots=0, prompt=setup.prompt or "question")

    @property
    def encoder(self) -> LocalModel | None:
        return LocalModel(self.embedder, revision=self.embedder_revision, kind="encoder") if self.embedder else None

    def identity(self, setup: Setup) -> dict[str, Any]:
        keys = super().identity(setup)
        if self.encoder:
            pooling = pooling_of(self.encoder) if Path(self.encoder.name).is_absolute() else None
            keys |= {"embedder": self.encoder.identity()["name"], "pooling": pooling}
        return keys

    def traits(self, context: Context) -> Traits:
        helpers = [self.encoder] if self.encoder else []
        return replace(super().traits(context), helpers=helpers, shares="prompting", saves=self.save)

    def check(self, task: Task) -> None:
        if (model := task.model) and model.kind not in (None, "causal", "seq2seq"):
            raise Incompatible(
                f"method=prompt_probe needs a decoder or an encoder-decoder, and {model.name} is {KINDS[model.kind]}."
            )
        super().check(task)

    def work(self, task: Task) -> Iterator[Work]:
        dev = task.setup.dev_size or 0
        known = task.split.train[:dev] if task.size < dev else some_labelled(task)
        scores = prompting(task, rows := np.concatenate([known, task.test]))
        yield replace(scores, key=("states", scores.key), cached=VECTOR_BYTES)
        yield replace(scores, tokens=0, answers=0, prefix=0)  # which the same pass gives to other methods
        yield from (embedding(task, helper, rows) for helper in filter(None, [self.encoder]))

    def load(self, saved: Saved) -> Fitted:
        if WEIGHTS not in saved.files:
            return self.fit(saved.task())
        return FittedProbe(saved.context, self.encoder, load(saved.files[WEIGHTS]), state=saved.state)

    def fit(self, task: Task) -> Fitted:
        context, unlabelled = task.context, _unlabelled(task)
        gate = self._gate(task)
        known = _read(task.texts([*task.labelled, *unlabelled]), context, self.encoder, gate)
        start, labels = time.perf_counter(), task.corpus.labels[task.labelled]
        probe = {"bias": known.logprobs.mean(axis=0), "mean": known.states.mean(axis=0, dtype=float)}
        probe |= {} if gate is None else {"gate": gate}
        spread = known.states.std(axis=0, dtype=float)
        probe["scale"] = np.where(spread > 1e-6, spread, np.inf)
        prior = known.logprobs[: len(labels)] - probe["bias"]
        learnt = len(labels) / (len(labels) + self.fade)
        probe["weight"] = np.array([trust(prior, labels) * (1 - learnt)])
        inputs = features(known.states, probe["mean"], probe["scale"], known.embeddings)[: len(labels)]
        offsets, (texts, described) = probe["weight"] * prior, class_examples(self.class_texts)
        if texts and self.encoder:  # which get no prompt: they have an embedding, the mean state and no prior
            vectors = context.model_cache.embedder(self.encoder, context.setup.whole_texts).timed(texts, gate)[0]
            states = np.tile(probe["mean"], (len(texts), 1))
            inputs = np.vstack([inputs, features(states, probe["mean"], probe["scale"], vectors)])
            offsets, labels = np.pad(offsets, ((0, len(texts)), (0, 0))), np.concatenate([labels, described])
        # A weak model's states mislead a regression that has few labels, so the embedding leads at first.
        spreads = np.sqrt(np.repeat([learnt, 2 - learnt, 1], [known.states.shape[1], known.embeddings.shape[1], 1]))
        probe["head"] = spreads[:, None] * fit_residual(inputs * spreads, offsets, labels, self.c)
        account, prompter = trained_on(task, start, known.seconds.sum()), Prompter.of(context)
        account.examples["dev"], account.prompt = unlabelled, prompter.outline(())
        account.metrics |= {"prior_weight": float(probe["weight"][0]), "truncated_share": 0.0}
        account.metrics |= {"tokens": known.tokens.sum(), "prompts_computed": known.computed}
        account.runtime_info = prompter.backend.runtime_info
        state = prompt_state(prompter, (), probe["bias"])
        return FittedProbe(context, self.encoder, probe, state=state, account=account)

    def _gate(self, task: Task) -> Array | None:
        if not self.encoder or not task.size:
            return None
        (models := task.context.model_cache).switch_to(task.context.local)
        embedder = models.embedder(self.encoder, task.setup.whole_texts)
        return learn_gate(embedder, joined(task.texts(task.labelled)), task.corpus.labels[task.labelled])


def _read(texts: Sequence[Text], context: Context, encoder: LocalModel | None, gate: Array | None = None) -> Read:
    """Each text is cut to fit by itself, so that its state is the same whichever others a run reads."""
    prompter = Prompter.of(context)
    backend, before = prompter.backend, prompter.backend.computed
    assert isinstance(backend, LocalBackend)
    fitting = prompter.shortened((), texts) if context.setup.overflow == "truncate" else texts
    prompter.fit(lambda _: [((), fitting)], 0)
    prompts, words, states = [prompter.prompt((), text) for text in fitting], context.template.continuations, []
    with progress("Prompts", len(prompts)) as advance:
        for start in range(0, len(prompts), CHUNK):
            states.append(backend.states(prompts[start : start + CHUNK], words, prompter.form))
            advance(len(states[-1]))
    answers = backend.logprobs(prompts, words, prompter.form)
    vectors, seconds = np.zeros((len(texts), 0)), np.zeros(len(texts))
    if encoder:
        vectors, seconds = context.model_cache.embedder(encoder, context.setup.whole_texts).timed(joined(texts), gate)
    logprobs, computed = normalised(answers.values), backend.computed - before
    return Read(np.vstack(states), logprobs, vectors, answers.seconds + seconds, answers.tokens, computed)


def _unlabelled(task: Task) -> np.ndarray:
    """Training rows whose texts fill the labelled ones up to `dev_size`, for the means and deviations."""
    wanted = task.split.train[: task.setup.dev_size]
    return wanted[~np.isin(wanted, task.labelled)][: max(0, len(wanted) - task.size)]
