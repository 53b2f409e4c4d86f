"""Markup and shared boilerplate are removed, unless held-out labelled rows show that they help."""

import csv
import html
import json
import random

import pandas as pd
import pytest
from helpers import pretrained, records, write_rows
from hypothesis import given
from hypothesis import strategies as st
from test_files import content, load

import icl_bench
from icl_bench.data.cleaning import Cleaning, sampled, shared_opening, without_markup
from icl_bench.data.file_dataset import SAMPLE
from icl_bench.engine.model_cache import ModelCache
from icl_bench.errors import InputError

ROWS = [[f"{thing} {row} is {state}", state] for row in range(5) for thing in ("Lamp", "Rug") for state in ("a", "b")]
NOTICE = "This message came through the contact form. Please do not reply to it."
SIGNATURE = "Sent from the service desk, which is open on weekdays."
THINGS = ["lamp", "rug", "desk", "tent", "sofa", "drill", "pan", "vase"]


def mail(text):
    return f'<html><head><style>p {{color: red}}</style></head><body><p class="x">{html.escape(text)}</p></body></html>'


def loaded(tmp_path, rows, **options):
    return load(write_rows(tmp_path / "a.csv", [["text", "label"], *rows]), **options)


@pytest.mark.parametrize(
    ("wrap", "named"),
    [
        (mail, "any HTML markup."),
        (lambda text: f"{NOTICE}\n\n{text}", "the opening of 70 characters"),
        (lambda text: f"{text} {NOTICE}", "the shared passages of 70 characters"),
        (lambda text: mail(NOTICE) + mail(text) + mail(SIGNATURE), '"Sent from'),
    ],
)
def test_what_surrounds_the_content_is_removed_and_named(tmp_path, wrap, named):
    rows, plain = [[wrap(text), label] for text, label in ROWS], loaded(tmp_path, ROWS)
    assert not plain.notes and not plain.cleaning and plain.digest == loaded(tmp_path, ROWS, clean=False).digest
    assert content(loaded(tmp_path, rows, clean=False)) == rows
    found = loaded(tmp_path, [*rows, [wrap("new"), ""]])
    assert content(found) == ROWS and found.unlabelled == [(("new",), "")] and named in found.notes[-1]
    assert content(found.uncleaned) == rows and found.uncleaned.unlabelled == [((wrap("new"),), "")]
    asked = loaded(tmp_path, [*rows, [wrap(""), "a"]], clean=True)
    assert content(asked) == ROWS and asked.dropped == 1 and not asked.originals
    assert len({plain.digest, found.digest, asked.digest}) == 3  # as their models treat new texts differently


def test_a_notice_between_other_words_goes_and_a_row_with_nothing_else_stays(tmp_path):
    rows = [[f"Dear {row},\n{NOTICE} {SIGNATURE}\n{text}", label] for row, (text, label) in enumerate(ROWS)]
    found = content(loaded(tmp_path, [*rows, [NOTICE, "a"]]))
    assert found == [*([f"Dear {row},\n{text}", label] for row, (text, label) in enumerate(ROWS)), [NOTICE, "a"]]


@pytest.mark.parametrize("method", ["tfidf", "linear_probe model=minilm"])
def test_markup_stays_only_where_the_training_rows_show_that_it_helps(plan, out, tmp_path, method):
    def kept(in_training, in_test):
        files = []
        for name, tells in (("path", in_training), ("test_path", in_test)):
            texts = [f"the {a} {b} {name}" for a in ("red", "old", "big", "wet", "new") for b in THINGS]
            labels = random.Random(0).choices("ab", k=len(texts))
            marked = [label == "a" if tells else row % 2 for row, label in enumerate(labels)]
            rows = [
                [mail(text) if own else text, label] for text, own, label in zip(texts, marked, labels, strict=True)
            ]
            files.append(f"dataset.{name}={write_rows(tmp_path / f'{name}.csv', [['text', 'label'], *rows])}")
        [spec] = (found := plan(f"dataset=file method={method}", *files)).runs.values()
        corpus = spec.task(found.corpora, ModelCache(out)).corpus
        assert corpus.cleaning.idle == any("<html>" in text for [text] in corpus.texts)
        return corpus.cleaning.idle

    pretrained("sentence-transformers/all-MiniLM-L6-v2")
    assert kept(True, False) and not kept(False, True)


def test_a_model_of_plain_texts_sees_through_mails_and_a_files_long_notice(cli, out, tmp_path):
    cli("run method=tfidf train_size=full")
    model = icl_bench.load(run := records(out)[0]["id"], out)
    texts = [text for text, _ in csv.reader(SAMPLE.read_text().splitlines())][1:13]
    assert (model.predict_proba(list(map(mail, texts))) == model.predict_proba(texts)).all()
    path = write_rows(
        tmp_path / "new.csv", [["text"], *([f"{'Awful, terrible and bad. ' * 20}{text}"] for text in texts)]
    )
    found, kept = (
        pd.read_csv(cli("predict", run, path, *more).out.strip())
        for more in ([], ["--no-clean", f"--out={tmp_path}/b.csv"])
    )
    assert found.label.tolist() == model.predict(texts).tolist() != kept.label.tolist()


@pytest.mark.parametrize("text", ["List<String> x", "From: <ann@example.org>", "a<b and c>d", "R&D;  AT&T", "<3 it>"])
def test_what_only_looks_like_markup_stays(text):
    assert without_markup(text) == text


@given(st.text(st.characters(categories=["L", "N", "P", "S"]) | st.sampled_from(" <>&;"), max_size=30))
def test_a_text_comes_back_out_of_its_mail(text):
    assert without_markup(mail(text)) == " ".join(text.split())


def test_an_opening_must_be_long_and_in_most_texts_and_goes_only_where_it_stands_whole():
    texts = [text for text, _ in ROWS]
    assert not shared_opening(f"Hello, {text}" for text in texts)
    assert not shared_opening([*(f"{NOTICE} {text}" for text in texts), *texts])
    cleaning = Cleaning.of([(f"{NOTICE} {text}", text) for text in texts] + [("Other", "")], 2)
    assert cleaning.openings == [NOTICE, ""]
    assert cleaning((NOTICE.replace(" ", "\n") + " x", NOTICE)) == ("x", NOTICE)
    assert cleaning((f"x {NOTICE}", "")) == (f"x {NOTICE}", "")


def test_the_sample_does_not_depend_on_the_order_of_the_rows():
    texts = [(f"text {row % 9000}",) for row in range(10_000)]
    assert len(found := sampled(texts)) == 2000 and found == sampled(random.Random(0).sample(texts, len(texts)))


NUMBERS = {"header": False, "text": "1", "label": "2"}


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (json.dumps({"train": ROWS}), NUMBERS),
        (json.dumps({"train": ROWS, "test": ROWS[:2]}), NUMBERS | {"sheet": "train"}),
        (json.dumps({"version": 1, "data": {"train": ROWS}}), NUMBERS | {"sheet": "data.train"}),
        (json.dumps({"range": "A1:B9", "values": [["text", "label"], *ROWS]}), {}),
        (json.dumps(dict(enumerate(ROWS))), NUMBERS | {"sheet": "by id"}),
        ("\n" + "\n\n".join(map(json.dumps, ROWS)), NUMBERS),
    ],
    ids=["one list", "splits", "nested", "with a header", "by id", "lines"],
)
def test_json_whose_rows_are_lists(tmp_path, text, options):
    (path := tmp_path / "a.json").write_text(text)
    assert content(load(path, **options)) == ROWS


def test_json_with_several_lists_of_rows_names_them(tmp_path):
    (path := tmp_path / "a.json").write_text(json.dumps({"train": ROWS, "test": ROWS}))
    for options in (NUMBERS, NUMBERS | {"sheet": "val"}):
        with pytest.raises(InputError, match="train, test"):
            load(path, **options)
