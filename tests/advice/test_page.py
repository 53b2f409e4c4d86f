"""The page that `advise` writes: its chart agrees with its decision, and it speaks the user's language."""

import html
import re
from types import SimpleNamespace

import numpy as np
import pytest

from icl_bench.advice.contenders.held_out import HeldOut
from icl_bench.advice.contenders.sweep_design import Contender
from icl_bench.advice.contenders.trials import Trial, best_of
from icl_bench.advice.decision.class_results import ClassResults
from icl_bench.advice.decision.rare_classes import RareClasses
from icl_bench.advice.decision.verdict import Kind, Situation, decision
from icl_bench.advice.report.chart import bars
from icl_bench.advice.report.mistakes import confusions
from icl_bench.advice.report.page import Page
from icl_bench.advice.shipping import Winner
from icl_bench.data.corpus import Corpus

HOSTILE = "<script>alert({{ 7 * 7 }})</script>"


def corpus_of(labels, classes):
    rows = range(len(labels))
    texts, ids = [(f"{HOSTILE} {row}",) for row in rows], [f"train:{row + 2}" for row in rows]
    return Corpus(texts, labels, classes, np.array(["train"] * len(labels)), ids)


def random_page(seed, folder):
    """A learning curve and a prompt of any quality. The prompt may have answered fewer rows."""
    random = np.random.RandomState(seed)
    rows, share = random.choice([60, 300, 900]), random.choice([0.5, 0.5, 0.3, 0.04])
    labels = (np.arange(rows) * share % 1 < share).astype(int)

    def trial(side, *accuracies, answered=rows):
        own, curve = np.arange(answered), {}
        for at, accuracy in enumerate(accuracies):
            said = np.where(random.rand(answered) < accuracy, labels[own], 1 - labels[own]) * (side != "baseline")
            curve[rows * 4**at // 16] = HeldOut(own % 5, own, labels[own], said, None)
        return Trial(Contender(f"the {side}", side, (), default=side == "trained"), curve=curve, status="tested")

    top = random.uniform(0.5, 0.95)
    trials = [trial("baseline", 1), trial("trained", *(top - (top - 0.45) * random.rand() * np.array([1, 0.5, 0])))]
    trials.append(trial("prompt", top + random.normal(-0.03, 0.08), answered=rows // random.choice([1, 2])))
    best, corpus = best_of(trials), corpus_of(labels, ("usual", HOSTILE))
    situation = Situation(rows, rare=RareClasses.of(corpus, best.result), unused=rows * (random.rand() < 0.2))
    decided, winner = decision(trials, situation), Winner(best.title, None, SimpleNamespace(corpus=corpus), best.result)
    return Page(HOSTILE, decided, bars(trials, situation, decided.kind, best), winner, situation.rare, folder)


def drawn(page):
    """Each bar's length and the ends of its line, in points, as a browser gets them."""
    found = {}
    for role, part in re.findall(r'<div class="(guess|rival|best|forecast)">(.*?)</div>\n</div>', page, re.DOTALL):
        score, line = (
            float(re.search(r"width: ([\d.]+)%", part)[1]),
            re.search(r"left: ([\d.]+)%; right: ([\d.]+)%", part),
        )
        found[role] = (score, float(line[1]), 100 - float(line[2])) if line else (score, score, score)
    return found


def test_the_chart_agrees_with_every_kind_of_decision(tmp_path):
    met = set()
    for seed in range(80):
        kind, sentence, _ = (page := random_page(seed, tmp_path)).decision
        chart, shown = drawn(text := page.html("index.html")), html.unescape(text)
        best, (rival, low, high) = chart["best"][0], chart["rival"]
        points = re.search(r"(\d+(?:\.\d)?) points?\b", sentence)
        met.add(kind)
        assert page.sentence in shown and re.findall(r"\d+", page.sentence) == re.findall(r"\d+", sentence)
        assert ("forecast" in chart) == bool(points and kind is not Kind.PROMPT)
        if kind is Kind.SMALL_TEST:
            assert "clearly" not in shown.split("<figure>")[1].split("</figure>")[0]
        elif kind is not Kind.SCARCE_CLASS:
            assert (chart["guess"][2] >= best) == (kind is Kind.GUESSING)
        if kind is Kind.PROMPT:
            assert page.bars[-1].label.endswith("(prompting)") and (high < best) == bool(points)
            assert not points or best - rival == pytest.approx(float(points[1]), abs=0.2)
        elif kind is Kind.CLOSE:
            assert low < best < high
        elif kind in (Kind.MORE_LABELS, Kind.MORE_TIME):
            assert chart["forecast"][0] - max(best, rival) == pytest.approx(float(points[1]), abs=0.6)
        elif kind is Kind.ENOUGH_LABELS:
            assert best == pytest.approx(float(re.search(r"scores (\d+) of", sentence)[1]), abs=0.55)
            assert max(0, chart["forecast"][0] - best) == pytest.approx(float(points[1]), abs=0.6)
        assert not re.search(r"\b(contender|side|fold|held-out|F1|macro)s?\b", text.split("<body>")[1])
    assert met == set(Kind)


def test_texts_stay_text_and_an_edited_page_is_kept(tmp_path):
    page = random_page(0, tmp_path / HOSTILE)
    path = page.write(tmp_path / "index.html", tmp_path)
    assert "<script" not in (text := path.read_text()) and html.unescape(text).count(HOSTILE) > 6
    assert page.write(tmp_path / "index.html", tmp_path) == path
    path.write_text("My notes")
    assert page.write(tmp_path / "index.html", tmp_path).name == "advice-2.html" and path.read_text() == "My notes"


def test_confusions_are_counted_and_shown_by_their_surest_texts():
    labels, rows = np.array([0, 0, 0, 1, 2]), np.arange(5)
    probs = np.array([[0.4, 0.6, 0], [0.1, 0.9, 0], [1, 0, 0], [0, 1, 0], [0.7, 0, 0.3]])
    results = ClassResults.of(HeldOut(rows, rows, labels, probs.argmax(axis=1), probs), "abc")
    first, second = confusions(results, corpus := corpus_of(labels, tuple("abc")))
    assert first[:4] == ("a", "b", 2, 3) and [own.place for own in first.examples] == ["Row 3", "Row 2"]
    assert confusions(results, corpus, first=2) == [second, first]


def test_several_labels_can_be_missed_added_or_swapped():
    labels, said = np.array([[1, 1], [1, 0], [1, 0], [0, 0]]), np.array([[1, 0], [1, 1], [0, 1], [0, 0]])
    results = ClassResults.of(HeldOut(np.arange(4), np.arange(4), labels, said, None), "ab")
    found = confusions(results, corpus_of(labels, ("a", "b")))
    assert {own[:3] for own in found} == {("b", None, 1), (None, "b", 1), ("a", "b", 1)}
