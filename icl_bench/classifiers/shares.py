"""How common each class is among new rows: corrected for the model's errors where that holds, and else as counted."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from icl_bench.analysis.statistics.class_shares import (
    Answers,
    Sample,
    corrected_shares,
    shares_of_any_mix,
    shifted_class,
)
from icl_bench.terminal import count

SHOWN_CLASSES = 200
ESTIMATES = ("share", "low", "high", "any_mix_low", "any_mix_high")
RAW = "These are raw counts of the model's answers, which its errors can put far from the true shares."
REMEDY = "To correct them, label a random sample of these rows, and give it to advise."


@dataclass(frozen=True)
class Shares:
    table: pd.DataFrame  # a row for each class, with NaN for the ESTIMATES that don't hold
    account: str  # why the shares are not corrected, or when the correction holds

    @classmethod
    def of(
        cls,
        classes: Sequence[Any],
        answers: Answers,
        held_out: Mapping[str, Any],
        moved: Sequence[float] = (),
        unlike: bool = False,
    ) -> "Shares":
        """`held_out` is that entry of a classifier, and the texts may be `unlike` its rows.

        If a student has `moved` each class's raw share by up to so much, the intervals allow for that.
        """
        found, account = np.full((len(ESTIMATES), len(classes)), np.nan), "No row got a label."
        if not np.any(held_out.get("sample", {}).get("true")):
            account = f"{RAW} The model has no record of its errors on a random sample. {REMEDY}"
        elif answers.rows.any():
            sample = Sample(**{key: np.array(own) for key, own in held_out["sample"].items()})
            slack = np.outer([-1, 1], moved) if len(moved) else np.zeros((2, 1))
            found[3:] = (shares_of_any_mix(sample, answers) + slack / _separation(sample)).clip(0, 1)
            if doubt := _doubt(classes, sample, answers) or (unlike and "these texts are of another kind"):
                account = f"{RAW} The labelled rows seem to be no random sample of these: {doubt}. {REMEDY}"
            else:
                found[:3] = corrected_shares(sample, answers)
                found[1:3] = (found[1:3] + slack).clip(0, 1)
                account = (
                    f"Class shares, corrected for the model's errors on {count(sample.true.sum(), 'held-out row')}, "
                    "with 95% intervals. They hold if the labelled rows were drawn at random from the same source and "
                    "period as these."
                )
            account += " If only the mix of classes differs, as it may in another month, read the last interval."
        columns = {"rows": answers.rows.astype(int), "raw_share": answers.rows / max(answers.rows.sum(), 1)}
        columns |= dict(zip(ESTIMATES, found, strict=True))
        return cls(pd.DataFrame(columns, index=pd.Index(classes, name="label")), account)

    def lines(self) -> Iterator[str]:
        yield self.account
        known = self.table.dropna(subset=list(ESTIMATES), how="all")
        ranked = known.sort_values(["share", "rows"], ascending=False, kind="stable")
        for name, _, raw, share, low, high, *ends in ranked[:SHOWN_CLASSES].itertuples():
            parts = [f"{share:.1%} ({low:.1%} to {high:.1%})"] * np.isfinite(share).item() + [f"raw count {raw:.1%}"]
            mixed = "with another mix, {:.1%} to {:.1%}" if np.isfinite(ends[0]) else "no mix would explain that count"
            yield f"  {name}: {'; '.join([*parts, mixed.format(*ends)])}"
        if len(known) > SHOWN_CLASSES:
            yield f"  In Python, the model's `shares` gives the other {len(known) - SHOWN_CLASSES:,}."


def _separation(sample: Sample) -> np.ndarray:
    """[class]: by how much its raw share grows with its true one."""
    others = (sample.said - sample.hits) / (sample.true.sum() - sample.true).clip(1)
    return (sample.hits / sample.true.clip(1) - others).clip(0.01)


def _doubt(classes: Sequence[Any], sample: Sample, answers: Answers) -> str | None:
    if np.count_nonzero(sample.true) > 1 and np.ptp(sample.true[sample.true > 0]) <= 1:
        return "they hold each class equally often, as a balanced set does"
    if (at := shifted_class(sample, answers)) is not None:
        here, there = (own[at] / own.sum() for own in (answers.texts, sample.said))
        return f"the model answers '{classes[at]}' for {there:.1%} of them, and for {here:.1%} of these texts"
    return None
