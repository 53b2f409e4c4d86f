"""How often a cascade's promise is broken, and how many rows it sends, on a large model's real answers.

A promise is about all rows to come, and a few hundred test rows measure a difference of one point badly. So each fitted
pair of students is also tested again and again on rows drawn from its test rows, which then are all rows to come.
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.answers import CHOSEN_ON, HARD
from benchmarks.common import parser, planned
from icl_bench.engine.cuts import counting_cuts
from icl_bench.engine.model_cache import ModelCache
from icl_bench.methods.combined.cascade import Cascade
from icl_bench.methods.combined.cascade_threshold import Answers, Candidate, best_promise, margins
from icl_bench.methods.task import Task

FIRST_SEED = 100
"""The constants were chosen with lower ones."""


def tasks(path: Path, keys: list[str], seeds: range, models: ModelCache) -> Iterator[tuple[Cascade, Task]]:
    """Each seed has a split and labels of its own."""
    data = ["dataset=file", f"dataset.path={path}", "dataset.answer=answer", f"output_dir={models.output_dir}"]
    for spec, task in planned([*data, f"seed=range({seeds.start},{seeds.stop})", *keys]):
        yield spec.method, Task(task.corpus, spec.context(models))


def outcomes(method: Cascade, task: Task, draws: int) -> Iterator[dict[str, object]]:
    """Of the cascade as it is fitted, and then of each further draw."""
    with counting_cuts():
        (large, _, students), texts = method.taught(task), task.texts(task.test)
        said, probs = large.predict(texts).labels, [np.asarray(own.fitted.predict(texts).probs) for own in students]
    labels, random = task.corpus.labels[task.test], np.random.default_rng(task.setup.seed)

    def drawn(candidate: Candidate, own: np.ndarray) -> Candidate:
        rows = Answers(own, said, labels if candidate.kind == "accuracy" else said)
        return candidate._replace(held=rows.at(random.integers(len(said), size=len(candidate.labelled))))

    fitted = [own.candidate for own in students]
    for candidates in (fitted, *(list(map(drawn, fitted, probs)) for _ in range(draws))):
        promise, at = best_promise(candidates, method.tolerance, method.risk, task.size > 0)
        sent = np.ones(len(said), dtype=bool) if at is None else margins(probs[at]) < promise.threshold
        answers = said if at is None else np.where(sent, said, probs[at].argmax(axis=1))
        lead = (answers == labels).mean() - (said == labels).mean()
        behind = (answers != said).mean() if promise.kind == "agreement" else -lead
        found = {"sent": sent.mean(), "lead": lead, "broken": behind > method.tolerance, "nothing": at is None}
        yield found | {"fitted": candidates is fitted}


def line(found: pd.DataFrame) -> str:
    fitted, drawn = found[found.fitted], found[~found.fitted]
    error = 100 * fitted.sent.sem()
    return (
        f"broken in {drawn.broken.sum()} of {len(drawn)} draws ({drawn.broken.mean():.1%}). {len(fitted)} fits send "
        f"{fitted.sent.mean():.1%} (± {error:.1f}; median {fitted.sent.median():.1%}), lead by "
        f"{100 * fitted.lead.mean():+.1f} points, and save nothing in {fitted.nothing.sum()}; "
        f"{fitted.broken.sum()} miss the promise on their test rows"
    )


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("overrides", nargs="*", help="for every run, as method.tolerance=0.02")
    arguments.add_argument("--datasets", nargs="+", default=[*CHOSEN_ON, *HARD])
    arguments.add_argument("--sizes", nargs="+", type=int, default=[0, 300, 770])
    arguments.add_argument("--fits", type=int, default=30)
    arguments.add_argument("--draws", type=int, default=10, help="for each fit")
    arguments.add_argument("--shuffled", action="store_true", help="shuffle the texts, so that nothing can be learnt")
    arguments.add_argument("--folder", type=Path, help="keep the embeddings here")
    args = arguments.parse_args()
    if not args.data_dir:
        sys.exit("This benchmark needs --data-dir, with answers/NAME.parquet in it.")
    with TemporaryDirectory() as scratch:
        models = ModelCache(Path(args.folder or scratch).absolute())
        for name in args.datasets:
            path = Path(args.data_dir, "answers", f"{name}.parquet")
            if args.shuffled:
                rows, path = pd.read_parquet(path), Path(scratch, path.name)
                rows.assign(text=rows.text.sample(frac=1, random_state=0).to_numpy()).to_parquet(path)
            for size in args.sizes:
                seeds = range(FIRST_SEED, FIRST_SEED + args.fits)
                runs = tasks(path, ["method=cascade", f"train_size={size}", *args.overrides], seeds, models)
                found = pd.DataFrame([row for run in runs for row in outcomes(*run, args.draws)])
                print(f"{name}, {size} labels: {line(found)}.", flush=True)


if __name__ == "__main__":
    main()
