"""The tutorials' commands, as they stand on the page."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from helpers import TESTS, free_port, pretrained, serving
from typesetting import typeset

import icl_bench

DOCS = TESTS.parent / "docs"
PLAIN = re.compile(r"icl-bench( +([\w=.,/-]+|'[^']*'))+")


@pytest.fixture
def follow(tmp_path, out, cli, monkeypatch):
    """Runs a page's commands in an empty folder, and gives their output.

    Those that need no shell run in this process, which has imported torch already.
    """
    for name in ("distilbert/distilgpt2", "google/flan-t5-base", "sentence-transformers/all-MiniLM-L6-v2"):
        pretrained(name)
    shutil.move(out, tmp_path / "outputs")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    options = {"env": os.environ | {"PATH": path}}
    monkeypatch.chdir(tmp_path)

    def run(page):
        shown = ""
        for block in re.findall(r"```sh\n(.*?)```", (DOCS / page).read_text(), re.DOTALL):
            if block.strip() == "icl-bench ui":
                with serving([*block.split(), f"--port={(port := free_port())}"], port, **options):
                    continue
            lines = block.replace("\\\n", " ").splitlines()
            if all(PLAIN.fullmatch(line) for line in lines):
                shown += "".join(cli(*shlex.split(line)[1:], folder=None).out for line in lines)
                continue
            done = subprocess.run(["bash", "-euc", block], capture_output=True, text=True, **options)
            assert done.returncode == 0, block + done.stderr
            shown += done.stdout
        return shown

    return run


def test_the_study(follow, tmp_path):
    follow("tutorial-study.md")
    runs = pd.read_csv(tmp_path / "runs.csv")
    assert runs.groupby("method").size().to_dict() == {"linear_probe": 20, "prompt_probe": 20, "prompting": 5}
    assert "45 runs: 45 finished" in (tmp_path / "outputs/report/index.html").read_text()
    report = tmp_path / "outputs/report"
    assert not typeset({str(path.relative_to(report)): path.read_bytes() for path in report.glob("*s/*")}, tmp_path)
    first, found = pd.read_csv(report / "tables/headline.csv", dtype=str).iloc[0], icl_bench.break_even()
    assert (first.Method, first.Against) == found.methods and first["Break-even"] == f"{found.on_average:.0f}"


def test_the_spreadsheet(follow, tmp_path):
    shown = follow("tutorial-spreadsheet.md")
    assert re.match("Just prompt|Use the labels|Label about|Too close", shown) and "['negative' 'positive']" in shown
    labelled = pd.read_csv(tmp_path / "new.predicted.csv")
    assert (
        labelled.columns.tolist() == ["review", "label", "confidence", "needs_review", "unfamiliar"]
        and labelled.label.count() == 10
    )


def test_the_answers(follow, tmp_path):
    lines = follow("tutorial-answers.md").splitlines()
    starts = ("Your large model is good enough", "Your 200 labels", "A small model can answer")
    assert all(map(str.startswith, lines, starts)) and "That saves" in lines[2]
    labelled = pd.read_csv(tmp_path / "new.predicted.csv")
    assert labelled.needs_answer.equals(labelled.label.isna()) and 0 < labelled.label.count() < 40


@pytest.mark.parametrize("page", [TESTS.parent / "README.md", *sorted(DOCS.glob("*.md"))], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else []
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings], (
            anchor
        )
