"""The test rows that two runs share, by their texts and their classes' names, and those on which they differ."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from icl_bench.analysis.run_sets import Match, Places
from icl_bench.data.corpus import text_key
from icl_bench.data.spelling import label_key, some
from icl_bench.errors import InputError
from icl_bench.sweep.planning.spec import Corpora
from icl_bench.sweep.prediction_table import keep_missing_texts
from icl_bench.terminal import count, say_once
from icl_bench.tracking.kept_texts import KeptTexts, Texts
from icl_bench.tracking.mistakes import answer_name
from icl_bench.tracking.record_types import Details
from icl_bench.tracking.records import Records
from icl_bench.tracking.runs import AXES, Run

COLUMNS = ["seed", "row_id", "text", "label", "a", "b", "right"]


class SharedRows:
    def __init__(self, output_dir: Path) -> None:
        self._output_dir, self._corpora = output_dir, Corpora()

    def places(self, ours: Run, theirs: Run) -> Places:
        """Where the shared rows stand in each run. A text with another label is another row."""
        mine, other = self._keys(ours), self._keys(theirs)
        shared = [key for key in mine if key in other]
        relabelled = {key[0] for key in mine.keys() - other.keys()} & {key[0] for key in other.keys() - mine.keys()}
        if not shared and relabelled:
            first, second = (some(self._read(run)[0]["classes"]) for run in (ours, theirs))
            raise InputError(
                f"The two sets' test rows have texts in common, but none with the same label. The first has the "
                f"classes {first}, and the second {second}. Name the classes alike in both."
            )
        if relabelled:
            say_once(f"Left out {count(len(relabelled), 'test text')} whose label differs between the two sets' files.")
        return np.array([mine[key] for key in shared], int), np.array([other[key] for key in shared], int)

    def differing(self, matches: Sequence[Match]) -> pd.DataFrame:
        """With a column for each axis on which the pairs lie apart."""
        axes = [key for key in (*AXES[:-1], "prompt") if len({own.ours.params.get(key) for own in matches}) > 1]
        rows = [
            [*map(own.ours.params.get, axes), own.ours.seed, *row] for own in matches for row in self._differing(own)
        ]
        return pd.DataFrame(rows, columns=[*axes, *COLUMNS])

    def _differing(self, match: Match) -> Iterator[list[Any]]:
        (ours, texts), (theirs, _) = self._read(match.ours), self._read(match.theirs)
        if texts is None:
            say_once(f"The rows of {match.ours.params['dataset']} come without texts, as its data can't be read.")
        for here, there in zip(*(own.tolist() for own in match.places), strict=True):
            answers = [(ours, ours["labels"][here]), (ours, ours["predicted"][0][here])]
            answers.append((theirs, theirs["predicted"][0][there]))
            label, a, b = (_answer_key(*own) for own in answers)
            if a != b:
                names = (answer_name(details["classes"], answer) for details, answer in answers)
                right = "a" if a == label else "b" if b == label else "neither"
                yield [ours["test"][here], texts and "\n".join(texts[here]), *names, right]

    def _keys(self, run: Run) -> dict[tuple[bytes, frozenset[str] | None, int], int]:
        """Each row's place, by its text, its label, and how many such rows came before it."""
        (details, texts), seen, places = self._read(run), Counter[Any](), {}
        if texts is None:
            raise InputError(
                f"These runs have different test rows, which only their texts can match, and the data of {run.name} "
                f"({run.params['dataset']}) has moved or changed. Put it back, or repeat that run's command on a copy."
            )
        for place, (text, label) in enumerate(zip(texts, details["labels"], strict=True)):
            row = text_key(tuple(text)), _answer_key(details, label)
            places[*row, seen[row]] = place
            seen[row] += 1
        return places

    def _read(self, run: Run) -> tuple[Details, Texts | None]:
        if not (record := Records(self._output_dir).read(run.id, details=True)):
            raise InputError(
                f"The rows of {run.name} are in its record, which {self._output_dir} lacks. Take it in with "
                "`icl-bench merge`."
            )
        keep_missing_texts([record], self._output_dir, self._corpora)
        return record["details"], KeptTexts(self._output_dir).of(record)


def _answer_key(details: Details, answer: Any) -> frozenset[str] | None:
    """The same under any numbering or spelling of the classes. None is an answer that is no label."""
    if isinstance(answer, list):
        return frozenset(map(label_key, compress(details["classes"], answer)))
    return frozenset([label_key(details["classes"][answer])]) if answer >= 0 else None
