"""What a plan says of a dataset's classes: too many for a prompt, too rare to score, or matched to a list."""

import re
from collections.abc import Iterator

import numpy as np

from icl_bench.data.corpus import class_rows, classes_in
from icl_bench.data.dataset import Dataset
from icl_bench.data.spelling import some
from icl_bench.errors import Incompatible
from icl_bench.methods.asked_wordings import why_too_long
from icl_bench.methods.task import Task
from icl_bench.sweep.planning.spec import RunSpec

RARE = 5
"""A class with fewer rows than this can't expect one in a test of a fifth of the rows."""


def check_wordings(spec: RunSpec) -> Iterator[str]:
    """Leave out a run whose prompt can't list all classes, or warn of the wordings that its method will leave out."""
    asked = spec.traits.asked
    unfit = [(own, reason) for own in asked if (reason := why_too_long(own))]
    for own, reason in unfit:
        if not own.optional or len(unfit) == len(asked):
            raise Incompatible(
                f"{reason} Take a model with a longer context, the wording minimal, which lists no classes, or a "
                "method with no prompt, as linear_probe."
            )
    if spec.model and not (spec.setup.train_size or spec.setup.shots) and _are_bare_numbers(spec):
        words = spec.template.label_words
        raise Incompatible(
            f"The labels are bare numbers ({some(words)}), and a prompt with no examples can't tell a model what they "
            f"mean. Name them, as in dataset.words={{'{words[0]}':WORD,...}} or with class descriptions. For a scale, "
            "say what it measures, as in dataset.label_name='number of stars'."
        )
    for _, reason in unfit:
        yield f"Warning: {reason} method={spec.names['method']} leaves that wording out."


def _are_bare_numbers(spec: RunSpec) -> bool:
    """Whether all label words are numbers, and nothing in the wording was written about them."""
    dataset = spec.dataset
    told = (dataset.instruction, dataset.template, dataset.system, dataset.label_name, dataset.descriptions)
    numbers = all(re.fullmatch(r"[-+]?\d*[.,]?\d+", word) for word in spec.template.label_words)
    worded = dataset.styles or dataset.hypotheses or any(own.startswith("method.hypothesis") for own in spec.arguments)
    return numbers and not any(told) and not worded


def rare_classes(task: Task) -> Iterator[str]:
    """Sentences that name them, and say what they do to the score on the task's split."""
    corpus = task.corpus
    counts = class_rows(corpus.labels)
    if not len(rare := np.flatnonzero((counts > 0) & (counts < RARE))):
        return

    def named(classes: np.ndarray) -> str:
        return some([corpus.classes[at] for at in classes])

    tested = classes_in(labels := corpus.labels[task.split.test])
    yield f"Classes with fewer than {RARE} rows: {named(rare)}."
    if len(untested := np.setdiff1d(rare, tested)):
        yield f"Those with no test row can't be scored: {named(untested)}."
    if len(scored := np.intersect1d(rare, tested)):
        share = (labels[:, scored].any(axis=1) if corpus.several else np.isin(labels, scored)).mean()
        yield (
            f"The tested ones make up {100 * len(scored) / len(tested):.3g} of its 100 points, and "
            f"{share:.1%} of the test rows."
        )
    if len(untaught := np.setdiff1d(tested, classes_in(corpus.labels[task.split.train]))):
        most = 100 * (1 - len(untaught) / len(tested))
        yield f"No training row has {named(untaught)}, so a model that learns only from rows scores at most {most:.1f}."


def matched_words(dataset: Dataset, classes: tuple[str, ...]) -> Iterator[str]:
    """Which word of a list went to which label, as a file does not state its classes' order."""
    if dataset.sorts_classes and isinstance(dataset.words, tuple):
        pairs = [
            f"{classes[at]} is {word}" for at, word in zip(dataset.class_order(classes), dataset.words, strict=True)
        ]
        yield f"By dataset.words, {some(pairs, 12)}."
