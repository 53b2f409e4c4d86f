"""Whether markup, boilerplate or filler hide a text's content from `linear_probe`, and what short texts cost.

python -m benchmarks.whole_texts --data-dir DIR [--parts wrapped imdb short]

Each row of a dataset is wrapped in a mail, a notice or filler, and scored against the plain row on the same split.
The filler is Wikipedia's or the news's, drawn anew for each row. The gate's constants were chosen on trec, mr and 12
other classes of banking77 with Wikipedia's filler, and on the first half of imdb.
"""

import argparse
import html
import random
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import numpy as np
import pandas as pd

from benchmarks.common import timed
from icl_bench.engine.model_cache import ModelCache
from icl_bench.methods.evaluation import evaluate
from icl_bench.methods.fitting import fit_method
from icl_bench.sweep.command import preview

DATASETS = {
    "clinc150": ("clinc150/train.parquet", "text", "intent"),
    "banking77": ("few_shot/banking77/test.parquet", "text", "label"),
    "cr": ("cr/train.parquet", "text", "label"),
    "trec": ("trec/train.parquet", "text", "coarse_label"),
}
FILLERS = {"news": ("ag_news/test.parquet", "text"), "wiki": ("boolq/train.parquet", "passage")}
CLASSES, PASSAGES, FILLER_WORDS = 12, 1000, 800
"""The classes that are kept, the passages that filler is drawn from, and the words that make over 1,000 tokens."""
NAMES = ["Ana", "Bo", "Chidi", "Dana", "Emre", "Fatima", "Gus", "Hana"]


def wrappers(passages: list[str], draw: random.Random) -> dict[str, Callable[[str], str]]:
    notice, footer = " ".join(passages[:12]), " ".join(passages[12:15])

    def filler(words: int) -> str:
        found = ""
        while len(found.split()) < words:
            found += draw.choice(passages) + " "
        return found

    def mail(text: str) -> str:
        style = " ".join(f".c{draw.randrange(999)} {{ padding: {draw.randrange(30)}px; }}" for _ in range(60))
        cell = f'<td class="c{draw.randrange(999)}" style="font-family: Arial">{html.escape(text)}</td>'
        return f"<html><head><style>{style}</style></head><body><table><tr>{cell}</tr></table></body></html>"

    return {
        "plain": lambda text: text,
        "HTML mail": mail,
        "notice": lambda text: f"{notice}\n\n{text}\n\n{footer}",
        "notice after a name": lambda text: f"Dear {draw.choice(NAMES)},\n{notice}\n{text}\n{draw.choice(NAMES)}",
        "after filler": lambda text: filler(FILLER_WORDS) + text,
        "amid filler": lambda text: f"{filler(FILLER_WORDS)}{text}\n{filler(draw.randrange(50, 300))}",
    }


class Runs:
    """In this process, with one cache of embeddings."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.models = folder, ModelCache(folder)

    def accuracy(self, frame: pd.DataFrame, *overrides: str) -> float:
        """In percent, over five folds that are the same for all versions of the rows."""
        found = []
        for fold in range(5):
            tested = np.arange(len(frame)) % 5 == fold
            frame[~tested].to_parquet(train := self.folder / "train.parquet")
            frame[tested].to_parquet(test := self.folder / "test.parquet")
            files = ["dataset=file", f"dataset.path={train}", f"dataset.test_path={test}", f"output_dir={self.folder}"]
            plan, _ = preview([*files, "model=minilm", "method=linear_probe", f"seed={fold}", *overrides])
            [spec] = plan.runs.values()
            task = spec.task(plan.corpora, self.models)
            found.append(evaluate(fit_method(spec.method, task), task).metrics["accuracy"])
        return 100 * float(np.mean(found))


def wrapped(runs: Runs, args: argparse.Namespace) -> None:
    for name in args.datasets:
        path, text, label = DATASETS[name]
        frame = pd.read_parquet(args.data_dir / path).drop_duplicates(text).sample(frac=1, random_state=0)
        frame = frame[frame[label].isin(sorted(set(frame[label]))[-CLASSES:])][: args.rows]
        path, column = FILLERS[args.filler]
        passages = pd.read_parquet(args.data_dir / path)[column][:PASSAGES]
        for case, wrap in wrappers([own.rstrip(" .") + "." for own in passages], random.Random(0)).items():
            rows = pd.DataFrame({"text": list(map(wrap, frame[text])), "label": frame[label].tolist()})
            if args.cases not in case and case != "plain":
                continue
            line = f"{name}, {len(rows)} rows, {case}: {runs.accuracy(rows):.1f}"
            if args.start and case != "plain":
                line += f", from the start {runs.accuracy(rows, 'whole_texts=false', 'dataset.clean=false'):.1f}"
            print(line, flush=True)


def imdb(runs: Runs, args: argparse.Namespace) -> None:
    frame = pd.read_parquet(args.data_dir / "answers/imdb.parquet")[["text", "label"]][-500:]
    for size in ("train_size=16", "train_size=64", "train_size=full"):
        whole, start = (
            runs.accuracy(frame, size),
            runs.accuracy(frame, size, "whole_texts=false", "dataset.clean=false"),
        )
        print(f"imdb, last 500 rows, {size}: {whole:.1f}, from the start {start:.1f}", flush=True)


def short(runs: Runs, args: argparse.Namespace) -> None:
    """With an empty cache and with a saved folder. The sides take turns of 50 texts, and the first two warm up."""
    from icl_bench.classifiers.encoder import open_encoder
    from icl_bench.methods.tuning.linear_probe import save_encoder

    [spec] = preview(["model=minilm", "method=linear_probe", f"output_dir={runs.folder}"])[0].runs.values()
    texts = pd.read_parquet(args.data_dir / "tweet_irony/train.parquet").text
    texts = [text for text in texts if text.isascii()][:2100]
    embedder = runs.models.embedder(model := spec.context().local)
    head = np.zeros((embedder.model.get_embedding_dimension() + 1, 2))
    about = save_encoder(embedder, head, {}, runs.folder / "model") | {"pairs": False, "columns": ["text"]}
    fresh = {whole: ModelCache(Path(mkdtemp(dir=runs.folder))).embedder(model, whole) for whole in (True, False)}
    saved = {
        whole: open_encoder(runs.folder / "model", about | ({} if whole else {"windows": None})) for whole in fresh
    }
    seconds: dict[tuple[str, bool], float] = defaultdict(float)
    for turn, start in enumerate(range(0, len(texts), 50)):
        for whole in (True, False)[:: (-1) ** turn]:
            some = texts[start : start + 50]
            seconds["embedding", whole] += timed(partial(fresh[whole], some))[0] * (turn > 1)
            seconds["saved folder", whole] += timed(partial(saved[whole].logits, list(zip(some))))[0] * (turn > 1)
    for name in ("embedding", "saved folder"):
        ours, theirs = seconds[name, True], seconds[name, False]
        print(f"Short texts, {name}: {ours:.2f} s, from the start {theirs:.2f} s, ratio {ours / theirs:.3f}")


def main() -> None:
    parts = {"wrapped": wrapped, "imdb": imdb, "short": short}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", type=Path, required=True)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--datasets", nargs="+", choices=DATASETS, default=["clinc150", "banking77", "cr"])
    parser.add_argument("--cases", default="", help="only those whose name has this")
    parser.add_argument("--filler", choices=FILLERS, default="news")
    parser.add_argument("--rows", type=int, default=480)
    parser.add_argument("--start", action="store_true", help="also score wrapped rows uncleaned, by their start alone")
    parser.add_argument("--folder", type=Path, help="keeps the embeddings")
    args = parser.parse_args()
    with TemporaryDirectory() as scratch:
        (folder := (args.folder or Path(scratch)).absolute()).mkdir(parents=True, exist_ok=True)
        for part in args.parts:
            parts[part](Runs(folder), args)


if __name__ == "__main__":
    main()
