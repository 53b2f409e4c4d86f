"""Criteria, scoring rules and metrics against values worked out by hand."""

from math import log

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from pytest import approx
from sklearn.metrics import f1_score

from icl_bench import metrics
from icl_bench.data.templates import Template
from icl_bench.methods.ordering import criteria
from icl_bench.methods.ordering.cond_acc import CondAcc
from icl_bench.methods.prompting.calibration import bias, probabilities
from icl_bench.methods.prompting.candidates import best, sample_candidates

PROBS = np.array([[[0.9, 0.1], [0.1, 0.9]], [[0.6, 0.4], [0.8, 0.2]]])


def to_uniform(p):
    return p * log(2 * p) + (1 - p) * log(2 * (1 - p))


def test_criteria():
    assert criteria.divergence(PROBS[:, 0]) == approx([0.368064, 0.020136], abs=1e-6)
    assert criteria.prior_divergence(PROBS) == approx([0, to_uniform(0.7)])
    assert criteria.prior_divergence(PROBS, np.array([7, 3])) == approx([0.5 * log(5 / 7) + 0.5 * log(5 / 3), 0])
    assert criteria.local_entropy(PROBS) == approx([2 * to_uniform(0.9), to_uniform(0.6) + to_uniform(0.8)])
    assert criteria.global_entropy(PROBS) == approx([0, log(2)])
    assert criteria.error_rate(PROBS, np.array([0, 1])) == approx([0, 0.5])


def test_a_class_absent_from_the_prior_leaves_a_finite_ranking():
    losses = criteria.prior_divergence(PROBS, np.array([5, 0]))
    assert np.isfinite(losses).all() and losses[1] < losses[0]


def test_ties_go_to_the_lower_index():
    assert best(np.array([0.3, 0.1 + 0.2, 0.1, 0.3]), 3).tolist() == [2, 0, 1]


def test_cond_acc_puts_the_best_example_last():
    sets, accuracy = np.array([[5, 6], [6, 7], [7, 8]]), np.array([0.9, 0.5, 0.2])
    assert criteria.conditional_accuracy(sets, accuracy)[1] == approx([0.9, 0.7, 0.35, 0.2])
    assert CondAcc().choose(sets, 1 - accuracy).tolist() == [[6, 5]]


@pytest.mark.parametrize(
    ("rule", "first"),
    [("direct", 0.6), ("pmi", 0.75 / 2.75), ("contextual", 0.5), ("batch", 0.5)],
)
def test_scoring_rules(rule, first):
    scores, free = np.log([[[0.06, 0.04], [0.3, 0.2]]]), np.log([[[0.08, 0.02], [0.5, 0.5], [0.1, 0.1]]])
    assert probabilities(scores, bias(rule, scores, free))[0, 0] == approx([first, 1 - first])


@given(arrays(float, (2, 4, 3), elements=st.floats(-900, 0)), st.sampled_from(["direct", "pmi", "contextual", "batch"]))
def test_rules_give_distributions_whatever_the_mass_on_the_labels(scores, rule):
    probs, shifted = probabilities(scores, bias(rule, scores, scores[:, :3])), scores - np.arange(4)[:, None]
    assert probs.sum(axis=-1) == approx(1)
    assert probabilities(shifted, bias(rule, shifted, shifted[:, :3])) == approx(probs)


@given(st.integers(0, 5), st.integers(1, 30))
def test_candidates_are_distinct_permutations(shots, number):
    found = sample_candidates(np.arange(shots), shots, number, np.random.RandomState(0)).tolist()
    assert len({tuple(row) for row in found}) == len(found) == min(number, [1, 1, 2, 6, 24, 120][shots])
    assert all(sorted(row) == list(range(shots)) for row in found)


def test_metrics():
    labels, predicted = np.array([0, 0, 1, 1]), np.array([0, -1, 1, 0])
    assert metrics.scores(labels, predicted, None) == approx(
        {
            "accuracy": 0.5,
            "f1_macro": (1 / 2 + 2 / 3) / 2,
            "unparsed_share": 0.25,
            "mcc": (1 / 2 - 3 / 8) / (1 / 2 * 5 / 8) ** 0.5,
        }
    )
    probs = np.array([[0.9, 0.1], [0.1, 0.9], [0.4, 0.6], [0.0, 1.0]])
    assert metrics.ece(labels, probs) == approx(2 / 4 * abs(0.9 - 0.5) + 1 / 4 * abs(0.6 - 1))


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(-1, 4)), min_size=1))
def test_macro_f1_is_scikit_learns_over_the_true_classes(pairs):
    labels, predicted = np.array(pairs).T
    assert metrics.f1_macro(labels, predicted) == approx(
        f1_score(labels, predicted, labels=np.unique(labels), average="macro")
    )


@pytest.mark.parametrize(
    ("answer", "label"),
    [
        ("Yes", 1),
        (" no.", 0),
        ("Yes, it is", 1),
        ("**No**", 0),
        ("No\n\nSentence", 0),
        ("Not sure", -1),
        ("No idea", -1),
        ("", -1),
    ],
)
def test_answers_are_parsed(answer, label):
    assert Template("", (0,), ("No", "Yes")).parse(answer) == label
