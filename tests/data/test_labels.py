"""Which labels are one class, which are no class at all, and which of a text's labels wins."""

import json
import random
import re
from collections import Counter
from itertools import permutations

import pandas as pd
import pytest
from helpers import write_rows
from hypothesis import given
from hypothesis import strategies as st
from test_files import content, load, workbook

from icl_bench.data.answers import answer_of
from icl_bench.data.spelling import label_key
from icl_bench.data.votes import agreement
from icl_bench.errors import InputError


def with_labels(folder, labels):
    rows = ({"text": f"text {row}", "label": label} for row, label in enumerate(labels))
    (folder / "a.json").write_text(json.dumps(list(rows)))
    return folder / "a.json"


def test_spellings_of_a_label_are_one_class_under_the_commonest(tmp_path):
    spellings = ["pay_bill", "pay_bill", "pay bill", "Pay-Bill", "PayBill", "pay\u2011bill", "pay - bill.", "pay__bill"]
    corpus = load(with_labels(tmp_path, [*spellings, "Can't pay", "Can't pay", "can\u2019t_pay\u200b"]))
    assert corpus.classes == ("Can't pay", "pay_bill") and corpus.labels.tolist() == [1] * 8 + [0] * 3
    assert "Read the label 'Pay-Bill' as 'pay_bill' in 1 row." in corpus.notes


@pytest.mark.parametrize(
    "classes",
    [
        ["C", "C++", "C#", "F#"],
        ["1", "-1"],
        ["A", "A+", "A-", "AB", "A B"],
        ["level 1", "level -1", "level +1"],
        ["1-2", "12", "1.2", "1.20"],
        ["P1_1", "P11"],
        ["Rh- donor", "Rh+ donor", "Rh donor"],
        [".NET", "NET"],
        ["World", "Sci/Tech", "Food & Drink", "Health and Beauty"],
        ["billing", "billing/refund", "billing/invoice", "delivery/late"],
        ["delivery", "delivery damaged", "Yes, often", "Yes, rarely"],
        ["Arts", "Culture", "Arts & Culture"],
        ["Loan", "Loan, card, or lease", "Card"],
        ["food#quality", "food#price", "drinks#quality"],
        ["1", "1,5", "2", "2,5", "3", "3,5", "4", "4,5", "5"],
        [str(half / 2) for half in range(21)],
        [str(number) for number in range(77)],
    ],
)
def test_different_classes_stay_apart(tmp_path, classes):
    assert sorted(load(with_labels(tmp_path, classes * 2)).classes) == sorted(classes)


@given(st.lists(st.text("abé", min_size=2, max_size=4), min_size=1, max_size=4), st.data())
def test_what_joins_the_words_of_a_label_never_counts_and_a_sign_after_it_always_does(words, data):
    joined = "".join(word + data.draw(st.sampled_from([" ", "_", "-", "\xa0"])) for word in words)[:-1]
    assert label_key(joined.upper()) == label_key(" ".join(words))
    assert len({label_key(joined + sign) for sign in ("", "-", "+", "#")}) == 4


@pytest.mark.parametrize(
    "labels",
    [
        ["bug", "ui", "bug#ui"],
        ["Business", "World", "Business|World"],
        ["joy", "surprise", "Joy, surprise"],
        ["pay_bill", "refund", "Pay bill\nrefund"],
        ["[0]", "[0, 1]"],
        ["bug", '{"choices": ["ui", "bug"]}'],
        [f"t{a}|t{b}" for a in range(12) for b in range(12)],
    ],
)
def test_several_labels_in_a_cell_are_found(tmp_path, labels):
    path = with_labels(tmp_path, labels * 2)
    assert load(path).labels.sum(axis=1).max() == 2
    assert len(load(path, labels="one").classes) == len(labels)


@pytest.mark.parametrize(
    ("labels", "separator"),
    [
        (["Business", "Business; Sports"], ";"),
        (["bug", "ui", "docs", "bug ui", "docs ui"], " "),
        (["a/b", "b/c", "c/a"], "/"),
        (["1", "2", "1,2"], ","),
    ],
)
def test_cells_that_may_be_lists_or_names_get_a_question(tmp_path, labels, separator):
    with pytest.raises(InputError, match=rf"several labels in one cell.*separator='{separator}'.*dataset\.labels=one"):
        load(path := with_labels(tmp_path, labels * 2))
    assert len(load(path, labels="one").classes) == len(labels)
    assert load(path, separator=separator).labels.sum(axis=1).max() == 2


@pytest.mark.parametrize("both", [["bug", "ui"], "['bug', 'ui']", "['bug' 'ui']", [{"result": ["bug", "ui"]}]])
def test_a_list_is_a_label_if_it_has_one_value(tmp_path, both):
    nested = isinstance(both[0], dict)
    one = [[{"result": [label]}] if nested else str([label]) for label in ("bug", "ui")]
    label = "label.result" if nested else "label"
    assert load(with_labels(tmp_path, one), label=label).classes == ("bug", "ui")
    path = with_labels(tmp_path, [*one, both])
    assert load(path, label=label).labels.tolist() == [[1, 0], [0, 1], [1, 1]]
    with pytest.raises(InputError, match="row 3 has several labels in one cell"):
        load(path, label=label, labels="one")


@pytest.mark.parametrize("written", [float, lambda score: f"{score:.2f}".replace(".", ","), lambda score: f"{score}%"])
def test_continuous_scores_are_refused_with_the_cuts_that_make_classes_of_them(tmp_path, written):
    path = with_labels(tmp_path, [written(round(-1 + step / 20, 2)) for step in range(90)])
    with pytest.raises(InputError, match=r"90 different numbers from -1 to 3\.45") as refusal:
        load(path)
    cuts = json.loads(re.search(r"dataset\.bins=(\S+)", str(refusal.value))[1])
    assert load(path, bins=tuple(cuts)).labels.tolist() == [0] * 30 + [1] * 30 + [2] * 30
    corpus = load(path, bins=(-0.5, 3))
    assert corpus.classes == ("under -0.5", "-0.5 to under 3", "3 or more")
    assert corpus.labels.tolist() == [0] * 10 + [1] * 70 + [2] * 10


def test_scattered_whole_numbers_are_scores_too_and_bad_cuts_are_named(cli, tmp_path):
    path = with_labels(tmp_path, [number**2 for number in range(40)])
    assert re.search(r"--bins=169,676 gives .* pass --labels one", cli("advise", path, status=1).err)
    assert "--bins must be rising" in cli("advise", path, "--bins=3,2", status=1).err
    assert "--bins takes the numbers" in cli("advise", path, "--bins=low", status=1).err
    with pytest.raises(InputError, match=r"the label 'high', and dataset\.bins can cut only numbers"):
        load(with_labels(tmp_path, [1, 2, "high"]), bins=2)


VOTES = {"one": "bbaaa", "two": "bbbbb", "three": "caabb", "four": "cb", "five": "abb"}
BY_RATER = [[text, votes[rater]] for rater in range(5) for text, votes in VOTES.items() if rater < len(votes)]


def as_lists(path, item):
    rows = [{"text": text, "label": list(map(item, votes))} for text, votes in VOTES.items()]
    pd.DataFrame(rows).to_parquet(path)
    return path


def test_a_text_takes_the_label_with_the_most_votes_however_they_are_laid_out(tmp_path):
    rows = workbook(tmp_path / "a.xlsx", data=[["text", "label"], *BY_RATER])
    found = [
        load(rows),
        load(write_rows(tmp_path / "a.csv", [["text", "label"], *random.Random(0).sample(BY_RATER, len(BY_RATER))])),
        load(as_lists(tmp_path / "a.parquet", str)),
        load(as_lists(tmp_path / "b.parquet", lambda vote: {"rater": 1, "value": vote}), label="label.value"),
    ]
    won = dict(content(found[0]))
    assert [won[text] for text in ("one", "two", "five")] == ["a", "b", "b"] and won["three"] in "ab"
    for corpus in found:
        assert sorted(content(corpus)) == sorted(map(list, won.items())) and set(corpus.classes) == {*won.values()}
        assert "5 texts: they differ on 4, and the most win. Drew lots for 2 ties." in corpus.notes[-1]
    assert found[0].account() == "Rows: 20 read, 15 dropped, 5 used."
    assert sorted(content(load(rows, test_path=str(rows)))) == sorted(content(found[0]) * 2)


def test_ties_favour_no_class(tmp_path):
    rows = [[f"text {row}", label] for row in range(400) for label in "ab"]
    assert 170 < load(write_rows(tmp_path / "a.csv", [["text", "label"], *rows])).labels.sum() < 230


def test_the_winner_keeps_a_stored_answer_that_stood_in_an_outvoted_row(tmp_path):
    rows = [["one", "b", "said"], ["one", "a", ""], ["one", "a", ""], ["two", "b", "other"]]
    corpus = load(write_rows(tmp_path / "a.csv", [["text", "label", "reply"], *rows]), answer="reply")
    assert content(corpus) == [["one", "a"], ["two", "b"]]
    assert [answer_of(text).reply for text in corpus.texts] == ["said", "other"]


@given(st.lists(st.text("abc", min_size=2, max_size=5), max_size=6))
def test_agreement_is_that_of_krippendorffs_table_of_coincidences(texts):
    table = Counter()
    for votes in (texts := [*texts, "ab"]):
        for pair in permutations(votes, 2):
            table[pair] += 1 / (len(votes) - 1)
    totals, total = Counter("".join(texts)), len("".join(texts))
    observed = sum(weight for (a, b), weight in table.items() if a != b) / total
    expected = sum(totals[a] * totals[b] for a, b in permutations(totals, 2)) / (total * (total - 1))
    assert agreement(list(map(Counter, texts))) == pytest.approx((1 - observed, 1 - observed / expected))
