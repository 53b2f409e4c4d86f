"""Each retriever, each order and the noisy channel against its equation, on real models and plain forward passes."""

import itertools
import math
import re
from collections import Counter
from dataclasses import replace
from functools import cache

import bm25s
import numpy as np
import pytest
import torch
from helpers import TESTS, pretrained, records
from hypothesis import given
from hypothesis import strategies as st
from sentence_transformers import SentenceTransformer
from transformers import AutoModelForCausalLM, AutoTokenizer

from icl_bench.data.corpus import Corpus
from icl_bench.data.sampling import Split
from icl_bench.data.templates import Template
from icl_bench.engine.model_cache import ModelCache
from icl_bench.engine.models.local_model import LocalModel
from icl_bench.methods.base import Inputs
from icl_bench.methods.evaluation import evaluate
from icl_bench.methods.fitting import fit_method
from icl_bench.methods.prompting.icl import Icl
from icl_bench.methods.prompting.icl_similar import IclSimilar
from icl_bench.methods.prompting.orders.cone import Cone
from icl_bench.methods.prompting.orders.demo import Demo
from icl_bench.methods.prompting.orders.mdl import Mdl
from icl_bench.methods.prompting.orders.similarity import NearestFirst, NearestLast
from icl_bench.methods.prompting.retrievers.balanced import Balanced
from icl_bench.methods.prompting.retrievers.base import Pool
from icl_bench.methods.prompting.retrievers.bm25 import Bm25
from icl_bench.methods.prompting.retrievers.embeddings import Embeddings
from icl_bench.methods.prompting.retrievers.mmr import Mmr
from icl_bench.methods.prompting.retrievers.vote_k import VoteK, vote
from icl_bench.methods.task import Context, GivenRows, Setup
from icl_bench.sweep.planning.spec import Corpora

EMBEDDER = IclSimilar.embedder
WORDS = ("bad", "good", "rather odd")
"""The pool has no row of the last, which also has two tokens."""
POOL = [
    ("The soup was cold.", 0),
    ("A lovely soup.", 1),
    ("The soup was salty and thin.", 0),
    ("the  SOUP was salty and thin.", 0),  # which ties with the one before
    ("Slow service.", 0),
    ("Our waiter was rude.", 0),
    ("A cold, noisy room.", 0),
    ("Kind staff and a warm room.", 1),
    ("The bill was wrong.", 0),
]
QUERIES = ["the soup was  cold.", "Rude staff, salty soup.", "Xylophones!"]
"""One that is in the pool, an ordinary one, and one that shares no word with it, so that BM25 ties all."""
TEXTS, LABELS = map(list, zip(*POOL, strict=True))
TEMPLATE = Template("", ("Review: ", 0, "\nIt was"), WORDS)


def task_of(shots, size=None, scoring="direct"):
    texts = [(text,) for text in TEXTS + QUERIES]
    parts, rows = np.array(["train"] * len(POOL) + ["test"] * len(QUERIES)), np.arange(len(texts))
    corpus = Corpus(texts, np.array([*LABELS, 0, 2, 1]), WORDS, parts, list(map(str, rows)))
    setup = Setup(scoring=scoring, shots=shots, prompt="minimal")
    return GivenRows(
        corpus,
        Context(template=TEMPLATE, setup=setup),
        known := rows[: size or len(POOL)],
        test := rows[len(POOL) :],
        Split(known, test),
    )


@pytest.fixture(scope="module")
def with_model(tiny):
    models, model = ModelCache(), LocalModel(tiny("gpt2")).resolve()
    return lambda task: replace(task, context=replace(task.context, model_cache=models, model=model))


@pytest.fixture(scope="module")
def cosine():
    encoder = SentenceTransformer(pretrained(EMBEDDER))
    vector = cache(lambda text: encoder.encode(text, normalize_embeddings=True))
    return lambda one, other: float(vector(one) @ vector(other))


@pytest.fixture(scope="module")
def logprob(tiny):
    """Of a text after another."""
    model, tokenizer = (auto.from_pretrained(tiny("gpt2")) for auto in (AutoModelForCausalLM, AutoTokenizer))

    @cache
    @torch.no_grad()
    def last(number, *ids):
        return model(torch.tensor([ids]), logits_to_keep=number).logits[0].log_softmax(-1)

    def of(before, text):
        start, ids = len(tokenizer(before).input_ids), tokenizer(before + text).input_ids
        return sum(row[token].item() for row, token in zip(last(len(ids) - start, *ids[:-1]), ids[start:], strict=True))

    return of


def softmax(scores):
    weights = np.exp(np.array(scores) - max(scores))
    return weights / weights.sum()


def shown(rows):
    return "".join(f"Review: {TEXTS[row]}\nIt was {WORDS[LABELS[row]]}\n\n" for row in rows)


def label_probs(logprob, rows, query):
    return softmax([logprob(f"{shown(rows)}Review: {query}\nIt was", f" {word}") for word in WORDS])


def entropy(probs):
    return -sum(own * math.log(own) for own in probs)


def ranked(score, query, size=None):
    """Nearest first, with ties in the pool's order, and without the query itself."""
    rows = [row for row, text in enumerate(TEXTS[:size]) if text.lower().split() != query.lower().split()]
    return sorted(rows, key=lambda row: -round(score(query, TEXTS[row]), 5))


def bm25(query, text, k1=1.5, b=0.75):
    def words(own):
        return [word for word in re.findall(r"\w\w+", own.lower()) if word not in bm25s.stopwords.STOPWORDS_EN]

    documents, counts = list(map(words, TEXTS)), Counter(words(text))
    damping = k1 * (1 - b + b * counts.total() / np.mean(list(map(len, documents))))
    holding = {word: sum(word in document for document in documents) for word in words(query)}
    idf = {word: math.log(1 + (len(documents) - number + 0.5) / (number + 0.5)) for word, number in holding.items()}
    return sum(idf[word] * counts[word] / (counts[word] + damping) for word in words(query))


def mmr(cosine, query, number, size):
    left = ranked(cosine, query, size)
    picked = [left.pop(0)]

    def relevance(row):
        return 0.3 * cosine(query, TEXTS[row]) - 0.7 * max(cosine(TEXTS[row], TEXTS[other]) for other in picked)

    while left and len(picked) < number:
        left.remove(best := max(left, key=lambda row: round(relevance(row), 5)))
        picked.append(best)
    return picked


def balanced(cosine, query, number, size):
    order = ranked(cosine, query, size)
    turns = itertools.zip_longest(*([row for row in order if LABELS[row] == label] for label in range(len(WORDS))))
    return [row for turn in turns for row in sorted(set(turn) - {None}, key=order.index)][:number]


def voted(cosines, number, neighbours):
    """Section 2.1 of Su et al., where a text that has been chosen votes no more."""
    rows, chosen = range(len(cosines)), []
    near = [sorted(set(rows) - {row}, key=lambda other: (-cosines[row][other], other))[:neighbours] for row in rows]

    def score(row):
        voters = [voter for voter in rows if row in near[voter] and voter not in chosen]
        return round(sum(10.0 ** -len(set(near[voter]) & set(chosen)) for voter in voters), 9)

    while len(chosen) < min(number, len(cosines)):
        chosen.append(max((row for row in rows if row not in chosen), key=score))
    return chosen


def chosen_by(method, task, with_model):
    task = with_model(task)
    method = method.bind(Inputs(None, None, None, None))
    return [rows.tolist() for rows in method.shots(task, method._asking(task), task.setup.shots)], evaluate(
        fit_method(method, task), task
    )


@pytest.mark.parametrize("size", [len(POOL), 3], ids=["whole pool", "pool smaller than the shots"])
@pytest.mark.parametrize("name", ["embeddings", "mmr", "balanced", "vote_k"])
def test_a_retriever_is_its_equation(with_model, cosine, name, size):
    labelled = voted([[round(cosine(one, other), 5) for other in TEXTS[:size]] for one in TEXTS[:size]], 5, 3)
    retriever, reference = {
        "embeddings": (Embeddings(), lambda query: ranked(cosine, query, size)[:4]),
        "mmr": (Mmr(diversity=0.7), lambda query: mmr(cosine, query, 4, size)),
        "balanced": (Balanced(), lambda query: balanced(cosine, query, 4, size)),
        "vote_k": (
            VoteK(labels=5, neighbours=3),
            lambda query: [row for row in ranked(cosine, query, size) if row in labelled][:4],
        ),
    }[name]
    found, outcome = chosen_by(IclSimilar(retriever=retriever, order=NearestFirst()), task_of(4, size), with_model)
    assert found == [sorted(reference(query), key=ranked(cosine, query).index) for query in QUERIES]
    read = {"balanced": size, "vote_k": len(labelled)}.get(name, len(set().union(*found)))
    assert outcome.metrics["labels_used"] == read


@given(st.integers(0, 1000), st.integers(3, 12), st.integers(1, 6), st.integers(1, 14))
def test_vote_k_chooses_as_its_equation_does_on_any_graph(seed, size, number, neighbours):
    vectors = np.random.RandomState(seed).normal(size=(size, 3))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    assert sorted(vote(vectors, number, neighbours)) == sorted(voted(vectors @ vectors.T, number, neighbours))


def test_bm25_is_its_equation_and_finds_the_neighbours_of_bm25s(data_dir, plan):
    found = Bm25().retrieve([(query,) for query in QUERIES], pool := Pool(task_of(4)), 4)
    assert [rows.tolist() for rows in found] == [ranked(bm25, query)[:4] for query in QUERIES]
    expected = [[bm25(query, text, 0.9, 0.4) for text in TEXTS] for query in QUERIES]
    np.testing.assert_allclose(list(Bm25(k1=0.9, b=0.4).scores(QUERIES, pool)), expected, atol=1e-5)

    [spec] = plan(f"dataset=cr data_dir={data_dir} method=tfidf train_size=500 test_size=50").pending
    task = spec.task(Corpora())
    pool, queries, index = Pool(task), task.texts(task.test), bm25s.BM25()
    index.index(bm25s.tokenize(pool.texts, show_progress=False), show_progress=False)
    asked = bm25s.tokenize([text for [text] in queries], show_progress=False)
    rows, scores = index.retrieve(asked, k=len(pool), show_progress=False)
    expected = [own[np.lexsort((own, -score))][:8] for own, score in zip(rows, scores, strict=True)]
    np.testing.assert_array_equal(Bm25().retrieve(queries, pool, 8), expected)


@pytest.mark.parametrize("size", [len(POOL), 2], ids=["whole pool", "pool smaller than the shots"])
@pytest.mark.parametrize("name", ["nearest_last", "nearest_first", "mdl", "cone", "demo"])
def test_an_order_is_its_equation(with_model, cosine, logprob, name, size):
    """MDL and DEmO get as many candidates as there are, so the reference needs none of their random numbers."""

    def mdl(near, query):
        candidates = itertools.permutations(near[:3], min(len(near), 2 if size > 2 else 3))
        return min(candidates, key=lambda rows: entropy(label_probs(logprob, rows, query)))

    def cone(near, query):
        return sorted(near[:5], key=lambda row: -logprob(f"{shown([row])}Review:", f" {query}\nIt was"))[:3]

    def demo(near, query):
        def free(rows):
            return np.mean([label_probs(logprob, rows, blank) for blank in ("", "N/A", "[MASK]")], axis=0)

        def influence(rows):
            probs = label_probs(logprob, rows, query)
            return (probs - free(rows))[probs.argmax()]

        return max(sorted(itertools.permutations(near[:3]), key=lambda rows: -entropy(free(rows)))[:2], key=influence)

    order, reference = {
        "nearest_last": (NearestLast(), lambda near, _: near[:3][::-1]),
        "nearest_first": (NearestFirst(), lambda near, _: near[:3]),
        "mdl": (Mdl(window=3, candidates=6), mdl),
        "cone": (Cone(window=5), cone),
        "demo": (Demo(top=2), demo),
    }[name]
    found, outcome = chosen_by(
        IclSimilar(order=order), task_of(2 if name == "mdl" and size > 2 else 3, size), with_model
    )
    expected = [list(reference(ranked(cosine, query, size), query)) for query in QUERIES]
    assert found == expected
    probs = [label_probs(logprob, rows, query) for rows, query in zip(expected, QUERIES, strict=True)]
    np.testing.assert_allclose(outcome.probs[0], probs, atol=1e-4)


def test_the_noisy_channel_scores_the_text_after_each_label(with_model, logprob):
    outcome = evaluate(fitted := Icl().fit(task := with_model(task_of(2, scoring="channel"))), task)
    before = "".join(
        f"It was {WORDS[LABELS[row]]}\nReview: {TEXTS[row]}\n\n" for row in fitted.account.examples["shots"]
    )
    expected = [softmax([logprob(f"{before}It was {word}\nReview:", f" {text}") for word in WORDS]) for text in QUERIES]
    np.testing.assert_allclose(outcome.probs[0], expected, atol=1e-4)


def test_a_querys_shots_do_not_depend_on_the_other_queries(with_model):
    method, task = IclSimilar(retriever=Bm25(), order=Mdl(window=6, candidates=3)), task_of(2)
    alone = replace(task, test=task.test[1:2])
    assert chosen_by(method, alone, with_model)[0] == chosen_by(method, task, with_model)[0][1:2]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("train_size=3 shots=4", "shots=4"),
        ("method.retriever={name:vote_k,labels:2} shots=4", "more than the 2 rows"),
        ("method.retriever=bm52", "bm25"),
        ("method.order=cone model=flan_t5_small", "needs a decoder"),
        ("scoring=channel model=flan_t5_small", "needs a decoder"),
    ],
)
def test_what_cannot_work_is_refused_before_a_model_loads(cli, line, cause):
    said = cli(f"run method=icl_similar {line}", status=1).err
    assert cause in said and "Loading" not in said


def test_the_manuals_retriever_runs_from_outside_and_is_in_the_table(cli, out, tiny, monkeypatch):
    plugin = TESTS.parent / "examples/plugin"
    source = (plugin / "char_overlap.py").read_text()
    assert len(source.splitlines()) <= 15 and source in (TESTS.parent / "docs/extending.md").read_text()
    monkeypatch.syspath_prepend(plugin)
    line = f"run -m --config-dir={plugin} model.name={tiny('gpt2')} shots=2 train_size=20 test_size=8 seed=0,1"
    line += " scoring=batch prompt=minimal split=pooled"
    cli(f"{line} method=icl_similar method.retriever=char_overlap")
    cli(f"{line} method=random_order dev_size=4")
    assert len(records(out)) == 4
    cli("report")
    assert re.search("(?i)char_?overlap", (out / "report/tables/selection-baselines.csv").read_text())
