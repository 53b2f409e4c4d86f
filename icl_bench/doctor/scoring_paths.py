"""The fast paths that read with the user's model, each against plain forward passes of transformers."""

import csv
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch

from icl_bench.data.file_dataset import SAMPLE
from icl_bench.doctor.comparison import compare, timed
from icl_bench.doctor.findings import Findings, Skipped
from icl_bench.engine.batching import input_device
from icl_bench.engine.embedding import embed, load_sentence_model
from icl_bench.engine.models.capabilities import Capability
from icl_bench.engine.models.hub_kernels import NO_HUB_KERNELS
from icl_bench.engine.models.loading import hardware, load_tokenizer, load_weights
from icl_bench.engine.models.local_model import LocalModel
from icl_bench.engine.models.size import ModelSize
from icl_bench.engine.models.tokenizer import Request
from icl_bench.engine.scoring.packing_check import PROBE, TOLERANCE, score_plain
from icl_bench.engine.scoring.padded import end_tokens, generate_greedily, score_padded
from icl_bench.engine.scoring.prefix_tree import shared_length
from icl_bench.engine.scoring.scorer import Scorer
from icl_bench.engine.training.classifier import Classifier, encode
from icl_bench.errors import BenchError

LABELS = [" negative", " positive", " not sure"]
SHOTS, ANSWER_TOKENS = 4, 4
TIMED, COMPARED = {"cpu": 64}, {"cpu": 4}
"""Prompts. Any other device times all the sample's texts, and compares 16."""


def check_model(findings: Findings, spec: LocalModel) -> float | None:
    """Returns the operations a second that the model reached, counted as the bill counts them."""
    paths = _Paths(spec)
    if not findings.check("model", paths.load):
        return None
    if spec.kind == "causal" and Capability.SCORE in spec.capabilities:
        findings.check("packed scoring", paths.packed_scoring)
        findings.check("padded scoring", paths.padded_scoring)
        findings.check("packed generation", paths.packed_generation)
    elif Capability.SCORE in spec.capabilities:
        findings.check("batched scoring", paths.scoring)
    elif spec.kind == "encoder":
        findings.check("batched prediction", paths.prediction)
        findings.check("batched embedding", paths.embedding)
    return paths.flops


class _Paths:
    def __init__(self, spec: LocalModel) -> None:
        self.spec = spec
        self.flops: float | None = None

    def load(self) -> str:
        self.tokens = load_tokenizer(self.spec)
        seconds, self.model = timed(partial(load_weights, self.spec))
        self.device = input_device(self.model)
        self.tolerance = TOLERANCE[torch.float16 if self.spec.dtype == "tf32" else getattr(torch, self.spec.dtype)]
        with SAMPLE.open(encoding="utf-8", newline="") as file:
            rows = list(csv.DictReader(file))
        self.texts = [row["text"] for row in rows[SHOTS:]][: TIMED.get(self.device.type)]
        shots = "".join(f"Review: {row['text']}\nSentiment: {row['label']}\n\n" for row in rows[:SHOTS])
        self.prompts = [f"{shots}Review: {text}\nSentiment:" for text in self.texts]
        self.compared = np.linspace(0, len(self.texts) - 1, COMPARED.get(self.device.type, 16), dtype=int)
        precision = " and ".join(filter(None, (self.spec.dtype, self.spec.quantization)))
        return f"{self.spec.name} loads in {seconds:.1f} s, in {precision}, on {hardware(self.model)['device']}"

    @cached_property
    def scorer(self) -> Scorer:
        return Scorer(self.model, self.tokens, self.spec.batch_tokens)

    @cached_property
    def requests(self) -> list[Request]:
        return self.tokens.requests(self.prompts, LABELS)

    @cached_property
    def plain(self) -> tuple[float, np.ndarray]:
        """The seconds for a prompt, and the scores of those that are compared."""
        score = _score_seq2seq if self.tokens.seq2seq else score_plain
        with torch.inference_mode():
            score(self.model, self.requests[:1])
            seconds, scores = timed(partial(score, self.model, [self.requests[at] for at in self.compared]))
        return seconds / len(scores), scores

    def scoring(self) -> str:
        """By whichever path runs take."""
        self.scorer.score(self.requests[:2])
        seconds, scores = timed(partial(self.scorer.score, self.requests))
        prompts = [prompt for prompt, _ in self.requests]
        shared = 0 if self.tokens.seq2seq else shared_length(min(prompts), max(prompts)) * (len(prompts) - 1)
        answers = 1 + sum(len(label) - 1 for label in self.requests[0].labels)
        fed_back = 0 if self.tokens.seq2seq else len(prompts) * (answers - 1)
        self._note_speed(sum(map(len, prompts)) - shared + fed_back, len(prompts) * answers, seconds)
        return self._against_plain(scores[self.compared], seconds / len(scores))

    def packed_scoring(self) -> str:
        found = self.scoring()
        if (reason := self.scorer.reason) and not reason.startswith(PROBE):
            raise Skipped(f"runs take padded batches: {reason}")
        if reason:
            raise BenchError(
                f"It failed its check at loading: {reason}. Runs take padded batches instead, which are "
                "slower, and agree with plain passes."
            )
        return found

    def padded_scoring(self) -> str:
        requests = [self.requests[at] for at in self.compared]
        seconds, scores = timed(partial(self.scorer.budget.run, partial(score_padded, self.model, requests)))
        return self._against_plain(scores, seconds / len(scores))

    def packed_generation(self) -> str:
        """Rounding can break a tie either way, so each token must be as likely as the plain pass's best."""
        if self.scorer.reason:
            raise Skipped("this model is not packed")
        prompts = self.tokens.encode(self.prompts)
        few, ends = [prompts[at] for at in self.compared], end_tokens(self.model, self.tokens)
        self.scorer.complete(prompts[:2], ANSWER_TOKENS)
        seconds, answers = timed(partial(self.scorer.complete, prompts, ANSWER_TOKENS))
        if any(len(answer) != ANSWER_TOKENS and not set(answer[-1:]) & set(ends) for answer in answers):
            raise BenchError("An answer stopped before its end. Do not trust this machine's results.")
        gaps = [gap for at in self.compared for gap in self._gaps(prompts[at], answers[at])]
        generate = partial(generate_greedily, self.model, self.tokens, few, ANSWER_TOKENS)
        theirs = timed(partial(self.scorer.budget.run, generate))[0] / len(few)
        rate = len(prompts) / seconds
        return f"{rate:,.1f} prompts/s; {compare('plain decoding', gaps, 0, self.tolerance, theirs * rate)}"

    def prediction(self) -> str:
        """An encoder with a random head, as fine-tuning tests it."""
        torch.manual_seed(0)
        model = Classifier(self.model, 2, 0, self.tokens.pad, 0, trainable=lambda frozen, _: frozen)
        rows, batch = encode(self.tokens, [(text,) for text in self.texts], 128), self.spec.batch_tokens
        model.logprobs(rows[:2], batch)
        seconds, found = timed(partial(model.logprobs, rows, batch))
        self._note_speed(sum(len(row.ids) for row in rows), 0, seconds)
        return self._against_single(found, seconds, lambda: [model.logprobs([rows[at]])[0] for at in self.compared])

    def embedding(self) -> str:
        """Against sentence-transformers as it comes, in float32."""
        from sentence_transformers import SentenceTransformer

        model = load_sentence_model(self.spec)
        options = {"dtype": torch.float32, **NO_HUB_KERNELS}
        plain = SentenceTransformer(
            self.spec.name, revision=self.spec.revision, device=str(model.device), model_kwargs=options
        )
        plain.max_seq_length = model.max_seq_length
        few = [self.texts[at] for at in self.compared]
        single = partial(plain.encode, few, batch_size=1, normalize_embeddings=True)
        embed(model, self.texts[:2]), single()
        seconds, found = timed(partial(embed, model, self.texts, self.spec.batch_tokens))
        return self._against_single(found, seconds, single)

    def _against_single(self, found: np.ndarray, seconds: float, single: Callable[[], Any]) -> str:
        rate, (theirs, expected) = len(found) / seconds, timed(single)
        speedup = rate * theirs / len(expected)
        agreed = compare("one text at a time", found[self.compared], expected, self.tolerance, speedup)
        return f"{rate:,.0f} texts/s; {agreed}"

    def _against_plain(self, scores: np.ndarray, seconds: float) -> str:
        theirs, expected = self.plain
        lengths = np.array([len(label) for label in self.requests[0].labels])
        agreed = compare("plain passes", scores / lengths, expected / lengths, self.tolerance, theirs / seconds)
        return f"{1 / seconds:,.1f} prompts/s; {agreed}"

    @torch.inference_mode()
    def _gaps(self, prompt: list[int], answer: list[int]) -> list[float]:
        ids = torch.tensor([prompt + answer[:-1]], device=self.device)
        logits = self.model(input_ids=ids, use_cache=False).logits[0, len(prompt) - 1 :].float().cpu()
        return (logits.amax(-1) - logits[range(len(answer)), answer]).tolist()

    def _note_speed(self, tokens: int, answers: int, seconds: float) -> None:
        if size := ModelSize.of(self.spec):
            self.flops = 2 * (tokens * size.per_token + answers * size.per_answer) / seconds


def _score_seq2seq(model: Any, requests: Sequence[Request]) -> np.ndarray:
    def score(prompt: list[int], label: list[int]) -> float:
        ids, labels = (torch.tensor([part], device=input_device(model)) for part in (prompt, label))
        logits = model(input_ids=ids, labels=labels, use_cache=False).logits[0].float().cpu()
        return logits.log_softmax(-1)[range(len(label)), label].sum().item()

    return np.array([[score(prompt, label) for label in labels] for prompt, labels in requests])
