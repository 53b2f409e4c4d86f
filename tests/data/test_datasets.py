"""The bundled dataset configs, splits and samples."""

import json

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from helpers import pretrained, records
from hypothesis import given
from hypothesis import strategies as st

from icl_bench.data.corpus import Corpus
from icl_bench.data.sampling import draw, split_rows
from icl_bench.data.spelling import normalise_text
from icl_bench.sweep.command import preview

# The word of each label number, from the papers' tables.
WORDS = {
    "ag_news": "world sports business technology",
    "boolq": "No Yes",
    "cr": "negative positive",
    "dbpedia": "company school artist athlete politics transportation building "
    "nature village animal plant album film book",
    "financial_phrasebank": "negative neutral positive",
    "mr": "negative positive",
    "mrpc": "No Yes",
    "sst2": "negative positive",
    "sst5": "terrible bad okay good great",
    "subj": "objective subjective",
    "trec": "expression entity description human location number",
    "tweet_irony": "neutral ironic",
    "tweet_offensive": "neutral offensive",
}


def spec_of(name, folder, data_dir):
    plan, _ = preview([f"dataset={name}", "method=majority", f"data_dir={data_dir}", f"output_dir={folder}"])
    return plan.pending[0]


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
    for values in ([normalise_text(text) for (text,) in corpus.texts], corpus.groups):
        assert not {values[row] for row in split.train} & {values[row] for row in split.test}


@given(st.lists(st.integers(0, 3), min_size=1, max_size=40))
def test_a_balanced_draw_is_even_until_a_class_runs_out(labels):
    labels = np.array(labels)
    order, totals = draw(np.arange(len(labels)), labels, "balanced", np.random.RandomState(0)), np.bincount(labels)
    assert sorted(order) == list(range(len(labels)))
    for size in range(1, len(labels)):
        taken = np.bincount(labels[order[:size]], minlength=len(totals))
        assert (taken[taken < totals] >= taken.max() - 1).all()


@pytest.mark.parametrize("name", WORDS)
def test_classes_are_the_files_own_and_each_has_its_word(name, data_dir, tmp_path):
    spec, path = spec_of(name, tmp_path, data_dir), data_dir / name / "train.parquet"
    rows, label = pd.read_parquet(path), spec.dataset.label
    names = json.loads(pq.read_schema(path).metadata[b"huggingface"])["info"]["features"][label].get("names")
    names = names or rows.groupby(label)["label_text" if "label_text" in rows else label].first().map(str)
    assert spec.dataset.classes == tuple(names) and spec.template.label_words == tuple(WORDS[name].split())


def test_every_dataset_runs_with_distilgpt2(cli, out, data_dir):
    pretrained("distilbert/distilgpt2")
    line = "run -m model=distilgpt2 method=pdo_up shots=1 dev_size=2 test_size=2 overflow=truncate"
    cli(line, f"dataset={','.join(WORDS)}", f"data_dir={data_dir}")
    assert sorted(record["names"]["dataset"] for record in records(out)) == sorted(WORDS)


def test_datasets_with_no_local_copy_run_on_rows_of_their_hub_schema(cli, out, tmp_path):
    for split in ("train", "validation", "test"):
        texts = [f"Made-up {split} row {row}" for row in range(10)]
        questions = {
            "id": range(10),
            "topic": range(10),
            "question_title": texts,
            "question_content": "",
            "best_answer": "a",
        }
        for name, columns in (
            ("tweet_hate", {"text": ["", *texts[1:]], "label": [0, 1] * 5}),
            ("yahoo_topics", questions),
        ):
            (tmp_path / name).mkdir(exist_ok=True)
            pd.DataFrame(columns).to_parquet(tmp_path / name / f"{split}.parquet")
    pretrained("distilbert/distilgpt2")
    cli("run -m model=distilgpt2 dataset=tweet_hate,yahoo_topics shots=1 dev_size=2", f"data_dir={tmp_path}")
    assert sorted(record["metrics"]["test_rows"] for record in records(out)) == [9, 10]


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


def test_cola_and_snips_run_on_rows_of_their_hub_schema(cli, out, tiny, tmp_path, monkeypatch):
    import datasets

    intents = "AddToPlaylist BookRestaurant GetWeather PlayMusic RateBook SearchCreativeWork SearchScreeningEvent"

    def load_dataset(name, config, split, **_):
        texts = [f"Made-up {split} row {row}" for row in range(14)]
        glue = {"sentence": texts, "label": [0, 1] * 7, "idx": range(14)}
        return datasets.Dataset.from_dict(
            glue if config == "cola" else {"text": texts, "category": intents.split() * 2}
        )

    monkeypatch.setattr(datasets, "load_dataset", load_dataset)
    cli(f"run -m dataset=cola,snips model.name={tiny('gpt2')} method=prompting prompt=numbered scoring=direct")
    prompts = sorted(record["details"]["prompt"] for record in records(out, details=True))
    assert "options: 1) No 2) Yes" in prompts[0] and "options: 1) Playlist 2) Book Restaurant 3) Weather" in prompts[1]
