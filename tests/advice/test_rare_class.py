"""A rare class: the decision rule, the promise of recall, what is said of an unlearnt class, and the rows to label."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import write_rows
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from scipy.stats import binom

import icl_bench
from icl_bench.advice.contenders.class_offsets import LARGEST, class_offsets, with_offsets
from icl_bench.advice.contenders.held_out import HeldOut
from icl_bench.advice.contenders.sweep_design import learning_sizes
from icl_bench.advice.decision.class_results import ClassResults
from icl_bench.advice.decision.rare_classes import RareClasses
from icl_bench.advice.labelling.next_rows import seeking, uncertain
from icl_bench.advice.shipping import Winner, ship
from icl_bench.analysis.statistics.forecast import extrapolate
from icl_bench.classifiers.folders import read_manifest
from icl_bench.classifiers.recall import Finding, RecallPromise, class_number, ranking
from icl_bench.classifiers.review import BOUND_RISK
from icl_bench.data.corpus import Corpus
from icl_bench.errors import InputError
from icl_bench.methods.baselines import WordCounts
from icl_bench.methods.fitted import Fitted
from icl_bench.methods.fitting import fit_method
from icl_bench.methods.prompting.calibration import tempered
from icl_bench.sweep.planning.spec import Corpora


def timid(random, rows, rare):
    """A model that ranks the rare class 1 well, and never names it."""
    labels = (np.arange(rows) < rare).astype(int)
    probs = softmax(np.column_stack([np.zeros(rows), 0.5 * random.normal(3 * labels) - 4]), axis=1)
    return HeldOut(np.arange(rows) % 5, np.arange(rows), labels, probs.argmax(axis=1), probs)


def promise(members, probs, recall=0.9, units=None):
    return RecallPromise.of("rare", recall, ranking(members, probs, np.arange(len(probs)) if units is None else units))


def test_offsets_from_nine_rows_find_the_class_in_new_rows():
    random = np.random.RandomState(0)
    tested, new = timid(random, 300, 9), timid(random, 1500, 45)
    found = with_offsets(tested)
    assert not tested.predicted.any() and found.predicted.sum() == 9 and found.score > 0.8
    said = (np.log(new.probs) + found.offsets).argmax(axis=1)
    assert said[:45].sum() > 25 and said[45:].sum() < 20


@given(st.integers(0, 10**6), st.integers(2, 5))
def test_offsets_give_small_classes_no_more_than_their_due_and_read_only_the_sizes(seed, classes):
    random = np.random.RandomState(seed)
    labels = np.repeat(np.arange(classes), [60, *random.randint(5, 25, classes - 1)])
    logits, rarity = random.normal(3 * np.eye(classes)[0], 1, (len(labels), classes)), np.log(60 / np.bincount(labels))
    offsets = class_offsets(logits, labels)
    assert np.array_equal(offsets, class_offsets(logits, random.permutation(labels)))
    totals = np.array([rarity[(logits + own * rarity).argmax(axis=1)].sum() for own in np.linspace(0, LARGEST, 257)])
    allowed = max(totals[0], rarity[labels].sum()) + 1e-6
    assert totals[totals <= allowed].max() - 1e-6 <= rarity[(logits + offsets).argmax(axis=1)].sum() <= allowed


def test_even_classes_and_a_constant_model_get_no_offsets():
    even, rare = timid(np.random.RandomState(0), 300, 120), timid(np.random.RandomState(0), 300, 9)
    assert with_offsets(even) is even
    assert with_offsets(replace(rare, probs=np.tile([0.97, 0.03], (300, 1)))).offsets is None


@pytest.mark.parametrize(
    "method", ["tfidf", "tfidf by icl-bench", "linear_probe", "setfit", "finetune", "prompt_probe"]
)
def test_the_saved_model_has_the_offsets_that_were_tested(method, plan, tiny, tmp_path, monkeypatch):
    rows = [(f"{word} thing {number}", word) for number in range(5) for word in ("good", "bad", "odd")]
    keys = {
        "linear_probe": f"model.name={tiny('bert')}",
        "setfit": f"model.name={tiny('bert')} method.max_steps=1",
        "finetune": f"model.name={tiny('bert')} method.epochs=1",
        "prompt_probe": f"model.name={tiny('gpt2')} method.embedder=null dev_size=4",
    }.get(method, "")
    if " " in method:
        monkeypatch.setattr(WordCounts, "shift", Fitted.shift)
    path = write_rows(tmp_path / "rows.csv", [("text", "label"), *rows])
    line = f"dataset=file dataset.path={path} split=folds train_size=full method={method.split()[0]} {keys}"
    [spec] = plan(line).runs.values()
    task, offsets, every = spec.task(Corpora()), np.array([0, 2.0, 0.5]), np.arange(15)
    fitted = fit_method(spec.method, task)
    probs = softmax(np.log(fitted.predict(task.texts(every)).probs) + offsets, axis=1)
    result = HeldOut(every % 5, every, task.corpus.labels, probs.argmax(axis=1), probs, offsets=offsets)
    folder = ship(winner := Winner(method, spec, task, result, fitted), tmp_path / "model")
    found = icl_bench.load(folder).apply(task.texts(every))
    assert found.probs == pytest.approx(tempered(probs, winner.temperature), abs=2e-3)
    assert np.array_equal(found.labels, result.predicted) and ("offsets" in read_manifest(folder)) == (" " in method)


@given(st.integers(1, 400), st.sampled_from([0.5, 0.8, 0.9, 0.95]))
def test_the_threshold_allows_the_most_misses_that_the_binomial_tail_does(examples, recall):
    found = promise(np.ones(examples, dtype=bool), np.linspace(0.1, 0.9, examples), recall)
    misses = [own for own in range(examples) if binom.cdf(own, examples, 1 - recall) <= BOUND_RISK]
    assert (found.threshold is None) == (not misses) == (examples < found.needed)
    assert examples - found.found == max(misses, default=0)


def test_the_promise_holds_for_rows_in_families_and_would_not_if_they_counted_alone():
    random, broken = np.random.RandomState(0), []
    for _ in range(400):
        units = np.repeat(np.arange(120), random.choice([1, 8], 120))
        probs, members = random.rand(120)[units], np.ones(len(units), dtype=bool)
        broken.append([promise(members, probs, units=own).threshold > 0.1 for own in (units, None)])
    assert np.mean(broken, axis=0)[0] <= 0.05 < 0.15 < np.mean(broken, axis=0)[1]


def test_nine_examples_say_how_many_would_do_and_what_they_can_promise():
    result = timid(np.random.RandomState(0), 300, 9)
    members, probs = result.labels == 1, result.probs[:, 1]
    refused = promise(members, probs)
    assert "takes 36 tested examples of it, and there are 9" in refused.sentence() and refused.reached(probs).all()
    most = float(re.search(r"--recall ([\d.]+)\.$", refused.sentence())[1])
    assert promise(members, probs, most).threshold and not promise(members, probs, most + 0.01).threshold
    assert "there are 0" in promise(members & False, probs).sentence()


def test_the_cost_is_counted_on_the_rows_that_would_be_marked():
    result = timid(np.random.RandomState(1), 2000, 100)
    found = promise(members := result.labels == 1, probs := result.probs[:, 1].round(2))
    read = found.reached(probs)
    assert (found.share, found.precision) == (read.mean(), members[read].mean()) and found.share < 0.5


def test_rows_are_ranked_and_a_withheld_promise_marks_them_all():
    given = RecallPromise("rare", 0.9, 0.25, 40, 50, 40, 400, 40)
    found = Finding(given, np.array([0.5, np.nan, 0.9, 0.1, 0.5]), np.array([1, 1, 3, 1, 2]), withheld=False)
    assert found.ranks.tolist() == [4, 0, 1, 7, 4] and found.to_read.tolist() == [True, True, True, False, True]
    assert "read the 7 rows" in found.account()
    assert replace(found, probs=found.probs / 10).to_read.tolist() == [False, True, True, False, False]
    assert (withheld := replace(found, withheld=True)).to_read.all() and "is withheld" in withheld.account()


def test_a_class_is_named_in_any_spelling():
    assert [class_number(name, ["1", "Pay bill", "True"]) for name in (1, "pay_bill", True)] == [0, 1, 2]
    with pytest.raises(InputError, match="none of the classes: a, b"):
        class_number("c", ["a", "b"])


def test_a_class_that_is_found_only_by_chance_is_not_learnt():
    def caveats(hits, false_alarms):
        result, rows = timid(np.random.RandomState(0), 300, 9), np.arange(300)
        said = (rows < hits) | (rows >= 300 - false_alarms)
        return ClassResults.of(replace(result, predicted=said.astype(int)), ["usual", "rare"]).caveats(True)

    assert "not shown to have learnt the class 'rare': it found none of 9" in caveats(0, 0)[0]
    assert "found 1 of 9" in caveats(1, 8)[0] and not caveats(4, 5)


def test_the_next_rows_are_the_likeliest_of_each_sought_class_in_turn():
    random = np.random.RandomState(0)
    vectors, probs = random.normal(size=(200, 4)), random.dirichlet([9, 1, 1], 200)
    found, likeliest = seeking(vectors, probs, 8, [1, 2], 0.5), np.argsort(-probs, axis=0)
    assert set(found[:4]) == set(likeliest[:2, 1:].ravel()) and len(set(found)) == 8
    assert np.array_equal(seeking(vectors, probs, 8, (), 1), uncertain(vectors, probs, 8))


def messages(random, rows, rare, name, telling=True):
    words = ["".join(word) for word in np.random.RandomState(0).choice(list("abcdefghijklmnop"), (300, 6))]
    texts = [[*random.choice(words, 8), *["fire smoke"] * (telling and row < rare)] for row in range(rows)]
    return pd.DataFrame({"text": list(map(" ".join, texts)), "label": [name] * rare + ["usual"] * (rows - rare)})


def test_from_find_to_the_rows_to_read(cli, out, tiny, tmp_path):
    random, name = np.random.RandomState(0), "<b>=Alarm"
    rows, options = messages(random, 240, 40, name), {"tuned_model": tiny("bert"), "minutes": 0, "output_dir": out}
    with pytest.raises(InputError, match="none of the classes"):
        icl_bench.advise(rows, find="fire", **options)
    advice = icl_bench.advise(rows, find=name, **options)
    assert advice.decision.startswith(f"To find 90% of the rows of {name!r}, read about {advice.recall.share:.0%}")
    assert name not in (page := advice.report.read_text()) and "&lt;b&gt;=Alarm" in page

    new = messages(np.random.RandomState(1), 300, 50, name).rename(columns={"label": "truth"})
    new.to_csv(path := tmp_path / "new.csv")
    found = pd.read_csv(cli("predict", advice.folder, path, "--probabilities").out.strip())
    assert found.to_read[:50].mean() >= 0.9 and found.to_read.mean() < 0.3 and found["rank"][:50].median() < 30
    assert found[[f"p({name})", "p(usual)"]].to_numpy() == pytest.approx(advice.model.predict_proba(new), rel=1e-3)
    assert advice.model.find(new)[["rank", "to_read"]].equals(found[["rank", "to_read"]])

    new.assign(text=[f"fire {number}" for number in range(300)]).to_csv(path := tmp_path / "other.csv")
    result = cli("predict", advice.folder, path)
    assert "of the rows of '<b>=Alarm' is withheld" in result.err and pd.read_csv(result.out.strip()).to_read.all()
    assert "takes 368 tested examples" in cli("predict", advice.folder, path, "--recall=0.99").err
    assert "above 0 and below 1" in cli("predict", advice.folder, path, "--recall=90", status=1).err


def test_a_model_that_has_learnt_nothing_says_so_first_everywhere_and_clears_no_row(cli, out, tiny, tmp_path):
    rows = messages(np.random.RandomState(0), 300, 9, "alarm", telling=False)
    rows.to_csv(path := tmp_path / "rows.csv", index=False)
    path.chmod(0o600)
    advice = icl_bench.advise(path, tuned_model=tiny("bert"), minutes=0, output_dir=out)
    first = "This model is not shown to have learnt the task"
    assert advice.decision.startswith(first) and "Label more rows of the class 'alarm': it has 9" in advice.decision
    assert first in Path(advice.folder, "README.md").read_text()[:200]
    assert (page := advice.report.read_text()).index(first) < page.index("<h1>")
    assert not advice.report.stat().st_mode & 0o077
    result = cli("predict", advice.folder, path, "--target-accuracy=0.9")
    assert result.err.startswith(first) and pd.read_csv(result.out.strip()).predicted_needs_review.all()
    assert "Name that class with --find" in cli("advise", path, "--recall=0.9", status=1).err


def test_where_all_classes_have_few_labels_none_is_singled_out_and_there_is_a_curve_to_forecast_from():
    def scarce(sizes):
        labels = np.repeat(np.arange(len(sizes)), sizes)
        rows, names = np.arange(len(labels)), tuple(map(str, range(len(sizes))))
        corpus = Corpus([(f"text {row}",) for row in rows], labels, names, np.full(len(rows), "train"), names)
        return RareClasses.of(corpus, HeldOut(rows % 5, rows, labels, 0 * labels, None)).scarce

    assert scarce([1, 9, *[4] * 75]) == () and scarce([291, 9]) == (1,)
    assert extrapolate([*learning_sizes(236, 77), 236], [0.3, 0.6], 0, 2).low > 0.6
