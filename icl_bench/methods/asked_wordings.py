"""The wordings in which a run asks its models, and what can be told of them before any model is loaded."""

from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from icl_bench.data.corpus import Corpus
from icl_bench.data.templates import Template
from icl_bench.engine.label_ends import may_nest, nesting
from icl_bench.engine.models.api_model import ApiModel
from icl_bench.engine.models.local_model import LocalModel
from icl_bench.engine.models.model_files import read_json
from icl_bench.engine.models.served_model import ServedModel
from icl_bench.engine.models.size import token_ids
from icl_bench.engine.models.types import Model
from icl_bench.methods.task import Setup, uses_chat
from icl_bench.methods.work import most_tokens, template_tokens

SMALLEST_CONTEXT = 256
"""Of any pretrained model. For a wording with fewer bytes than this, no config needs to be read."""
SPARE_TOKENS, SEARCHED_SHOTS = 64, 8
"""Allowed for a chat template and an answer, and for a method that chooses its own number of shots."""


class Asked(NamedTuple):
    """A wording, with the model that gets it, and a setup that names it and its scoring rule."""

    model: Model
    template: Template
    setup: Setup
    optional: bool = False  # whether the method goes on without it, if it does not fit


def scores_nested_labels(asked: Asked) -> bool:
    """Whether the tokens of one scored label begin another's. Without the tokenizer, their letters decide."""
    model, setup = asked.model, asked.setup
    if setup.scoring == "generate" or isinstance(model, ApiModel):  # which is asked about first tokens only
        return False
    return _nested(model, asked.template, uses_chat(model, setup) or model.kind == "seq2seq")


def may_cut_texts(asked: Asked, corpus: Corpus) -> bool:
    """Whether the prompt would overflow if all of its texts were as long as the longest."""
    model, setup = asked.model, asked.setup
    if setup.overflow != "truncate" or (context := _context(model)) is None:
        return False
    opening, frame, word = template_tokens(model, asked.template, len(corpus.texts[0]))
    texts = 1 + (SEARCHED_SHOTS if asked.optional else setup.shots or 0)
    return opening + texts * (most_tokens(model, corpus) + frame + word + 2) + SPARE_TOKENS > context


def why_too_long(asked: Asked) -> str | None:
    """The reason, if the wording overflows the model's context with no text in it."""
    if not (overflow := _overflow(asked.model, asked.template)):
        return None
    return (
        f"With {len(asked.template.label_words):,} classes, the wording {asked.setup.prompt} has {overflow[0]:,} "
        f"tokens or more before any text, and the context of {asked.model.name} holds {overflow[1]:,}."
    )


@lru_cache(maxsize=256)
def _nested(model: Model, template: Template, alone: bool) -> bool:
    if not may_nest(words := template.label_words if alone else template.continuations):
        return False
    tokens = token_ids(model, words) if isinstance(model, LocalModel) else None
    return bool(nesting(tokens or words))


@lru_cache(maxsize=256)
def _overflow(model: Model, template: Template) -> tuple[int, int] | None:
    """The wording's tokens and the context. Without the tokenizer its words are counted, so no fitting one fails."""
    text = template.prefix(()) + "".join(piece for piece in template.pieces if isinstance(piece, str))
    if len(text.encode()) < SMALLEST_CONTEXT or (context := _context(model)) is None or len(text.encode()) < context:
        return None
    tokens = token_ids(model, [text]) if isinstance(model, LocalModel) else None
    return (length, context) if (length := len(tokens[0] if tokens else text.split())) > context else None


def _context(model: Model) -> int | None:
    limits = [getattr(model, "context", None), model.server_context if isinstance(model, ServedModel) else None]
    if isinstance(model, LocalModel) and model.kind == "causal":
        with suppress(OSError):
            config = read_json(model.name, model.revision, "config.json")
            limits += map((config.get("text_config") or config).get, ("max_position_embeddings", "n_positions"))
    return min(filter(None, limits), default=None)
