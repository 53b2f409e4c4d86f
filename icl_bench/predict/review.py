"""The rows of a file that need review, the promise for the others, and the sample to label where there is none."""

import json
import math
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np

from icl_bench.classifiers.classifier import Classifier
from icl_bench.classifiers.review import BOUND_RISK, MARKED, SURE, Clearance, Signs, Tested, advice_note
from icl_bench.data.formats.base import as_text
from icl_bench.data.live_sample import NONE
from icl_bench.data.spelling import normalise_text
from icl_bench.data.tables import Table
from icl_bench.data.writers.base import CannotHold, cell_text
from icl_bench.data.writing import new_columns, writer_for
from icl_bench.files import digest, file_hash, write_atomically
from icl_bench.predict.blocks import CONFIDENCE_STEPS, Blocks
from icl_bench.predict.streaming import Options
from icl_bench.promises import fewest_rows
from icl_bench.terminal import count

EXAMPLES, SHOWN = 5, 100
"""Of what is new, and the characters of each."""
FEWEST_DRAWN, MOST_DRAWN, ERRORS_ALLOWED = 200, 1000, 5
"""Within those limits, a sample has so many times the rows that could prove the target if all were right."""


@dataclass(frozen=True)
class Review:
    """Of a file's `table`, whose texts and answers are in `blocks`."""

    model: Classifier
    tested: Tested
    table: Table
    blocks: Blocks
    signs: Signs  # [text + 1], whose last is for no text
    options: Options
    sample: Tested | None = None  # labelled rows of the file, which the promise then rests on

    @classmethod
    def of(
        cls,
        model: Classifier,
        table: Table,
        blocks: Blocks,
        answers: np.ndarray,
        options: Options,
        sample: Tested | None,
    ) -> "Review | None":
        """None for a model that was never tested. `answers` are those of `blocks`."""
        if (tested := model.held_out) is None:
            return None
        labels, steps = answers.T
        sure = np.where(steps < 0, -np.inf, steps / CONFIDENCE_STEPS) if tested.right is not None else 1.0
        return cls(
            model, tested, table, blocks, Signs(np.where(labels < 0, -np.inf, sure), blocks.nearness()), options, sample
        )

    @cached_property
    def unlike(self) -> bool:
        """Whether no promise from the held-out rows covers the file."""
        return self.tested.unlike(self.signs)

    @cached_property
    def clearance(self) -> Clearance | None:
        target = self.options.target_accuracy
        return None if target is None else self.tested.clearance(target, self.signs, self.sample)

    @cached_property
    def marks(self) -> dict[str, np.ndarray]:
        """[text + 1], by the name of the column. With a target, `unfamiliar` tells one reason from the others."""
        knows, found = self.signs.nearness is not None, {}
        if knows or self.clearance:
            found["needs_review"] = self.tested.needs_review(self.signs, self.clearance)
        if knows and self.clearance:
            found["unfamiliar"] = self.tested.unfamiliar(self.signs)
        return found

    def with_marks(self, rows: Iterator[list[Any]]) -> Iterator[list[Any]]:
        """`rows` with their cells of `marks`."""
        if not self.marks:
            return rows
        table = np.column_stack(list(self.marks.values()))
        cells = (own for numbers in self.blocks.numbers() for own in table[numbers].tolist())
        return ([*row, *own] for row, own in zip(rows, cells, strict=True))

    def lines(self, output_dir: Path) -> Iterator[str]:
        """Writes the sample, where one is needed or asked for."""
        target, clearance = self.options.target_accuracy, self.clearance
        if self.signs.nearness is not None:
            marked = self._rows(self.tested.unfamiliar(self.signs))
            yield (
                f"Marked needs_review as unlike the texts that the model learnt from: {count(marked, 'row')} "
                f"({marked / self.blocks.rows:.0%}). Of rows like the labelled ones, about {MARKED:.0%} are."
            )
        if target is not None and clearance:
            yield from self._promise(f"an accuracy of {100 * target:g}%", clearance)
        elif self.marks and self.unlike:
            yield "These rows are not like those on which the model was tested, so its scores may not hold for them."
            yield from self._examples()
            yield "To find out which labels can be trusted, repeat the command with --target-accuracy 0.9."
        if self.options.draw or (clearance and clearance.withheld):
            yield from self._sample_lines(output_dir)

    def _promise(self, goal: str, clearance: Clearance) -> Iterator[str]:
        if clearance.withheld:
            yield f"The promise of {goal} is withheld, and every row needs review. {clearance.cause}"
            yield from self._examples()
        elif clearance.cause:
            yield (
                f"As {goal} cannot be promised, every row needs review. {clearance.cause} Lower the target, or label "
                "more rows: --draw N writes a random sample of these."
            )
        else:
            marked = self._rows(self.marks["needs_review"])
            yield (
                f"Review the {count(marked, 'row')} marked needs_review, among them all with a confidence below "
                f"{clearance.threshold:.3f}. The other {1 - marked / self.blocks.rows:.0%} have {goal} or more, "
                f"{SURE}, if they are like the {len((self.sample or self.tested).units):,} tested rows, as they seem."
            )

    def _rows(self, marks: np.ndarray) -> int:
        return sum(int(marks[numbers].sum()) for numbers in self.blocks.numbers())

    def _examples(self) -> Iterator[str]:
        """Spread over the least familiar texts, as the very least are often mere noise."""
        signs = self.signs.at(answered := np.flatnonzero(self.signs.confidence >= 0))
        scores = signs.confidence if signs.nearness is None else self.tested.familiarity(signs)
        lowest = answered[np.argsort(scores, kind="stable")[: max(EXAMPLES, int(MARKED * len(scores)))]]
        yield "Examples of what is new:"
        for line, _, picked in self._first_rows(lowest[:: len(lowest) // EXAMPLES or 1][:EXAMPLES].tolist()):
            text = " ".join(" ".join(picked[: len(self.model.columns)]).split())
            yield f"  line {line}: {text[:SHOWN]!r}"

    def _sample_lines(self, output_dir: Path) -> Iterator[str]:
        target, sheet = self.options.target_accuracy, self.model.sample_sheet
        wanted = ERRORS_ALLOWED * fewest_rows(1 - target, BOUND_RISK) if target else 0
        size = min(
            self.blocks.total,
            self.options.draw or int(np.clip(100 * math.ceil(wanted / 100), FEWEST_DRAWN, MOST_DRAWN)),
        )
        path = self._write_sample(size, output_dir)
        yield (
            f"To make a promise for this file, label the {count(size, 'random row')} in {path}. Type each class in the "
            f"column {sheet.headings[-1]!r}, and {sheet.none or NONE} for a row of no class."
        )
        options = ["--sample", str(path), *(() if sheet.none else ("--none", NONE))]
        if self.model.about.get("origin"):
            command = f"repeat your advise command with {shlex.join(options)}"
            with suppress(OSError, ValueError):
                assert self.model.folder
                words = json.loads(advice_note(self.model.folder).read_bytes())
                command = shlex.join(["icl-bench", "advise", *words, *options])
            yield f"Then train a model that learns from them and is tested on them, and predict with that:\n  {command}"
        yield f"To test this model on them as it is, repeat this command with {shlex.join(options[:2])}"

    def _write_sample(self, size: int, output_dir: Path) -> Path:
        """A larger one of the same file begins with the same rows. One that is there may hold labels, and stays."""
        table, headings, source = self.table, self.model.sample_sheet.headings, file_hash(self.table.path)
        stem = f"sample-{table.path.stem}-{digest([source, headings, table.places])[:6]}-{size}"
        if kept := [path for ending in (".csv", ".xlsx") if (path := output_dir / f"{stem}{ending}").exists()]:
            return kept[0]
        read = {place for at, place in enumerate(table.places) if at not in table.keys}
        taken = set(map(normalise_text, headings))
        others = [at for at, name in enumerate(table.header) if at not in read and normalise_text(name) not in taken]
        others = [] if table.headless else others
        header = [*(table.header[at] for at in others), *headings[:-1]]
        drawn = np.random.default_rng(int(digest(source), 16)).permutation(self.blocks.total)[:size].tolist()
        rows: list[tuple[int, list[Any]]] = [(0, [*new_columns([*header, *headings], ["line"], "_"), *header])]
        for number, (line, cells, picked) in enumerate(self._first_rows(drawn), start=1):
            own = [str(line), *(cell_text(cells[at]) for at in others), *picked]
            rows.append((number, own + [""] * (1 + len(header) - len(own))))
        sheet = Table(output_dir / f"{stem}.csv", rows[0][1], 0, [], lambda: iter(rows))
        try:
            (writer := writer_for(sheet, output_dir / f"{stem}{'.xlsx' if table.sheet else '.csv'}")).check()
        except CannotHold:
            writer = writer_for(sheet, output_dir / f"{stem}.csv")
        writer.write(content := BytesIO(), {headings[-1]: str}, ([None] for _ in drawn))
        write_atomically(writer.out, content.getvalue())
        return writer.out

    def _first_rows(self, texts: Sequence[int]) -> list[tuple[int, list[Any], list[str]]]:
        """For each of those texts, the line of its first row, all cells of that, and those that the model reads."""
        found, wanted = {}, set(texts)
        numbers = (number for own in self.blocks.numbers() for number in own.tolist())
        for (line, cells), number in zip(self.table.rows(), numbers, strict=False):
            if number in wanted:
                found[number] = line, cells, list(map(as_text, self.table.pick(line, cells)))
                wanted.remove(number)
                if not wanted:
                    break
        return [found[number] for number in texts]
