"""The bundled dataset configs, splits and samples."""

import json

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from helpers import pretrained, records
from hypothesis import given
from hypothesis import strategies as st

from icl_bench.data.corpus import Corpus, fold
from icl_bench.data.sampling import draw, split_rows
from icl_bench.sweep.command import CONF, Command

NAMES = sorted(path.stem for path in (CONF / "dataset").glob("[!_]*.yaml"))
SCHEMAS = {}  # filled below: a few rows in the hub's columns, for the datasets with no local copy


def spec_of(name, folder, data_dir):
    plans = []
    Command(preview=lambda plan, _: plans.append(plan)).execute(
        [f"dataset={name}", "method=majority", f"data_dir={data_dir}", f"output_dir={folder}"]
    )
    return plans[0].pending[0]


@st.composite
def corpora(draw_from):
    rows = draw_from(
        st.lists(st.tuples(st.integers(0, 60), st.integers(0, 2), st.integers(0, 200)), min_size=5, max_size=60)
    )
    rows += [(100 + row, 0, 300 + row) for row in range(5)]
    texts = [(f"{'Text' if place % 2 else 'text '} {number}",) for place, (number, _, _) in enumerate(rows)]
    labels, groups = np.array([row[1] for row in rows]), [str(row[2]) for row in rows]
    return Corpus(
        texts, labels, ("a", "b", "c"), np.array(["train"] * len(rows)), list(map(str, range(len(rows)))), groups
    )


@given(corpora(), st.integers(0, 5))
def test_no_text_or_group_lies_on_both_sides(corpus, seed):
    split = split_rows(corpus, "pooled", seed)
    assert len(split.train) and len(split.test)
    for values in ([fold(text) for (text,) in corpus.texts], corpus.groups):
        assert not {values[row] for row in split.train} & {values[row] for row in split.test}


@given(st.lists(st.integers(0, 3), min_size=1, max_size=40))
def test_a_balanced_draw_is_even_until_a_class_runs_out(labels):
    labels = np.array(labels)
    order, totals = draw(np.arange(len(labels)), labels, "balanced", np.random.RandomState(0)), np.bincount(labels)
    assert sorted(order) == list(range(len(labels)))
    for size in range(1, len(labels)):
        taken = np.bincount(labels[order[:size]], minlength=len(totals))
        assert (taken[taken < totals] >= taken.max() - 1).all()


def test_unlabelled_rows_are_refused_by_split(cli, tmp_path):
    (tmp_path / "sst2").mkdir()
    for split, labels in (("train", [0, 1]), ("validation", [-1, -1])):
        pd.DataFrame({"sentence": ["a", "b"], "label": labels}).to_parquet(tmp_path / "sst2" / f"{split}.parquet")
    assert (
        "validation split of sst2 has 2 unlabelled rows" in cli(f"run dataset=sst2 data_dir={tmp_path}", status=1).err
    )


def test_a_hub_dataset_is_fetched_once_and_then_read_from_the_output_folder(cli, out, monkeypatch):
    import datasets

    features = datasets.Features(body=datasets.Value("string"), kind=datasets.ClassLabel(names=["ham", "spam"]))
    rows = datasets.Dataset.from_dict({"body": [f"text {row}" for row in range(40)], "kind": [0, 1] * 20}, features)
    monkeypatch.setattr(datasets, "load_dataset", lambda *args, **options: rows)
    line = "dataset=file dataset.hub=owner/mail dataset.text=body dataset.label=kind method=majority"
    cli(f"prepare {line}")
    monkeypatch.delattr(datasets, "load_dataset")
    cli(f"run {line}")
    assert records(out, details=True)[0]["details"]["classes"] == ["ham", "spam"]
