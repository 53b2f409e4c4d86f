"""A student for one file: taught and tested on random samples of it or, for a shorter file, the model's own."""

import json
from collections.abc import Callable, Sequence
from functools import partial
from io import BytesIO

import numpy as np

from icl_bench.classifiers.classifier import Apply, Classifier
from icl_bench.classifiers.fast.choices import FAST, STUDENT, Outcome, keep, read_kept
from icl_bench.classifiers.fast.shortcut import LEAST_SHARE, TOLERANCE, Outputs, Shortcut
from icl_bench.classifiers.fast.teacher import Answered, Teacher, Unteachable, vocabulary_source
from icl_bench.data.corpus import Text
from icl_bench.files import write_atomically
from icl_bench.predict.blocks import Blocks
from icl_bench.promises import lowest_rate
from icl_bench.terminal import count, progress, say

FEWEST_FOR_SAVED, FEWEST_TO_TEACH = 2000, 20_000
"""Different texts. With fewer, the checks would take most of the time that a student saves."""
LESSON_SHARE, FEWEST_LESSONS, MOST_LESSONS, LESSON_CHARACTERS = 0.1, 3000, 20_000, 6_000_000
TESTED_ROWS, SPOT_ROWS, SPOT_RISK = 3000, 400, 0.2
"""Those of a proof, and of the check of a saved student, whose false alarms cost only time."""
OFF = "--no-student turns that off."


def student_suits(classifier: Classifier, blocks: Blocks) -> bool:
    saved = classifier.folder and (classifier.folder / FAST / STUDENT).exists()
    return blocks.total >= (FEWEST_FOR_SAVED if saved else FEWEST_TO_TEACH) and bool(vocabulary_source(classifier))


def with_student(classifier: Classifier, precision: str, blocks: Blocks, review: bool) -> Apply:
    """Each step is kept with the blocks, so that a repeated command and every shard answer alike."""
    teacher_in = partial(Teacher.of, classifier, sample=partial(blocks.texts, "sample"), review=review)
    if blocks.total < FEWEST_TO_TEACH:
        assert classifier.folder
        teacher = teacher_in("auto", classifier.folder / FAST)
        saved = Shortcut.read(classifier.folder / FAST, teacher.vocabulary)
        if _decided(blocks, lambda: _spot_checked(teacher, saved, blocks)).saved:
            return teacher.behind(saved)
        return teacher.exact if precision == "float32" else teacher_in(precision, blocks.folder).quick
    teacher = teacher_in(precision, blocks.folder)
    try:
        lessons, drawn = (_answered(teacher, blocks, *own) for own in (("lessons", _lessons), ("drawn", _rows)))
    except Unteachable:
        _decided(blocks, lambda: Outcome(""))
        return teacher.quick
    used = _decided(blocks, lambda: _taught(teacher, lessons, drawn, blocks)).moved
    return teacher.behind(Shortcut.read(blocks.folder, teacher.vocabulary) if used else None, lessons, drawn)


def _decided(blocks: Blocks, decide: Callable[[], Outcome]) -> Outcome:
    if (outcome := read_kept(Outcome, blocks.folder)) is None:
        keep(outcome := decide(), blocks.folder)
        if outcome.account:
            say(outcome.account)
    return outcome


def _taught(teacher: Teacher, lessons: Answered, drawn: Answered, blocks: Blocks) -> Outcome:
    taught = f"A fast student learnt from {count(len(lessons.texts), 'text')} of this file"
    if not (shortcut := teacher.shortcut(lessons, drawn, TOLERANCE)):
        return Outcome(f"{taught}, and is not used: it can't answer {LEAST_SHARE:.0%} of the rest as the model does.")
    shortcut.save(blocks.folder)
    proof = shortcut.proof
    return Outcome(
        f"{taught}, and answers about {proof.share:.0%} of the rest. On {count(proof.rows, 'random row')}, "
        f"{count(proof.differing, 'label')} differed, so of all rows, {proof.terms}. {OFF}",
        proof.moved,
    )


def _spot_checked(teacher: Teacher, saved: Shortcut, blocks: Blocks) -> Outcome:
    """Its proof is for rows like those that `advise` had. So few rows as these can refute it, and not renew it."""
    refused = "The model's fast student is not used, as this file is unlike the rows on which it was tested"
    if saved.less_sure_of(blocks.texts("sample")):
        return Outcome(f"{refused}: it is less sure of these.")
    texts, proof = _rows(blocks, SPOT_ROWS), saved.proof
    found = teacher.behind(saved)(texts).labels
    differing = int((found != teacher.outputs(texts, exactly=True).labels).sum())
    checked = f"{differing} of {count(len(texts), 'random row')} got another label"
    if lowest_rate(differing, len(texts), SPOT_RISK) > proof.tolerance:
        return Outcome(f"{refused}: {checked}.")
    return Outcome(
        f"The model's fast student answers about {proof.share:.0%} of the texts. Of rows like those that advise "
        f"had, {proof.terms}. Here, {checked}. {OFF}",
        proof.moved,
        saved=True,
    )


def _lessons(blocks: Blocks) -> list[Text]:
    """From all over the file, which may be sorted. Some are drawn by row, so that the commonest texts are there."""
    length, random = np.mean([sum(map(len, text)) for text in blocks.texts("sample")]), np.random.default_rng(0)
    size = int(min(np.clip(LESSON_SHARE * blocks.total, FEWEST_LESSONS, MOST_LESSONS), 4 + LESSON_CHARACTERS / length))
    numbers = random.choice(blocks.total, size - size // 4, replace=False)
    return _texts(blocks, np.union1d(numbers, _of_random_rows(blocks, size // 4, random)))


def _rows(blocks: Blocks, size: int | None = None) -> list[Text]:
    """The promise is about rows, and a text may fill many."""
    return _texts(blocks, _of_random_rows(blocks, size or TESTED_ROWS, np.random.default_rng(1)))


def _of_random_rows(blocks: Blocks, size: int, random: np.random.Generator) -> np.ndarray:
    """The texts' numbers of independent draws from the rows that have one."""
    filled = [int((own >= 0).sum()) for own in blocks.numbers()]
    parts = zip(blocks.numbers(), random.multinomial(size, np.divide(filled, sum(filled))), strict=True)
    return np.concatenate([random.choice(own[own >= 0], part) for own, part in parts if part])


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
