"""The rows that were read from a file, each with a text and the labels that it was given."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from icl_bench.data.corpus import Text
from icl_bench.data.label_lists import PLAIN, Splitting, names_in
from icl_bench.data.tables import Table


@dataclass(slots=True)
class Row:
    line: int
    text: Text
    votes: tuple[str, ...]  # its label, or one from each rater; none if it is not labelled
    group: str
    cells: list[Any] | None = None  # all of them, where they were asked for


@dataclass
class FileRows:
    table: Table
    rows: list[Row] = field(default_factory=list)
    dropped: Counter[str] = field(default_factory=Counter)  # the other rows, by cause
    remarks: list[str] = field(default_factory=list)
    splitting: Splitting | None = None  # only with several labels a row, where each vote is a set: see `as_vote`
    says_no_class: bool = False  # whether its format has a way to, so that an empty cell is not labelled

    @property
    def several(self) -> bool:
        return self.splitting is not None

    def names(self) -> Counter[str]:
        """The spellings of its classes, each with the number of votes that it is in."""
        found = Counter[str]()
        for vote, given in self.labels().items():
            found.update(dict.fromkeys(names_in(vote) if self.several else [vote], given))
        return found

    def typed(self) -> Splitting:
        """For cells that were typed elsewhere, with its separators or any plain one."""
        own, names = self.splitting or Splitting(), self.names()
        return Splitting((*own.separators, *PLAIN), (*own.whole, *names), own.none_is_class)

    def labels(self) -> Counter[str]:
        return Counter(label for row in self.rows for label in row.votes)

    def keep(self, rows: list[Row], cause: str) -> None:
        """The others are dropped for `cause`."""
        self.dropped += Counter({cause: len(self.rows) - len(rows)})
        self.rows = rows

    def relabel(self, labels: dict[str, str]) -> None:
        """An empty one is no label."""
        for row in self.rows if labels else ():
            row.votes = tuple(filter(None, (labels.get(label, label) for label in row.votes)))
