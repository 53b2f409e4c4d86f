"""The statistics behind `advise`, on made-up answers."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

from icl_bench.advice.contenders.held_out import HeldOut
from icl_bench.advice.contenders.sweep_design import Contender, learning_sizes
from icl_bench.advice.contenders.trials import Trial, best_of
from icl_bench.advice.decision.class_results import ClassResults
from icl_bench.advice.decision.rare_classes import RareClasses
from icl_bench.advice.decision.review import review_blocks
from icl_bench.advice.decision.verdict import Gain, Situation, cheaper_than, decision, prices_of
from icl_bench.advice.labelling.next_rows import uncertain, varied
from icl_bench.analysis.costs import Prices
from icl_bench.analysis.statistics.differences import pooled_difference
from icl_bench.data.corpus import Corpus
from icl_bench.data.sampling import split_rows
from icl_bench.methods.prompting.calibration import fit_temperature, tempered


def answers(accuracy, seed, rows=500):
    labels = np.arange(rows) % 2
    right = np.random.RandomState(seed).permutation(rows) < accuracy * rows
    return HeldOut(np.arange(rows) % 5, np.arange(rows), labels, np.where(right, labels, 1 - labels), None)


def trial(side, *accuracies, rows=500, **options):
    curve = {25 * 4**at: answers(accuracy, len(side) + at, rows) for at, accuracy in enumerate(accuracies)}
    return Trial(Contender(f"the {side}", side, (), **options), curve=curve, status="tested")


def corpus_of(labels, groups=None):
    texts, classes = [(f"text {row}",) for row in range(len(labels))], tuple("abcd"[: max(labels) + 1])
    return Corpus(
        texts,
        np.array(labels),
        classes,
        np.array(["train"] * len(labels)),
        [f"train:{row}" for row in range(len(labels))],
        groups,
    )


@pytest.mark.parametrize(
    ("curve", "prompt", "start"),
    [
        ((0.6, 0.7, 0.75), 0.9, "Just prompt: the prompt is 15.0 points better"),
        ((0.5, 0.65, 0.8), 0.6, "Label about 500 more rows, for about 3 points, at a cost of 100.00."),
        ((0.89, 0.9, 0.9), 0.6, "Use the labels you have: the trained scores 90 of 100, and twice as many"),
        ((0.8, 0.8, 0.8), 0.8, "Too close to tell between prompting and training. About "),
        ((0.5, 0.5, 0.52), 0.5, "Too close to tell: no method is clearly better than guessing"),
    ],
)
def test_the_decision(curve, prompt, start):
    trials = [trial("baseline", 0.5), trial("trained", *curve), trial("prompt", prompt)]
    assert decision(trials, Situation(500, Prices(0.2, 1000, 1))).sentence.startswith(start)


def test_the_default_yields_only_to_a_lead_of_a_standard_error():
    default = trial("trained", 0.8, default=True)
    assert best_of([default, trial("prompt", 0.81)]) is default is not best_of([default, trial("prompt", 0.85)])


def test_equal_methods_seldom_differ():
    random, labels = np.random.RandomState(0), np.arange(300) % 3

    def one():
        return HeldOut(
            np.arange(300) % 5,
            np.arange(300),
            labels,
            np.where(random.rand(300) < 0.7, labels, random.randint(0, 3, 300)),
            None,
        )

    assert 0.005 < np.mean([(lead := one().lead_over(one())).low > 0 or lead.high < 0 for _ in range(600)]) < 0.06


def test_a_lead_is_covered_where_a_class_has_four_rows():
    random, labels = np.random.RandomState(0), np.append(np.arange(296) % 2, [2] * 4)

    def one(recall, times=1):
        own = np.tile(labels, times)
        right = random.rand(len(own)) < np.where(own == 2, recall, 0.95)
        return HeldOut(np.arange(len(own)) % 5, np.arange(len(own)), own, np.where(right, own, own == 0), None)

    truth, pairs = one(0.95, 500).score - one(0.75, 500).score, [(one(0.95), one(0.75)) for _ in range(300)]
    plain, floored = (
        np.mean([(lead := a.lead_over(b, floor)).low <= truth <= lead.high for a, b in pairs])
        for floor in (False, True)
    )
    assert plain < 0.85 and floored > 0.93


@pytest.mark.parametrize("sharpness", [0.2, 5])
def test_confidence_holds_on_new_rows(sharpness):
    random = np.random.RandomState(0)

    def sample(rows):
        labels = random.randint(0, 3, rows)
        return softmax(sharpness * (random.normal(size=(rows, 3)) + 1.5 * np.eye(3)[labels]), axis=1), labels

    new, truth = sample(20_000)
    sure = [tempered(new, fit_temperature(*sample(300))).max(axis=1).mean() for _ in range(40)]
    assert (abs(np.array(sure) - (new.argmax(axis=1) == truth).mean()) < 0.05).mean() >= 0.9


def test_a_flipped_label_heads_the_review():
    labels, probs = np.array([0, 0, 1, 1, 1]), np.array([[0.9, 0.1], [0.4, 0.6], [0.99, 0.01], [0.2, 0.8], [0.3, 0.7]])
    result = HeldOut(np.zeros(5, dtype=int), np.arange(5), labels, probs.argmax(axis=1), probs)
    corpus = corpus_of(labels)
    scores, confusion, suspects = review_blocks(ClassResults.of(result, corpus.classes), corpus)
    assert scores.rows[1] == ["b", "3", "66.7", "66.7", "66.7"] and confusion.rows == [["a", "1", "1"], ["b", "1", "2"]]
    assert [row[0] for row in suspects.rows] == ["train:2", "train:1"]


def test_proposed_rows_are_varied_and_uncertain():
    vectors = np.repeat(np.eye(4), 10, axis=0) + np.random.RandomState(0).normal(0, 0.01, (40, 4))
    assert sorted(varied(vectors, 4) // 10) == [0, 1, 2, 3] and len(set(varied(np.ones((9, 2)), 4))) == 4
    top = np.where(np.arange(40) % 20 < 4, 0.5, 0.9)
    assert sorted(uncertain(vectors, np.column_stack([top, 1 - top]), 2) // 4) == [0, 5]


@given(st.lists(st.integers(0, 3), min_size=15, max_size=60), st.integers(0, 3), st.booleans())
def test_folds_test_every_row_once_and_keep_classes_even_and_groups_whole(labels, repetition, grouped):
    corpus = corpus_of(labels, [str(row // 3) for row in range(len(labels))] if grouped else None)
    splits = [split_rows(corpus, "folds", 5 * repetition + fold) for fold in range(5)]
    assert sorted(np.concatenate([split.test for split in splits])) == list(range(len(labels)))
    assert not any(set(corpus.families[split.test]) & set(corpus.families[split.train]) for split in splits)
    counts = np.array([np.bincount(corpus.labels[split.test], minlength=4) for split in splits])
    assert grouped or np.ptp(counts, axis=0).max() <= 1


def test_sizes_suit_the_classes():
    assert (
        learning_sizes(240, 2) == [16, 64]
        and learning_sizes(1600, 77) == [154, 616]
        and learning_sizes(240, 77) == [60]
    )


def exactly(side, wrong, rows=500, seconds=1.0, **options):
    """A contender that is wrong on just these rows."""
    labels = np.arange(500) % 2
    predicted = np.where(np.isin(np.arange(500), wrong), 1 - labels, labels)
    result = HeldOut(np.arange(rows) % 5, np.arange(rows), labels[:rows], predicted[:rows], None)
    found = Trial(Contender(f"{side} {len(wrong)}", side, (), **options), curve={400: result}, status="tested")
    found.records = [{"metrics": {"seconds_per_prediction": seconds}}]
    return found


def test_a_noisy_contender_on_top_does_not_hide_one_that_clearly_beats_the_default():
    default = exactly("trained", range(0, 500, 5), default=True)
    better = exactly("trained", [*range(0, 40, 5), *range(165, 500, 5)])
    noisy = exactly("prompt", range(1, 8), rows=40)
    assert noisy.result.lead_over(better.result).mean > 0
    assert best_of([default, better, noisy]) is better is best_of([noisy, default, better])


def test_the_better_of_two_defaults_is_the_one_to_beat():
    quick, both = exactly("trained", range(100), default=True), exactly("combined", range(400, 498), default=True)
    assert best_of([quick, both]) is both is best_of([quick, both], "trained")
    assert best_of([exactly("trained", range(96), default=True), both]) is not both


def test_the_headlines_lead_is_over_the_strongest_trained_model_on_the_prompts_own_rows():
    default = exactly("trained", range(60), default=True)
    other, prompt = exactly("trained", [*range(30), *range(300, 340)]), exactly("prompt", [], rows=200)
    trials = [trial("baseline", 0.5), default, other, prompt]
    assert best_of(trials, "trained") is default
    assert decision(trials, Situation(500)).sentence.startswith("Just prompt: prompt 0 is 15.0 points better than any")


def test_a_class_of_one_row_does_not_blur_the_decision():
    trials = [trial("baseline", 0.5), exactly("trained", range(100)), exactly("prompt", range(30))]
    for own in trials:
        own.result.labels[-1] = 2
    assert trials[2].result.lead_over(trials[1].result).low < 0
    rare = RareClasses(("a", "b", "c"), set_aside=(2,))
    assert decision(trials, Situation(500, rare=rare)).sentence.startswith("Just prompt: prompt 30 is 14.0 points")


def test_the_runner_up_is_much_quicker_and_not_shown_to_be_behind():
    best, close = exactly("combined", range(50)), exactly("trained", range(20, 74), seconds=0.1)
    slow, behind = exactly("trained", range(1, 52), seconds=0.8), exactly("trained", range(70), seconds=0.001)
    assert cheaper_than(best, [best, slow, behind, close]) is close and cheaper_than(best, [best, slow, behind]) is None


@pytest.mark.parametrize(
    ("gain", "prompt", "more"),
    [((0.05, 0.01), 150, True), ((0.05, -0.01), 150, False), ((0.019, 0.01), 150, False), ((0.05, 0.01), 80, False)],
)
def test_more_labels_need_a_sure_gain_that_is_worthwhile_beyond_the_prompt(monkeypatch, gain, prompt, more):
    monkeypatch.setattr("icl_bench.advice.decision.verdict.doubling_gain", lambda *_: Gain(*gain, 0.09))
    trials = [trial("baseline", 0.5), exactly("trained", range(100)), exactly("prompt", range(300, 300 + prompt))]
    assert decision(trials, Situation(500)).sentence.startswith("Label about") == more


def test_the_margin_is_that_of_the_rows_or_of_the_folds_whichever_is_larger():
    values, rows = np.arange(500) % 2 * 1.0, np.arange(500)
    even, apart = (pooled_difference(0.1, values, rows, folds) for folds in (rows // 100, rows % 2))
    assert even[:3] == pytest.approx((0.1, 0.1 - 1.965 * 0.5 / 499**0.5, 0.1 + 1.965 * 0.5 / 499**0.5), abs=1e-4)
    assert apart.high - 0.1 == pytest.approx(1.96 * 0.5, abs=1e-3) and apart.seeds == 2
    twice = pooled_difference(0.1, np.tile(values, 2), np.tile(rows, 2), np.arange(1000) // 100)
    assert twice[:3] == pytest.approx(even[:3])


def test_tokens_are_free_unless_priced():
    assert prices_of(0.2, 1000, 1, None, api=False).million_tokens == 0
