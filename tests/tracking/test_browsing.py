"""What MLflow shows of a study, and where its texts may go."""

import html
import json
import shutil
import stat
from xml.etree import ElementTree

import pytest
from browser import browser
from helpers import ICL_BENCH, free_port, lacking, records, serving, tracked, write_rows

import icl_bench
from icl_bench.analysis.report import publish_report
from icl_bench.analysis.report.blocks import Table
from icl_bench.tracking.links import link_report, study_pages
from icl_bench.tracking.mistakes import mistake_files
from icl_bench.tracking.runs import NOTE, Run
from icl_bench.tracking.store import Store
from icl_bench.tracking.sync import sync


@pytest.fixture
def tickets(tmp_path):
    """The arguments for a private file, in each of whose texts stands the word `xyzzy`."""
    rows = [(f"xyzzy <b>{row * 7919}</b & {'abcdefg'[row % 7] * 3}", "ab"[row % 2]) for row in range(40)]
    (path := write_rows(tmp_path / "tickets.csv", [("text", "label"), *rows])).chmod(0o600)
    return f"dataset=file dataset.path={path} dataset.clean=false"


def quoting(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file() and b"xyzzy" in path.read_bytes())


def test_the_printed_link_shows_every_sweeps_scores_and_leads_to_the_curves_the_report_and_the_mistakes(
    cli, out, tmp_path
):
    if not (chromium := shutil.which("chromium")):
        lacking("chromium")
    cli("run method=majority train_size=77")
    link = cli("run -m method=tfidf train_size=10,20").err.split()[-1]
    command = [*ICL_BENCH, "ui", f"--output-dir={out}", f"--port={(port := free_port())}"]
    with serving(command, port, cwd=tmp_path) as url, browser(chromium, tmp_path / "profile", 1600, 900) as page:
        page.open(link.replace("http://127.0.0.1:5000", url))
        page.wait("document.querySelectorAll('.ag-cell[col-id*=f1_macro]').length == 3")
        runs = icl_bench.results(out)
        for column in ("method", "train_size", "seed", "f1_macro"):
            assert sorted(page.shown(f".ag-cell[col-id*={column}]")) == sorted(map(str, runs[column]))
        (curves, report), first = page.shown("a[href*='/artifacts/']", "href"), page.shown(".ag-cell a", "href")[0]
        page.open(first)
        mistakes = page.wait("document.querySelector('a[href*=mistakes]')?.href")
        page.wait("document.querySelector('img[src*=mistakes]')?.naturalWidth")
        for address, selector in ((curves, "img[src^=blob]"), (report, "iframe"), (mistakes, "iframe")):
            page.open("about:blank")
            page.open(address)
            assert page.shown(selector, "src")
    assert "curves-sample.png" in curves and "index.html" in report and not (tmp_path / "mlflow.db").exists()


def test_a_runs_mistakes_are_listed_with_their_texts_as_privately_as_the_file(cli, out, tickets, tmp_path):
    cli(f"run method=tfidf train_size=10 {tickets}")
    [run], [page] = tracked(out), out.glob("artifacts/*/*/mistakes.html")
    rows = icl_bench.predictions(records(out)[0]["id"], out)
    assert [html.escape(text) in page.read_text() for text in rows.text] == list(~rows.correct)
    assert run.data.tags[NOTE].startswith(f"[{sum(~rows.correct)} mistake") and not rows.correct.all()
    icl_bench.merge(out, merged := tmp_path / "merged")
    for folder in (out, merged):
        found = [*quoting(folder), *folder.glob("texts/*")]
        assert [path.suffix for path in found] == [".html", ".svg", ".gz"]
        assert {stat.S_IMODE(path.stat().st_mode) for path in found} == {0o600}
    icl_bench.delete(out, method="tfidf")
    assert not quoting(out) and not [*out.glob("texts/*")]


def test_any_text_stays_text_among_the_mistakes():
    details = {"classes": ["<a>", "b"], "test": ["t:1", "t:2"], "labels": [[1, 1], [0, 0]], "probs": None}
    files = mistake_files(details | {"predicted": [[[0, 0], [0, 0]]]}, [["<script>\0\ud800 ]]>", "x"], ["right", ""]])
    lines = [line.text for line in ElementTree.fromstring(files["mistakes.svg"])]
    assert lines == ["Is <a>; b, not (none): <script> ]]> | x"]
    assert b"<script" not in files["mistakes.html"] and b"right" not in files["mistakes.html"]


def test_a_store_elsewhere_gets_no_text_until_it_is_asked_for(cli, out, tiny, tickets, empty_store, monkeypatch):
    """The tests of a real server show that it counts as such a store."""
    shutil.copy(empty_store, database := out.parent / "elsewhere.db")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite+pysqlite:///{database}")
    cli(f"run model.name={tiny('gpt2')} method=icl shots=2 scoring=direct train_size=8 {tickets}")
    page = publish_report([], out, review=[Table("suspects", "", ["Text"], [["xyzzy"]])])
    assert "xyzzy" in page.read_text() and not quoting(out / "artifacts") and b"xyzzy" not in database.read_bytes()
    monkeypatch.setenv("ICL_BENCH_UPLOAD_TEXTS", "1")
    sync(Store(out))
    assert [path.name for path in quoting(out / "artifacts")] == ["mistakes.html", "mistakes.svg", "prompt.txt"]
    assert tracked(out)[0].data.tags[NOTE].count("mistakes.html") == 1


def test_older_runs_get_names_that_differ_and_their_mistakes_and_keep_what_was_typed_in_the_ui(cli, out):
    cli(line := "run -m method=tfidf train_size=10 method.c=1,2,3")
    client, runs = Store(out).client, sorted(tracked(out), key=lambda run: run.info.run_name)
    for run, name in zip(runs, ("mine", *[Run.of(records(out)[0]).name] * 2), strict=True):
        client.update_run(run.info.run_id, name=name)
        client.set_tag(run.info.run_id, NOTE, "My note")
        client.delete_tag(run.info.run_id, "icl_bench.mistakes")
    for path in [*out.glob("artifacts/*/*/mistakes.*"), *out.glob("texts/*")]:
        path.unlink()
    (ledger := out / "mlflow.ledger").write_text(ledger.read_text().replace(" linked", " scored"))
    sync(Store(out))
    assert not [*out.glob("artifacts/*/*/*.svg")] and "0 to do" in cli(line).err
    names = sorted(run.info.run_name[:27] for run in tracked(out))
    assert [name.partition(".")[0][:21] for name in names] == ["mine", "tfidf n=10 seed=0 c=2", "tfidf n=10 seed=0 c=3"]
    assert len([*out.glob("artifacts/*/*/mistakes.svg")]) == 3
    assert all(run.data.tags[NOTE].split("\n\n")[2:] == ["My note"] for run in tracked(out))


def test_a_study_keeps_its_columns_and_its_description_and_has_one_link_for_all_datasets(cli, out):
    cli("run -m method=tfidf train_size=10 method.c=1,2")
    assert "compare-experiments" in cli("run -m method=majority dataset=sample,short_reviews").err
    store = Store(out)
    assert [*study_pages(store)] == ["all", "break-even/sample", "break-even/short_reviews"]
    store.client.set_experiment_tag(store.experiment("break-even/sample").experiment_id, NOTE, "Mine")
    for report in ("older", "newer"):
        link_report(store, [], report, "index.html", {"sample": "curves.png"})
    tags = store.experiment("break-even/sample").tags
    assert "params.`method.c`" in json.loads(tags["mlflow.sharedViewState.study"])["selectedColumns"]
    assert tags[NOTE].count("/newer/") == 2 and "older" not in tags[NOTE] and tags[NOTE].endswith("\n\nMine")
