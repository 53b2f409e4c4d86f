"""`icl_bench.load` and `icl_bench.advise`, as scikit-learn, MLflow and a notebook use them."""

import json
import os
import pickle
import shutil
import sys
import urllib.request

import numpy as np
import pandas as pd
import pytest
from helpers import free_port, records, serving
from sklearn import metrics
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import icl_bench
from icl_bench.classifiers.classifier import typed_labels
from icl_bench.errors import InputError

THINGS = {"apple": "fruit pear plum", "Zinc": "iron tin lead", "<b>": "tag html page"}


def frame(labels):
    rows = [
        (f"{word} {row}", label)
        for row in range(14)
        for label, own in zip(labels, THINGS.values(), strict=False)
        for word in own.split()
    ]
    return pd.DataFrame(rows, columns=["body", "kind"])


@pytest.fixture
def advise(out, tiny):
    options = {"minutes": 0, "output_dir": out, "model": tiny("gpt2"), "tuned_model": tiny("bert")}
    return lambda data, **more: icl_bench.advise(data, "body", "kind", **options | more)


def test_a_dataframe_and_its_file_give_one_decision_and_the_same_runs(advise, out, tmp_path, capsys):
    rows = pd.concat(
        [frame(THINGS), pd.DataFrame({"body": ['a "b",\nc\r', None, "new"], "kind": ["Zinc", "Zinc", pd.NA]})]
    )
    advice = advise(rows.convert_dtypes())
    ids = {record["id"] for record in records(out)}
    rows.to_parquet(tmp_path / "rows.parquet")  # whose rows have other line numbers
    again = advise(tmp_path / "rows.parquet")
    assert again.decision == advice.decision and again.evidence.equals(advice.evidence)
    assert {record["id"] for record in records(out)} == ids >= set(advice.evidence.run_ids.sum())
    assert (
        advice.evidence.shipped.sum() == 1
        and advice.report.exists()
        and pd.read_csv(advice.to_label).body.item() == "new"
    )
    page = advice._repr_html_()
    assert "<table" in page and "&lt;b&gt; (42)" in page and repr(advice).startswith(advice.decision)
    assert capsys.readouterr().out == ""


def trained(labels, out):
    """The id of a run on a file of `frame(labels)`."""
    frame(labels).to_csv(path := out / "rows.csv", index=False)
    keys = ["dataset=file", f"dataset.path={path}", "dataset.text=body", "dataset.label=kind"]
    keys += ["dataset.missing=[]", "duplicates=exact"]  # so that it learns every word
    return icl_bench.run(*keys, "method=tfidf", "train_size=full", output_dir=out).run_id.item()


@pytest.mark.parametrize("labels", [list(THINGS), [10, 2, -1], [True, False], DIGITS := ["10", "2", "7"]])
def test_it_works_in_scikit_learns_metrics_with_the_users_own_labels(advise, out, labels):
    rows = frame(labels)
    options = {"label_name": "shelf", "overrides": ["duplicates=exact"]}
    model = advise(rows, **options).model if labels == DIGITS else icl_bench.load(trained(labels, out), out)
    assert model.classes_.tolist() == sorted(labels) and model.predict(rows.body).tolist() == rows.kind.tolist()
    assert (model.classes_[model.predict_proba(rows).argmax(axis=1)] == rows.kind).all()
    assert metrics.get_scorer("f1_macro")(model, rows.body, rows.kind) == 1
    assert metrics.get_scorer("neg_log_loss")(model, rows, rows.kind) > -0.2


def test_a_run_loads_saves_and_is_served_by_mlflow_with_the_labels_of_predict(cli, out, tmp_path):
    run_id = trained(THINGS, out)
    new = pd.DataFrame({"body": ["pear", "tin", "html", "007", "pear"]})
    new.to_csv(tmp_path / "new.csv", index=False)
    expected = pd.read_csv(cli(f"predict {run_id}", tmp_path / "new.csv").out.strip()).label.tolist()
    model = icl_bench.load(run_id[:8], out)
    assert model.predict(new.body).tolist() == expected and expected[:3] == list(THINGS)
    assert model.predict(["", None, np.nan, "tin"]).tolist() == ["", "", "", "Zinc"] and model.predict([]).shape == (0,)
    for bad, message in (("one text", "not one text"), (new.rename(columns={"body": "x"}), "reads the columns body")):
        with pytest.raises(InputError, match=message):
            model.predict(bad)
    folder, port = model.save(tmp_path / "model"), free_port()
    with pytest.raises(InputError, match="exists"):
        model.save(tmp_path)
    (out / "rows.csv").unlink()
    command = [
        sys.executable,
        "-m",
        "mlflow",
        "models",
        "serve",
        f"-m{folder}",
        "--env-manager=local",
        f"--port={port}",
    ]
    environment = os.environ | {"PATH": os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])}
    with serving(command, port, env=environment, cwd=tmp_path) as url:
        for body in ({"inputs": new.body.tolist()}, {"dataframe_records": new.assign(id=1).to_dict("records")}):
            request = urllib.request.Request(
                f"{url}/invocations", json.dumps(body).encode(), {"Content-Type": "application/json"}
            )
            assert json.load(urllib.request.urlopen(request)) == {"predictions": expected}


def test_it_pickles_whole_and_a_pipeline_can_end_in_it(out, tmp_path):
    rows, run = frame(THINGS), icl_bench.load(trained(THINGS, out), out)
    folder = icl_bench.load(run.save(tmp_path / "model"))
    pipeline = make_pipeline(FunctionTransformer(pd.DataFrame.rename, kw_args={"columns": {"x": "body"}}), folder)
    pipeline = clone(pipeline).fit(given := rows.rename(columns={"body": "x"}), rows.kind[::-1])
    expected, copies = run.predict_proba(rows), pickle.dumps([run, folder, pipeline])
    for gone in (out, tmp_path / "model"):
        shutil.rmtree(gone)
    run, folder, pipeline = pickle.loads(copies)
    for found in (run.predict_proba(rows), folder.predict_proba(rows), pipeline.predict_proba(given)):
        np.testing.assert_allclose(found, expected, atol=1e-9)
    assert pipeline.score(given, rows.kind) == 1 and "Classifier(" in repr(folder) and pipeline._repr_html_()


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ([1, 2], {}, "DataFrame or a file"),
        (frame(THINGS).rename(columns={"kind": "kinds"}), {}, "Pass label=kinds"),
        (pd.DataFrame({"body": [[1, 2], 3], "kind": ["a", "b"]}), {}, "several values in 'body'"),
        (frame(THINGS), {"seed": 1}, "Did you mean seeds"),
        (frame(THINGS), {"minutes": -1}, "minutes must be at least 0"),
        (frame(THINGS), {"methods": ["nothing"]}, "method/nothing"),
    ],
)
def test_bad_input_names_its_cause(advise, out, data, options, message):
    with pytest.raises(InputError, match=message):
        advise(data, **options)
    assert not records(out)


def test_names_that_only_look_like_numbers_stay_text():
    assert typed_labels(["007", "8"]).tolist() == ["007", "8"] and typed_labels(["1.0", "0.0"]).tolist() == [1, 0]
