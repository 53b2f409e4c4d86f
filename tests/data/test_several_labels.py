"""Reading and sampling rows with several labels."""

import json
from itertools import compress

import numpy as np
import pandas as pd
import pytest
from helpers import write_rows
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from test_files import load

from icl_bench.data.corpus import Corpus
from icl_bench.data.frames import frame_as_file
from icl_bench.data.label_lists import as_cell, split_cell
from icl_bench.data.sampling import dealt, draw, split_rows
from icl_bench.errors import InputError

NAMES = ["bug", "café menu", "docs", "ui"]
SETS = [[NAMES[at] for at in own] for own in ([0], [0, 3], [1], [], [2, 3], [3], [0, 1, 2], [2], [1, 3], [0], [3])] * 2


def sets_of(corpus):
    return [list(compress(corpus.classes, row)) for row in corpus.labels]


def cells(folder, labels, name="a.csv"):
    return write_rows(folder / name, [("text", "label"), *((f"{name[0]} {at}", own) for at, own in enumerate(labels))])


def objects(folder, rows):
    lines = (json.dumps({"text": f"a {at}"} | row) + "\n" for at, row in enumerate(rows))
    (folder / "a.jsonl").write_text("".join(lines))
    return folder / "a.jsonl"


def lists(folder, sets=SETS):
    return objects(folder, ({"label": own} for own in sets))


def ticks(folder, yes, no):
    rows = ([f"a {at}", *(yes if name in own else no for name in NAMES), at] for at, own in enumerate(SETS))
    return write_rows(folder / "a.csv", [("text", *NAMES, "id"), *rows])


@pytest.mark.parametrize(
    "printed",
    [
        *(mark.join for mark in ("#", "|", ";", ", ", ",", " | ", "\n")),
        lambda own: "; ".join(reversed(own)) or "none",
        lambda own: "".join(f"{name};" for name in own),
        json.dumps,
        str,
        lambda own: str(tuple(own)),
        lambda own: str(np.array(own)),
        lambda own: f"[{', '.join(own)}]",
        lambda own: "{" + ",".join(f'"{name}"' if " " in name else name for name in own) + "}",
        lambda own: json.dumps({"choices": own}) if len(own) > 1 else "".join(own),
        as_cell,
    ],
)
def test_cells_give_what_lists_give(tmp_path, printed):
    corpus = load(cells(tmp_path, map(printed, SETS)))
    assert sets_of(corpus) == SETS and corpus.digest == load(lists(tmp_path)).digest


@pytest.mark.parametrize("marks", [(1, 0), ("1,00", "0,00"), ("Yes", "no"), (True, False), ("x", ""), (1, "")])
def test_a_column_for_each_label_gives_what_lists_give(tmp_path, marks):
    with pytest.raises(InputError, match=r"dataset\.label=\[bug,'café menu',docs,ui\]"):
        load(path := ticks(tmp_path, *marks))
    assert load(path, label=tuple(reversed(NAMES))).digest == load(lists(tmp_path)).digest


def test_a_label_column_with_another_value_is_named_and_blank_ones_are_not_labelled(tmp_path):
    path = write_rows(tmp_path / "a.csv", [("text", "a", "b"), "p10", "q01", ("r", "", ""), ("s", -1, -1), "t00"])
    with pytest.raises(InputError, match="row 5 has '-1' in the column 'a'"):
        load(path, label=("a", "b"))
    corpus = load(path, label=("a", "b"), missing="-1")
    assert sets_of(corpus) == [["a"], ["b"], []] and len(corpus.unlabelled) == 2


def test_exports_and_frames_give_what_lists_give(tmp_path):
    digest = load(lists(tmp_path)).digest
    results = ([{"value": {"choices": own}}] if own else [] for own in SETS)
    studio = [{"annotations": [{"result": own}]} for own in results] + [{"annotations": []}]
    assert load(objects(tmp_path, studio), label="annotations.result.value.choices").digest == digest
    assert (
        load(objects(tmp_path, ({"accept": own, "answer": "accept"} for own in SETS)), label="accept").digest == digest
    )
    tags = ({"tags": [{"name": name} for name in own]} for own in SETS)
    assert load(objects(tmp_path, tags), label="tags.name").digest == digest
    frame = pd.DataFrame({"text": [f"a {at}" for at in range(len(SETS))], "label": list(map(np.array, SETS))})
    assert load(frame_as_file(frame, ["text"], tmp_path, ["label"])).digest == digest


def test_numbers_in_lists_take_the_names_that_the_datasets_library_stored(tmp_path):
    import pyarrow as pa
    import pyarrow.parquet as pq

    table = pa.table(
        {"text": [f"a {at}" for at in range(len(SETS))], "label": [[*map(NAMES.index, own)] for own in SETS]}
    )
    about = {"info": {"features": {"label": {"feature": {"names": NAMES, "_type": "ClassLabel"}, "_type": "List"}}}}
    pq.write_table(table.replace_schema_metadata({"huggingface": json.dumps(about)}), tmp_path / "a.parquet")
    assert sets_of(load(tmp_path / "a.parquet")) == SETS


def test_a_name_that_holds_a_separator_stays_one_class(tmp_path):
    name = "Shipping, delivery"
    assert load(cells(tmp_path, [name, "Refund", "Yes, often", "Yes"] * 3)).labels.ndim == 1
    sets = [[name], ["Refund", name], ["Refund"], ["C#", name], ["C#", "Refund"], ["C#"]]
    for mark in ("|", ", ", "#"):
        assert sets_of(load(cells(tmp_path, map(mark.join, sets)))) == sets
    assert "delivery" in load(cells(tmp_path, map(", ".join, sets)), separator=",").classes


def test_an_empty_list_has_no_class_and_a_missing_one_is_not_labelled(tmp_path):
    corpus = load(lists(tmp_path, [None, *SETS]))
    assert sets_of(corpus) == SETS and len(corpus.unlabelled) == 1
    assert len(load(cells(tmp_path, ["", *map(as_cell, SETS)])).unlabelled) == 1
    assert len(load(cells(tmp_path, [*map("|".join, filter(None, SETS)), *[""] * 30])).unlabelled) == 30


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda folder: cells(folder, map("|".join, [[]] * 20 + SETS)), "empty in 22 of 42 rows"),
        (lambda folder: lists(folder, SETS + [[]] * 20), "no label in any of its last 20 rows"),
    ],
)
def test_many_empty_cells_that_may_mean_either_get_a_question(tmp_path, write, message):
    with pytest.raises(InputError, match=rf"{message}.*dataset\.empty=none.*dataset\.empty=unlabelled"):
        load(path := write(tmp_path))
    assert [len(load(path, empty=own).texts) for own in ("none", "unlabelled")] == [42, 20]


def test_a_row_for_each_label_is_united_on_request(tmp_path):
    rows = [(f"a {at}", name) for at, own in enumerate(SETS) for name in own or ["none"]]
    path = write_rows(tmp_path / "a.csv", [("text", "label"), *rows])
    assert "pass dataset.labels=several" in " ".join(load(path).notes)
    assert load(path, labels="several").digest == load(lists(tmp_path)).digest


def test_raters_vote_on_each_label(tmp_path):
    rated = [[["bug", "ui"], ["bug"], ["bug", "docs"]], [["ui"], ["ui", "docs"], ["docs"]], [[], [], ["ui"]]]
    path = objects(tmp_path, ({"label": [{"result": one} for one in own]} for own in rated))
    assert sets_of(load(path, label="label.result")) == [["bug"], ["docs", "ui"], []]


def test_a_test_file_is_read_as_its_training_file_is(tmp_path):
    train = cells(tmp_path, map("#".join, SETS))
    for labels in (["ui", "bug"], ["ui", "bug#docs"]):
        corpus = load(train, test_path=str(cells(tmp_path, labels, "b.csv")))
        assert sets_of(corpus) == [*SETS, *(own.split("#") for own in labels)]


def test_described_classes_get_their_columns(tmp_path):
    corpus = load(lists(tmp_path), descriptions=dict.fromkeys([*NAMES, "api"], "About it."))
    assert corpus.classes[0] == "api" and sets_of(corpus) == SETS


@given(st.lists(st.text("ab,;#|[]{}()'\" \\", min_size=1).map(str.strip).filter(bool), max_size=3))
def test_a_written_cell_is_read_back(names):
    assert split_cell(as_cell(names)) == names


@given(arrays(np.int64, (24, 3), elements=st.integers(0, 1)), arrays(np.int64, 24, elements=st.integers(0, 11)))
def test_every_family_is_dealt_and_every_row_is_drawn(labels, families):
    assert set(dealt(labels, families, 5)[families]) <= set(range(5))
    assert sorted(draw(np.arange(24), labels, "balanced", np.random.RandomState(0))) == list(range(24))


@pytest.mark.parametrize("seed", [0, 5, 10])
def test_folds_and_samples_keep_rare_labels(seed):
    random, rows = np.random.RandomState(seed), 400
    labels = (random.rand(rows, 8) < 0.4).astype(int)
    for label in range(2, 8):
        labels[:, label] = np.isin(range(rows), 2 * random.choice(rows // 2, 5, replace=False))
    texts, groups = [(f"t{row}",) for row in range(rows)], [str(row // 2) for row in range(rows)]
    corpus = Corpus(texts, labels, tuple("abcdefgh"), np.full(rows, "train"), [""] * rows, groups)
    tests = [split_rows(corpus, "folds", seed + fold, False).test for fold in range(5)]
    assert sorted(np.concatenate(tests)) == list(range(rows))
    for test in tests:
        assert labels[test].any(axis=0).all() and abs(len(test) - 80) <= 8 and len({*test // 2}) == len(test) / 2
    assert all(labels[own].any(axis=0).all() for own in vars(split_rows(corpus, "stratified", seed, False)).values())
    assert labels[draw(np.arange(rows), labels, "balanced", random)[:9]].any(axis=0).all()
