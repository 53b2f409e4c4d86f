"""Texts that are nearly the same stay on one side of every split, and a published split stays as it is."""

import json
import random

import numpy as np
import pytest
from helpers import records, write_rows
from hypothesis import given, settings
from hypothesis import strategies as st

from icl_bench.advice.contenders.held_out import HeldOut
from icl_bench.advice.data_check import data_check
from icl_bench.analysis.cells import without_superseded
from icl_bench.analysis.curves import panels
from icl_bench.data import near_duplicates
from icl_bench.data.corpus import Corpus
from icl_bench.data.sampling import split_rows
from icl_bench.methods.pool import pool_of, with_unlabelled
from icl_bench.methods.search import validation_tasks
from icl_bench.sweep.planning.spec import Corpora
from icl_bench.tracking.records import Records
from icl_bench.tracking.runs import Run


def stories(number, seed=0, length=14):
    """Of made-up words, some of which are common."""
    chance = random.Random(seed)
    words = ["".join(chance.choices("abcdefghiklmnoprstu", k=chance.randint(3, 8))) for _ in range(3000)]
    weights = [1 / rank for rank in range(1, len(words) + 1)]
    return [" ".join(chance.choices(words, weights, k=length)) for _ in range(number)]


def corpus_of(texts, groups=None):
    rows = len(texts)
    texts = [(text,) if isinstance(text, str) else text for text in texts]
    return Corpus(texts, np.arange(rows) % 2, ("a", "b"), np.full(rows, "train"), [""] * rows, groups)


CHANGES = {
    "another number": lambda text: f"{text} (ref A7-{len(text)}, 12.50)",
    "a quoting reply": lambda text: f"{stories(1, text, 30)[0]}\n> {text}",
    "a phrase": lambda text: " ".join(text.split()[3:10]),
    "a typo": lambda text: f"{text[:20]}q{text[21:]}",
    "misread letters": lambda text: text.replace("o", "0", 3).replace("m", "rn", 2).replace(" ", "", 2),
    "markup": lambda text: f'<div style="font-family: serif">{text.upper()}</div>',
    "a second column": lambda text: (text, "please advise"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_copy_joins_its_original_and_no_other(change):
    texts = stories(100)
    assert corpus_of([*texts, *map(CHANGES[change], texts[:50])]).near_families.tolist() == [*range(100), *range(50)]


def test_two_replies_that_quote_one_mail_are_joined_without_it():
    mails, replies = stories(50, length=40), stories(100, seed=1, length=8)
    found = corpus_of([f"{reply}\n> {mail}" for reply, mail in zip(replies, mails * 2, strict=True)]).near_families
    assert found.tolist() == [*range(50)] * 2


def test_short_texts_that_were_changed_twice_are_joined_where_many_others_are_copies():
    texts = stories(150, length=7)
    words = [text.split() for text in texts]
    twice = [" ".join([own[1], own[0], own[2], "well", *own[3:5], "then", own[5]]) for own in words]
    found = corpus_of([*texts, *twice, *map(CHANGES["another number"], texts), *map(CHANGES["a typo"], texts)])
    assert (found.near_families[:150] == found.near_families[150:300]).mean() > 0.9
    assert len(set(found.near_families[:150])) > 135


def test_a_script_without_spaces_is_compared_by_its_characters():
    chance = random.Random(0)
    texts = ["".join(chr(0x4E00 + chance.randrange(500)) for _ in range(20)) for _ in range(40)]
    found = corpus_of([*texts, *(f"您好{text[:16]}12号" for text in texts)]).near_families
    assert found.tolist() == [*range(40)] * 2


@pytest.mark.parametrize("signed", [40, 200, 400])
def test_a_long_signature_joins_no_texts(signed):
    texts, [notice] = stories(400), stories(1, seed=1, length=200)
    assert corpus_of([f"{notice} {text}" for text in texts[:signed]] + texts[signed:]).near_families.max() == 399


def test_a_template_that_many_rows_fill_in_is_one_family():
    [template], names = stories(1, seed=1, length=25), " ".join(stories(60, seed=2, length=3)).split()
    filled = [f"{name} {template}" for name in dict.fromkeys(names)][:50]
    assert len(set(corpus_of([*filled, *stories(400)]).near_families[:50])) == 1


def test_a_short_phrase_joins_one_sentence_and_not_all_that_hold_it():
    texts = stories(100)
    found = corpus_of([f"{texts[0]} rather wonderful", f"rather wonderful {texts[1]}", "rather wonderful", *texts[2:]])
    assert found.near_families[0] != found.near_families[1] and found.near_families[2] in found.near_families[:2]


def test_what_most_rows_share_is_not_held_out_and_the_data_check_says_so():
    corpus = corpus_of([*(f"parcel {number} is late" for number in range(60)), *stories(40)])
    assert corpus.near_families.max() == 99 and "60 rows resemble over a fifth" in " ".join(data_check(corpus))


def test_near_duplicates_that_would_join_all_groups_leave_the_groups():
    texts = stories(100)
    groups = [*(f"g{row // 10}" for row in range(100)), *(f"h{row % 10}" for row in range(100))]
    corpus = corpus_of([*texts, *map(CHANGES["a typo"], texts)], groups)
    assert np.array_equal(corpus.near_families, corpus.families)


def test_looking_up_rare_terms_finds_what_comparing_every_pair_does(monkeypatch):
    texts, changes = stories(150), list(CHANGES.values())
    texts += [changes[row % len(changes)](texts[row % 70]) for row in range(150)]
    fast = corpus_of(texts).near_families
    monkeypatch.setattr(near_duplicates, "_candidates", lambda terms: np.array(np.triu_indices(terms.shape[1], 1)))
    assert np.array_equal(fast, corpus_of(texts).near_families) and fast.max() == 149


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.text("ab 1.é中<p>\n", max_size=12) | st.sampled_from(stories(8)), min_size=1, max_size=40))
def test_any_texts_get_families_that_hold_the_equal_ones_together(texts):
    corpus = corpus_of(texts)
    exact, near = corpus.families.tolist(), corpus.near_families.tolist()
    assert len(set(zip(exact, near, strict=True))) == len(set(exact))
    assert list(dict.fromkeys(near)) == list(range(max(near) + 1))


@pytest.mark.parametrize("name", ["pooled", "stratified", "folds"])
def test_no_story_lies_on_both_sides(name):
    texts = stories(60)
    corpus = corpus_of([*texts, *map(CHANGES["a typo"], texts), *map(CHANGES["a phrase"], texts)])
    for seed in range(5):
        near, exact = (split_rows(corpus, name, seed, own) for own in (True, False))
        assert not set(near.train % 60) & set(near.test % 60) and set(exact.train % 60) & set(exact.test % 60)


def story_file(folder, originals=80, copies=80):
    """Labels that no text foretells, so that any score above chance has leaked."""
    texts, chance = stories(originals), random.Random(0)
    rows = [{"text": text, "label": chance.choice("xy")} for text in texts]
    rows += [
        row | {"text": CHANGES[kind](row["text"])} for row in rows[:copies] for kind in ("a typo", "another number")
    ]
    (path := folder / "stories.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return f"dataset=file dataset.path={path} method=tfidf train_size=full"


def test_the_default_score_is_at_chance_and_the_papers_protocol_reports_its_leak(cli, out, tmp_path):
    line = f"run -m {story_file(tmp_path)} split=folds seed=range(5)"
    assert "Found 80 groups of near-duplicates, with 240 rows" in cli(line).err
    assert "of a run's test rows have a near-duplicate" in cli(line, "duplicates=exact").err
    near, exact = (
        [own["metrics"] for own in records(out) if own["config"]["duplicates"] == at] for at in ("near", None)
    )
    assert np.mean([own["accuracy"] for own in near]) < 0.65 < 0.9 < np.mean([own["accuracy"] for own in exact])
    assert min(own["leaked_share"] for own in exact) > 0.8
    cli("report")
    assert "of a run&#39;s test rows have a near-duplicate" in (out / "report/index.html").read_text()


def test_validation_folds_keep_them_together_under_any_split(plan, tmp_path):
    tested = write_rows(tmp_path / "test.csv", [("text", "label"), ("one", "x"), ("two", "y")])
    for more in ([], [f"dataset.test_path={tested}"]):
        [spec] = plan(story_file(tmp_path), "method.search={c:[1,2]}", *more).runs.values()
        task = spec.task(Corpora())
        for fold in validation_tasks(task):
            families = task.corpus.near_families
            assert families.max() < 82 and not set(families[fold.labelled]) & set(families[fold.test])


def test_a_few_of_them_do_not_repeat_the_runs_of_an_earlier_release(cli, plan, out, tmp_path):
    line = story_file(tmp_path, originals=400, copies=1)
    assert next(iter(plan(line).runs.values())).settings["duplicates"] == "near"
    cli(f"run {line} duplicates=exact")
    assert plan(line).pending
    [record] = records(out, details=True)
    del record["config"]["duplicates"]
    Records(out).write(record)
    assert not plan(line).pending and plan(story_file(tmp_path, originals=400, copies=20)).pending


def test_a_published_split_trains_on_all_its_rows_and_reports_its_overlap(cli, out, tmp_path):
    rows = [(text, "xy"[row % 2]) for row, text in enumerate(stories(50))]
    train = write_rows(tmp_path / "train.csv", [("text", "label"), *rows[:40], *rows[:3], *rows[40:42]])
    test = write_rows(tmp_path / "test.csv", [("text", "label"), *rows[40:], (CHANGES["a typo"](rows[9][0]), "y")])
    line = f"run -m dataset=file dataset.path={train} dataset.test_path={test} method=tfidf train_size=20,full"
    cli(line, "duplicates=exact")
    result = cli(line)
    assert "1 finished, 1 to do" in result.err and "up to 27% of a run's test rows" in result.err
    runs = without_superseded(list(map(Run.of, records(out))))
    assert sorted(run.metrics["labels_used"] for run in runs) == [20, 45]
    assert [len(panel.curves) for panel in panels(runs, "f1_macro")] == [1]


def test_a_student_learns_from_no_unlabelled_copy_of_a_test_row(plan, tmp_path):
    texts = stories(60)
    rows = [
        *((text, "xy"[row % 2]) for row, text in enumerate(texts)),
        *((CHANGES["a typo"](own), "") for own in texts),
    ]
    path = write_rows(tmp_path / "rows.csv", [("text", "label"), *rows])
    [spec] = plan(f"dataset=file dataset.path={path} method=tfidf train_size=10").runs.values()
    pool = pool_of(task := spec.task(Corpora()), 1000)
    assert len(with_unlabelled(task.corpus).texts) == 120 and len(pool) == 96 and not set(pool % 60) & set(task.test)


def test_the_interval_of_a_learner_near_chance_holds_although_its_folds_teach_each_other():
    """A nearest-neighbour rule on random labels scores 50 on new rows."""
    chance, held = np.random.RandomState(0), []
    for _ in range(300):
        labels, folds, places = chance.randint(2, size=100), np.arange(100) % 5, chance.rand(100, 2)
        gaps = np.where(folds[:, None] == folds, np.inf, np.square(places[:, None] - places).sum(axis=2))
        answers = (folds, np.arange(100), labels, labels[gaps.argmin(axis=1)], None)
        results = HeldOut(*answers), HeldOut(*answers, crossed=True)
        held.append([abs(own.score - 0.5) <= own.margin for own in results])
    assert np.mean(held, axis=0)[0] < 0.93 < np.mean(held, axis=0)[1]


def test_copies_of_a_row_do_not_narrow_the_interval():
    chance = np.random.RandomState(0)
    for accuracy in (0.7, 1.0):
        labels = chance.randint(2, size=100)
        said = np.where(chance.rand(100) < accuracy, labels, 1 - labels)
        alone = HeldOut(np.arange(100) % 5, np.arange(100), labels, said, None)
        thrice = (np.arange(300) % 5, np.arange(300), np.tile(labels, 3), np.tile(said, 3), None)
        assert HeldOut(*thrice, np.arange(300) % 100).margin == pytest.approx(alone.margin, rel=0.02)
