"""`advise --answer`: what it says can be saved, and the cascade that it ships."""

import re

import numpy as np
import pandas as pd
import pytest
from cascades import CLASSES, answered_rows, endpoint

import icl_bench
from icl_bench.advice import advise as advising
from icl_bench.advice import replacing
from icl_bench.data.answer_classes import classes_of
from icl_bench.errors import InputError


@pytest.fixture
def advise(cli, tiny, tmp_path, monkeypatch):
    """The cascade's student counts words, as the tiny encoder learns nothing."""
    planned = replacing.Replacing._planned
    monkeypatch.setattr(
        replacing.Replacing,
        "_planned",
        lambda self, keys: planned(self, keys | ({"method.student": "tfidf"} if keys["method"] == "cascade" else {})),
    )
    monkeypatch.setattr(advising, "publish_report", lambda _, folder, **__: folder)  # which takes seconds

    def call(rows, *more, status=0):
        rows.to_csv(path := tmp_path / "rows.csv", index=False)
        line = f"advise {path} --answer=said --tuned-model={tiny('bert')} --minutes=0 --seeds=1 --batch=5"
        return cli(line, *more, status=status)

    return call


def test_the_third_line_says_what_is_saved_and_the_shipped_cascade_is_the_tested_one(advise, out):
    rows, prices = (
        answered_rows(400),
        ["--predictions=1000000", "--token-price=10", "--label-price=1", "--hour-price=0"],
    )
    said = advise(rows.assign(label=rows.label[:120]), "--tolerance=5", *prices).out
    share, saved, whole, tokens = (
        float(number.replace(",", ""))
        for number in re.fullmatch(
            r"A small model can answer (\d+)% of your rows and stay within 5 points of your model, with 95% "
            r"probability. "
            r"That saves about (\S+) a month of (\S+), net of its own cost, at 1,000,000 rows a month, "
            r"and about (\d+) tokens a call.",
            said.splitlines()[2],
        ).groups()
    )
    assert 50 < share < 90 and whole == pytest.approx(10 * tokens, abs=5) and -0.1 < 100 * saved / whole - share < 1
    [folder] = out.glob("models/*-cascade")
    model, new = icl_bench.load(folder), answered_rows(500, seed=1)
    assert f"icl-bench predict {folder} FILE" in said and (model.predict(new) == new.label).mean() > 0.95
    state = model.about["run"]["details"]["state"]
    assert len(state["rows"]) + model.promise.rows == 400 and abs(1 - model.sent(new).mean() - share / 100) < 0.15


def test_with_no_labels_the_promise_is_of_agreement_and_rows_are_proposed(advise, out):
    rows = answered_rows(300).drop(columns="label")
    rows.loc[::2, "said"] = rows.said.str.title() + "."
    first, second, third, *_ = advise(rows, "--tolerance=5").out.splitlines()
    assert first.startswith("Only true labels can show") and third.startswith("Label the 5 rows")
    assert "and agree with your model on 95% of all rows, with 95% probability." in second
    model = icl_bench.load(next(out.glob("models/*-cascade")))
    assert sorted(map(str.lower, model.classes_)) == CLASSES and model.about["labels"] == 0


@pytest.mark.parametrize(("rows", "remedy"), [(300, "A test needs 598 different rows"), (700, "More labels")])
def test_where_nothing_can_be_saved_it_says_so_and_ships_no_cascade(advise, out, rows, remedy):
    second = advise(answered_rows(rows, hard=1).assign(label=None)).out.splitlines()[1]
    assert second.startswith("Nothing can be saved") and remedy in second and not list(out.glob("models/*"))


@pytest.mark.parametrize("same", [True, False])
def test_predict_calls_an_endpoint_only_if_it_gives_the_stored_answers(advise, cli, out, tmp_path, monkeypatch, same):
    monkeypatch.setattr(replacing, "SAMPLED_ROWS", 20)
    old, new = answered_rows(300), answered_rows(30, seed=1)
    served = pd.concat([old if same else old.assign(said=np.roll(old.said, 1)), new])
    new[["text"]].to_csv(path := tmp_path / "new.csv", index=False)
    with endpoint(served, monkeypatch) as server:
        said = advise(old.drop(columns="label"), "--tolerance=5", "--api-model=large", f"--base-url={server.url}").out
        assert 20 <= (asked := len(server.asked)) < 60 and ("predict calls it" if same else "does not call it") in said
        found = pd.read_csv(cli("predict", next(out.glob("models/*-cascade")), path).out.strip())
    sent = found.answered_by != "small model"
    assert sent.any() and set(server.asked[asked:]) == set(new.text[sent & same])
    assert np.array_equal(found.needs_answer, sent & (not same)) and np.array_equal(
        found.label.isna(), found.needs_answer
    )


def test_a_tolerance_is_in_points(advise):
    assert "--tolerance" in advise(answered_rows(50), "--tolerance=0", status=1).err


def test_classes_come_from_answers_that_recur_or_must_be_named():
    replies = ["spam", "Spam.", "not spam", "<think>Hm.</think>not_spam"] * 10 + ["", "I cannot tell."]
    assert sorted(classes_of(replies, (), "said").values()) == ["not spam", "not spam", "spam", "spam"]
    wordy = ["Answer: spam", "Answer: ham"] * 5
    with pytest.raises(InputError, match="Name the classes with --classes"):
        classes_of(wordy, (), "said")
    assert classes_of(wordy, ("ham", "spam"), "said") == {"Answer: spam": "spam", "Answer: ham": "ham"}
    for bad, message in (([""], "is empty"), (["spam"] * 5, "fewer than two")):
        with pytest.raises(InputError, match=message):
            classes_of(bad, (), "said")
