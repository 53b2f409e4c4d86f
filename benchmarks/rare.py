"""A rare class: what class offsets find, how often a promise of recall is broken, and what seeking it out gains.

Each model is `strong_probe`'s head on MiniLM, which is tested in folds, fitted again, and scored on new rows.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from sklearn.metrics import average_precision_score

from benchmarks.common import embedded, parser
from icl_bench.advice.contenders.class_offsets import with_offsets
from icl_bench.advice.contenders.held_out import HeldOut
from icl_bench.advice.decision.class_results import ClassResults
from icl_bench.advice.labelling.next_rows import seeking, uncertain
from icl_bench.analysis.statistics.differences import paired_test
from icl_bench.classifiers.recall import RECALL, Finding, RecallPromise
from icl_bench.data.sampling import FOLDS
from icl_bench.methods.prompting.calibration import fit_temperature, probabilities, tempered
from icl_bench.methods.tuning.discriminant import Names, fit_discriminant
from icl_bench.methods.tuning.linear_probe import apply_head

ROWS = {"subj": 2500, "sst5": 3000}
"""Of each dataset, and 4,000 of any other."""
BATCH, ROUNDS, UNLABELLED, COPIES, COPIED = 50, 2, 1000, 5, 0.15


class Case(NamedTuple):
    dataset: str
    sought: int  # the class's number, in the order of the names
    share: float | None  # to which it is thinned
    labels: int
    twist: str = ""  # "copies": some texts come COPIES times. "rounds": rows that were sought out are trained on too


RARE = [
    Case("tweet_offensive", 1, 0.03, 300),
    Case("mr", 0, 0.03, 300),
    Case("trec", 2, 0.03, 300),
    Case("sst5", 4, 0.03, 300),
]
PROMISED = [
    Case("tweet_offensive", 1, 0.03, 1500),
    Case("mr", 0, None, 300),
    Case("subj", 1, 0.15, 300),
    Case("trec", 2, None, 300),
    Case("sst5", 4, None, 300),
    Case("mr", 0, 0.4, 300, "copies"),
    Case("tweet_offensive", 1, 0.15, 300, "rounds"),
]


@dataclass
class Source:
    """Rows from which a case's samples are drawn."""

    case: Case
    vectors: np.ndarray
    labels: np.ndarray

    def __post_init__(self) -> None:
        self.members, self.shares = self.labels == self.case.sought, np.bincount(self.labels) / len(self.labels)
        if self.case.share:
            self.shares *= (1 - self.case.share) / (1 - self.shares[self.case.sought])
            self.shares[self.case.sought] = self.case.share

    def draw(self, seed: int) -> list[np.ndarray]:
        """The labelled rows, unlabelled ones of the same mix, and all others."""
        random, parts = np.random.RandomState(seed), []
        sizes = np.cumsum([random.multinomial(rows, self.shares) for rows in (self.case.labels, UNLABELLED)], axis=0)
        for label, cuts in enumerate(sizes.T):
            parts.append(np.split(random.permutation(np.flatnonzero(self.labels == label)), cuts))
        return [random.permutation(np.concatenate(own)) for own in zip(*parts, strict=True)]

    def probs(self, known: np.ndarray, asked: np.ndarray) -> np.ndarray:
        names = Names(0 * self.vectors[: len(self.shares)], np.zeros(len(self.shares), dtype=bool))
        learnt = fit_discriminant(self.vectors[known], self.labels[known], names, self.vectors[:0], 1)
        return apply_head(learnt.head, self.vectors[asked])

    def tested(self, own: np.ndarray, chosen: np.ndarray) -> HeldOut:
        """A row's copies share a fold and a family. `chosen` rows are only trained on."""
        distinct, places = np.unique(own, return_inverse=True)
        folds = (np.argsort(np.argsort(self.labels[distinct], kind="stable")) % FOLDS)[places]
        probs = np.zeros((len(own), len(self.shares)))
        for fold in range(FOLDS):
            probs[folds == fold] = self.probs(np.append(own[folds != fold], chosen), own[folds == fold])
        return HeldOut(folds, np.arange(len(own)), self.labels[own], probs.argmax(axis=1), probs, places, crossed=True)

    def shipped(self, result: HeldOut, known: np.ndarray, new: np.ndarray) -> np.ndarray:
        offsets = 0 if result.offsets is None else result.offsets
        return probabilities(np.log(self.probs(known, new).clip(1e-30)) + offsets)

    def weights(self, new: np.ndarray) -> np.ndarray:
        """That give these rows the case's mix of classes."""
        return (self.shares / np.bincount(self.labels[new], minlength=len(self.shares)).clip(1))[self.labels[new]]

    def scores(self, new: np.ndarray, probs: np.ndarray) -> tuple[float, float]:
        """Macro-F1, and the class's recall."""
        said, weights, size = probs.argmax(axis=1), self.weights(new), len(self.shares)
        hits = np.bincount(said, weights * (said == self.labels[new]), size)
        return (2 * hits / (self.shares + np.bincount(said, weights, size))).mean(), (hits / self.shares)[
            self.case.sought
        ]

    def rounds(self, own: np.ndarray, pool: np.ndarray, choose: Callable[..., np.ndarray]) -> np.ndarray:
        chosen = own[:0]
        for _ in range(ROUNDS):
            picked = choose(self.vectors[pool], self.probs(np.append(own, chosen), pool), BATCH)
            chosen, pool = np.append(chosen, pool[picked]), np.delete(pool, picked)
        return chosen


def offsets_line(source: Source, draws: int) -> str:
    found = []
    for own, *others in map(source.draw, range(draws)):
        plain, new = source.tested(own, own[:0]), np.concatenate(others)
        results = (plain, with_offsets(plain))
        found.append([(*source.scores(new, source.shipped(result, own, new)), result.score) for result in results])
    lines = (
        f"{name}: macro-F1 {f1.mean():.1f} (held-out {claimed.mean():.1f}), recall {recall.mean():.0f}%, "
        f"under 5% in {(recall < 5).mean():.0%} of draws"
        for name, (f1, recall, claimed) in zip(("plain", "offsets"), 100 * np.transpose(found, (1, 2, 0)), strict=True)
    )
    return "; ".join(lines)


def promise_line(source: Source, draws: int) -> str:
    case, found = source.case, []
    for seed in range(draws):
        own, pool, new = source.draw(seed)
        if case.twist == "copies":
            own = np.repeat(own, np.where(np.random.RandomState(draws + seed).rand(len(own)) < COPIED, COPIES, 1))
        if case.twist == "rounds":
            chosen = source.rounds(own, pool, partial(seeking, sought=[case.sought], share=1))
        else:
            chosen, new = own[:0], np.append(pool, new)
        result = with_offsets(source.tested(own, chosen))
        assert result.probs is not None
        temperature = fit_temperature(result.probs, result.labels)
        rankings = ClassResults.of(result, list(map(str, range(len(source.shares)))), temperature).rankings()
        if (promise := RecallPromise.of("", RECALL, rankings[case.sought])).threshold is not None:
            probs = tempered(source.shipped(result, np.append(own, chosen), new), temperature)[:, case.sought]
            read, members = Finding(promise, probs, len(new) * source.weights(new), False).to_read, source.members[new]
            recalls = read[members].mean(), promise.reached(probs)[members].mean()
            found.append((*recalls, source.weights(new) @ read, promise.share))
    if not found:
        return f"no promise in {draws} draws"
    recall, by_threshold, share, foretold = np.transpose(found)
    return (
        f"promised in {len(found)} of {draws} draws, broken in {(recall < RECALL).sum()} "
        f"({(by_threshold < RECALL).sum()} by the threshold alone); recall {recall.mean():.1%}, "
        f"with {share.mean():.0%} of the rows to read ({foretold.mean():.0%} foretold)"
    )


def seeking_line(source: Source, draws: int) -> str:
    sought, found = source.case.sought, []
    rules = {"random": lambda *_: np.arange(BATCH), "uncertain": uncertain}
    rules["seeking"] = partial(seeking, sought=[sought], share=1 if len(source.shares) == 2 else 0.5)
    for own, pool, new in map(source.draw, range(draws)):
        for chosen in (source.rounds(own, pool, rule) for rule in rules.values()):
            probs = source.shipped(with_offsets(source.tested(own, chosen)), np.append(own, chosen), new)
            precision = average_precision_score(
                source.members[new], probs[:, sought], sample_weight=source.weights(new)
            )
            found.append((source.members[chosen].sum(), 100 * precision, 100 * source.scores(new, probs)[0]))
    table = np.reshape(found, (draws, len(rules), -1))
    lines = [
        "{}: {:.1f} found, AP {:.1f}, macro-F1 {:.1f}".format(name, *own)
        for name, own in zip(rules, table.mean(axis=0), strict=True)
    ]
    gain = paired_test(table[:, 2, 2] - table[:, 1, 2]).difference
    return "; ".join(lines) + "; over uncertain {:+.1f} ({:+.1f} to {:+.1f})".format(*gain)


PARTS = {
    "recall": (promise_line, PROMISED[:5], 300),
    "offsets": (offsets_line, RARE, 60),
    "twists": (promise_line, PROMISED[5:], 150),
    "seeking": (seeking_line, RARE[:3], 20),
}


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--parts", nargs="+", choices=list(PARTS), default=list(PARTS))
    args, embeddings = arguments.parse_args(), {}
    for line, cases, draws in map(PARTS.__getitem__, args.parts):
        for case in cases:
            if case.dataset not in embeddings:
                embeddings[case.dataset] = embedded(case.dataset, args.data_dir, ROWS.get(case.dataset, 4000))
            source = Source(case, *embeddings[case.dataset])
            title = f"{case.dataset}, a class of {source.shares[case.sought]:.0%}, {case.labels:,} labels {case.twist}"
            print(f"{title.strip()}: {line(source, draws)}", flush=True)


if __name__ == "__main__":
    main()
