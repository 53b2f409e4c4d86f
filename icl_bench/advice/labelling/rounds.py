"""The labelling loop: the rows that were proposed in each round, the labels that came back, and which may be tested.

The rows that teach most are no random sample, so a score on them would be biased. A round therefore also takes the
next texts in one fixed random order, that of their keys, and only those are tested.
"""

import json
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np

from icl_bench.advice.contenders.sweep_design import FEWEST_ROWS
from icl_bench.advice.labelling.label_sheets import Sheets, Typed, as_classes, as_label
from icl_bench.advice.labelling.unlabelled import Unlabelled
from icl_bench.data.descriptions import Description
from icl_bench.data.file_dataset import FileDataset
from icl_bench.data.spelling import label_key, normalise_text
from icl_bench.errors import InputError
from icl_bench.files import write_atomically
from icl_bench.terminal import count
from icl_bench.written import numbered_names

SHEET, SUGGESTED, LEDGER = "to-label", "suggested", "rounds.json"
FEWEST_TESTED, ENOUGH_TESTED = 15, 300
"""Rows that may be tested: with fewer than the first nothing is, and from the second on no more are drawn."""
RANDOM_SHARE = 0.5


@dataclass(frozen=True)
class Round:
    columns: list[str]  # of the texts, and then of the label
    keys: dict[str, str]  # of the texts that it proposed, by their lines at the time
    random: list[str]  # the keys of those that were drawn at random


@dataclass
class Labelling:
    """A file's rows, with what has been typed into the `to-label` and `suggested` files of an output folder."""

    dataset: FileDataset
    output_dir: Path
    rows: Unlabelled  # that still have no label
    rounds: dict[str, Round] = field(default_factory=dict)  # of this file, by the stem of their sheets, oldest first
    added: dict[str, str] = field(default_factory=dict)  # the labels that the file itself lacks, by key
    notes: list[str] = field(default_factory=list)
    volunteered: set[str] = field(default_factory=set)  # those keys of `added` that were typed only among the guesses
    enough_tested: float = ENOUGH_TESTED  # more, while a promise lacks rows

    @classmethod
    def read(cls, dataset: FileDataset, declared: Sequence[Description], output_dir: Path) -> "Labelling":
        """With `declared` classes, the label column need not be there yet. Nor need `label` be, with stored answers."""
        try:
            rows = Unlabelled.read(dataset)
        except InputError as error:
            rows = Unlabelled.read(dataset, label_column=False)  # which meets any other fault again
            optional = declared or (dataset.answer and dataset.label == "label")
            if not optional or f"no column {dataset.label!r}" not in str(error):
                hint = " If it has no labels yet, name the classes with --classes."
                raise InputError(f"{error}{hint * ('no column' in str(error))}") from error
        found = cls(dataset, output_dir, rows)
        if not rows.has_label_column:
            found.notes.append(f"{rows.table.path.name} has no column {dataset.label!r}, so it has no labels itself.")
        found._read_sheets(declared)
        return found

    @property
    def classes(self) -> list[str]:
        """That rows have."""
        return list({label_key(label): label for label in self.rows.names}.values())

    @property
    def how_to_type(self) -> list[str]:
        """Where a sheet does not show it."""
        if len(self.dataset.label_columns) > 1:
            return ["Put 1 under each label that a row has. For a row that has none, put 0 under any."]
        return ["Type all of a row's labels, as a; b. For a row that has none, type none."] * bool(self.rows.splitting)

    @property
    def chosen(self) -> set[str]:
        """The labelled texts that must not be tested. One that the random order has reached since may be."""
        if self.dataset.test_path or not self.rows.texts:
            return set()
        known, rounds = self.rows.known.keys(), self.rounds.values()
        drawn = [answered for one in rounds if (answered := self._answered(one.random))]
        proposed = known & {*self.added, *(key for one in rounds for key in one.keys.values())}
        reached = max(drawn[-1]) if drawn else ""
        return {key for key in proposed.difference(*drawn) if key > reached}

    @property
    def tested(self) -> float:
        """How many rows may be."""
        return math.inf if self.dataset.test_path else self.rows.labelled - len(self.chosen)

    @property
    def too_few(self) -> bool:
        """To compare methods on."""
        return self.rows.labelled < FEWEST_ROWS or self.tested < FEWEST_TESTED or len(self.classes) < 2

    @property
    def drawn_share(self) -> float:
        """Of the next round's rows, those that are drawn at random."""
        return RANDOM_SHARE if self.tested < self.enough_tested else 0.0

    def amendments(self) -> dict[str, object] | None:
        """For `AmendedFile`, unless the file is right as it is."""
        if not (chosen := self.chosen) and not self.added:
            return None
        labels = dict(sorted(self.added.items()))
        return {"labels": labels, "chosen": sorted(chosen), "has_label_column": self.rows.has_label_column}

    def last_round(self) -> set[str]:
        """The ids of the rows that it labelled."""
        rounds = [list(self.added), *(list(one.keys.values()) for one in self.rounds.values())]
        answered = next(filter(None, (self.rows.known.keys() & keys for keys in reversed(rounds))), set())
        return {f"train:{self.rows.known[key][0]}" for key in answered}

    def pool(self, batch: int) -> np.ndarray:
        """The rows to choose from. Those that were left blank beside others with a label are not proposed again."""
        begun = (one.keys.values() for one in self.rounds.values() if self._answered(one.keys.values()))
        return self.rows.pool(batch, {key for keys in begun for key in keys})

    def propose(self, batch: int, choose: Callable[[np.ndarray, int], np.ndarray]) -> tuple[Path, int]:
        """The sheet to fill in and its number of rows. `choose` gives that many of the rows that teach most.

        A sheet that is still blank stands, as someone may be filling it in.
        """
        size = min(batch, len(pool := self.pool(batch)))
        for path in self._sheets():
            blank = self.rounds.get(path.stem)
            if blank and len(blank.keys) == size and self._is_blank(blank):
                return path, size
        wanted = max(math.ceil(self.drawn_share * size), FEWEST_TESTED - self.tested)
        drawn = size if size == len(pool) else int(min(size, wanted))
        picked = choose(pool[drawn:], size - drawn).tolist() if drawn < size else []
        rows = sorted([*pool[:drawn].tolist(), *picked], key=self.rows.keys.__getitem__)

        ledger = self._ledger()
        taken = {*ledger, *(path.stem for path in self._sheets())}
        stem = next(name for name in numbered_names(SHEET) if name not in taken)
        keys = {str(self.rows.lines[row]): self.rows.keys[row] for row in rows}
        ledger[stem] = self.rounds[stem] = Round(self._columns, keys, [self.rows.keys[row] for row in pool[:drawn]])
        write_atomically(self.output_dir / LEDGER, json.dumps({name: asdict(one) for name, one in ledger.items()}))
        return self.sheets.write(self.output_dir / stem, rows), size

    @property
    def sheets(self) -> Sheets:
        return Sheets(self.rows, len(self.dataset.columns), self.dataset.label)

    @property
    def _columns(self) -> list[str]:
        return [normalise_text(name) for name in (*self.dataset.columns, *self.dataset.label_columns)]

    def _sheets(self, name: str = SHEET) -> list[Path]:
        """With any copy that was saved under a longer name or in another format."""
        found = (path for path in sorted(self.output_dir.glob(f"{name}*")) if path.is_file())
        return [path for path in found if not path.samefile(self.rows.table.path)]

    def _ledger(self) -> dict[str, Round]:
        if not (path := self.output_dir / LEDGER).exists():
            return {}
        try:
            return {stem: Round(**one) for stem, one in json.loads(path.read_bytes()).items()}
        except (ValueError, TypeError, AttributeError) as error:
            raise InputError(
                f"{path} is damaged. Delete it: the labels in the {SHEET} files are then trained on, but not tested."
            ) from error

    def _answered(self, keys: Iterable[str]) -> set[str]:
        """Those of a sheet's texts. People correct the guesses that are wrong, which is no answer to a random draw."""
        return (self.rows.known.keys() & keys) - self.volunteered

    def _is_blank(self, one: Round) -> bool:
        return bool(left := set(one.keys.values()) - self.volunteered) and left <= self.rows.firsts.keys()

    def _has(self, key: str) -> bool:
        return key in self.rows.known or key in self.rows.firsts

    def _read_sheets(self, declared: Sequence[Description]) -> None:
        ledger, typed = self._ledger(), []
        for stem, one in ledger.items():
            if one.columns == self._columns and 2 * sum(map(self._has, one.keys.values())) > len(one.keys):
                self.rounds[stem] = one
        for path in self._sheets():
            if path.stem in ledger and path.stem not in self.rounds:
                self.notes.append(f"{path.name} is not read: it was made for other rows or other columns.")
            else:
                typed += self._read_sheet(path)
        among_guesses = [one for path in self._sheets(SUGGESTED) for one in self._read_sheet(path)]
        self.volunteered = {one.key for one in among_guesses} - {one.key for one in typed} - self.rows.known.keys()
        typed += among_guesses
        classes = {label_key(entry["name"]): entry["label"] for entry in declared if entry["name"]}
        classes |= {label_key(label): label for label in [*(entry["label"] for entry in declared), *self.classes]}
        known, closed = self.rows.known, len(declared) > 1 or (self.rows.labelled >= FEWEST_ROWS and len(classes) > 1)
        if none := self.dataset.none_class(self.classes):  # which no row need have yet
            classes[label_key(none)] = none
        self.added = as_classes([one for one in typed if one.key not in known], classes, closed, self.rows.splitting)
        spelt = {one.key: as_label(one.label, classes, self.rows.splitting) for one in typed if one.key in known}
        if differing := sum(
            label_key(label) != label_key(as_label(known[key][1], classes, self.rows.splitting))
            for key, label in spelt.items()
        ):
            self.notes.append(f"For {count(differing, 'row')}, your file has another label, which is the one used.")
        self.rows = self.rows.with_labels(self.added)

    def _read_sheet(self, path: Path) -> list[Typed]:
        proposed = self.rounds[path.stem].keys if path.stem in self.rounds else {}
        try:
            typed = list(self.sheets.typed(path, proposed))
        except InputError as error:
            if proposed:
                raise
            self.notes.append(f"{path.name} is not read: {error}")
            return []
        found = [one for one in typed if self._has(one.key)]
        if typed:
            blank = (self.rows.firsts.keys() & proposed.values()) - {one.key for one in found}
            self.notes.append(
                f"Read {count(len(found), 'label')} from {path.name}."
                + f" It has {count(len(blank), 'row')} left blank." * bool(blank)
                + f" Left out {len(typed) - len(found):,} whose text is not in your file." * (found != typed)
            )
        return found
