"""Class shares, corrected by the labelled rows."""

import numpy as np
import pytest
from helpers import write_rows
from hypothesis import given
from hypothesis import strategies as st

import icl_bench
from icl_bench.analysis.statistics.class_shares import Answers, Sample, corrected_shares, shares_of_any_mix
from icl_bench.classifiers.shares import Shares

SHARES = np.array([0.67, 0.3, 0.03])
ERRORS = np.array([[0.6, 0.38, 0.02], [0.05, 0.94, 0.01], [0.3, 0.2, 0.5]])
"""[true class, answer]: a model that names the second class far too often."""


def drawn(random, rows, shares=SHARES):
    labels = random.choice(3, rows, p=shares)
    return labels, (random.rand(rows, 1) > ERRORS[labels].cumsum(axis=1)).sum(axis=1)


def answers_of(said, repeats=1):
    return Answers.of(said, np.full(len(said), repeats), 3)


def table_of(known, said):
    return (
        found := Shares.of(list("abc"), answers_of(said), {"sample": Sample.of(*known, 3)._asdict()})
    ).table, found.account


def test_the_share_and_a_large_samples_margin_are_those_of_ppi_plus_plus():
    random = np.random.RandomState(0)
    (labels, held_out), (_, said) = drawn(random, 5000), drawn(random, 500_000)
    found = corrected_shares(Sample.of(labels, held_out, 3), answers_of(said))
    for at, (share, low, high) in enumerate(found.T):
        true, named = labels == at, held_out == at
        weight = np.cov(true, named, bias=True)[0, 1] / named.var()
        assert share == pytest.approx(true.mean() + weight * ((said == at).mean() - named.mean()), abs=2e-3)
        assert (high - low) / 2 == pytest.approx(1.96 * np.std(true - weight * named) / 5000**0.5, rel=0.05)


@pytest.mark.parametrize(("labels", "rows", "copies"), [(40, 2000, 1), (300, 2000, 1), (300, 30, 1), (60, 60, 8)])
def test_intervals_hold_each_share_of_short_files_and_of_rows_that_repeat(labels, rows, copies):
    random, held = np.random.RandomState(0), []
    for _ in range(400):
        known, (true, said) = np.repeat(drawn(random, labels), copies, axis=1), drawn(random, rows)
        sample = Sample.of(*known, 3, np.arange(labels).repeat(copies))
        _, low, high = corrected_shares(sample, answers_of(said, copies))
        held.append((low <= (share := np.bincount(true, minlength=3) / rows)) & (share <= high))
    assert np.mean(held, axis=0).min() >= 0.93 and np.mean(high - low) < 0.35


def test_a_balanced_sample_corrects_nothing_and_the_interval_for_any_mix_holds():
    random, held = np.random.RandomState(0), []
    for _ in range(200):
        labels, (true, said) = np.arange(200) % 2, drawn(random, 2000, [0.85, 0.15, 0])
        known = labels, np.where(random.rand(200) < ERRORS[labels, 1], 1, 0)
        low, high = shares_of_any_mix(Sample.of(*known, 3), answers_of(said))[:, 1]
        held.append(low <= true.mean() <= high < 0.5)
    table, account = table_of(known, said)
    assert np.mean(held) >= 0.93 and table.share.isna().all() and "raw counts" in account and "equally often" in account


def test_rows_of_another_mix_keep_their_raw_count():
    random = np.random.RandomState(0)
    known = drawn(random, 300)
    assert table_of(known, drawn(random, 3000)[1])[0].share.notna().all()
    table, account = table_of(known, drawn(random, 3000, [0.2, 0.77, 0.03])[1])
    assert table.share.isna().all() and "no random sample of these: the model answers" in account
    assert table.any_mix_low["b"] < 0.77 < table.any_mix_high["b"]


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(-1, 2)), min_size=1), st.lists(st.integers(-1, 2), min_size=1))
def test_any_counts_give_ordered_shares_or_none(known, said):
    table, _ = table_of(np.array(known).T, np.array(said))
    found = table[["low", "share", "high"]].dropna().to_numpy()
    assert len(found) in (0, 3) and (np.diff(found, prepend=0, append=1) >= 0).all()
    assert table.rows.sum() == sum(at >= 0 for at in said)


def test_predict_and_python_correct_a_runs_count_and_say_when_they_do_not(cli, out, tmp_path):
    random, words = np.random.RandomState(1), ["alpha", "beta", "gamma"]

    def file(name, rows):
        labels, said = drawn(random, rows)
        texts = [" ".join([words[at], *("".join(random.choice(list("abcdefgh"), 6)) for _ in range(3))]) for at in said]
        rows = [("text", "label"), *zip(texts, np.take(list("abc"), labels), strict=True)]
        return write_rows(tmp_path / name, rows), texts, np.bincount(labels) / len(labels)

    (known, *_), (new, texts, true) = file("known.csv", 2000), file("new.csv", 3000)
    line = "dataset=file", f"dataset.path={known}", "method=tfidf", "method.c=0.1", "train_size=full"
    [run] = icl_bench.run(*line, output_dir=out).run_id
    table = (model := icl_bench.load(run, out)).shares([*texts, ""])
    assert table.rows.sum() == 3000 and (table.low < true).all() and (true < table.high).all()
    assert table.raw_share["b"] > table.high["b"] + 0.1 and "400 held-out rows" in table.attrs["account"]
    assert icl_bench.load(model.save(tmp_path / "model")).shares(texts).equals(table)
    assert (
        "b: {:.1%} ({:.1%} to {:.1%})".format(*table.loc["b", ["share", "low", "high"]]) in cli("predict", run, new).err
    )
    [short] = icl_bench.run(*line, "split=stratified", "test_size=50", output_dir=out).run_id
    assert "no record of its errors on a random sample" in icl_bench.load(short, out).shares(texts).attrs["account"]
