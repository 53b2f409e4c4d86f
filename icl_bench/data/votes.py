"""Rows that share a text: each label that they give is a vote, and the text takes the one with the most."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

from icl_bench.data.answers import Answer, answer_of, with_answer
from icl_bench.data.corpus import text_key
from icl_bench.data.label_lists import as_vote, names_in
from icl_bench.data.read_rows import Row
from icl_bench.terminal import count

FEWEST_RATED = 30
"""Texts with several votes. Fewer say little about the raters."""


@dataclass
class Election:
    """`keys` has the `label_key` of each spelling. Without `majority`, every label that a text was given wins."""

    keys: dict[str, str]
    majority: bool = True
    tallies: list[Counter[str]] = field(default_factory=list)  # of the texts that have several votes
    dropped: Counter[str] = field(default_factory=Counter)
    drawn: int = 0

    def winners(self, rows: Sequence[Row], published: bool) -> list[Row]:
        """Rows with one vote each, in the file's order.

        A file is one of raters if most of its texts have several votes. Any other keeps its repeats if it is
        `published`, and so does one in which all repeats agree.
        """
        by_text = _by_text(rows)
        texts: Iterable[list[Row]] = by_text
        repeated = [own for own in texts if len(own) > 1]
        rated = self.majority and 2 * len(repeated) > len(by_text)
        if published and not (rated and any(len(self._tally(own)) > 1 for own in repeated)):
            texts = ([row] for row in rows)
        kept = (own if len(own) == len(own[0].votes) == 1 else self._winners(own, rated) for own in texts)
        return sorted(chain.from_iterable(kept), key=lambda row: row.line)

    def notes(self) -> Iterator[str]:
        if self.majority and (split := sum(len(tally) > 1 for tally in self.tallies)):
            agreed, alpha = agreement(self.tallies)
            yield (
                f"Counted the votes on {count(len(self.tallies), 'text')}: they differ on {split:,}, and the most win."
                + f" Drew lots for {count(self.drawn, 'tie')}." * bool(self.drawn)
                + f" Two votes on a text agree {agreed:.0%} of the time (Krippendorff's alpha {alpha:.2f})."
                * (len(self.tallies) >= FEWEST_RATED)
                + " If a text has all the labels of its rows, pass dataset.labels=several."
                * (len(self.tallies) > 1 and agreed == 0 and type(self) is Election)
            )

    def _tally(self, rows: Sequence[Row]) -> Counter[str]:
        return Counter(self.keys[label] for row in rows for label in row.votes)

    def _winners(self, rows: Sequence[Row], rated: bool) -> Iterator[Row]:
        """Each at the first row that votes for it, with the first stored answer that any of the rows has.

        Tied texts are the hard ones, so leaving them out would flatter every score. Raters' ties are drawn by the
        text, so that every text weighs the same. Elsewhere each row is a case of its own, and tied labels all stay.
        """
        self.tallies.append(tally := self._tally(rows))
        most = max(tally.values()) if self.majority else 0
        left = {key for key, votes in tally.items() if votes >= most}
        if len(left) > 1 and (rated or tally.total() > len(rows)):
            self.drawn += 1
            left = {min(left, key=lambda key: _lot(rows[0], key))}
        answer, won = _first_answer(rows), set(left)
        for row in rows:
            if label := next((label for label in row.votes if self.keys[label] in left), None):
                left.remove(self.keys[label])
                yield replace(row, text=with_answer(row.text, answer), votes=(label,))
            elif won.isdisjoint(map(self.keys.__getitem__, row.votes)):
                self.dropped["with an outvoted label"] += 1
            else:
                self.dropped["repeating an earlier text and its label"] += 1


class SetElection(Election):
    """Each vote is a set of `label_key`s. Raters vote on each label apart, and lots are drawn for its ties."""

    def _winners(self, rows: Sequence[Row], rated: bool) -> Iterator[Row]:
        if len(tally := self._tally(rows)) == 1 or (not rated and tally.total() == len(rows) == 2):
            yield from super()._winners(rows, rated)
            return
        self.tallies.append(tally)
        leads = Counter(key for vote in tally.elements() for key in names_in(vote) * 2)
        leads.subtract(dict.fromkeys(leads, tally.total()))
        self.drawn += 0 in leads.values()
        self.dropped += Counter({"repeating an earlier text": len(rows) - 1})
        won = as_vote(key for key, lead in leads.items() if lead > 0 or (not lead and _lot(rows[0], key)[0] % 2))
        yield replace(rows[0], text=with_answer(rows[0].text, _first_answer(rows)), votes=(won,))


def united(rows: Sequence[Row]) -> list[Row]:
    """Where a text has a row for each of its labels: its first row, with all of them."""
    return [
        replace(
            own[0],
            text=with_answer(own[0].text, _first_answer(own)),
            votes=(as_vote(name for row in own for name in names_in(row.votes[0])),),
        )
        for own in _by_text(rows)
    ]


def _by_text(rows: Sequence[Row]) -> list[list[Row]]:
    found: dict[tuple[bytes, str], list[Row]] = defaultdict(list)
    for row in rows:
        found[text_key(row.text), row.group].append(row)
    return list(found.values())


def _first_answer(rows: Sequence[Row]) -> Answer:
    return next((own for row in rows if (own := answer_of(row.text)).reply), Answer())


def _lot(row: Row, key: str) -> bytes:
    return hashlib.sha256(text_key(row.text) + key.encode()).digest()


def agreement(tallies: Sequence[Counter[str]]) -> tuple[float, float]:
    """How often two votes on one text agree, and Krippendorff's alpha, which is 0 by chance and 1 without dissent."""
    totals: Counter[str] = Counter()
    for tally in tallies:
        totals.update(tally)
    agreed = sum(tally.total() * _alike(tally) for tally in tallies) / totals.total()
    return agreed, 1 - (1 - agreed) / (1 - _alike(totals))


def _alike(tally: Counter[str]) -> float:
    """The share of the pairs of votes that are for one label."""
    return sum(votes * (votes - 1) for votes in tally.values()) / (tally.total() * (tally.total() - 1))
