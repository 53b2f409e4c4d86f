"""Named wordings. Each holds an instruction, a template and label words together."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from icl_bench.data.spelling import normalise_text
from icl_bench.data.templates import Template, split_template

Style = str
"""A wording's name."""
Words = tuple[str, ...] | dict[str, str]

PAPERS = ("minimal", "instruction")
"""The wordings that a dataset's own `instruction` and `template` change."""
FRAMES = {
    "question": ("Text: ", "\nQuestion: What is the {label_name} of this text: {labels}?\nAnswer:"),
    "options": ("", "\n\nChoose the {label_name} of the text above.\nOPTIONS:\n{options}\nAnswer:"),
    "statement": ("Text: ", "\nGiven the choice of {labels}, the {label_name} of this text is"),
}
"""What stands before and after the text, in the wordings that are built from the label words."""
BUILT_IN = (*PAPERS, *FRAMES)


@dataclass(frozen=True, kw_only=True)
class Wording:
    """An entry of `dataset.styles`."""

    instruction: str | None = None
    template: str | None = None
    words: Words | None = None  # the label words
    system: str | None = None
    searched: bool = True  # whether `prompt_ensemble` and `best_prompt` take it unasked


def build_template(
    name: Style, wording: Wording, columns: Sequence[str], label_name: str, sentences: Mapping[str, str]
) -> Template:
    """What `wording` leaves unset comes from the built-in wording of that name, or else from `minimal`.

    `sentences` say what each label word means, in class order. A list in `wording.words` is the order in a prompt.
    """
    words, instruction = tuple(sentences), wording.instruction
    listed = [word.strip() for word in (words if isinstance(wording.words, dict) else wording.words or words)]
    if instruction is None and name == "instruction":
        instruction = f"Classify the text. Answer using one of these labels: {', '.join(listed)}."
    before, after = FRAMES.get(name, ("Text: ", "\nLabel:"))
    fields = [f"{normalise_text(column).capitalize()}: {{{column}}}" for column in columns]
    body = "\n".join(fields) if len(fields) > 1 else before + "{text}"
    pieces = split_template(wording.template or body, columns)
    if not wording.template:  # added now, so that no column is mistaken for one of its placeholders
        pieces = (*pieces[:-1], after)
    values = {} if name in PAPERS else _placeholders(listed, label_name)
    glossary = "\n".join(f"- {word}: {sentences[word]}" for word in listed if sentences[word])
    placed = "{descriptions}" in "".join([instruction or "", *map(str, pieces)])
    values |= {"descriptions": glossary} if glossary else {}
    opening = f"What each {label_name} means:\n{glossary}" if glossary and not placed and name != "minimal" else ""

    def filled(text: str) -> str:
        return re.sub(r"\{(\w+)\}", lambda found: values.get(found[1], found[0]), text)

    pieces = tuple(filled(piece) if isinstance(piece, str) else piece for piece in pieces)
    instruction = "\n\n".join(filter(None, [opening, filled(instruction or "")]))
    return Template(instruction, pieces, words, wording.system or "")


def _placeholders(words: Sequence[str], label_name: str) -> dict[str, str]:
    return {
        "label_name": label_name,
        "labels": f"{', '.join(words[:-1])} or {words[-1]}",
        "options": "\n".join(f"- {word}" for word in words),
        "numbered": " ".join(f"{number}) {word}" for number, word in enumerate(words, start=1)),
    }


def natural_order(classes: Sequence[str]) -> list[int]:
    """Their places, sorted as people count: -2, -1, 0.5, 2, 10, and P2 before P10."""
    names = list(map(normalise_text, classes))
    keys = [re.sub(r"\d+", lambda digits: digits[0].zfill(20), name) for name in names]
    order = sorted(range(len(names)), key=keys.__getitem__)
    values = {at: float(names[at].replace(",", ".")) for at in order if re.fullmatch(r"[-+]?\d*[.,]?\d+", names[at])}
    by_value = iter(sorted(values, key=values.__getitem__))
    return [next(by_value) if at in values else at for at in order]
