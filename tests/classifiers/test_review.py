"""The arithmetic of review, and the sheet of a sample."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import write_rows
from scipy.special import softmax

from icl_bench.advice.contenders.class_offsets import with_offsets
from icl_bench.advice.contenders.held_out import HeldOut
from icl_bench.advice.labelling.rounds import Labelling
from icl_bench.classifiers import review
from icl_bench.classifiers.nearness import centres_of
from icl_bench.classifiers.review import MARKED, Signs
from icl_bench.data.dataset import DataFolders
from icl_bench.data.file_dataset import FileDataset
from icl_bench.data.live_sample import SampleSheet
from icl_bench.errors import InputError


def drawn(random, rows, flattery=0.0):
    """Signs, and each row's true chance to be right."""
    chance = random.beta(4, 1, rows)
    return Signs(chance + flattery * (1 - chance), random.normal(size=rows)), chance


def held_out(random, rows, copies=1, flattery=0.0, classes=5):
    signs, chance = drawn(random, rows, flattery)
    own = signs._asdict() | {"right": random.rand(rows) < chance, "units": np.arange(rows)}
    kept = {key: values.repeat(copies) for key, values in own.items()}
    return review.Tested.of({"classes": range(classes), "held_out": kept})


@pytest.mark.parametrize(("copies", "flattery"), [(1, 0), (1, 0.5), (4, 0)])
def test_the_promise_holds_for_an_overconfident_model_and_for_families(copies, flattery):
    random, outcomes = np.random.RandomState(0), []
    new, chance = drawn(random, 3000, flattery)
    for _ in range(100):
        tested = held_out(random, 300, copies, flattery)
        cleared = ~tested.needs_review(new, clearance := tested.clearance(0.85, new))
        outcomes.append([clearance.withheld, cleared.any() and chance[cleared].mean() < 0.85, cleared.mean()])
    withheld, broken, cleared = np.mean(outcomes, axis=0)
    assert withheld <= 0.05 and broken <= 0.05 and cleared > 0.3


def test_too_few_rows_say_how_many_would_do():
    def cause(right, target):
        rows = len(right)
        return review.promised_threshold(np.full(rows, 0.9), np.array(right), np.arange(rows), target, rows).cause

    assert "9 rows" in cause([True] * 9, 0.9) and "takes 36" in cause([True] * 9, 0.9) and not cause([True] * 36, 0.9)
    sample = [True] * 47 + [False] * 3
    assert "about 230 labelled rows" in cause(sample, 0.9) and cause(sample * 4, 0.9) and not cause(sample * 5, 0.9)
    assert "would do" not in cause(sample, 0.95)


def test_foreign_rows_are_marked_and_a_few_of_them_only_raise_the_threshold():
    random = np.random.RandomState(0)
    tested, (new, _) = held_out(random, 20_000, classes=2), drawn(random, 100_000)
    assert tested.unfamiliar(new).mean() == pytest.approx(MARKED, abs=0.01)

    def with_foreign(share):
        return Signs(new.confidence, np.where(np.arange(100_000) < share * 100_000, -9, new.nearness))

    plain, few, many = (tested.clearance(0.9, with_foreign(share)) for share in (0, 0.03, 0.2))
    assert plain.threshold < few.threshold < 1 and many.withheld and tested.needs_review(new, many).all()
    assert tested.unfamiliar(with_foreign(0.03))[:3000].all() and tested.clearance(0.98, with_foreign(0.03)).withheld


def test_a_model_that_is_less_sure_of_two_classes_than_its_folds_were_keeps_its_promise():
    random = np.random.RandomState(0)
    tested, (new, _) = held_out(random, 300, classes=2), drawn(random, 3000)
    assert not tested.unlike(Signs(new.confidence**2, new.nearness)) and tested.unlike(Signs(new.confidence**2))


def test_none_of_these_is_answered_as_often_as_it_is_labelled():
    random, rows = np.random.RandomState(0), np.arange(400)
    labels = np.where(rows % 2, 9, rows // 2 % 9)
    probs = softmax(random.normal(size=(400, 10)) + np.where(labels == 9, 1, 2)[:, None] * np.eye(10)[labels], axis=1)
    plain = HeldOut(rows % 5, rows, labels, probs.argmax(axis=1), probs)
    shifted = with_offsets(replace(plain, catch_all=9))
    assert (with_offsets(plain).predicted == 9).sum() < 120 and (shifted.predicted == 9).sum() == 200
    assert np.array_equal((np.log(probs) + shifted.offsets).argmax(axis=1), shifted.predicted)


def test_no_centre_is_the_embedding_of_one_row():
    centres = centres_of(np.eye(7, dtype=np.float32), np.array([0, 0, 0, 1, 2, 3, 3]))
    assert (centres > 0).sum(axis=1).tolist() == [3, 4] and np.allclose(np.linalg.norm(centres, axis=1), 1)
    assert len(centres_of(np.eye(4, dtype=np.float32), np.array([0, 0, 0, 1]))) == 1


def read(tmp_path, labels, **keys):
    path = write_rows(tmp_path / "sheet.csv", [["Label", "text"], *([own, f"'={at}"] for at, own in enumerate(labels))])
    return SampleSheet(["text"], [], ["Refund", "Order"], **keys).read(path)


def test_a_sheet_is_read_in_the_models_spelling(tmp_path):
    rows = read(tmp_path, ["refund ", "None", "other", "gift"] * 4 + ["", ""], none="OTHER")
    assert [row.labels for row in rows[:4]] == [("Refund",), ("OTHER",), ("OTHER",), ("gift",)]
    assert len(rows) == 16 and rows[0].text == ("=0",)
    rows = read(tmp_path, ["refund; order", "none", "[]"] * 5, several=True)
    assert [row.labels for row in rows[:3]] == [("Order", "Refund"), (), ()]


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        (["Order", "", *["Refund"] * 20], "line 3 has no label, and later rows have"),
        (["Ordre", *["Refund"] * 20], "Did you mean 'Order'"),
        ([""] * 20, "has 0 labelled rows"),
    ],
)
def test_a_sheet_with_gaps_or_slips_is_refused(tmp_path, labels, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, labels)


def test_the_named_label_is_a_class_of_its_own_or_no_label_among_several(tmp_path):
    def loaded(labels, none):
        rows = [["text", "label"], *([f"Text {at}", own] for at, own in enumerate(labels * 5))]
        dataset = FileDataset(path=str(write_rows(tmp_path / "rows.csv", rows)), text="text", label="label", none=none)
        return dataset, dataset.load(DataFolders(None, tmp_path))

    with pytest.raises(InputError, match="Is that a class"):
        loaded(["buy", "sell", "N/A"], None)
    dataset, corpus = loaded(["buy", "sell", "N/A"], "n/a")
    assert dataset.none_class(corpus.classes) == "N/A" and len(corpus.texts) == 15
    assert "none of these" in repr(dataset.wording("minimal", corpus.classes))
    assert "No row has the label 'other'" in " ".join(loaded(["buy", "sell"], "other")[1].notes)
    corpus = loaded(["other", "buy|sell", "buy", "sell"], "other")[1]
    assert corpus.classes == ("buy", "sell") and corpus.labels[:2].tolist() == [[0, 0], [1, 1]]


def test_the_named_label_can_be_typed_in_a_round_before_any_row_has_it(tmp_path):
    rows = [["text", "label"], *([f"Text {at}", ["buy", "sell"][at % 2] * (at < 40)] for at in range(50))]
    dataset = FileDataset(path=str(write_rows(tmp_path / "rows.csv", rows)), text="text", label="label", none="other")
    write_rows(tmp_path / "to-label.csv", [["text", "label"], ["Text 45", "Other"]])
    assert list(Labelling.read(dataset, (), tmp_path).added.values()) == ["other"]
