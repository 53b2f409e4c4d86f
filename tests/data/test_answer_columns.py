"""A row carries its stored answer beside its text."""

import json
import pickle

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from icl_bench.data.answers import Answer, answer_of, as_json, from_json, with_answer
from icl_bench.data.dataset import DataFolders
from icl_bench.data.file_dataset import FileDataset
from icl_bench.errors import InputError

ROWS = [
    ("<b>Fine</b>", "good", "Good.", "0,9", "a"),
    ("Poor", "bad", "", "0.5", "a"),
    ("Dull", "bad", "", "", "a"),
    ("Dull", "bad", "bad", "85%", "a"),
    ("Unlabelled", "", "good", "", "a"),
    ("Elsewhere", "good", "good", "no number", "b"),
]
STORED = {"answer": "said", "answer_confidence": "sure"}


def read(folder, rows=ROWS, **keys):
    pd.DataFrame(rows, columns=["text", "label", "said", "sure", "team"]).to_csv(path := folder / "a.csv", index=False)
    dataset = FileDataset(path=str(path), text="text", label="label", where={"team": "a"}, clean=True, **keys)
    return dataset.load(DataFolders(None, folder))


def test_labelled_and_unlabelled_rows_carry_their_answers_outside_their_texts(tmp_path):
    corpus = read(tmp_path, **STORED)
    assert corpus.texts == read(tmp_path).texts == [("Fine",), ("Poor",), ("Dull",)]
    assert list(map(answer_of, corpus.texts)) == [Answer("Good.", 0.9), Answer(), Answer("bad", 0.85)]
    assert [(text, answer_of(text)) for text, _ in corpus.unlabelled] == [(("Unlabelled",), Answer("good"))]


def test_an_exports_mark_for_an_empty_cell_is_a_gap_unless_it_is_a_class(tmp_path):
    rows = [("Paris", "EU", "NULL", "NULL", "a"), ("Rome", "EU", "EU", "NA", "a"), ("Ohio", "NA", "NA", "1", "a")]
    corpus = read(tmp_path, rows, missing=(), **STORED)
    assert list(map(answer_of, corpus.texts)) == [Answer(), Answer("EU"), Answer("NA", 1.0)]


def test_the_digest_covers_answers_only_where_there_are_some(tmp_path):
    other = [("<b>Fine</b>", "good", "Bad.", "0,9", "a"), *ROWS[1:]]
    found = [read(tmp_path), read(tmp_path, answer="said"), read(tmp_path, **STORED), read(tmp_path, other, **STORED)]
    assert len({corpus.digest for corpus in found}) == 4
    assert read(tmp_path, ROWS[:3], answer="sure").digest != read(tmp_path, ROWS[:3]).digest
    gaps = [(text, label, "", "", team) for text, label, _, _, team in ROWS]
    assert read(tmp_path, gaps, **STORED).digest == found[0].digest


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"answer": "Text"}, "no text and no label"),
        ({"answer": "label"}, "no text and no label"),
        ({"answer": "sayd"}, "dataset.answer=said"),
        ({"answer_confidence": "sure"}, "needs dataset.answer"),
        ({"answer": "sure", "answer_confidence": "said"}, r"row 2: The confidence 'Good\.' is not from 0 to 1"),
    ],
)
def test_a_wrong_column_is_named(tmp_path, keys, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, **keys)


@given(st.lists(st.text(), min_size=1, max_size=3), st.text(min_size=1), st.none() | st.floats(0, 1))
def test_an_answer_survives_storage_and_never_shows_as_text(columns, reply, confidence):
    plain, text = tuple(columns), with_answer(columns, answer := Answer(reply, confidence))
    assert (text, hash(text), repr(text), json.dumps(text)) == (plain, hash(plain), repr(plain), json.dumps(plain))
    for copy in (pickle.loads(pickle.dumps(text)), from_json(json.loads(json.dumps(as_json(text))))):
        assert (copy, answer_of(copy)) == (plain, answer)
