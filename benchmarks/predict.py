"""`predict` beside sentence-transformers' `encode` and model2vec; its memory on a million rows; and three kills."""

import argparse
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import pandas as pd

import icl_bench
from benchmarks.common import command, isolated, labelled_texts, parser, planned, timed
from icl_bench.advice.contenders.sweep_design import ENGLISH
from icl_bench.advice.contenders.trials import Trial, Trials
from icl_bench.advice.shipping import Winner, ship
from icl_bench.classifiers.fast.choices import FAST, Outcome, read_kept
from icl_bench.classifiers.fast.shortcut import Outputs, Proof, Shortcut, prove
from icl_bench.classifiers.fast.student import Student
from icl_bench.classifiers.fast.teacher import Teacher
from icl_bench.data.corpus import Text
from icl_bench.engine.models.model_files import bare_tokenizer
from icl_bench.methods.combined.cascade_threshold import margins
from icl_bench.predict.blocks import Blocks

CHECKED, SAMPLES = 10_000, 1000
ROUNDS = 7
"""Of the student and its peers in turn, as one timing of under a second varies by a fifth."""
JOINED = [
    "ag_news",
    "clinc150",
    "cr",
    "financial_phrasebank",
    "fomc",
    "go_emotions",
    "mr",
    "sst2",
    "sst5",
    "subj",
    "trec",
    "tweet_irony",
    "tweet_offensive",
]


def trained(rows: pd.DataFrame, folder: Path, *method: str) -> str:
    rows.to_csv(path := folder / "labelled.csv", index=False)
    [(spec, task)] = planned(
        ["dataset=file", f"dataset.path={path}", "train_size=full", f"output_dir={folder}", *method]
    )
    ship(Winner(spec.id, spec, task, None), folder / "model")
    return str(folder / "model")


def advised(rows: pd.DataFrame, folder: Path, args: argparse.Namespace) -> Path:
    """The default contender alone, with its student if `rows` has enough without a label."""
    with (
        patch.object(Trials, "run_others"),
        patch("icl_bench.advice.advise._to_ship", lambda trials, *_: (next(filter(is_default, trials)), [])),
    ):
        options = {"tuned_model": args.encoder, "minutes": 600}
        advice = icl_bench.advise(rows, output_dir=folder, **options)
    print(*(line for line in advice.explanation if "student" in line), flush=True)
    assert advice.folder
    return advice.folder


def is_default(trial: Trial) -> bool:
    return trial.contender.default and bool(trial.curve)


def encode_seconds(model: Path, texts: list[str]) -> float:
    """After its start."""
    from sentence_transformers import SentenceTransformer

    (encoder := SentenceTransformer(str(model))).encode(texts[:32])
    return timed(lambda: encoder.encode(texts))[0]


def model2vec(texts: Sequence[str], labels: np.ndarray) -> Callable[[list[str]], np.ndarray]:
    """A regression on its static embeddings. As in its `distill`, each token goes through MiniLM alone, and a rare
    one weighs more. That function needs an older transformers than ours.
    """
    import torch
    from model2vec import StaticModel
    from sklearn.linear_model import LogisticRegression
    from transformers import AutoModel

    from icl_bench.engine.models.loading import speed_up

    tokenizer, body = bare_tokenizer(ENGLISH, None), speed_up(AutoModel.from_pretrained(ENGLISH))
    first, last = tokenizer.encode("").ids
    ids = torch.tensor([[first, token, last] for token in range(tokenizer.get_vocab_size())])
    with torch.inference_mode():
        vectors = torch.cat([body(part).last_hidden_state.mean(dim=1) for part in ids.split(256)]).numpy()
    zipf = 1 / np.arange(2, len(vectors) + 2)
    weights = (1e-4 / (1e-4 + zipf / zipf.sum())).astype(np.float32)
    static = StaticModel((vectors - vectors.mean(axis=0)) * weights[:, None], tokenizer, normalize=True)
    head = LogisticRegression(C=30, max_iter=300).fit(static.encode(list(texts)), labels)
    return lambda new: head.predict(static.encode(new))


def joined_texts(data_dir: str, rows: int) -> list[str]:
    """A random sample of the datasets' different texts, in the order of the datasets."""
    frames = (pd.read_parquet(path) for name in JOINED for path in sorted(Path(data_dir, name).glob("*.parquet")))
    texts = pd.concat([own["text" if "text" in own else "sentence"].str.strip() for own in frames], ignore_index=True)
    return texts[texts != ""].drop_duplicates().sample(rows, random_state=0).sort_index().tolist()


def speed(args: argparse.Namespace, folder: Path) -> None:
    model = advised(labelled_texts(args.dataset, args.data_dir, 300), folder, args)
    (new := pd.DataFrame({"text": joined_texts(args.data_dir, args.rows)})).to_csv(path := folder / "new.csv")
    mine, written = command("predict", folder, str(model), str(path))
    print(*Blocks(next(folder.glob("cache/predict-*"))).accounts(), sep="\n")
    some = new.sample(min(args.peer_rows or args.rows, args.rows), random_state=0).text.tolist()
    whole, encoding = timed(lambda: isolated(encode_seconds, model, some))
    theirs = whole + encoding * (args.rows / len(some) - 1)
    print(f"{args.rows:,} texts, from start to end: predict {mine:.0f} s, encode {theirs:.0f} s, {theirs / mine:.2f}x")
    print(f"  encode took {whole:.0f} s for {len(some):,} of them, and {whole - encoding:.0f} s of that to start.")
    checked = pd.read_csv(written.strip(), dtype=str).sample(min(CHECKED, args.rows), random_state=1)
    texts = new.text[checked.index].tolist()
    exact, half = icl_bench.load(model).predict(texts).astype(str), len(texts) // 2
    print(f"  {np.mean(checked.label == exact):.2%} of {len(texts):,} random labels are those of float32.", flush=True)
    seconds, found = timed(
        partial(model2vec(texts[:half], exact[:half]), [*texts[half:], *new.text[len(texts) - half :]])
    )
    agreed = np.mean(found[: len(texts) - half] == exact[half:])
    print(f"  model2vec, taught by {half:,} of those: {seconds:.1f} s after its start, and {agreed:.1%} agree.")


def with_median_lead(teacher: Teacher, shortcut: Shortcut, texts: Sequence[Text]) -> Shortcut:
    """The command's sample is one of many, so the student is proved again on others. Prints how often that errs."""
    own, exact = Outputs.of(shortcut.student(texts)), teacher.outputs(texts, exactly=True)
    behind, (_, tolerance, rows, *_), found = teacher.outputs(texts).labels, shortcut.proof, []
    for seed in range(SAMPLES):
        drawn = np.random.default_rng(seed).permutation(len(texts))[:rows]
        sample = own.at(drawn), exact.at(drawn), behind[drawn], np.ones(rows, dtype=bool)
        proof = prove(*sample, tolerance, len(texts), teacher.classifier.held_out)
        assert proof
        labels = np.where(margins(own.logits) >= proof.lead, own.labels, behind)
        labels[drawn] = behind[drawn]
        found.append((proof, np.mean(labels != exact.labels) > tolerance))
    proofs, broken = zip(*sorted(found), strict=True)
    median = Shortcut(shortcut.student, proofs[SAMPLES // 2])
    shares = " and ".join(f"{len(one.answers(texts)) / len(texts):.0%}" for one in (shortcut, median))
    print(f"Of {SAMPLES:,} samples {np.mean(broken):.1%} break the promise. Answered, by it and the median: {shares}")
    return median


def student(args: argparse.Namespace, folder: Path) -> None:
    known, free, new = (
        pd.read_parquet(Path(args.data_dir, "few_shot", args.intents, f"{part}.parquet"))
        for part in ("train_10", "unlabelled", args.split)
    )
    model = icl_bench.load(advised(pd.concat([known, free[["text"]]], ignore_index=True), folder, args))
    assert model.folder
    texts, truth, saved = list(zip(new.text)), new.label.to_numpy(str), model.folder / FAST
    new[["text"]].to_csv(path := folder / "new.csv", index=False)
    chosen = [f"--tolerance={args.tolerance}"] if args.tolerance else []
    whole, written = command("predict", folder, str(model.folder), str(path), *chosen)
    outcome = read_kept(Outcome, next(folder.glob("cache/predict-*")))
    if not (outcome and outcome.proof):
        sys.exit("predict used no student.")
    teacher, classes = Teacher.of(model, "auto", saved, list, review=True), np.array(model.about["classes"])
    shortcut = Shortcut(Student.read(saved, teacher.vocabulary), Proof(**outcome.proof))
    median = with_median_lead(teacher, shortcut, texts)
    peer = model2vec([*known.text, *free.text], np.concatenate([known.label, model.predict(free.text)]).astype(str))
    ways: dict[str, Callable[[], np.ndarray]] = {
        "the model in float32": lambda: classes[model.with_nearness(teacher.exact, texts)[0].labels],
        "the model in int8": lambda: classes[model.with_nearness(teacher.quick, texts)[0].labels],
        "the student in front": lambda: classes[model.with_nearness(teacher.behind(shortcut), texts)[0].labels],
        "at the median lead": lambda: classes[model.with_nearness(teacher.behind(median), texts)[0].labels],
        "the student alone": lambda: classes[Outputs.of(shortcut.student(texts)).labels],
        "model2vec alone": lambda: peer(new.text.tolist()),
    }
    answers = {name: way() for name, way in ways.items()}

    def scores(found: np.ndarray) -> str:
        return f"accuracy {np.mean(found == truth):.2%}, {np.mean(found == answers['the model in float32']):.2%} agree"

    theirs, *ours = np.transpose(
        [
            [encode_seconds(model.folder, new.text.tolist()), *(timed(way)[0] for way in ways.values())]
            for _ in range(ROUNDS)
        ]
    )
    print(f"{len(texts):,} texts, start-up aside, the median of {ROUNDS} rounds: encode {np.median(theirs):.1f} s")
    for (name, found), seconds in zip(answers.items(), ours, strict=True):
        low, middle, high = np.quantile(theirs / seconds, [0, 0.5, 1])
        print(f"  {name}: {np.median(seconds):.2f} s, {middle:.1f}x ({low:.1f} to {high:.1f}), {scores(found)}")
    labels = pd.read_csv(written.strip(), dtype=str).label.to_numpy()
    print(f"  the whole command, with its start and its test of the student: {whole:.0f} s, {scores(labels)}")
    print(outcome.account)


def scale(args: argparse.Namespace, folder: Path) -> None:
    rows = labelled_texts(args.dataset, args.data_dir, 6000)
    model = trained(rows[:1000], folder, *args.scale_with)
    line = [sys.executable, "-m", "icl_bench", "predict", f"--output-dir={folder}", model, str(folder / "many.csv")]
    texts, result = rows.text.str[:80].tolist(), folder / "many.predicted.csv"
    for size in (100_000, 1_000_000):
        pd.DataFrame({"text": [f"{texts[row % len(texts)]} {row}" for row in range(size)]}).to_csv(
            line[-1], index=False
        )
        seconds, peak = timed(lambda: peak_of(line))
        print(f"{size:,} different texts: {seconds:.0f} s, peak {peak:.0f} MB", flush=True)
    expected = result.read_bytes()
    result.unlink()
    shutil.rmtree(folder / "cache")
    for reached in ("cache/predict-*/texts/20.json", "cache/predict-*/answers/20.json", ".*.tmp"):
        with subprocess.Popen(line, stderr=subprocess.DEVNULL) as process:
            while process.poll() is None and not list(folder.glob(reached)):
                time.sleep(0.05)
            process.kill()
        assert process.returncode < 0 and not result.exists()
    subprocess.run(line, check=True, capture_output=True)
    same = result.read_bytes() == expected
    print(f"Killed while reading, predicting and writing, it wrote {'the same' if same else 'ANOTHER'} file.")


def peak_of(line: list[str]) -> float:
    """In MB, on Linux. The peak that `wait4` gives would be at least this process's own."""
    peak = 0
    with subprocess.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            time.sleep(0.05)
            status = Path(f"/proc/{process.pid}/status").read_text()
            peak = max([peak, *map(int, re.findall(r"VmHWM:\s*(\d+)", status))])
    assert process.returncode == 0
    return peak * 1024 / 1e6


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--dataset", default="ag_news")
    arguments.add_argument("--rows", type=int, default=100_000)
    arguments.add_argument("--peer-rows", type=int, help="time encode on a sample of so many, and scale that up")
    arguments.add_argument("--encoder", help="in place of the default of advise")
    arguments.add_argument("--intents", default="clinc150", help="the student's dataset in few_shot/")
    arguments.add_argument("--split", default="test")
    arguments.add_argument("--tolerance", type=float, help="the student's, in points")
    arguments.add_argument("--scale-with", nargs="+", default=["method=tfidf"], help="the model of the part scale")
    parts = {part.__name__: part for part in (speed, student, scale)}
    arguments.add_argument("--parts", nargs="+", default=list(parts), choices=parts)
    args = arguments.parse_args()
    for part in args.parts:
        with TemporaryDirectory() as folder:
            parts[part](args, Path(folder))


if __name__ == "__main__":
    main()
