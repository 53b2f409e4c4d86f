"""How often the 95% interval of one method's lead in `advise` holds its lead on new rows, with 300 labels.

The methods are regressions on MiniLM's embeddings and on word counts, and a fixed model that stands for a prompt.
With shuffled labels, learners are at chance, where folds that teach each other matter most.
"""

from itertools import combinations

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import StratifiedKFold

from benchmarks.common import embedded, labelled_texts, parser
from icl_bench.advice.contenders.held_out import HeldOut
from icl_bench.methods.baselines import balanced_regression
from icl_bench.metrics import f1_macro

ROWS, KNOWN, PROMPT_LABELS, TERMS = 2500, 300, 60, 1000


def covered(features: dict, prompt: np.ndarray, labels: np.ndarray, seed: int) -> dict[str, tuple[bool, float]]:
    """For each pair, whether its interval holds the lead of the folds' models on the other rows, and its margin."""
    own, new = np.split(np.random.RandomState(seed).permutation(len(labels)), [KNOWN])
    folds, results, truth = np.zeros(KNOWN, dtype=int), {}, {"prompt": f1_macro(labels[new], prompt[new])}
    for name, inputs in features.items():
        said, scores = np.zeros(KNOWN, dtype=int), []
        for fold, (train, test) in enumerate(StratifiedKFold(5).split(own, labels[own])):
            found = balanced_regression(inputs[own[train]], labels[own[train]], 10).predict(inputs)
            folds[test], said[test] = fold, found[own[test]]
            scores.append(f1_macro(labels[new], found[new]))
        results[name], truth[name] = HeldOut(folds, own, labels[own], said, None, crossed=True), sum(scores) / 5
    results["prompt"] = HeldOut(folds, own, labels[own], prompt[own], None)
    leads = {(a, b): results[a].lead_over(results[b]) for a, b in combinations(results, 2)}
    return {
        f"{a} - {b}": (lead.low <= truth[a] - truth[b] <= lead.high, lead.high - lead.mean)
        for (a, b), lead in leads.items()
    }


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--datasets", nargs="+", default=["mr", "tweet_offensive", "trec"])
    arguments.add_argument("--seeds", type=int, default=150)
    args = arguments.parse_args()
    for name, shuffled in [*((name, False) for name in args.datasets), (args.datasets[0], True)]:
        vectors, labels = embedded(name, args.data_dir, ROWS)
        words = TfidfVectorizer(max_features=TERMS).fit_transform(labelled_texts(name, args.data_dir, ROWS).text)
        prompt = balanced_regression(vectors[:PROMPT_LABELS], labels[:PROMPT_LABELS], 10).predict(vectors)
        vectors, words, prompt, labels = (own[PROMPT_LABELS:] for own in (vectors, words, prompt, labels))
        found = []
        for seed in range(args.seeds):
            given = np.random.RandomState(args.seeds + seed).permutation(labels) if shuffled else labels
            found.append(covered({"MiniLM": vectors, "words": words}, prompt, given, seed))
        for pair in found[0]:
            share, margin = np.mean([one[pair] for one in found], axis=0)
            print(
                f"{name}{', shuffled' * shuffled}, {pair}: {share:.1%} covered, margin {100 * margin:.1f}", flush=True
            )


if __name__ == "__main__":
    main()
