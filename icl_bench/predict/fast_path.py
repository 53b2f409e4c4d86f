"""A student for one file. It is tested on random rows of that, and unless the file is short, taught on others."""

import json
from collections.abc import Callable, Sequence
from functools import partial
from io import BytesIO

import numpy as np

from icl_bench.classifiers.classifier import Apply, Classifier
from icl_bench.classifiers.fast.choices import FAST, STUDENT, Outcome, keep, read_kept
from icl_bench.classifiers.fast.shortcut import LEAST_SHARE, SHORT_TOLERANCE, TOLERANCE, Outputs, Proof, Shortcut
from icl_bench.classifiers.fast.student import Student
from icl_bench.classifiers.fast.teacher import Answered, Teacher, Unteachable, vocabulary_source
from icl_bench.data.corpus import Text
from icl_bench.files import write_atomically
from icl_bench.predict.blocks import Blocks
from icl_bench.promises import RISK
from icl_bench.terminal import count, progress, say

FEWEST_FOR_SAVED, FEWEST_TO_TEACH = 3000, 20_000
"""Different texts. With fewer, the lessons and the test would take most of the time that a student saves."""
LESSON_SHARE, FEWEST_LESSONS, MOST_LESSONS, LESSON_CHARACTERS = 0.1, 3000, 20_000, 6_000_000
TESTED_ROWS, TESTED_SHARE = 3000, 1 / 3
"""The most that test a student, and the most of the file's texts."""


def student_tolerance(classifier: Classifier, blocks: Blocks, points: float | None) -> float | None:
    """The share of the labels that may differ. None where there is to be no student."""
    saved = classifier.folder and (classifier.folder / FAST / STUDENT).exists()
    if blocks.total < (FEWEST_FOR_SAVED if saved else FEWEST_TO_TEACH) or not vocabulary_source(classifier):
        return None
    return points / 100 if points else SHORT_TOLERANCE if blocks.total < FEWEST_TO_TEACH else TOLERANCE


def with_student(classifier: Classifier, precision: str, blocks: Blocks, tolerance: float, review: bool) -> Apply:
    """Each step is kept with the blocks, so that a repeated command and every shard answer alike."""
    teacher_in = partial(Teacher.of, classifier, sample=partial(blocks.texts, "sample"), review=review)
    saved = classifier.folder / FAST if classifier.folder and blocks.total < FEWEST_TO_TEACH else None
    teacher = teacher_in("auto", saved) if saved else teacher_in(precision, blocks.folder)
    try:
        lessons = None if saved else _answered(teacher, blocks, "lessons", _lessons)
        drawn = _answered(teacher, blocks, "drawn", _rows)
    except Unteachable:
        _decided(blocks, lambda: Outcome(""))
        return teacher.quick

    def tested() -> Outcome:
        if not lessons:
            student, name = Student.read(saved or blocks.folder, teacher.vocabulary), "The model's fast student"
        else:
            (student := teacher.student(lessons)).save(blocks.folder)
            name = f"A fast student, taught by {count(len(lessons.texts), 'text')} of this file,"
        learnt = set(lessons.texts if lessons else ())
        return _outcome(name, teacher.shortcut(student, drawn, tolerance, sum(_filled(blocks)), learnt))

    known = list(filter(None, (lessons, drawn)))
    if proof := _decided(blocks, tested).proof:
        shortcut = Shortcut(Student.read(saved or blocks.folder, teacher.vocabulary), Proof(**proof))
        return teacher.behind(shortcut, *known)
    if lessons or teacher.quick == teacher.exact:
        return teacher.behind(None, *known)
    # The saved int8 graph was checked on other texts, and has now passed no test on these.
    return teacher.exact if precision == "float32" else teacher_in(precision, blocks.folder).quick


def _decided(blocks: Blocks, decide: Callable[[], Outcome]) -> Outcome:
    if (outcome := read_kept(Outcome, blocks.folder)) is None:
        keep(outcome := decide(), blocks.folder)
        if outcome.account:
            say(outcome.account)
    return outcome


def _outcome(name: str, shortcut: Shortcut | None) -> Outcome:
    if not shortcut:
        return Outcome(f"{name} is not used: it can't answer {LEAST_SHARE:.0%} of the texts as the model does.")
    proof = shortcut.proof
    return Outcome(
        f"{name} answers about {proof.share:.0%} of the texts. On {count(proof.rows, 'random row')}, "
        f"{count(proof.differing, 'label')} differed. Those rows keep the model's answers, and at least "
        f"{100 - 100 * proof.tolerance:g}% of all rows get its label, with {1 - RISK:.0%} probability. "
        "--no-student turns that off.",
        proof._asdict(),
    )


def _lessons(blocks: Blocks) -> list[Text]:
    """From all over the file, which may be sorted. Some are drawn by row, so that the commonest texts are there."""
    length, random = np.mean([sum(map(len, text)) for text in blocks.texts("sample")]), np.random.default_rng(0)
    size = int(min(np.clip(LESSON_SHARE * blocks.total, FEWEST_LESSONS, MOST_LESSONS), 4 + LESSON_CHARACTERS / length))
    numbers = random.choice(blocks.total, size - size // 4, replace=False)
    return _texts(blocks, np.union1d(numbers, _of_random_rows(blocks, size // 4, random)))


def _rows(blocks: Blocks) -> list[Text]:
    """The promise is about rows, and a text may fill many."""
    size = min(TESTED_ROWS, int(TESTED_SHARE * blocks.total))
    return _texts(blocks, _of_random_rows(blocks, size, np.random.default_rng(1)))


def _of_random_rows(blocks: Blocks, size: int, random: np.random.Generator) -> np.ndarray:
    """The texts' numbers of so many different rows."""
    parts = zip(blocks.numbers(), random.multivariate_hypergeometric(_filled(blocks), size), strict=True)
    return np.concatenate([random.choice(own[own >= 0], part, replace=False) for own, part in parts if part])


def _filled(blocks: Blocks) -> list[int]:
    """For each part of the rows, how many have a text."""
    return [int((own >= 0).sum()) for own in blocks.numbers()]


def _texts(blocks: Blocks, numbers: np.ndarray) -> list[Text]:
    found, starts = list[Text](), np.cumsum([0, *blocks.sizes])
    for block, own in enumerate(np.split(numbers := np.sort(numbers), np.searchsorted(numbers, starts[1:-1]))):
        texts = blocks.texts(block) if len(own) else []
        found += [texts[at] for at in (own - starts[block]).tolist()]
    return found


def _answered(teacher: Teacher, blocks: Blocks, name: str, draw: Callable[[Blocks], Sequence[Text]]) -> Answered:
    """In parts no larger than a block, which is what a kill can lose. No block computes these texts again."""
    if not (path := blocks.folder / "texts" / f"{name}.json").exists():
        say(f"Labelling a random sample, to {'teach' if draw is _lessons else 'test'} a fast student.")
        write_atomically(path, json.dumps(draw(blocks)))
    texts, size, parts = blocks.texts(name), max(blocks.sizes), []
    with progress("Sampling", len(texts)) as advance:
        for start in range(0, len(texts), size):
            if not (part := path.with_name(f"{name}-{start}.npy")).exists():
                np.save(content := BytesIO(), np.column_stack(teacher.outputs(texts[start : start + size])))
                write_atomically(part, content.getvalue())
            parts.append(np.load(part))
            advance(len(parts[-1]))
    return Answered(texts, Outputs.of(np.vstack(parts)))
