"""Score against speed, and a fast student for the saved model."""

import math
import shutil
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from icl_bench.advice.clock import Clock, OutOfTime
from icl_bench.advice.contenders.trials import Trial
from icl_bench.advice.decision.verdict import pace
from icl_bench.classifiers.fast.choices import FAST, Outcome, keep, read_kept
from icl_bench.classifiers.fast.shortcut import LEAST_SHARE, SHORT_TOLERANCE, Outputs
from icl_bench.classifiers.fast.teacher import Answered, Teacher, Unteachable, vocabulary_source
from icl_bench.classifiers.folders import ENCODER
from icl_bench.classifiers.loading import SavedFolder
from icl_bench.data.corpus import Corpus, Text
from icl_bench.engine.cuts import counting_cuts
from icl_bench.files import drafting
from icl_bench.terminal import count
from icl_bench.written import Written

FEWEST_UNLABELLED, MOST_TESTED, MOST_LESSONS = 2000, 1500, 5000
"""Up to half of the rows with no label show how many a student may answer. The labelled ones are easier."""
LARGE_FILE = 1_000_000
"""The rows for which a student's share is estimated."""
STUDENT_SHARE = 0.2
"""Of the budget, which is kept for a student."""
PREPARING, INT8_TEXTS, INT8_COST = 8.0, 2000, 0.4
"""For the estimate: seconds, the texts' worth of float32 that int8 and its check take, and a text's share in int8."""


def speed_lines(trials: Sequence[Trial], shipped: Trial) -> Iterator[str]:
    """The saved model, and each contender that no other beats in both."""
    timed = [own for own in trials if own.status == "tested" and own.contender.side != "baseline"]
    best, kept = -math.inf, []
    for trial in sorted((own for own in timed if 0 < pace(own) < math.inf), key=pace):
        if trial is shipped or trial.result.score > best:
            kept.append(trial)
        best = max(best, trial.result.score)
    if kept:
        yield "Score against speed, on this machine:"
    for trial in kept:
        yield f"  {trial.title}: {100 * trial.result.score:.1f} at {_rate(pace(trial))}"


def student_seconds(corpus: Corpus, clock: Clock) -> float:
    """Those that the contenders leave to a student."""
    return STUDENT_SHARE * clock.budget * (len(corpus.unlabelled) >= FEWEST_UNLABELLED and not corpus.several)


def add_student(folder: Path, corpus: Corpus, seconds: float, clock: Clock, kept: float) -> list[str]:
    """To the model in `folder`, which takes `seconds` for a text, unless that would leave less than `kept`."""
    model = SavedFolder(folder)
    if len(corpus.unlabelled) < FEWEST_UNLABELLED or not vocabulary_source(model):
        return []
    if made := read_kept(Outcome, folder / FAST):
        return [made.account]
    lessons, drawn = _parts(corpus)
    texts: float = len(lessons) + len(drawn)
    texts = INT8_TEXTS + INT8_COST * texts if model.about["library"] == ENCODER else texts
    needed = PREPARING + np.nan_to_num(seconds) * texts
    minutes = math.ceil(max(needed / STUDENT_SHARE, 1.5 * clock.budget) / 60)
    no_time = [f"No time was left for a fast student. With --minutes {minutes} there should be."]
    if clock.left - kept < needed:
        return no_time
    clock.begin("Teaching a fast student")
    try:
        with clock.leaving(kept):
            return [teach(model, lessons, drawn, folder.parents[1]).account]
    except OutOfTime:
        return no_time
    except Unteachable:
        return []


def teach(model: SavedFolder, lessons: list[Text], drawn: list[Text], output_dir: Path) -> Outcome:
    """Writes the model's folder FAST. The student is tried on the rows `drawn` at random, and then learns those too.

    The first `lessons` check int8, so they should be rows that the model has not learnt a label for.
    """
    with drafting(model.folder / FAST) as draft, counting_cuts():
        teacher = Teacher.of(model, "auto", draft, lambda: lessons, review=True, tell=lambda _: None)
        taught, tried = (Answered(own, teacher.outputs(own)) for own in (lessons, drawn))
        estimate = replace(teacher, exact=teacher.quick)  # the proof is left to `predict`, on its own file
        if shortcut := estimate.shortcut(teacher.student(taught), tried, SHORT_TOLERANCE, LARGE_FILE, set()):
            start = time.perf_counter()
            teacher.behind(shortcut)(drawn)
            account = (
                f"With a fast student in front, which answers {shortcut.proof.share:.0%} of rows like your unlabelled "
                f"ones, the saved model does {_rate((time.perf_counter() - start) / len(drawn))}, and loses at most "
                f"{100 * SHORT_TOLERANCE:g} points of accuracy. On a large file, predict tests a student and uses it."
            )
            outputs = Outputs.of(np.vstack([np.column_stack(own.outputs) for own in (taught, tried)]))
            teacher.student(Answered([*lessons, *drawn], outputs)).save(draft)
        else:
            shutil.rmtree(draft)
            account = f"No fast student is saved: none can answer {LEAST_SHARE:.0%} of the rows as the model does."
        keep(outcome := Outcome(account), draft)
    Written(output_dir).add(model.folder / FAST)
    return outcome


def _parts(corpus: Corpus) -> tuple[list[Text], list[Text]]:
    """The student's lessons, and the rows that test it."""
    random = np.random.default_rng(0)
    rows = [corpus.unlabelled[row][0] for row in random.permutation(len(corpus.unlabelled))]
    tested = min(MOST_TESTED, len(rows) // 2)
    labelled = [corpus.texts[row] for row in random.permutation(np.flatnonzero(corpus.parts != "test"))]
    return list(dict.fromkeys([*rows[tested:], *labelled]))[:MOST_LESSONS], rows[:tested]


def _rate(seconds: float) -> str:
    rows = float(f"{1 / seconds:.2g}")
    return f"{count(int(rows), 'row') if rows >= 1 else f'{rows:g} rows'} a second"
