"""`strong_probe` with several labels a row."""

import numpy as np
import pytest
from helpers import pretrained, records, topics
from scipy import sparse

import icl_bench
from icl_bench.advice.contenders.sweep_design import ENGLISH
from icl_bench.methods.tuning import label_ridge
from icl_bench.metrics import f1_micro


def problem(rows, seed=0):
    """The first label shows in the embedding, the second in the n-grams, and the rare third in neither."""
    random = np.random.default_rng(seed)
    labels = (random.random((rows, 3)) < [0.3, 0.2, 0.03]).astype(int)
    vectors = random.normal(size=(rows, 8)) + 5 * labels[:, :1] * np.eye(8)[0] + 3
    ngrams = 0.1 * random.random((rows, 5)) + labels[:, 1:2] * np.eye(5)[0]
    return vectors, ngrams, labels


def test_held_out_scores_are_those_of_a_fit_without_the_family():
    vectors, ngrams, labels = problem(40)
    families = np.random.default_rng(1).integers(25, size=40)
    found = label_ridge._ridge(vectors, sparse.csr_array(ngrams), labels, families)[1]
    both = np.hstack([vectors, np.sqrt(label_ridge.NGRAM_WEIGHT) * ngrams])
    for family in set(families):
        rest, penalty = families != family, label_ridge.RIDGE * np.eye(13)
        weights = np.linalg.solve(both[rest].T @ both[rest] + penalty, both[rest].T @ labels[rest])
        assert np.allclose(found[~rest], both[~rest] @ weights)


@pytest.mark.parametrize("most", [4000, 70])
def test_it_learns_what_can_be_learnt_and_does_not_spread_the_rest(monkeypatch, most):
    monkeypatch.setattr(label_ridge, "MOST_ROWS", most)
    vectors, ngrams, labels = problem(300)
    known, known_ngrams = (np.pad(own, ((0, 3), (0, 0))) for own in (vectors, ngrams))
    head, weights = label_ridge.fit_label_ridge(known, sparse.csr_array(known_ngrams), labels, np.arange(300))
    vectors, ngrams, labels = problem(1000, seed=1)
    said = (vectors @ head[:-1] + head[-1] + ngrams @ weights > 0).astype(int)
    assert f1_micro(labels[:, :2], said[:, :2]) > 0.95 and said[:, 2].mean() < 0.05


def test_its_folder_answers_as_its_run_did(cli, tmp_path, out):
    pretrained(ENGLISH)
    (frame := topics(60)).to_json(path := tmp_path / "topics.jsonl", orient="records", lines=True)
    cli(f"run dataset=file dataset.path={path} method=strong_probe model=minilm train_size=24")
    [record] = records(out, details=True)
    texts = [frame.text[int(name.partition(":")[2]) - 1] for name in record["details"]["test"]]
    icl_bench.load(record["id"], output_dir=out).save(tmp_path / "model")
    assert np.allclose(
        icl_bench.load(tmp_path / "model").predict_proba(texts), record["details"]["probs"][0], atol=2e-3
    )
    assert record["metrics"]["f1_micro"] > 0.75
