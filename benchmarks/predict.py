"""`predict` with an encoder beside sentence-transformers' `encode`; its memory on a million rows; and three kills."""

import re
import shutil
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

import icl_bench
from benchmarks.common import command, isolated, labelled_texts, parser, planned, timed
from icl_bench.advice.shipping import Winner, ship

SAMPLE = 400


def trained(rows: pd.DataFrame, folder: Path, *method: str) -> str:
    rows.to_csv(path := folder / "labelled.csv", index=False)
    [(spec, task)] = planned(
        ["dataset=file", f"dataset.path={path}", "train_size=full", f"output_dir={folder}", *method]
    )
    ship(Winner(spec.id, spec, task, None), folder / "model")
    return str(folder / "model")


def peer(model: str, path: Path) -> np.ndarray:
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(model).encode(pd.read_csv(path).text.tolist()).argmax(axis=1)


def precisions(model: str, texts: list[tuple[str, ...]], folder: Path) -> None:
    """Each way to compute alone, with no check and nothing done again."""
    from icl_bench.classifiers.encoder import open_encoder
    from icl_bench.classifiers.fast.precision import FITTED_TEXTS, int8_graph
    from icl_bench.classifiers.onnx_model import OnnxEncoder, export_graph

    manifest = icl_bench.load(model).about
    encoder = export_graph(Path(model), manifest, folder / "model.onnx")
    graph, texts = int8_graph(encoder, Path(model), manifest, texts[:FITTED_TEXTS]), texts[-SAMPLE:]
    plain = open_encoder(Path(model), manifest)
    ways: dict[str, Any] = {
        "torch, float32": plain,
        "torch, bfloat16": open_encoder(Path(model), manifest, "bfloat16"),
        "ONNX Runtime, float32": OnnxEncoder(encoder, folder / "model.onnx"),
        "ONNX Runtime, int8": OnnxEncoder(encoder, graph),
    }
    theirs, expected = timed(lambda: plain.model.encode([text for [text] in texts]).argmax(axis=1))
    for name, way in ways.items():
        seconds, found = timed(partial(way.logits, texts))
        print(f"  {name}: {theirs / seconds:.2f}x, {np.mean(found.argmax(axis=1) == expected):.1%} agree", flush=True)


def speed(rows: pd.DataFrame, folder: Path) -> None:
    model, new = trained(rows[:300], folder, "model=minilm", "method=linear_probe"), rows[300:]
    new[["text"]].to_csv(path := folder / "new.csv", index=False)
    precisions(model, list(zip(new.text)), folder)
    theirs, expected = timed(lambda: isolated(peer, model, path))
    mine, written = command("predict", folder, model, str(path))
    agreed = np.mean(pd.read_csv(written.strip()).label == np.array(icl_bench.load(model).about["classes"])[expected])
    print(f"{len(new):,} texts, from start to end: encode {theirs:.0f} s, predict {mine:.0f} s, {theirs / mine:.2f}x")
    print(f"  {agreed:.2%} agree", flush=True)


def scale(rows: pd.DataFrame, folder: Path) -> None:
    model = trained(rows[:1000], folder, "method=tfidf")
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
    arguments.add_argument("--rows", type=int, default=10_578)
    arguments.add_argument("--parts", nargs="+", default=["speed", "scale"], choices=["speed", "scale"])
    args = arguments.parse_args()
    for part in args.parts:
        with TemporaryDirectory() as folder:
            rows = labelled_texts(args.dataset, args.data_dir, args.rows + 300)
            {"speed": speed, "scale": scale}[part](rows, Path(folder))


if __name__ == "__main__":
    main()
