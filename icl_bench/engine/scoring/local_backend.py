"""A local model behind its caches: a prompt is computed once, and weights load only when something is missing."""

import json
import time
from collections.abc import Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from icl_bench.engine.backend import CACHE_VERSION, Answers
from icl_bench.engine.label_ends import may_nest, with_ends
from icl_bench.engine.models.local_model import LABEL_VERSION, LocalModel
from icl_bench.engine.models.tokenizer import CHAT_FORMS, Form, PromptTokenizer, Request
from icl_bench.engine.scoring.cache import ReplyCache, ScoreCache
from icl_bench.engine.scoring.prefix_tree import shared_length
from icl_bench.files import digest, write_atomically
from icl_bench.terminal import say

if TYPE_CHECKING:
    from icl_bench.engine.scoring.reads import AnswerStates
    from icl_bench.engine.scoring.scorer import Scorer


class LocalBackend:
    """Given `weights`, it serves those, and then `cache` must be a folder that is theirs alone."""

    def __init__(self, spec: LocalModel, cache: Path, weights: Any = None) -> None:
        self.spec, self.computed = spec, 0
        self._cache, self._weights = cache, weights
        self._scores, self._states, self._replies = map(lru_cache(maxsize=1), (ScoreCache, ScoreCache, ReplyCache))

    @cached_property
    def tokens(self) -> PromptTokenizer:
        from icl_bench.engine.models.loading import load_tokenizer

        return load_tokenizer(self.spec)

    @property
    def weights(self) -> Any:
        """Frozen. Whoever trains takes a copy."""
        if self._weights is None:
            from icl_bench.engine.models.loading import load_weights

            say(f"Loading {self.spec.name} in {self.spec.dtype}.")
            self._weights = load_weights(self.spec)
        return self._weights

    @cached_property
    def scorer(self) -> "Scorer":
        from icl_bench.engine.scoring.scorer import Scorer

        return Scorer(self.weights, self.tokens, self.spec.batch_tokens)

    def logprobs(self, prompts: Sequence[str], continuations: Sequence[str], form: Form) -> Answers:
        rows = self._score_cache(continuations, form).fetch(
            prompts, lambda missing: self._score([prompts[row] for row in missing], continuations, form)
        )
        pairs = self.tokens.nesting(prompts[0], continuations, form) if len(prompts) and may_nest(continuations) else []
        return Answers(with_ends(rows[:, :-2], pairs), rows[:, -2], rows[:, -1])

    def text_logprobs(self, pairs: Sequence[tuple[str, str]]) -> Answers:
        """A decoder's log P(text | context), [pair, 1]. A pair is tokenised whole, and scored after its context."""

        def compute(missing: list[int]) -> np.ndarray:
            scorer, start, requests = self.scorer, time.perf_counter(), []
            contexts = self.tokens.encode([pairs[row][0] for row in missing], "text")
            wholes = self.tokens.encode(["".join(pairs[row]) for row in missing], "text")
            for row, context, whole in zip(missing, contexts, wholes, strict=True):
                given = max(1, shared_length(context, whole[:-1]))
                # A context's end can take other tokens before a text, as GPT-2's blank line does.
                while given + 1 < len(whole) and pairs[row][0].startswith(self.tokens.decode(whole[: given + 1])):
                    given += 1
                self.tokens.require_fit(given, len(whole) - given)
                requests.append(Request(whole[:given], [whole[given:]]))
            return self._with_costs(scorer.score(requests), start, list(map(len, wholes)))

        rows = self._score_cache(["\0text"], "text").fetch(list(map(json.dumps, pairs)), compute)
        return Answers(rows[:, :-2], rows[:, -2], rows[:, -1])

    def states(self, prompts: Sequence[str], continuations: Sequence[str], form: Form) -> np.ndarray:
        """[prompt, dimension]: the last hidden state before the answer. The same pass caches `logprobs`."""
        folder = self._folder("states", form)
        if not (width := folder / "width").exists():
            write_atomically(width, str(self.weights.get_output_embeddings().weight.shape[1]))

        def compute(missing: list[int]) -> np.ndarray:
            from icl_bench.engine.scoring.reads import AnswerStates

            asked = [prompts[row] for row in missing]
            scores = self._score(asked, continuations, form, states := AnswerStates())
            self._score_cache(continuations, form).fetch(asked, lambda new: scores[new])
            return states.total()

        return self._states(folder, int(width.read_text())).fetch(prompts, compute).astype(np.float32)

    def generate(self, prompts: Sequence[str], max_tokens: int, form: Form, choices: Sequence[str] = ()) -> Answers:
        cache = self._replies(self._folder("replies", max_tokens, form))
        if missing := cache.missing(prompts):
            scorer, start = self.scorer, time.perf_counter()
            encoded = self.tokens.encode(missing, form)
            answers = scorer.complete(encoded, max_tokens)
            seconds = (time.perf_counter() - start) / len(missing)
            cache.put(
                {
                    prompt: [self.tokens.decode(answer), seconds, len(ids) + len(answer), len(answer) >= max_tokens]
                    for prompt, ids, answer in zip(missing, encoded, answers, strict=True)
                }
            )
            self.computed += len(missing)
        entries = [cache.get(prompt) for prompt in prompts]
        return Answers.of_replies(entries, [all(entry[3:]) for entry in entries])

    def runtime_info(self) -> dict[str, Any]:
        """How the model ran, for the record."""
        if self._weights is None:
            return {"path": "cache"}
        from icl_bench.engine.models.loading import hardware

        scorer = vars(self).get("scorer")
        scoring = scorer and {"path": scorer.path, "reason": scorer.reason, "batch_tokens": scorer.budget.tokens}
        return hardware(self._weights) | (scoring or {})

    def _score_cache(self, continuations: Sequence[str], form: Form) -> ScoreCache:
        return self._scores(self._folder("scores", list(continuations), form), len(continuations) + 2)

    def _score(
        self, prompts: Sequence[str], continuations: Sequence[str], form: Form, states: "AnswerStates | None" = None
    ) -> np.ndarray:
        scorer, start = self.scorer, time.perf_counter()
        requests = self.tokens.requests(prompts, continuations, form)
        return self._with_costs(scorer.score(requests, states), start, [len(prompt) for prompt, _ in requests])

    def _with_costs(self, scores: np.ndarray, start: float, tokens: list[int]) -> np.ndarray:
        """[prompt, (each label's score, seconds, tokens)], of work that began at the time `start`."""
        self.computed += len(scores)
        return np.column_stack([scores, np.full(len(scores), (time.perf_counter() - start) / len(scores)), tokens])

    def _folder(self, kind: str, *request: Any) -> Path:
        identity = self.spec.identity() | (self.spec.chat_identity() if request[-1] in CHAT_FORMS else {})
        if kind != "scores":
            identity.pop(LABEL_VERSION, None)
        if kind == "scores" and self.spec.dtype in ("float16", "bfloat16"):  # 0.1.0 cached rounded ones
            identity["label_logits"] = "float32"
        return self._cache / f"{kind}-{digest([CACHE_VERSION, identity, *request])}"
