"""What `advise` does for speed: its first decision, the student that it saves, and a cascade within the budget."""

import re

import pandas as pd
import pytest
from cascades import answered_rows

import icl_bench
from icl_bench.advice import advise as advising
from icl_bench.advice import clock, replacing, speed
from icl_bench.advice.contenders.trials import Trials
from icl_bench.classifiers.fast import precision
from icl_bench.interruption import checkpoint
from icl_bench.predict import fast_path
from icl_bench.written import Written


def test_one_provisional_decision_is_said_and_it_is_the_latest(capsys, monkeypatch):
    own = clock.Clock(3)
    own.offer("From word counts.", now=False)
    monkeypatch.setattr(clock, "FIRST_DECISION", -1)
    own.offer("From the encoder.", now=False)
    own.offer("From all folds.", now=True)
    assert re.findall(r"left\] (.*)", capsys.readouterr().err) == ["From the encoder."]


def test_it_decides_early_and_saves_a_student_that_predict_uses(cli, out, tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(Trials, "run_others", lambda *_: None)
    monkeypatch.setattr(advising, "publish_report", lambda _, folder, **__: folder / "index.html")
    monkeypatch.setattr(advising, "best_of", lambda trials, *_: next(own for own in trials if own.contender.default))
    for module, name in ((speed, "FEWEST_UNLABELLED"), (fast_path, "FEWEST_FOR_SAVED"), (precision, "FITTED_TEXTS")):
        monkeypatch.setattr(module, name, 100)
    monkeypatch.setattr(speed, "SHORT_TOLERANCE", 0.2)
    rows = answered_rows(1200)
    rows[:700].assign(label=rows.label[:100]).to_csv(path := tmp_path / "rows.csv", index=False)
    line = f"advise {path} --model={tiny('gpt2')} --tuned-model={tiny('bert')} --seeds=1 --minutes=30"
    said = cli(line, "--batch=5")
    assert said.err.count("Provisional, until prompts and more are tested: ") == 1 and "Provisional" not in said.out
    assert re.search(r"Score against speed.*\n  .*: [\d.]+ at [\d,]+ rows a second", said.out)
    assert "With a fast student in front" in said.out
    [folder] = out.glob("models/*")
    assert not Written(out).foreign(folder)
    rows[700:].to_csv(path := tmp_path / "new.csv", index=False)
    result = cli("predict", folder, path, "--tolerance=20")
    found = pd.read_csv(result.out.strip())
    assert "The model's fast student answers" in result.err
    assert (found.predicted_label == icl_bench.load(folder).predict(found.text)).mean() >= 0.8


@pytest.mark.parametrize(("minutes", "pools"), [(30, [3000]), (0.001, [3000, replacing.FEWEST_POOLED])])
def test_a_cascade_that_runs_out_of_time_takes_the_smallest_pool(monkeypatch, minutes, pools):
    own, tried = object.__new__(replacing.Replacing), []
    own._keys = own._spec = {"method.pool_size": 3000}
    monkeypatch.setattr(own, "_planned", dict)
    monkeypatch.setattr(own, "_saving", lambda *_: (tried.append(own._spec["method.pool_size"]), checkpoint()))
    own.saving(None, clock.Clock(minutes), False, reserve=1)
    assert tried == pools
