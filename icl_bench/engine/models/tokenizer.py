"""Prompts and continuations as token ids."""

import json
import re
from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal, NamedTuple

from jinja2 import TemplateError

from icl_bench.engine.label_ends import Nesting, may_nest, nesting
from icl_bench.errors import ContextOverflow, InputError

# raw:  the tokenizer's own reading, in which "</s>" is a special token.
# text: every character is text, as users' data must be.
# chat: text, as the user's turn of the model's chat template.
# messages: a JSON list of turns, each with a role and its text.
Form = Literal["raw", "text", "chat", "messages"]
CHAT_FORMS = ("chat", "messages")

TEMPLATE_OPTIONS = {"date_string": "1 Jan 2025", "enable_thinking": False}
"""Today's date would change a prompt from day to day, and thinking would use up the answer's few tokens."""
TODAY = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")
THOUGHT_ENDINGS = {"<think>": "\n</think>\n\n", "<|start|>assistant": "<|channel|>final<|message|>"}
"""What follows a prompt that ends so, or a label would be scored as the model's first thought."""
TAIL = 4
"""Prompts that end in the same TAIL tokens share the tokens of a continuation that starts a new word."""


def as_messages(prompt: str, form: Form) -> list[dict[str, str]]:
    return json.loads(prompt) if form == "messages" else [{"role": "user", "content": prompt}]


class Request(NamedTuple):
    prompt: list[int]
    labels: list[list[int]]


class PromptTokenizer:
    """A tokenizer, with the limits of its model."""

    joins_labels = True
    """Whether a chat model's labels are tokenised after its prompt. Weights that were tuned without need False."""

    def __init__(self, tokenizer: Any, context: int | None, seq2seq: bool = False, reply_prefix: str = "") -> None:
        """`reply_prefix` is what a chat model writes before any answer, and labels are scored after it."""
        self.reply_prefix = reply_prefix
        self.tokenizer = tokenizer
        self.context = context
        self.seq2seq = seq2seq
        bare, full = self._bare(["a"])[0], tokenizer("a")["input_ids"]
        start = full.index(bare[0])
        self._opening: list[int] = full[:start]
        self._closing: list[int] = full[start + len(bare) :] if seq2seq else []

    @property
    def pad(self) -> int:
        return self.tokenizer.pad_token_id or 0

    def as_text(self, texts: Any, **options: Any) -> Any:
        """The tokenizer's own call, in which "[SEP]" in a user's text is text."""
        return self.tokenizer(texts, split_special_tokens=True, **options)

    def render(self, prompt: str, form: Form) -> str:
        """The text that the model sees."""
        return self._chat(as_messages(prompt, form)) if form in CHAT_FORMS else prompt

    def encode(self, prompts: Sequence[str], form: Form = "raw") -> list[list[int]]:
        """Each prompt tokenised whole, with the special tokens that the model expects."""
        if form in CHAT_FORMS:
            return [self._turns(as_messages(prompt, form)) for prompt in prompts]
        return [self._opening + ids + self._closing for ids in self._bare(prompts, literal=form == "text")]

    def unknown_share(self, texts: Sequence[str]) -> float:
        """The share of the texts of which the vocabulary can't spell most characters."""
        unknown, lost = self.tokenizer.unk_token_id, 0
        for text, ids in zip(texts, self._bare(texts, literal=True), strict=True):
            lost += unknown in ids and 2 * len("".join(self.decode(ids).split())) < len("".join(text.split()))
        return lost / len(texts)

    def decode(self, ids: list[int]) -> str:
        return self.tokenizer.decode(ids, skip_special_tokens=True)

    def requests(self, prompts: Sequence[str], continuations: Sequence[str], form: Form = "raw") -> list[Request]:
        """The tokens to condition on, and those to score."""
        if self.seq2seq or form in CHAT_FORMS:
            words = [text.strip() for text in continuations]
            labels = self._checked(
                continuations, self._bare(words, literal=True) if self.seq2seq else self._reply(words)
            )
            opening = self._reply_opening() if form in CHAT_FORMS else []
            requests = [Request(ids + opening, labels) for ids in self.encode(prompts, form)]
        else:
            requests = self._joined(prompts, continuations, form)
        for prompt, labels in requests:
            self.require_fit(len(prompt), max(map(len, labels)))
        return requests

    def nesting(self, prompt: str, continuations: Sequence[str], form: Form) -> Nesting:
        """Which of the labels begin with which, in their tokens after `prompt`."""
        return nesting(self.requests([prompt], continuations, form)[0].labels) if may_nest(continuations) else []

    def needed(self, prompt: int, answer: int) -> int:
        """Positions used by a prompt and an answer of these lengths. The answer's last token is never fed back."""
        return prompt if self.seq2seq else prompt + answer - 1

    def require_fit(self, prompt: int, answer: int) -> None:
        if self.context is not None and (needed := self.needed(prompt, answer)) > self.context:
            raise ContextOverflow(f"A prompt needs {needed} tokens, but the model's context holds {self.context}.")

    def _bare(self, texts: Sequence[str], literal: bool = False) -> list[list[int]]:
        if not texts:
            return []
        return self.tokenizer(
            list(texts),
            add_special_tokens=False,
            split_special_tokens=literal,
            return_attention_mask=False,
            verbose=False,
        )["input_ids"]

    def _chat(self, messages: list[dict[str, str]]) -> str:
        text = self._templated(messages)
        endings = (ending for opening, ending in THOUGHT_ENDINGS.items() if text.rstrip().endswith(opening))
        return text if self.reply_prefix else text + next(endings, "")

    def _templated(self, messages: list[dict[str, str]]) -> str:
        if not self.tokenizer.chat_template:
            raise InputError(f"{self.tokenizer.name_or_path} has no chat template. Pass model.chat=false.")
        template = TODAY.sub(
            lambda call: repr(datetime(2025, 1, 1).strftime(call[2])), self.tokenizer.get_chat_template()
        )
        try:
            return self.tokenizer.apply_chat_template(
                messages, add_generation_prompt=True, tokenize=False, chat_template=template, **TEMPLATE_OPTIONS
            )
        except TemplateError as error:  # as from a model that takes no system prompt
            raise InputError(
                f"The chat template of {self.tokenizer.name_or_path} refuses the prompt: {error}"
            ) from error

    def _reply(self, words: list[str]) -> list[list[int]]:
        """Alone, SentencePiece marks a word's start, as after "[/INST] ". After a line break it doesn't."""
        asked = self._chat(as_messages("a", "chat")) + self.reply_prefix
        if self.joins_labels and asked.endswith("\n") and not self._holds_special(words):
            before, *joint = self._bare([asked, *(asked + word for word in words)])
            if all(ids[: len(before)] == before for ids in joint):
                return [ids[len(before) :] for ids in joint]
        return self._bare(words, literal=True)

    def _reply_opening(self) -> list[int]:
        if not self.reply_prefix:
            return []
        asked = self._chat(as_messages("a", "chat"))
        before, after = self._bare([asked, asked + self.reply_prefix])
        return after[len(before) :]

    def _holds_special(self, texts: Sequence[str]) -> bool:
        return any(special in text for text in texts for special in self.tokenizer.all_special_tokens)

    def _turns(self, messages: list[dict[str, str]]) -> list[int]:
        texts = [message["content"] for message in messages]
        if not self._holds_special(texts):
            return self._bare([self._chat(messages)])[0]
        *frames, last = self._bare(self._chat([message | {"content": "\0"} for message in messages]).split("\0"))
        pairs = zip(frames, self._bare(texts, literal=True), strict=True)
        return [token for frame, ids in pairs for token in frame + ids] + last

    def _joined(self, prompts: Sequence[str], continuations: Sequence[str], form: Form) -> list[Request]:
        """A decoder reads prompt and label as one text, in which a space belongs to the word after it."""
        stems = [prompt.rstrip(" ") for prompt in prompts]
        known: dict[tuple[Any, ...], list[list[int]]] = {}
        requests = []
        for prompt, stem, ids in zip(prompts, stems, self.encode(stems, form), strict=True):
            gap = prompt[len(stem) :]
            local = all((gap + text).startswith(" ") for text in continuations)
            key = (gap, *(ids[-TAIL:] if local else ids))
            if key not in known:
                endings = [gap + text for text in continuations]
                known[key] = self._checked(continuations, self._after(stem, ids, endings, form))
            requests.append(Request(ids or [self._start()], known[key]))
        return requests

    def _after(self, stem: str, ids: list[int], endings: list[str], form: Form) -> list[list[int]]:
        """Each ending's tokens in the joint text or, where it merges with the prompt's last token, on their own."""
        labels = []
        for ending, joint in zip(endings, self.encode([stem + ending for ending in endings], form), strict=True):
            if joint[: len(ids)] == ids:
                labels.append(joint[len(ids) :])
            else:
                # After a line break SentencePiece adds no word-start mark, as it would to the bare ending.
                anchor, anchored, alone = self._bare(["\n", "\n" + ending, ending], literal=form != "raw")
                labels.append(anchored[len(anchor) :] if anchored[: len(anchor)] == anchor else alone)
        return labels

    def _start(self) -> int:
        for token in (self.tokenizer.bos_token_id, self.tokenizer.eos_token_id):
            if token is not None:
                return token
        raise InputError("An empty prompt can't be scored: the tokenizer has no start token.")

    def _checked(self, continuations: Sequence[str], labels: list[list[int]]) -> list[list[int]]:
        unknown = self.tokenizer.unk_token_id
        seen: dict[tuple[int, ...], str] = {}
        for text, ids in zip(continuations, labels, strict=True):
            if not text or not ids:
                raise InputError(f"The label {text!r} has no tokens to score.")
            if unknown in ids and self.tokenizer.unk_token not in text:
                raise InputError(f"The model's vocabulary can't spell the label {text!r}. Choose another word.")
            if (twin := seen.setdefault(tuple(ids), text)) != text:
                raise InputError(f"The labels {twin!r} and {text!r} are the same tokens to this model.")
        return labels
