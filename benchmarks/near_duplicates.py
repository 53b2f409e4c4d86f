"""Whether the interval of `advise` holds its score on unrelated rows, when each row of a file has two changed copies.

The changes `wrapped`, `inflected` and `posted` played no part in choosing the detector's constants.
"""

import random
import string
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

DATASETS = {"trec": ("text", "coarse_label"), "tweet_irony": ("text", "label"), "fomc": ("sentence", "label")}
SHORT_FORMS = {"you": "u", "are": "r", "and": "&", "for": "4", "to": "2", "with": "w/", "the": "", "a": "", "is": "s"}
LOOK_ALIKES = {"m": "rn", "l": "I", "o": "0", "e": "c", "h": "b", " ": ""}
REMARKS = ["Seen this?", "FYI", "Second time that I send this", "Asking again", "Not urgent", "Can somebody check"]


def texted(text: str, chance: random.Random) -> str:
    """Half of the little words are shortened or left out, and one word is drawn out."""
    words = [SHORT_FORMS.get(word.lower(), word) if chance.random() < 0.5 else word for word in text.split()]
    at = chance.randrange(len(words))
    words[at] += words[at][-1:] * 3
    return " ".join(filter(None, words)).lower() + chance.choice(["", " pls", " lol", "!!"])


def scanned(text: str, chance: random.Random) -> str:
    """A tenth of the characters that look like others are misread, or a space is lost. A page's number follows."""
    misread = "".join(LOOK_ALIKES.get(letter, letter) if chance.random() < 0.1 else letter for letter in text)
    return f"{misread} p. {chance.randrange(300)}"


def passed_on(text: str, chance: random.Random) -> str:
    """One or two words give way to a mark, and a remark comes before or after."""
    words = text.split()
    at = chance.randrange(len(words))
    words[at : at + chance.randint(1, 2)] = ["[removed]"]
    return " - ".join([chance.choice(REMARKS), " ".join(words)][:: chance.choice([1, -1])])


def wrapped(text: str, chance: random.Random) -> str:
    """Quoted in a mail, in lines that break inside words, under a line with a time."""
    width = chance.randint(28, 44)
    lines = (f"> {text[at : at + width]}" for at in range(0, len(text), width))
    return f"At {chance.randrange(24)}:{chance.randrange(60):02} you wrote:\n" + "-\n".join(lines)


def inflected(text: str, chance: random.Random) -> str:
    """One word gets another ending, and one is typed twice."""
    words = text.split()
    at, twice = (chance.randrange(len(words)) for _ in range(2))
    words[at] = words[at].rstrip("s") + chance.choice(["s", "ed", "ing"])
    return " ".join([*words[: twice + 1], *words[twice:]])


def posted(text: str, chance: random.Random) -> str:
    """Two letters change places, and a tag, an emoji and a short link follow."""
    at, link = chance.randrange(len(text)), "".join(chance.choices(string.ascii_letters, k=8))
    swapped = text[:at] + text[at : at + 2][::-1] + text[at + 2 :]
    return f"{swapped} #{chance.choice(['news', 'help', 'today'])} {chance.choice('👀🙃🔥')} https://example.org/{link}"


CHANGES = {change.__name__: change for change in (wrapped, inflected, posted, texted, scanned, passed_on)}


def copied(rows: pd.DataFrame, change: Callable[[str, random.Random], str], seed: int) -> pd.DataFrame:
    chance = random.Random(seed)
    copies = (rows.assign(text=[change(text, chance) for text in rows.text]) for _ in range(2))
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
        labels, families = corpus.labels[tested], tasks[0].families
        result = HeldOut(np.repeat(range(5), folds), tested, labels, predicted, probs, families, crossed=True)
        contender = Contender(method, "trained", (), default=method == "linear_probe")
        trials[Trial(contender, curve={0: result}, status="tested")] = spec.method, tasks[0]
    best = best_of(list(trials))
    assert best
    winner, task = trials[best]

    def answers(texts: list[str]) -> np.ndarray:
        fitted = fit_method(winner, task.with_rows(np.arange(len(task.corpus.texts)), task.test))
        return np.array(task.corpus.classes, dtype=int)[fitted.predict([(text,) for text in texts]).labels]

    return best.result, answers


def coverage(name: str, data_dir: str, draws: int, originals: int, changes: list[str], models: ModelCache) -> None:
    text, label = DATASETS[name]
    rows = pd.read_parquet(Path(data_dir, name, "train.parquet"))[[text, label]].set_axis(["text", "label"], axis=1)
    rows = rows.astype(str).drop_duplicates("text").sample(frac=1, random_state=0)
    unrelated, rest = rows[:900], rows[900:]
    for change in map(CHANGES.__getitem__, changes):
        new = copied(unrelated, change, 0).groupby(level=0).head(1)  # one of each row's three forms
        found = []
        for seed in range(draws):
            known = copied(rest.sample(originals, random_state=seed), change, seed)
            result, answers = claim(known, "near", ["linear_probe", "tfidf"], models)
            labels, said, met = new.label.to_numpy(int), answers(new.text.tolist()), new.label.isin(known.label)
            truths = np.array([f1_macro(labels[met], said[met]), f1_macro(labels, said)])
            found.append([result.score, result.margin, truths[0], *(abs(result.score - truths) <= result.margin)])
        score, margin, truth, held, of_all = 100 * np.mean(found, axis=0)
        exact = 100 * claim(known, "exact", ["linear_probe", "tfidf"], models)[0].score
        print(
            f"{name}, {change.__name__}: claims {score:.1f} ± {margin:.1f}, scores {truth:.1f}, and holds in "
            f"{held:.0f}% of {draws} draws ({of_all:.0f}% if classes that a draw lacks count too). "
            f"With duplicates=exact, the last draw claims {exact:.1f}.",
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
    arguments.add_argument("--changes", nargs="+", choices=CHANGES, default=list(CHANGES)[:3])
    arguments.add_argument("--draws", type=int, default=10)
    arguments.add_argument("--originals", type=int, default=120)
    args = arguments.parse_args()
    with TemporaryDirectory() as folder:
        models = ModelCache(Path(folder))
        for name in args.datasets:
            if name == "clinc150":
                similar_texts(args.data_dir, models)
            else:
                coverage(name, args.data_dir, args.draws, args.originals, args.changes, models)


if __name__ == "__main__":
    main()
