"""Markup and a shared opening are named, and `dataset.clean` removes them."""

import html
import json
import random

import pytest
from helpers import write_rows
from hypothesis import given
from hypothesis import strategies as st
from test_files import content, load

from icl_bench.data.cleaning import Cleaning, sampled, shared_opening, without_markup
from icl_bench.errors import InputError

ROWS = [[f"{thing} {row} is {state}", state] for row in range(5) for thing in ("Lamp", "Rug") for state in ("a", "b")]
NOTICE = "This message came through the contact form. Please do not reply to it."


def mail(text):
    return f'<html><head><style>p {{color: red}}</style></head><body><p class="x">{html.escape(text)}</p></body></html>'


def loaded(tmp_path, rows, **options):
    return load(write_rows(tmp_path / "a.csv", [["text", "label"], *rows]), **options)


@pytest.mark.parametrize(
    ("wrap", "named"),
    [
        (mail, ["HTML markup is in 100% of the texts"]),
        (lambda text: f"{NOTICE}\n\n{text}", ["100% of the texts open with the same 70 characters"]),
        (lambda text: mail(NOTICE) + mail(text), ["HTML markup", '"This message came']),
    ],
)
def test_what_surrounds_the_content_is_named_and_one_key_removes_it(tmp_path, wrap, named):
    rows = [[wrap(text), label] for text, label in ROWS]
    [note] = loaded(tmp_path, rows).notes
    assert all(part in note for part in [*named, "dataset.clean=true"])
    clean = loaded(tmp_path, [*rows, [wrap("new"), ""], [wrap(""), "a"]], clean=True)
    assert content(clean) == ROWS and clean.unlabelled == [(("new",), "")] and clean.dropped == 2
    plain = loaded(tmp_path, ROWS)
    assert not plain.notes and plain.digest != clean.digest  # as only one's model cleans new texts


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
