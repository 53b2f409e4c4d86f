"""`distill`: what the teacher sees, what the student learns, and what is billed."""

import csv

import numpy as np
import pytest
from helpers import records, write_rows

import icl_bench
from icl_bench.data.file_dataset import SAMPLE
from icl_bench.engine.scoring.local_backend import LocalBackend
from icl_bench.tracking.records import Records

HEADER, *ROWS = csv.reader(SAMPLE.read_text().splitlines())


def test_the_student_is_the_plain_method_on_the_teachers_answers_and_the_true_labels(cli, out, tiny, tmp_path):
    def files(name, train, test):
        train, test = (write_rows(tmp_path / f"{name}{len(rows)}.csv", [HEADER, *rows]) for rows in (train, test))
        return f"dataset=file dataset.path={train} dataset.test_path={test} model.name={tiny('gpt2')}"

    def run(line):
        return Records(out).find(cli(line).out.split()[-1])

    found = run(f"run {files('a', ROWS[:60], ROWS[60:80])} method=distill method.student=tfidf train_size=10")
    teacher = run(f"run {files('b', ROWS[60:80], ROWS[:60])} method=prompting prompt=question scoring=batch")
    said = icl_bench.predictions(teacher["id"], out).set_index("text").predicted
    known = {int(name.partition(":")[2]) - 2 for name in found["details"]["examples"]["train"]}
    mixed = [(text, label if row in known else said[text]) for row, (text, label) in enumerate(ROWS[:60])]
    plain = run(f"run {files('c', mixed, ROWS[60:80])} method=tfidf train_size=full")
    assert mixed != ROWS[:60] and np.array(found["details"]["probs"]) == pytest.approx(
        np.array(plain["details"]["probs"]), abs=1e-4
    )
    assert [found["metrics"][name] for name in ("labels_used", "teacher_labels", "teacher_calls")] == [10, 50, 60]


@pytest.mark.parametrize(
    "teacher",
    ["prompting", "prompt_ensemble", "{name:best_prompt,shot_counts:[0,2]}", "{name:pdo_up,orderings:2,top:1}"],
)
def test_no_test_text_reaches_the_teacher_or_anything_fitted(cli, out, tiny, tmp_path, monkeypatch, teacher):
    """The file repeats each test text without a label, and has an unlabelled row in each one's group."""
    prompts, logprobs = [], LocalBackend.logprobs
    monkeypatch.setattr(LocalBackend, "logprobs", lambda *given: prompts.extend(given[1]) or logprobs(*given))
    header, test = [*HEADER, "thread"], [(f"secret {row}", ROWS[row][1], f"t{row}") for row in range(6)]
    train = [(*row, f"g{at}") for at, row in enumerate(ROWS[:24])] + [("A free text.", "", "other")]
    train += [(text.upper(), "", "") for text, *_ in test] + [(f"secret mate {group}", "", group) for *_, group in test]
    line = f"dataset=file dataset.path={write_rows(tmp_path / 'train.csv', [header, *train])} dataset.group=thread"
    line += f" model.name={tiny('gpt2')} method=distill method.student=tfidf method.teacher={teacher} train_size=8"
    cli(f"run {line} shots=2 dev_size=6 dataset.test_path={write_rows(tmp_path / 'test.csv', [header, *test])}")
    assert any("A free text." in prompt for prompt in prompts) and "secret" not in "".join(prompts).lower()
    [record] = records(out, details=True)
    assert len({str(probs) for probs in record["details"]["probs"][0]}) == 1  # the student knows none of their words
    assert 8 <= record["metrics"]["labels_used"] <= (14 if "pdo" in teacher else 8)


def test_the_teacher_answers_once_for_all_students_seeds_and_sizes(cli, out, tiny):
    line = f"-m model.name={tiny('gpt2')} method=distill method.student=tfidf,linear_probe"
    line += f" method.student_model={tiny('bert')} train_size=0,8 seed=0,1 seeds.split=0 method.pool_size=40"
    header, _, row = cli(f"plan {line}").out.splitlines()[-3:]
    assert "true labels" in header and "teacher calls" in header and row.split()[2:5] == ["8", "8", "40"]
    cli(f"run {line}")
    runs = icl_bench.results(out)
    assert runs.prompts_computed.sum() == 40 and set(runs.teacher_calls) == {40} and set(runs.labels_used) == {0, 8}
    assert set(runs["method.student"]) == {"tfidf", "linear_probe"}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("method.student=icl", "must be a specialised method"),
        ("method.teacher=nothing", "no such method"),
        ("method.student={name:tfidf,cc:1}", "There is no key method.student.cc"),
        ("method.student=tfidf train_size=full", "Every text has a true label"),
        ("method.student=tfidf method.teacher=icl train_size=0", "reads true labels"),
        ("method.student_model=MODEL", "distill's student needs an encoder"),
    ],
)
def test_bad_settings_are_refused_at_planning(cli, out, tiny, line, message):
    line = f"run model.name=MODEL method=distill {line}".replace("MODEL", tiny("gpt2"))
    assert message in cli(line, status=1).err and not records(out)


def test_a_folder_goes_on_with_the_student_that_was_the_default(plan, no_hub, monkeypatch):
    line = "method=distill model=gpt2 train_size=20 dataset.edition=1"
    [today] = plan(line).runs.values()
    old = {
        "names": today.names,
        "settings": {"method.student": "linear_probe"},
        "config": {},
        "arguments": line.split(),
    }
    monkeypatch.setattr("icl_bench.tracking.records.Records.finished", lambda _: [old])
    assert today.settings["method.student"] == "strong_probe" and list(plan(line).runs) == ["611905312a4ea99b4b99"]
    assert list(plan(f"{line} method.student=strong_probe").runs) == [today.id]
