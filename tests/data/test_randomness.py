"""One source of randomness at a time, and stratified splits."""

import csv

import numpy as np
import pytest
from helpers import records, write_rows
from hypothesis import given
from hypothesis import strategies as st
from test_datasets import corpora

import icl_bench
from icl_bench.analysis.curves import panels
from icl_bench.api import runs_to_analyse
from icl_bench.data.sampling import split_rows


def test_each_seed_changes_its_own_source_and_no_other(cli, out, tiny):
    line = f"run -m model.name={tiny('bert')},{tiny('gpt2')} method=finetune,icl method.epochs=1 method.lr=0.01"
    line += " scoring=direct train_size=12 test_size=6"
    for source in ("split", "labels", "shots", "order", "init", "batches"):
        cli(line, f"seeds.{source}=0,1")
    found = {}
    for record in records(out, details=True):
        details, source = (
            record["details"],
            next((key[6:] for key in record["settings"] if key.startswith("seeds.")), None),
        )
        [rows] = (rows for rows in details["examples"].values() if rows)
        found[record["names"]["method"], source] = {
            "test": details["test"],
            "rows": set(rows),
            "probs": details["probs"],
        }
    changed = {
        key: {name for name in own if own[name] != found[key[0], None][name]} for key, own in found.items() if key[1]
    }
    assert changed == {
        ("finetune", "split"): {"test", "rows", "probs"},
        ("finetune", "labels"): {"rows", "probs"},
        ("finetune", "init"): {"probs"},
        ("finetune", "batches"): {"probs"},
        ("icl", "split"): {"test", "rows", "probs"},
        ("icl", "labels"): {"rows", "probs"},
        ("icl", "shots"): {"rows", "probs"},
        ("icl", "order"): {"probs"},
    }


def test_the_report_gives_each_sources_pooled_variance(cli, out):
    for source in ("split", "labels"):
        cli(f"run -m method=tfidf train_size=20 seed=0,1 seeds.{source}=range(3)")
    runs, expected = icl_bench.results(out), []
    for other in ("labels", "split"):
        expected.append(runs[runs[f"seeds.{other}"].isna()].groupby("seed").f1_macro.var().mean())
    icl_bench.report(out)
    rows = list(csv.DictReader((out / "report/tables/variance-sources.csv").open()))
    assert [row["Source"] for row in rows] == ["Data split", "Labelled rows"]
    assert [float(row["Deviation"]) for row in rows] == pytest.approx(100 * np.sqrt(expected), abs=0.051)
    assert [float(row["Share (%)"]) for row in rows] == pytest.approx(
        100 * np.array(expected) / sum(expected), abs=0.51
    )
    [panel] = panels(runs_to_analyse(out, "f1_macro", {}), "f1_macro")
    assert [sorted(curve.at(20)) for curve in panel.curves] == [[0, 1]]


def test_a_source_that_is_held_fixed_leaves_one_curve_with_every_seed(cli, out):
    cli("run -m method=tfidf train_size=20 seed=range(3) seeds.split=1")
    [panel] = panels(runs_to_analyse(out, "f1_macro", {}), "f1_macro")
    assert [sorted(curve.at(20)) for curve in panel.curves] == [[0, 1, 2]]
    assert len({tuple(record["details"]["test"]) for record in records(out, details=True)}) == 1


@given(corpora(), st.integers(0, 5))
def test_a_stratified_split_keeps_families_apart(corpus, seed):
    split = split_rows(corpus, "stratified", seed)
    assert len(split.train) and not set(corpus.families[split.train]) & set(corpus.families[split.test])


def test_a_rare_class_is_tested_when_stratified_and_its_absence_is_a_warning(cli, out, tmp_path):
    rows = [("text", "label"), *((f"row {row}", "rare" if row < 12 else "common") for row in range(600))]
    line = f"run -m dataset=file dataset.path={write_rows(tmp_path / 'a.csv', rows)} method=majority train_size=full"
    assert "Warning" not in cli(line, "split=stratified", "seed=range(4)", "test_size=10,120").err
    found = [record["details"]["labels"] for record in records(out, details=True)]
    assert {(len(labels), sum(labels)) for labels in found} == {(10, 1), (120, 2)}
    assert "a class has no test row" in cli(line, "test_size=3").err
    assert "a class has no test row" in icl_bench.report(out).read_text()
