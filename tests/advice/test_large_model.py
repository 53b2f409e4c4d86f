"""`advise --answer`: its first lines, its contenders, and the model that it ships."""

import csv

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

import icl_bench
from icl_bench.advice.contenders.held_out import HeldOut
from icl_bench.advice.contenders.sweep_design import JOINED, STORED, TAUGHT, Choices, Contender, design_contenders
from icl_bench.advice.contenders.trials import Trial, best_of
from icl_bench.advice.decision.large_model import judgement
from icl_bench.advice.decision.verdict import Situation, doubling_gain
from icl_bench.data.dataset import DataFolders
from icl_bench.data.file_dataset import SAMPLE, FileDataset
from icl_bench.errors import InputError

ROWS = 400
OTHER = {"negative": "positive", "positive": "negative"}


def trial(title, side, right, **options):
    """Right on the first `right` of every 100 rows."""
    rows = np.arange(ROWS)
    labels = rows % 2
    predicted = np.zeros(ROWS, int) if right is None else np.where(rows % 100 < right, labels, 1 - labels)
    result = HeldOut(rows // 100, rows, labels, predicted, None)
    return Trial(Contender(title, side, (), **options), curve={ROWS: result}, status="tested")


@pytest.mark.parametrize(
    ("answers", "alone", "joined", "first", "second"),
    [
        (90, 70, 90, "400 labelled rows (87% to 93%), and 20.0 points better than", "add nothing clear"),
        (80, 80, 90, "is good enough if 80% right will do", "improve it: joined with them, it is right on 90%"),
        (70, 90, 90, "is not good enough: it is right on 70%", "improve it"),
        (52, 90, 90, "not clearly better than guessing", "improve it"),
    ],
)
def test_the_first_lines_follow_from_the_scores(answers, alone, joined, first, second):
    trials = [trial("constant", "baseline", None), trial("a probe", "trained", alone)]
    assert judgement(trials, Situation(ROWS)) == []
    trials += [trial(STORED, "prompt", answers), trial(JOINED, "combined", joined)]
    good, added = judgement(trials, Situation(ROWS))
    assert first in good and second in added


def test_the_answers_alone_are_shipped_only_if_they_are_clearly_ahead_of_the_joined_model():
    joined = trial(JOINED, "combined", 90, default=True)
    stored = trial(STORED, "prompt", 90)
    stored.result.predicted[98:100] = stored.result.labels[98:100]
    assert best_of([joined, stored]) is joined and best_of([joined, trial(STORED, "prompt", 96)]) is not joined


def test_a_flat_joined_curve_is_forecast_to_rise_as_labels_alone_come_near_it():
    def forecast(*alone):
        probe, joined = trial("a probe", "trained", 0), trial(JOINED, "combined", 0)
        probe.curve = {100 * 4**at: trial("", "", right).result for at, right in enumerate(alone)}
        joined.curve = dict.fromkeys(probe.curve, trial("", "", 90).result)
        return doubling_gain([probe, joined], joined)

    far, near = forecast(50, 64), forecast(70, 88)
    assert far.points < 0.005 < 0.02 < near.points and 0 < near.low < near.points < near.high


@pytest.fixture
def frame():
    """A model that is wrong on every tenth row, and was not asked about the first five. 100 rows have labels."""
    rows = pd.DataFrame(csv.DictReader(SAMPLE.read_text().splitlines()))[:220]
    said = "Answer: " + rows.label.mask(rows.index % 10 == 0, rows.label.map(OTHER))
    return rows.assign(label=rows.label[:100], GPT=said[5:].mask(rows.index[5:] == 7, "I cannot say."))


def test_the_users_model_takes_the_place_of_our_prompts_and_teaches_a_student(frame, tmp_path, plan, no_hub):
    frame.to_csv(path := tmp_path / "rows.csv", index=False)
    dataset = FileDataset(path=str(path), text="text", label="label", answer="gpt")
    corpus = dataset.load(DataFolders(None, tmp_path))
    found = {one.title: one for one in design_contenders(dataset, corpus, Choices(tuned_model="a/bert"), False, {})}
    assert [title for title, one in found.items() if one.side in ("prompt", "combined")] == [STORED, JOINED, TAUGHT]
    settings = plan("", *found[TAUGHT].arguments).pending[0].settings
    assert settings["method.teacher.teacher"] == "stored_answers"
    assert settings["method.student_model"] == settings["method.teacher.student_model"] == "a/bert"


def test_from_a_frame_with_answers_to_a_model_that_reads_them(cli, out, frame, tiny, tmp_path):
    advice = icl_bench.advise(frame, answer="gpt", tuned_model=tiny("bert"), minutes=0, output_dir=out, batch=5)
    first, second, *_ = advice.decision.splitlines()
    assert "is right on 89% of 95 labelled rows" in first and second.startswith("Your 100 labels add nothing clear")
    assert "in 1 row: 'I cannot say.' (1)" in str(advice) and "No stored answer for 5 labelled rows" in str(advice)
    assert advice.evidence.set_index("contender").shipped[JOINED]

    new = pd.DataFrame({"text": "The same text.", "GPT": ["positive", "Negative!"]})
    positive = advice.model.predict_proba(new)[:, 1]
    assert np.diff(logit(positive))[0] < -2
    for name, option in (("GPT", ""), ("reply", "--answer=reply")):
        new.rename(columns={"GPT": name}).to_csv(path := tmp_path / f"{name}.csv", index=False)
        assert "has no column" not in cli(f"predict {advice.folder} {path} {option}").err
        assert pd.read_csv(tmp_path / f"{name}.predicted.csv").confidence.tolist() == pytest.approx(
            np.maximum(positive, 1 - positive), abs=1e-3
        )
    assert "So the small model answers alone" in cli(f"predict {advice.folder} {path}").err
    assert (
        "not trained with --answer-confidence"
        in cli(f"predict {advice.folder} {path} --answer-confidence=x", status=1).err
    )

    stored = icl_bench.load(advice.evidence.set_index("contender").run_ids[STORED][0], out)
    assert stored.predict(new).tolist() == ["positive", "negative"]
    with pytest.raises(InputError, match="has no column 'gpt'"):
        stored.predict(["The same text."])
