"""A classifier as the teacher of a student."""

from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from icl_bench.classifiers.classifier import Apply, Classifier
from icl_bench.classifiers.fast.shortcut import Outputs, Shortcut, completed, prove
from icl_bench.classifiers.fast.student import Student, Vocabulary
from icl_bench.classifiers.folders import ENCODER
from icl_bench.data.corpus import Text
from icl_bench.engine.cuts import counting_cuts
from icl_bench.engine.models.local_model import LocalModel
from icl_bench.engine.models.model_files import find_file
from icl_bench.methods.fitted import Predictions
from icl_bench.sweep.planning.spec import RunSpec
from icl_bench.terminal import say

LEAST_PROBABILITY = 1e-30
"""A student learns much from how unlikely the other classes are."""


class Unteachable(Exception):
    """A model's labels do not follow from its probabilities."""


class Answered(NamedTuple):
    texts: Sequence[Text]
    outputs: Outputs


def vocabulary_source(classifier: Classifier) -> tuple[str, str | None] | None:
    """The name and revision of the model whose tokens a student would read. None if there can be no student."""
    about = classifier.about
    source: tuple[str, str | None] | None = None
    if classifier.several or classifier.answer_columns or classifier.promise or len(about["classes"]) < 2:
        return None
    if about["library"] == ENCODER:
        source = str(classifier.folder), None
    elif "run" in about and isinstance(model := RunSpec.of(about["run"], Path()).model, LocalModel):
        source = model.name, model.revision
    return source if source and find_file(*source, "tokenizer.json") else None


@dataclass(frozen=True)
class Teacher:
    classifier: Classifier
    exact: Apply
    quick: Apply  # in a lower precision, or else `exact` itself
    review: bool = True  # whether a text's nearness is wanted

    @classmethod
    def of(
        cls,
        classifier: Classifier,
        precision: str,
        work: Path,
        sample: Callable[[], Sequence[Text]],
        review: bool,
        tell: Callable[[str], None] = say,
    ) -> "Teacher":
        """A lower `precision` is checked on the `sample`, unless the folder `work` has the result."""
        if precision == "float32" or classifier.about["library"] != ENCODER:
            return cls(classifier, classifier.apply, classifier.apply, review)
        from icl_bench.classifiers.fast.precision import in_precision

        assert classifier.folder
        ways = in_precision(classifier.folder, classifier.about, precision, work, sample, tell)
        return cls(classifier, *ways, review)

    @cached_property
    def vocabulary(self) -> Vocabulary:
        source = vocabulary_source(self.classifier)
        assert source
        return Vocabulary.of(*source)

    def outputs(self, texts: Sequence[Text], exactly: bool = False) -> Outputs:
        """A text that recurs is computed once."""
        places = {text: at for at, text in enumerate(dict.fromkeys(texts))}
        apply, different = self.exact if exactly else self.quick, list(places)
        with counting_cuts():
            found, near = self.classifier.with_nearness(apply, different) if self.review else (apply(different), None)
        if found.probs is None or np.isnan(found.probs).any() or (found.probs.argmax(axis=1) != found.labels).any():
            raise Unteachable
        logits = np.log(found.probs.clip(LEAST_PROBABILITY))
        outputs = Outputs(logits - logits.mean(axis=1, keepdims=True), np.zeros(len(logits)) if near is None else near)
        return outputs.at(np.array([places[text] for text in texts]))

    def student(self, lessons: Answered) -> Student:
        return Student.taught(self.vocabulary, lessons.texts, np.column_stack(lessons.outputs))

    def shortcut(
        self, student: Student, drawn: Answered, tolerance: float, population: int, known: Set[Text]
    ) -> Shortcut | None:
        """None if it can answer too few of the rows `drawn` from so many, which have the outputs of `quick`.

        It will not be asked the texts `known`.
        """
        own = Outputs.of(student(drawn.texts))
        free, behind = np.array([text not in known for text in drawn.texts]), drawn.outputs.labels
        tested = self.classifier.held_out if self.review else None
        proof = prove(own, drawn.outputs, behind, free, tolerance, population, tested)
        if proof and self.quick != self.exact:  # only now is float32 worth its time
            proof = prove(own, self.outputs(drawn.texts, exactly=True), behind, free, tolerance, population, tested)
        return proof and Shortcut(student, proof)

    def behind(self, shortcut: Shortcut | None, *answered: Answered) -> Apply:
        """It answers only the texts that the student leaves, and that it has not `answered` already."""
        known = {text: own for texts, outputs in answered for text, own in outputs.by_text(texts).items()}

        def apply(texts: Sequence[Text]) -> Predictions:
            given = (shortcut.answers(texts) if shortcut else {}) | {own: known[own] for own in texts if own in known}
            return completed(texts, given, self.quick, len(self.classifier.classes_))

        return apply
