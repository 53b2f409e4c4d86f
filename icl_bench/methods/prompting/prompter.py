"""Asking a model about texts under given examples, within its context."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, islice
from operator import ne
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from icl_bench.data.corpus import Text
from icl_bench.data.replies import read_replies
from icl_bench.data.templates import Example, Template
from icl_bench.engine.backend import Answers, Backend
from icl_bench.engine.cuts import both_ends, note_cuts, splitter_of
from icl_bench.engine.models.tokenizer import Form, PromptTokenizer
from icl_bench.engine.scoring.local_backend import LocalBackend
from icl_bench.engine.windows import SPECIAL_TOKENS, Splitter
from icl_bench.errors import ContextOverflow, Incompatible, ServiceError
from icl_bench.methods.fitted import Predictions
from icl_bench.methods.prompting.calibration import CONTENT_FREE, Array, bias, for_listed, probabilities
from icl_bench.methods.prompting.spending import Spending
from icl_bench.methods.prompting.text_scoring import Pair, channel_pairs, query_pair
from icl_bench.methods.prompting.whole_replies import FRAME, LONGER, PAPER_TOKENS, TRIAL, finish, why_unreadable
from icl_bench.methods.task import Context, Setup
from icl_bench.terminal import count, progress, say

CHUNK = 512
"""Prompts that exist at once, and that a kill can lose."""
SHORTEST_TEXT = 20
"""Characters below which `overflow=truncate` gives up."""
UNREADABLE: "WeakKeyDictionary[Backend, dict[Any, str]]" = WeakKeyDictionary()
"""The trials that have failed, so that no further seed pays for one."""

T = TypeVar("T")
Shots = Sequence[Example]
Case = tuple[Shots, Sequence[Text]]
"""Examples, and the queries that follow them."""


@dataclass
class Prompter:
    backend: Backend
    template: Template
    setup: Setup
    form: Form
    max_tokens: int | None = None  # of a reply; None: as many as it needs
    limit: int | None = None  # characters kept of each text
    truncated: float = 0.0  # the share of texts that lose some
    tokens: float = 0.0  # of all prompts asked, cached or not
    computed: int = 0  # prompts that were in no cache
    spent: Spending = field(default_factory=Spending)
    name: str = "the model"
    chats: bool = False  # whether the model ends its reply by itself
    reply_tokens: int = 0  # that its replies are known to need

    @classmethod
    def of(cls, context: Context, backend: Backend | None = None, **options: Any) -> "Prompter":
        assert context.model is not None
        form: Form = "text"
        if context.chat:
            form = "messages" if context.template.system or context.setup.chat_turns else "chat"
        backend = backend or context.model_cache.backend(context.model, context.setup.seed_of("replies"))
        chats = context.chat or context.model.kind == "api"
        return cls(backend, context.template, context.setup, form, name=context.model.name, chats=chats, **options)

    def cut(self, text: Text, limit: int | None) -> Text:
        """With at most `limit` characters in each column."""
        if limit is None:
            return text
        return tuple(both_ends(column, limit) if self.setup.whole_texts else column[:limit] for column in text)

    def prompt(self, shots: Shots, text: Text) -> str:
        """Under `scoring=channel`, the first label's."""
        return self._written(*self._as_read(shots, text))

    def prompts(self, shots: Shots, text: Text) -> Iterable[str]:
        """All that it takes to label one text."""
        return [self.prompt(shots, text)]

    def outline(self, shots: Shots) -> str:
        """A prompt for people to read, with {text} where the query goes."""
        return self.readable(self.prompt(shots, self._blank("{text}")))

    def readable(self, prompt: str) -> str:
        if self.form != "messages":
            return prompt
        return "\n\n".join(f"[{turn['role']}]\n{turn['content']}" for turn in json.loads(prompt))

    def fit(self, cases: Callable[[int], Sequence[Case]], shots: int) -> int:
        """Apply `overflow` once for all prompts, and return the number of shots that stay.

        `cases(k)` gives the prompts with k shots. Only a tokenizer is loaded.
        """
        tokens, room = self.backend.tokens, self._room()
        if tokens is None or tokens.context is None or room is None:
            return shots
        if (longest := self._longest(cases(shots))) <= room:
            return shots
        if self.setup.overflow == "drop_shots":
            for fewer in range(shots - 1, -1, -1):
                if self._longest(cases(fewer)) <= room:
                    say(f"Using {fewer} of {shots} shots, to fit the context of {tokens.context} tokens.")
                    return fewer
        elif self.setup.overflow == "truncate" and self._truncate(cases(shots), room):
            return shots
        shorter = "fewer shots" if shots else "a shorter wording (prompt=minimal lists no classes)"
        advice = {
            "drop_shots": "A query is too long even alone: pass overflow=truncate.",
            "truncate": f"It is too long even with texts of {SHORTEST_TEXT} characters: use {shorter}.",
            "error": f"Use {shorter}, or pass {'overflow=drop_shots or ' * bool(shots)}overflow=truncate.",
        }[self.setup.overflow or "error"]
        raise ContextOverflow(
            f"With {count(shots, 'shot')} a prompt needs {longest + tokens.context - room} tokens, "
            f"but the model's context holds {tokens.context}. {advice}"
        )

    def shortened(self, shots: Shots, texts: Sequence[Text]) -> list[Text]:
        """`fitting`, with a note of the texts that the model reads only in part."""
        short = self.fitting(shots, texts)
        if (tokens := self.backend.tokens) and tokens.context:
            read = (tuple(self.cut(text, self.limit)) for text in short)
            note_cuts(self.name, tokens.context, texts, map(ne, read, map(tuple, texts)))
        return short

    def fitting(self, shots: Shots, texts: Sequence[Text]) -> list[Text]:
        """`texts`, with each that doesn't fit after `shots` cut until it does."""
        texts, room = list(texts), self._room()
        over = [] if room is None else np.flatnonzero(np.array(self._lengths([(shots, texts)])) > room).tolist()
        for index in over:
            text = texts[index]
            while any(texts[index]) and self._lengths([(shots, [texts[index]])])[0] > (room or 0):
                texts[index] = self.cut(text, int(0.9 * max(map(len, self.cut(texts[index], self.limit)))))
        return texts

    @contextmanager
    def direct(self) -> Iterator[None]:
        """Inside, prompts are those of `scoring=direct`, whatever the run's rule."""
        setup, self.setup = self.setup, replace(self.setup, scoring="direct")
        try:
            yield
        finally:
            self.setup = setup

    def label_scores(self, cases: Sequence[Case]) -> Array:
        """Log-probabilities, [query of any case, label]."""
        return self._ask(cases).values

    def query_scores(self, cases: Sequence[Case]) -> Array:
        """[query of any case]: the log-probability of the prompt's end, from where the query's text begins."""
        pairs = (query_pair(self.template, *self._as_read(shots, text)) for shots, own in cases for text in own)
        return self._in_chunks(self._ask_texts, pairs, sum(len(texts) for _, texts in cases)).values[:, 0]

    def scores(self, candidates: Sequence[Shots], texts: Sequence[Text]) -> tuple[Array, Array]:
        """Log-probabilities, [candidate, example, label], for `texts` and for the content-free inputs."""
        queries = [*map(self._blank, CONTENT_FREE), *texts]
        answers = self._ask([(shots, queries) for shots in candidates])
        values = answers.values.reshape(len(candidates), len(queries), -1)
        return values[:, len(CONTENT_FREE) :], values[:, : len(CONTENT_FREE)]

    def offset(self, cases: Sequence[Case], tested: bool = True) -> Array | None:
        """[label]: the bias that the scoring rule takes off. None where each case has its own, or there are no scores.

        Queries that are `tested` will be asked again, from the cache, and their tokens are counted then.
        """
        match self.setup.scoring:
            case "direct" | "channel":
                return np.zeros(len(self.template.label_words))
            case "pmi" | "contextual" if len(cases) == 1:
                return self._content_free_offsets(cases)[0]
            case "batch" | "auto":
                scores = self._calibration_scores(cases, tested)[None]
                return bias(self.setup.scoring, scores, scores)[0, 0]
        return None

    def try_out(self, cases: Sequence[Case]) -> None:
        """Ask a server about a few queries. Stop if its replies can't be read, and learn how long they are."""
        queries = [(shots, [text]) for shots, texts in cases for text in texts]
        if self.setup.scoring != "generate" or isinstance(self.backend, LocalBackend) or len(queries) <= TRIAL:
            return
        failed, whole = UNREADABLE.setdefault(self.backend, {}), self.setup.whole_replies
        if (key := (self.template, self.max_tokens, len(cases[0][0]), self.form, whole)) not in failed:
            before, prompts = self.backend.computed, self._prompts(queries[:: len(queries) // TRIAL][:TRIAL])
            replies, limits = self._generate(list(prompts))
            self.computed += self.backend.computed - before
            self.reply_tokens = int(np.sort(limits)[-TRIAL // 4])
            if not (cause := why_unreadable(replies, self.template.label_words, whole)):
                return
            failed[key] = f"Most of the first {TRIAL} replies of {self.name} {cause} No other row was sent."
        raise ServiceError(failed[key])

    def predict(self, cases: Sequence[Case], offset: Array | None) -> Predictions:
        """For each query of each case. Its metrics count all that this prompter has asked."""
        metrics = self._costs(answers := self._ask(cases))
        if self.setup.scoring == "generate":
            replies = answers.values.tolist()
            return Predictions(self._read(replies), None, metrics | self.totals(), replies=replies)
        offset = for_listed(self._offsets(cases, offset), answers.values, answers.partial)
        found = Predictions.of(probabilities(answers.values, offset), **metrics, **self.totals())
        if answers.partial is not None:
            found.labels[answers.partial.all(axis=1)] = -1
        return found

    def totals(self) -> dict[str, float]:
        return {"tokens": self.tokens, "tokens_computed": self.spent.computed, "prompts_computed": self.computed}

    def _written(self, shots: Shots, text: Text) -> str:
        if self.setup.scoring == "channel":
            return "".join(channel_pairs(self.template, shots, text)[0])
        if self.form == "messages":
            return json.dumps(self.template.messages(shots, text, bool(self.setup.chat_turns)))
        return self.template.prefix(shots) + self.template.item(text)

    def _costs(self, answers: Answers) -> dict[str, float]:
        metrics = {name: faults / len(answers.values) for name, faults in answers.faults.items()}
        return metrics | {
            "seconds_per_prediction": answers.seconds.mean(),
            "tokens_per_prediction": answers.tokens.mean(),
        }

    def _calibration_scores(self, cases: Sequence[Case], tested: bool) -> Array:
        asker = replace(self, spent=Spending()) if tested else self
        scores = asker.label_scores(cases)
        self.computed = asker.computed
        return scores

    def _offsets(self, cases: Sequence[Case], offset: Array | None) -> Array:
        if offset is None and self.setup.scoring in ("pmi", "contextual"):
            return np.repeat(self._content_free_offsets(cases), [len(texts) for _, texts in cases], axis=0)
        return np.zeros(1) if offset is None else offset

    def _as_read(self, shots: Shots, text: Text) -> tuple[Shots, Text]:
        if self.limit is None and self._speller is None:
            return shots, text

        def read(text: Text) -> Text:
            short = self.cut(text, self.limit)
            return tuple(map(self._speller.spelt, short)) if self._speller else short

        return [(read(shot), label) for shot, label in shots], read(text)

    @cached_property
    def _speller(self) -> Splitter | None:
        """For the symbols that a model which runs here has no token for, as T5 has none for emoji."""
        if not (self.setup.whole_texts and isinstance(self.backend, LocalBackend)):
            return None
        tokens = self.backend.tokens
        return replace(splitter_of(tokens.as_text, SPECIAL_TOKENS, tokens.tokenizer.unk_token_id), letters=False)

    def _read(self, replies: list[str]) -> np.ndarray:
        if not self.setup.whole_replies:
            return np.array(list(map(self.template.parse, replies)))
        if not self.chats:  # it may go on to an example of its own
            replies = [reply.lstrip().partition("\n\n")[0] for reply in replies]
        return read_replies(replies, self.template.label_words)

    def _reply_limits(self) -> list[int]:
        """The tokens that a reply may have, at the first try and at each further one."""
        tokens, whole = self.backend.tokens, self.setup.whole_replies
        label = max(map(len, self._label_tokens(tokens))) if tokens else 0
        if self.max_tokens or not whole:
            return [max(self.max_tokens or PAPER_TOKENS, label)]
        label = label or max(len(word.encode()) for word in self.template.label_words)  # a token has a byte or more
        longer = LONGER[: 1 if isinstance(self.backend, LocalBackend) else None] if self.chats else ()
        return [label + (FRAME if self.chats else 2), *longer]

    def _generate(self, prompts: list[str]) -> tuple[Answers, np.ndarray]:
        tokens, words, limits = self.backend.tokens, self.template.label_words, self._reply_limits()

        def ask(prompts: list[str], limit: int) -> Answers:
            if tokens and tokens.context and limit > limits[0]:
                room = tokens.context - max(map(len, tokens.encode(prompts, self.form)))
                limit = max(
                    limits[0], min(limit, 1 << room.bit_length() >> 1)
                )  # a power of two, as it is a cache's key
            return self.backend.generate(prompts, limit, self.form, words if self.setup.whole_replies else ())

        return finish(ask, prompts, [limit for limit in limits[:-1] if limit >= self.reply_tokens] + limits[-1:], words)

    def _content_free_offsets(self, cases: Sequence[Case]) -> Array:
        """[case, label]"""
        free = self.scores([shots for shots, _ in cases], [])[1]
        return bias(str(self.setup.scoring), free, free)[:, 0]

    def _room(self) -> int | None:
        """Tokens that the context leaves for a prompt. Also refuses label words that the model can't give."""
        if (tokens := self.backend.tokens) is None:
            return None
        generates = self.setup.scoring == "generate"
        answer = self._reply_limits()[0] if generates else max(map(len, self._label_tokens(tokens)))
        return None if tokens.context is None else tokens.context - tokens.needed(0, answer)

    def _label_tokens(self, tokens: PromptTokenizer) -> list[list[int]]:
        with self.direct():
            return tokens.requests([self.prompt((), self._blank(""))], self.template.continuations, self.form)[0].labels

    @property
    def _decoder(self) -> PromptTokenizer | None:
        """The tokenizer of a decoder that runs here."""
        local = isinstance(self.backend, LocalBackend) and self.backend.spec.kind != "seq2seq"
        return self.backend.tokens if local else None

    def _blank(self, filler: str) -> Text:
        return (filler,) * (1 + max(piece for piece in self.template.pieces if isinstance(piece, int)))

    def _prompts(self, cases: Iterable[Case]) -> Iterator[str]:
        return (prompt for shots, texts in cases for text in texts for prompt in self.prompts(shots, text))

    def _ask(self, cases: Sequence[Case]) -> Answers:
        total, labels = sum(len(texts) for _, texts in cases), len(self.template.label_words)
        if self.setup.scoring != "channel":
            return self._in_chunks(self._ask_labels, self._prompts(cases), total)
        each = (channel_pairs(self.template, *self._as_read(shots, text)) for shots, own in cases for text in own)
        found = self._in_chunks(self._ask_texts, chain.from_iterable(each), total * labels)
        values, seconds, tokens = (part.reshape(total, labels) for part in (found.values, found.seconds, found.tokens))
        return Answers(values, seconds.sum(axis=1), tokens.sum(axis=1))

    def _ask_labels(self, prompts: list[str]) -> Answers:
        if self.setup.scoring == "generate":
            answers, fed = self._generate(prompts)[0], self._reply_limits()[0] - 1
        else:
            answers = self.backend.logprobs(prompts, self.template.continuations, self.form)
            labels = self._label_tokens(self._decoder) if self._decoder else []
            fed = len({tuple(label[:end]) for label in labels for end in range(1, len(label))})
        self.spent.add(prompts, answers, self.form, self._decoder, fed)
        return answers

    def _ask_texts(self, pairs: list[Pair]) -> Answers:
        if not (isinstance(self.backend, LocalBackend) and self._decoder and self.form == "text"):
            raise Incompatible("The probability of a text needs a decoder that runs here, and no chat template.")
        answers = self.backend.text_logprobs(pairs)
        self.spent.add(list(map("".join, pairs)), answers, self.form, self._decoder, -1)
        return answers

    def _in_chunks(self, ask: Callable[[list[T]], Answers], prompts: Iterator[T], total: int) -> Answers:
        parts, before = [], self.backend.computed
        with progress("Prompts", total) as advance:
            for chunk in _chunks(prompts):
                parts.append(ask(chunk))
                advance(len(chunk))
        columns = zip(*((part.values, part.seconds, part.tokens) for part in parts), strict=True)
        values, seconds, tokens = map(np.concatenate, columns)
        faults = {name: sum(part.faults[name] for part in parts) for name in parts[0].faults}
        self.tokens += float(tokens.sum())
        self.computed += self.backend.computed - before
        partial = [part.partial for part in parts if part.partial is not None]
        return Answers(values, seconds, tokens, faults, np.concatenate(partial) if partial else None)

    def _lengths(self, cases: Iterable[Case]) -> list[int]:
        tokens = self.backend.tokens
        assert tokens is not None
        prompts = (self.prompt(shots, text) for shots, texts in cases for text in texts)
        return [len(ids) for chunk in _chunks(prompts) for ids in tokens.encode(chunk, self.form)]

    def _longest(self, cases: Sequence[Case]) -> int:
        """Tokens in the longest prompt. Of queries that many cases share, only the longest few are tried in each."""
        worst: dict[int, Sequence[Text]] = {}
        for _, texts in cases:
            if id(texts) not in worst:
                order = np.argsort(self._lengths([((), texts)]))[-3:] if len(texts) > 3 else range(len(texts))
                worst[id(texts)] = [texts[index] for index in order]
        return max(self._lengths((shots, worst[id(texts)]) for shots, texts in cases))

    def _truncate(self, cases: Sequence[Case], room: int) -> bool:
        """Find the most characters that every text can keep."""
        texts = {text for shots, queries in cases for text in (*(text for text, _ in shots), *queries)}
        lengths = np.array([max(map(len, text)) for text in texts])
        fits, too_long = SHORTEST_TEXT - 1, self.limit or int(lengths.max())
        while too_long - fits > 1:
            self.limit = (fits + too_long) // 2
            fits, too_long = (self.limit, too_long) if self._longest(cases) <= room else (fits, self.limit)
        if fits < SHORTEST_TEXT:
            return False
        self.limit, self.truncated = fits, float((lengths > fits).mean())
        lost = "middle" if self.setup.whole_texts else "end"
        say(f"Cutting texts to {fits} characters, to fit the context: {self.truncated:.1%} of them lose their {lost}.")
        return True


def _chunks(prompts: Iterator[T]) -> Iterator[list[T]]:
    while chunk := list(islice(prompts, CHUNK)):
        yield chunk
