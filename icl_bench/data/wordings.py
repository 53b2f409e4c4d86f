"""Named wordings. Each holds an instruction, a template and label words together."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from icl_bench.data.spelling import normalise_text
from icl_bench.data.templates import QUESTION, Template, split_template
from icl_bench.errors import InputError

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
YES_OR_NO = {
    "question": ("Text: ", "\nQuestion: {question} Yes or no?\nAnswer:"),
    "options": ("", "\n\n{question}\nOPTIONS:\n- yes\n- no\nAnswer:"),
    "statement": ("Text: ", "\n{question} The answer, yes or no, is"),
}
"""The same with several labels a row, where each label has a question."""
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
    pieces = _pieces(wording, columns, *FRAMES.get(name, ("Text: ", "\nLabel:")))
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


def build_questions(
    name: Style, wording: Wording, columns: Sequence[str], label_name: str, sentences: Mapping[str, str]
) -> Template:
    """As `build_template`, for several labels a row. A template's `{question}` or `{label}` is each label's own."""
    pieces = _pieces(wording, columns, *YES_OR_NO.get(name, ("Text: ", "\nQuestion: {question}\nAnswer:")))
    after = 1 + max(at for at, piece in enumerate(pieces) if isinstance(piece, int))
    if not (found := re.search(r"\{(question|label)\}", end := "".join(map(str, pieces[after:])))):
        raise InputError(
            f"With several labels a row, a prompt asks about each in turn, so the template {wording.template!r} needs "
            "{label} or {question} after the text, as in 'Text: {text} Is it about {label}? Yes or no:'."
        )

    def asked(word: str, sentence: str) -> str:
        plain = f'Does the {label_name} "{word}" apply to this text' + (
            f" ({sentence.rstrip('.')})?" if sentence else "?"
        )
        values = {"label": word, "question": sentence[0].upper() + sentence[1:] if sentence.endswith("?") else plain}
        return re.sub(r"\{(question|label)\}", lambda own: values[own[1]], end[found.start() :])

    usual = "Answer each question about a text with yes or no." * (name == "instruction")
    instruction = usual if wording.instruction is None else wording.instruction
    questions = tuple(asked(word, sentence).removesuffix("\n") for word, sentence in sentences.items())
    own = (*pieces[:after], end[: found.start()], QUESTION, "\n" * end.endswith("\n"))
    return Template(instruction, own, tuple(sentences), wording.system or "", questions)


def _pieces(wording: Wording, columns: Sequence[str], before: str, after: str) -> tuple[str | int, ...]:
    """`after` is added last, so that no column is mistaken for one of its placeholders."""
    if wording.template:
        return split_template(wording.template, columns)
    fields = [f"{normalise_text(column).capitalize()}: {{{column}}}" for column in columns]
    return (*split_template("\n".join(fields) if len(fields) > 1 else before + "{text}", columns)[:-1], after)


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
