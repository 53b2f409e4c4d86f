"""What the baselines may learn from, and the split that keeps it apart from the test rows."""

import numpy as np
import pytest
from helpers import records, write_rows

from icl_bench.data.corpus import Corpus
from icl_bench.data.sampling import split_rows
from icl_bench.methods.evaluation import evaluate
from icl_bench.methods.fitting import fit_method
from icl_bench.sweep.planning.spec import Corpora
from icl_bench.tracking.records import Records


def test_majority_learns_the_labelled_rows_shares_and_nothing_of_the_test_rows(cli, out, tmp_path):
    train = [(f"row {row}", "a" if row % 4 else "b") for row in range(40)]
    files = [write_rows(tmp_path / f"{len(rows)}.csv", [("text", "label"), *rows]) for rows in (train, [("new", "b")])]
    cli(f"run method=majority train_size=9 dataset=file dataset.path={files[0]} dataset.test_path={files[1]}")
    [details] = [record["details"] for record in records(out, details=True)]
    share = np.mean([train[int(name.partition(":")[2]) - 2][1] == "a" for name in details["examples"]["train"]])
    assert details["probs"][0][0] == pytest.approx([share, 1 - share]) and share not in (0.5, 0.75)


def test_tfidf_is_scikit_learns_with_even_classes_on_the_labelled_rows_alone(plan):
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression

    [spec] = plan("method=tfidf train_size=15 sampling=natural").runs.values()
    task, words = (
        spec.task(Corpora()),
        TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, token_pattern=r"\w+|[^\w\s]"),
    )
    known, tested = ([text for (text,) in task.texts(rows)] for rows in (task.labelled, task.test))
    plain = LogisticRegression(C=10, class_weight="balanced").fit(
        words.fit_transform(known), task.corpus.labels[task.labelled]
    )
    assert spec.method.fit(task).predict(task.texts(task.test)).probs == pytest.approx(
        plain.predict_proba(words.transform(tested)), abs=1e-4
    )


def test_the_official_split_trains_on_no_test_rows_text_or_group_and_on_no_other_part():
    texts = [(text,) for text in ("kept", "Tested  Text", "its mate", "elsewhere", "tested text")]
    parts, groups = np.array(["train", "train", "train", "other", "test"]), ["a", "b", "c", "d", "c"]
    split = split_rows(Corpus(texts, np.arange(5) % 2, ("x", "y"), parts, list("12345"), groups), "official", 0)
    assert (split.train.tolist(), split.test.tolist()) == ([0], [4])


def test_majority_sees_the_classes_real_shares_where_they_differ(plan, data_dir):
    def sampling(line):
        [spec] = plan(f"method=majority train_size=50 data_dir={data_dir} {line}").runs.values()
        return spec.setup.sampling

    assert list(map(sampling, ["dataset=cr", "dataset=cr sampling=balanced", ""])) == ["natural", *["balanced"] * 2]


@pytest.mark.parametrize("dataset", ["sample", "short_reviews"])
def test_tfidf_beats_chance_on_the_bundled_reviews_and_gains_from_labels(plan, dataset):
    found, scores = plan(f"dataset={dataset} method=tfidf train_size=8,32,full seed=range(10)"), {}
    for spec in found.runs.values():
        result = evaluate(fit_method(spec.method, task := spec.task(found.corpora)), task)
        scores.setdefault(spec.setup.train_size, []).append(result.metrics["accuracy"])
    assert 0.5 < np.mean(scores[8]) < np.mean(scores[32]) < 0.8 < np.mean(scores["full"])


def test_a_folder_keeps_the_edition_of_the_sample_that_its_runs_are_on(cli, out, plan):
    def editions(*more):
        return [spec.dataset.edition for spec in plan("method=tfidf", *more).runs.values()]

    cli("run method=tfidf dataset.edition=1")
    assert editions() == [2]
    [record] = records(out, details=True)
    del record["config"]["dataset"]["edition"]
    Records(out).write(record | {"arguments": ["method=tfidf"]})  # as 0.2.0 wrote it
    assert (editions(), editions("dataset.edition=2"), editions("dataset=short_reviews")) == ([1], [2], [2])
    assert not plan("method=tfidf").pending
