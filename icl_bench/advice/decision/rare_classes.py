"""Classes with too few rows to learn or to test, and what they do to the score."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from icl_bench.advice.contenders.held_out import HeldOut
from icl_bench.advice.data_check import RARE as ENOUGH
from icl_bench.advice.decision.class_results import ClassResults
from icl_bench.analysis.statistics.differences import Difference
from icl_bench.data.corpus import Corpus, class_rows, classes_in
from icl_bench.data.spelling import some
from icl_bench.sweep.planning.class_checks import RARE

SMALLER, PLENTY, WELL_LEARNT = 5, 100, 0.8
"""A class is small if the largest has so many times its labels, up to PLENTY. With this F1, it needs no more."""


@dataclass(frozen=True)
class RareClasses:
    """Each field but the names and the sizes has classes' numbers."""

    names: tuple[str, ...] = ()
    set_aside: tuple[int, ...] = ()  # the decision ignores them: fewer than RARE rows teach them, or none was drawn
    untaught: tuple[int, ...] = ()  # tested only by folds that have no row of them to learn from
    untested: tuple[int, ...] = ()
    sought: tuple[int, ...] = ()  # small and not well learnt, from the smallest: the next rows to label look for them
    scarce: tuple[int, ...] = ()  # those of them that have fewer than ENOUGH labels, and are not set aside
    sizes: tuple[int, ...] = ()  # [class]: its labels

    @classmethod
    def of(cls, corpus: Corpus, result: HeldOut) -> "RareClasses":
        """None is set aside where most rows are of rare classes, as then all classes need more labels."""
        known, size, tested = corpus.parts != "test", len(corpus.classes), classes_in(result.labels)
        sizes = class_rows(corpus.labels[known], size)
        hits, true, said = ClassResults.of(result, corpus.classes).counts
        rare = tested[sizes[tested] < RARE]
        if len(tested) - len(rare) < 2 or true[rare].sum() > true.sum() / 2:
            rare = rare[:0]
        rows, labels = corpus.labels[known].nonzero() if corpus.several else (slice(None), corpus.labels[known])
        cells = corpus.near_families[known][rows] * size + labels
        families = np.bincount(np.unique(cells) % size, minlength=size)
        untaught = tested[families[tested] <= (not corpus.has_test)]
        untested = np.setdiff1d(np.arange(size), tested)
        rare = np.union1d(rare, untested) if result.scale.untested else rare
        small = (SMALLER * sizes <= sizes.max()) & (sizes > 0) & (sizes < PLENTY)
        small &= 2 * sizes[sizes >= ENOUGH].sum() > sizes.sum()  # or else all classes need more labels
        sought = np.flatnonzero(small & (2 * hits < WELL_LEARNT * (true + said).clip(1)))
        sought = sought[np.argsort(sizes[sought], kind="stable")]
        scarce = sought[(sizes[sought] < ENOUGH) & ~np.isin(sought, rare)]
        return cls(corpus.classes, *(tuple(own.tolist()) for own in (rare, untaught, untested, sought, scarce, sizes)))

    def lead(self, result: HeldOut, other: HeldOut) -> Difference:
        """Without the classes that are set aside, of which a single row could outweigh all the others."""
        return result.without(self.set_aside).lead_over(other.without(self.set_aside))

    def named(self, classes: tuple[int, ...]) -> str:
        return f"class{'es' * (len(classes) > 1)} {some([repr(self.names[at]) for at in classes])}"

    def explain(self, result: HeldOut) -> Iterator[str]:
        tested = len(classes_in(result.labels))
        if self.untaught:
            has, it = ("have", "they") if len(self.untaught) > 1 else ("has", "it")
            yield (
                f"The {self.named(self.untaught)} {has} one row, one group or only test rows, so {it} can't be both "
                f"learned and tested. That caps the score at {100 * (1 - len(self.untaught) / tested):.1f} for a model "
                "that learns only from rows."
            )
        if rare := tuple(at for at in self.set_aside if at not in self.untested):
            rest, them = result.without(rare), "each" if len(rare) > 1 else "it"
            yield (
                f"Without the {self.named(rare)}, with fewer than {RARE} rows but "
                f"{100 * len(rare) / tested:.3g} of the 100 points, the score is {100 * rest.score:.1f} ± "
                f"{100 * rest.margin:.1f}. Merge {them} into another class, or label about {ENOUGH} rows of {them}."
            )
        if self.untested:
            counted = "takes a cautious value for" if result.scale.untested else "gives no credit for"
            yield f"The score {counted} the {self.named(self.untested)}, with no test row. Its margin allows for it."
