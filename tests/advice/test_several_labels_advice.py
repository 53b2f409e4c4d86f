"""`advise` and its rounds of labelling, where a row has several labels."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import pretrained, topics

import icl_bench
from icl_bench.advice import advise
from icl_bench.advice.contenders.held_out import HeldOut
from icl_bench.advice.contenders.sweep_design import ENGLISH
from icl_bench.advice.labelling.class_list import declared_classes
from icl_bench.advice.labelling.rounds import Labelling
from icl_bench.analysis.statistics.row_variance import contributions
from icl_bench.data.file_dataset import FileDataset
from icl_bench.errors import InputError
from icl_bench.metrics import NOMINAL, f1_micro, label_scores
from icl_bench.tracking.runs import RowResults

CLASSES = ["animal", "food", "tool"]


@pytest.fixture
def quick(monkeypatch):
    """With the contenders that run whatever the budget, and with no MLflow."""
    design = advise.design_contenders
    monkeypatch.setattr(advise, "design_contenders", lambda *given: [one for one in design(*given) if not one.stage])
    monkeypatch.setattr(advise, "try_sync", lambda _: None)
    monkeypatch.setattr(advise, "publish_report", lambda _, folder, **__: folder / "report")
    pretrained(ENGLISH)


def cells(frame, labelled):
    return frame.assign(label=[("; ".join(own) or "none") * (row < labelled) for row, own in enumerate(frame.label)])


def test_a_round_of_labels_is_typed_learnt_from_and_shipped(quick, tmp_path, out):
    frame, fresh = topics(160), topics(40, seed=1)
    cells(frame, 110).to_csv(path := tmp_path / "topics.csv", index=False)
    options = {"minutes": 0, "output_dir": out, "batch": 20, "seeds": 2, "tuned_model": ENGLISH}
    first = icl_bench.advise(path, **options)
    sheet = pd.read_csv(first.to_label)
    truth = dict(zip(frame.text, frame.label, strict=True))
    sheet.assign(label=[", ".join(truth[text]).upper() or "none" for text in sheet.text]).to_csv(
        first.to_label, index=False
    )
    second = icl_bench.advise(path, answer="said", **options)
    lines = "\n".join(second.explanation)
    assert "Read 20 labels" in lines and "130 used" in lines and "Its micro-F1" in lines and "No cascade" in lines
    assert second.model.classes_.tolist() == CLASSES and "right on 100%" in second.decision
    said, true = (
        np.array([np.isin(CLASSES, list(own)) for own in sets], dtype=int)
        for sets in (first.model.predict(fresh.text), fresh.label)
    )
    assert f1_micro(true, said) > 0.85


@pytest.mark.parametrize("ticks", [False, True])
def test_a_sheet_gives_sets_and_a_blank_stays_unlabelled(tmp_path, ticks):
    frame = cells(topics(60), 40).drop(columns="said")
    if ticks:
        marks = {name: [str(int(name in own)) * bool(own) for own in frame.label] for name in CLASSES}
        frame = frame.drop(columns="label").assign(**marks)
    frame.to_csv(path := tmp_path / "topics.csv", index=False)
    dataset = FileDataset(path=str(path), text="text", label=tuple(CLASSES) if ticks else "label")
    written, _ = Labelling.read(dataset, (), tmp_path / "out").propose(4, lambda among, number: among[:number])
    typed = {"tool": ["x", "", "1", ""], "food": ["1", "0", "0", ""]} if ticks else {}
    sheet = pd.read_csv(written).assign(**typed or {"label": ["Tool|food", "none", "tool", ""]})
    sheet.to_csv(written, index=False)
    added = Labelling.read(dataset, (), tmp_path / "out").added
    assert list(map(json.loads, added.values())) == [["food", "tool"], [], ["tool"]]


@pytest.mark.parametrize(("labels", "error"), [(None, "labels=several"), ("several", "'tol', which is no class")])
def test_lists_in_a_sheet_are_never_taken_for_new_classes(tmp_path, labels, error):
    topics(30)[["text"]].to_csv(path := tmp_path / "topics.csv", index=False)
    dataset = FileDataset(path=str(path), text="text", label="label", labels=labels)
    declared = declared_classes(dataset, CLASSES)
    written, _ = Labelling.read(dataset, declared, tmp_path / "out").propose(3, lambda among, number: among[:number])
    pd.read_csv(written).assign(label=["animal; food", "food; tol", "food"]).to_csv(written, index=False)
    with pytest.raises(InputError, match=error):
        Labelling.read(dataset, declared, tmp_path / "out")


def test_with_no_labels_a_prompt_guesses_each(cli, tiny, tmp_path, out):
    topics(24)[["text"]].to_csv(path := tmp_path / "topics.csv", index=False)
    models = f"--model {tiny('gpt2')} --tuned-model {tiny('bert')}"
    result = cli(f"advise {path} --labels several --classes {','.join(CLASSES)} --batch 4 {models}")
    guesses = pd.read_csv(out / "suggested.csv").suggested_label
    assert "Type all of a row's labels" in result.out and sum(own.count("; ") + (own != "[]") for own in guesses) == 24
    assert icl_bench.load(next((out / "models").iterdir())).several


@pytest.mark.parametrize("metric", ["f1_macro", "f1_micro", "mcc", "accuracy"])
def test_contributions_give_the_bootstraps_deviation(metric):
    random = np.random.default_rng(0)
    labels = (random.random((400, 4)) < [0.5, 0.3, 0.2, 0.1]).astype(int)
    said = np.where(random.random((400, 1)) * random.random((400, 4)) > 0.4, 1 - labels, labels)
    draws = (random.integers(400, size=400) for _ in range(500))
    resampled = np.std([label_scores(labels[own], said[own], NOMINAL)[metric] for own in draws])
    found = contributions(RowResults(np.arange(400), labels, said[None]), metric).std() / 20
    assert found == pytest.approx(resampled, rel=0.12)


def test_guessing_is_giving_every_label_and_a_class_set_aside_keeps_its_rows():
    labels = np.array([[1, 1, 0], [1, 0, 0], [0, 0, 1], [0, 0, 0]])
    said = np.array([[1, 0, 0], [0, 0, 0], [0, 0, 1], [0, 1, 0]])
    result = HeldOut(np.zeros(4, dtype=int), np.arange(4), labels, said, None)
    assert result.chance == pytest.approx((2 / 3 + 2 / 5 + 2 / 5) / 3)
    assert result.without([1]).score == pytest.approx((2 / 3 + 1) / 2)


def test_review_counts_whole_sets_and_is_promised_again_from_a_sample(quick, cli, tmp_path, out):
    cells(topics(100), 100).to_csv(path := tmp_path / "topics.csv", index=False)
    fresh = cells(topics(80, seed=1), 80).drop_duplicates("text")
    fresh[["text"]].to_csv(new := tmp_path / "new.csv", index=False)
    first = icl_bench.advise(path, minutes=0, output_dir=out, tuned_model=ENGLISH)
    written = pd.read_csv(cli("predict", first.folder, new, "--target-accuracy=0.6", "--draw=60").out.strip())
    right = (written.label.replace("[]", "none") == fresh.label.to_numpy())[~written.needs_review]
    assert len(right) > 20 and right.mean() >= 0.6
    assert np.array_equal(first.model.needs_review(fresh.text, 0.6), written.needs_review)

    sheet = pd.read_csv(sample := next(out.glob("sample-*.csv")))
    sheet.assign(label=sheet.text.map(dict(zip(fresh.text, fresh.label, strict=True)))).to_csv(sample, index=False)
    whole = [("; ".join(own) or "none") for own in first.model.predict(sheet.text)] == pd.read_csv(sample).label
    assert first.model.tested_on(sample).right.tolist() == whole.tolist()
    second = icl_bench.advise(path, minutes=0, output_dir=out, sample=sample, tuned_model=ENGLISH).model
    assert second.classes_.tolist() == CLASSES and len(second.held_out.right) == 60
