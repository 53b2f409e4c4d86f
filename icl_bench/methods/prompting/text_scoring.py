"""Prompts in which the model scores the text and not the label: the noisy channel's (Min et al. 2022), and ConE's.

Each is a pair: all that is given, and the text whose probability is asked for.
"""

from collections.abc import Sequence
from dataclasses import replace

from icl_bench.data.corpus import Text
from icl_bench.data.templates import Example, Template
from icl_bench.engine.models.capabilities import KINDS
from icl_bench.errors import Incompatible
from icl_bench.methods.task import Context

Pair = tuple[str, str]


def query_pair(template: Template, shots: Sequence[Example], text: Text) -> Pair:
    """The usual prompt, split where the query's text begins."""
    return _split(template, template.prefix(shots), text)


def channel_pairs(template: Template, shots: Sequence[Example], text: Text) -> list[Pair]:
    """One for each label. The template's last lines, which ask for the label, move in front of every text."""
    ending, line_break, cue = str(template.pieces[-1]).partition("\n")
    ending, cue = (ending, cue) if line_break else ("", ending)
    body = replace(template, pieces=(*template.pieces[:-1], ending))
    labels = [f"{cue}{answer}".lstrip() + "\n" for answer in template.continuations]
    prefix = template.prefix(()) + "".join(f"{labels[label]}{body.item(shot)}\n\n" for shot, label in shots)
    return [_split(body, prefix + label, text) for label in labels]


def require_text_scores(setting: str, context: Context) -> None:
    """Refuse a model that can't give the probability of a text. `setting` is what asks for it."""
    if (model := context.model) and model.kind not in (None, "causal"):
        raise Incompatible(
            f"{setting} takes the probability of a text, which needs a decoder that runs here, and {model.name} is "
            f"{KINDS[model.kind]}."
        )
    if context.chat:
        raise Incompatible(
            f"{setting} continues a text, and has no chat form. Pass prompt=minimal or model.chat=false."
        )


def _split(template: Template, prefix: str, text: Text) -> Pair:
    opening = str(template.pieces[0])
    return prefix + opening, template.item(text).removeprefix(opening)
