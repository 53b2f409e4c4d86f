"""How label scores are put together from next-token probabilities, and how prompts are dealt to lanes."""

import threading
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from icl_bench.engine.remote import token_server, top_tokens
from icl_bench.engine.remote.sending import in_lanes
from icl_bench.engine.remote.server import Untrustworthy
from icl_bench.methods.prompting.calibration import normalised


def distribution(stem, size):
    return normalised(3 * np.random.default_rng([len(stem), *stem]).normal(size=size))


@given(st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=4), min_size=1, max_size=6, unique_by=tuple))
def test_a_tree_of_labels_scores_as_each_label_alone_with_one_request_for_each_node(labels):
    asked = []

    def ask(stem, tokens, absolute):
        asked.append(tuple(stem))
        return list(distribution(stem, 5)[tokens] + (0 if absolute else 7))

    plain = [sum(distribution(label[:at], 5)[token] for at, token in enumerate(label)) for label in labels]
    assert normalised(np.array(token_server.label_scores(labels, ask))) == pytest.approx(normalised(np.array(plain)))
    assert len(asked) == len(set(asked))


VOCABULARY = ["a", "b", "c", "ab", "bc", "abc", "x", "y"]


def spelled(text):
    tokens = []
    while text:
        tokens.append(max(filter(text.startswith, VOCABULARY), key=len))
        text = text.removeprefix(tokens[-1])
    return tokens


@given(st.text("abc", min_size=1, max_size=6), st.integers(1, 8), st.integers(0, 50))
def test_a_listed_label_is_exact_and_any_other_gets_half_of_an_upper_bound(label, listed, seed):
    def after(path):
        values = distribution([seed, *map(VOCABULARY.index, path)], 8)
        return {VOCABULARY[at]: values[at] for at in np.argsort(-values)[:listed]}

    path = [VOCABULARY.index(token) for token in spelled(label)]
    true = sum(distribution([seed, *path[:at]], 8)[token] for at, token in enumerate(path))
    [value], bound, _ = top_tokens.label_scores([label], after([]), False, after, lambda text: len(spelled(text)))
    assert value + np.log(2) >= true - 1e-9 if bound else value == pytest.approx(true)
    assert not (bound and listed == 8)


@pytest.mark.parametrize("labels", [["very good", "very bad"], ["very", "very bad"]])
def test_labels_that_begin_alike_are_refused_where_the_server_cannot_go_on(labels):
    with pytest.raises(Untrustworthy, match="both begin with the token 'very'"):
        top_tokens.label_scores(labels, {"very": -0.1, "the": -3.0}, True)


@given(st.integers(0, 60), st.integers(1, 6), st.integers(1, 10))
def test_lanes_do_each_job_once(jobs, lanes, least):
    done = []
    in_lanes(jobs, done.append, lanes, least, threading.Event())
    assert sorted(done) == list(range(jobs))


def test_a_lane_that_is_done_takes_over_from_a_slow_one():
    threads = {}

    def work(job):
        threads[job] = threading.get_ident()
        time.sleep(0.03 * (job >= 20))

    in_lanes(40, work, 2, 4, threading.Event())
    assert threads[39] != threads[20] == threads[21]


def listed(labels, **probs):
    """Of a chat endpoint's first tokens. An underscore is a space."""
    top = {token.replace("_", " "): np.log(prob) for token, prob in probs.items()}
    found = top_tokens.label_scores(labels, top, True)
    return pytest.approx(np.exp(found.values).tolist()), found.unlisted


def test_a_label_counts_in_any_case_and_by_the_tokens_that_the_model_would_write():
    sides = ["negative", "positive"]
    assert listed(sides, Positive=0.3, _positive=0.3, negative=0.39) == ([0.39, 0.6], [False, False])
    assert listed(["joy", "surprise"], Sur=0.9, joy=0.05, _surprise=1e-6)[0] == [0.05, 0.9]
    assert listed(["no", "none"], No=0.9, NONE=0.05)[0] == [0.9, 0.05]
    assert listed(["polite", "impolite"], I=0.6, Polite=0.3)[1] == [False, True]


def test_a_label_that_is_not_listed_is_behind_those_that_are_and_within_the_mass_that_is_left():
    sides = ["negative", "positive"]
    assert listed(sides, positive=0.4) == ([0.2, 0.4], [True, False])
    assert listed(sides, positive=0.5, The=0.498) == ([0.001, 0.5], [True, False])
