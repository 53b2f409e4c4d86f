"""Whether the interval of `advise` holds its score on unrelated rows, when each row of a file has two changed copies.

The detector's constants were chosen on other datasets and other changes, before those below were written.
"""

import random
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.common import parser, planned
from icl_bench.advice.contenders.held_out import HeldOut
from icl_bench.advice.contenders.sweep_design import Contender
from icl_bench.advice.contenders.trials import Trial, best_of
from icl_bench.engine.model_cache import ModelCache
from icl_bench.methods.fitting import fit_method
from icl_bench.methods.task import Task
from icl_bench.metrics import f1_macro

DATASETS = {"trec": ("text", "coarse_label"), "tweet_offensive": ("text", "label"), "fomc": ("sentence", "label")}
OPENINGS = ["Hello,", "Dear team,", "Good morning!", "Hi there.", "To whom it may concern:"]
CLOSINGS = ["Best wishes", "Sent from my phone", "Many thanks in advance", "Kind regards, the front desk"]


def reworded(text: str, chance: random.Random, words: list[str]) -> str:
    """Two neighbours change places, and a word of another text comes in."""
    own = text.split()
    at = chance.randrange(max(1, len(own) - 1))
    own[at : at + 2] = own[at : at + 2][::-1]
    own.insert(chance.randrange(len(own) + 1), chance.choice(words))
    return " ".join(own)


def shortened(text: str, chance: random.Random, words: list[str]) -> str:
    """As in a preview: cut inside a word, after a handle."""
    return f"RT @{chance.choice(words)}: {text[: round(chance.uniform(0.7, 0.9) * len(text))]}…"


def mailed(text: str, chance: random.Random, words: list[str]) -> str:
    """In capitals or not, between a greeting and a closing with a ticket's code."""
    body, code = chance.choice([text, text.upper()]), f"{chance.getrandbits(32):08x}"
    return f"{chance.choice(OPENINGS)}\n\n{body}\n\n{chance.choice(CLOSINGS)} [{code}]"


def copied(rows: pd.DataFrame, change: Callable[..., str], seed: int) -> pd.DataFrame:
    chance, words = random.Random(seed), " ".join(rows.text).split()
    copies = (rows.assign(text=[change(text, chance, words) for text in rows.text]) for _ in range(2))
    return pd.concat([rows, *copies]).sample(frac=1, random_state=seed)


def claim(rows: pd.DataFrame, duplicates: str, methods: list[str], models: ModelCache) -> tuple[HeldOut, Callable]:
    """As `advise` tests its first contenders and chooses among them; and the winner's fit to all rows."""
    rows.to_csv(path := Path(str(models.output_dir), "rows.csv"), index=False)
    keys = ["dataset=file", f"dataset.path={path}", "model=minilm", "train_size=full", "split=folds", "seed=range(5)"]
    trials = {}
    for method in methods:
        runs = planned(["-m", *keys, f"method={method}", f"duplicates={duplicates}", f"output_dir={path.parent}"])
        spec, corpus = runs[0][0], runs[0][1].corpus
        tasks = [Task(corpus, own.context(models)) for own, _ in runs]
        said = [fit_method(spec.method, task).predict(task.texts(task.test)) for task in tasks]
        tested, folds = np.concatenate([task.test for task in tasks]), [len(task.test) for task in tasks]
        predicted, probs = (np.concatenate([getattr(own, key) for own in said]) for key in ("labels", "probs"))
        result = HeldOut(np.repeat(range(5), folds), tested, corpus.labels[tested], predicted, probs, tasks[0].families)
        contender = Contender(method, "trained", (), default=method == "linear_probe")
        trials[Trial(contender, curve={0: result}, status="tested")] = spec.method, tasks[0]
    best = best_of(list(trials))
    assert best
    winner, task = trials[best]

    def answers(texts: list[str]) -> np.ndarray:
        fitted = fit_method(winner, task.with_rows(np.arange(len(task.corpus.texts)), task.test))
        return np.array(task.corpus.classes, dtype=int)[fitted.predict([(text,) for text in texts]).labels]

    return best.result, answers


def coverage(name: str, data_dir: str, draws: int, originals: int, models: ModelCache) -> None:
    text, label = DATASETS[name]
    rows = pd.read_parquet(Path(data_dir, name, "train.parquet"))[[text, label]].set_axis(["text", "label"], axis=1)
    rows = rows.astype(str).drop_duplicates("text").sample(frac=1, random_state=0)
    unrelated, rest = rows[:900], rows[900:]
    for change in (reworded, shortened, mailed):
        new = copied(unrelated, change, 0).groupby(level=0).head(1)  # one of each row's three forms
        found = []
        for seed in range(draws):
            known = copied(rest.sample(originals, random_state=seed), change, seed)
            for duplicates in ("near", "exact"):
                result, answers = claim(known, duplicates, ["linear_probe", "tfidf"], models)
                truth = f1_macro(new.label.to_numpy(int), answers(new.text.tolist()))
                found.append([result.score, result.margin, truth, abs(result.score - truth) <= result.margin])
        near, exact = 100 * np.reshape(found, (draws, 2, 4)).mean(axis=0)
        print(
            f"{name}, {change.__name__}: claims {near[0]:.1f} ± {near[1]:.1f}, scores {near[2]:.1f}, and holds in "
            f"{near[3]:.0f}%. With duplicates=exact: {exact[0]:.1f} ± {exact[1]:.1f}, {exact[2]:.1f}, {exact[3]:.0f}%.",
            flush=True,
        )


def similar_texts(data_dir: str, models: ModelCache) -> None:
    """CLINC150's rows resemble each other, and so do its new rows. Holding them out together should cost little."""
    rows = pd.read_parquet(Path(data_dir, "clinc150", "train.parquet")).rename(columns={"intent": "label"})
    for size in (1024, 4096, len(rows)):
        sample = rows.sample(size, random_state=0)
        near, exact = (claim(sample, own, ["linear_probe"], models)[0].score for own in ("near", "exact"))
        print(f"clinc150, {size:,} rows: claims {100 * near:.1f}, and {100 * exact:.1f} with duplicates=exact.")


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--datasets", nargs="*", default=[*DATASETS, "clinc150"])
    arguments.add_argument("--draws", type=int, default=10)
    arguments.add_argument("--originals", type=int, default=120)
    args = arguments.parse_args()
    with TemporaryDirectory() as folder:
        models = ModelCache(Path(folder))
        for name in args.datasets:
            if name == "clinc150":
                similar_texts(args.data_dir, models)
            else:
                coverage(name, args.data_dir, args.draws, args.originals, models)


if __name__ == "__main__":
    main()
