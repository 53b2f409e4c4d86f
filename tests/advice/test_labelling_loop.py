"""Rounds of labelling, and files that used to mislead `advise`."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import TESTS, pretrained, records
from hypothesis import given
from hypothesis import strategies as st

from icl_bench.advice import advise
from icl_bench.advice.contenders.held_out import HeldOut
from icl_bench.advice.contenders.sweep_design import ENGLISH
from icl_bench.advice.decision.verdict import signed
from icl_bench.advice.labelling.class_list import declared_classes, split_classes
from icl_bench.advice.labelling.rounds import Labelling
from icl_bench.analysis.statistics.differences import Difference
from icl_bench.data.file_dataset import FileDataset
from icl_bench.engine import embedding
from icl_bench.errors import InputError
from icl_bench.metrics import f1_macro

PLAIN = pd.read_csv(TESTS / "inputs/classes/plain.csv")
TRUTH = dict(zip(PLAIN.body, PLAIN.category, strict=True))
CLASSES = sorted(set(PLAIN.category))
DECLARED = declared_classes(FileDataset(path="any.csv", text="body", label="category"), CLASSES)


@pytest.fixture
def ask(cli, monkeypatch):
    """With the contenders that run whatever the budget, and with no MLflow and no report, which take seconds."""
    design = advise.design_contenders
    monkeypatch.setattr(advise, "design_contenders", lambda *given: [one for one in design(*given) if not one.stage])
    monkeypatch.setattr(advise, "try_sync", lambda _: None)
    monkeypatch.setattr(advise, "publish_report", lambda _, folder, **__: folder / "report")
    pretrained(ENGLISH)
    return lambda path, *more, **options: cli("advise --text=body --label=category --minutes=0", path, *more, **options)


def read(path):
    return pd.read_excel(path, engine="openpyxl") if path.suffix == ".xlsx" else pd.read_csv(path)


def save(frame, path):
    (frame.to_excel if path.suffix == ".xlsx" else frame.to_csv)(path, index=False)
    return path


def fill(path, label=TRUTH.get):
    sheet = read(path)
    save(sheet.assign(category=sheet.body.map(label)), path)
    return set(sheet.body)


def model_of(result):
    return shlex.split(result.out.split("icl-bench predict ")[1].splitlines()[0])[0]


@pytest.mark.parametrize("ending", [".csv", ".xlsx"])
def test_rounds_from_no_labels_use_what_was_typed_and_test_only_random_rows(ask, out, tmp_path, monkeypatch, ending):
    embedded, embed = [], embedding.embed
    monkeypatch.setattr(embedding, "embed", lambda *given: (embedded.extend(given[1]), embed(*given))[1])
    path, typed = save(PLAIN[["body"]], tmp_path / f"rows{ending}"), set()
    before, options = path.read_bytes(), [f"--classes={','.join(CLASSES)}", "--batch=30"]
    assert ask(path, *options).out.startswith("Label the 30 rows")
    for name in ("to-label", "to-label-2"):
        new = fill(out / f"{name}{ending}")
        assert len(new - typed) == 30
        typed |= new
        said = ask(path, *options).out
        assert f"Read 30 labels from {name}{ending}" in said and f"{len(typed)} used" in said
    assert "The last round's 30 labels gained" in said and "Another round of 30 labels is" in said
    assert len(embedded) == len(set(embedded)) and path.read_bytes() == before

    labelling = Labelling.read(FileDataset(path=str(path), text="body", label="category"), DECLARED, out)
    random = {f"train:{labelling.rows.known[key][0]}" for key in labelling.rows.known.keys() - labelling.chosen}
    last = max(records(out), key=lambda record: record["metrics"]["labels_used"])["settings"]["dataset.digest"]
    runs = [record for record in records(out, details=True) if record["settings"]["dataset.digest"] == last]
    assert {row for record in runs for row in record["details"]["test"]} == random and 30 <= len(random) < 45


@pytest.fixture
def labelling(tmp_path):
    """Reads the state of a file whose first sheet of 20 rows has been proposed."""
    dataset = FileDataset(path=str(save(PLAIN[["body"]], tmp_path / "rows.csv")), text="body", label="category")
    (folder := tmp_path / "out").mkdir()
    Labelling.read(dataset, DECLARED, folder).propose(20, lambda among, number: among[-number:])
    return lambda: Labelling.read(dataset, DECLARED, folder)


def test_a_sheet_may_be_sorted_half_filled_and_saved_as_a_workbook(labelling, tmp_path):
    sheet = read(tmp_path / "out/to-label.csv").sort_values("body")
    save(sheet.assign(category=sheet.body[:12].map(TRUTH).str.upper() + " "), tmp_path / "out/to-label (done).xlsx")
    assert sorted(labelling().added.values()) == sorted(sheet.body[:12].map(TRUTH))


def test_labels_follow_their_texts_when_the_users_file_changes(labelling, tmp_path):
    fill(tmp_path / "out/to-label.csv")
    before = labelling()
    save(pd.concat([pd.DataFrame({"body": ["A new row."]}), PLAIN[["body"]][::-1]]), tmp_path / "rows.csv")
    assert (labelling().added, labelling().chosen) == (before.added, before.chosen) and len(before.added) == 20


def test_a_misspelt_label_is_refused_with_its_line_and_the_likely_class(labelling, tmp_path):
    fill(tmp_path / "out/to-label.csv", lambda _: CLASSES[0][:-1])
    with pytest.raises(InputError, match=f"to-label.csv, line 2 .* Did you mean '{CLASSES[0]}'"):
        labelling()


@given(st.integers(0, 10_000))
def test_the_rows_that_may_be_tested_are_a_start_of_one_random_order_whatever_a_model_picks(tmp_path_factory, seed):
    folder, random = tmp_path_factory.mktemp("rounds"), np.random.RandomState(seed)
    dataset = FileDataset(path=str(save(PLAIN[["body"]], folder / "rows.csv")), text="body", label="category")
    order = list(Labelling.read(dataset, DECLARED, folder).rows.firsts)
    for batch in random.randint(5, 35, 3):
        state = Labelling.read(dataset, DECLARED, folder)
        fill(state.propose(int(batch), lambda among, number: random.permutation(among)[:number])[0])
    state = Labelling.read(dataset, DECLARED, folder)
    assert state.rows.known.keys() - state.chosen == set(order[: state.tested])


def test_a_row_that_is_moved_between_two_commands_repeats_no_run(ask, out, tmp_path):
    row = pd.DataFrame({"body": ["No label yet."]})
    first, runs = ask(save(pd.concat([PLAIN, row]), path := tmp_path / "rows.csv")), len(records(out))
    second = ask(save(pd.concat([row, PLAIN]), path))
    assert second.out.splitlines()[0] == first.out.splitlines()[0] and len(records(out)) == runs


def test_a_class_of_one_row_is_named_as_the_cap_on_the_score(ask):
    said = ask(TESTS / "inputs/classes/one-row-class.csv").out
    assert re.match(r"Use the labels you have: .* scores (9.|100) of 100 without the rare class", said)
    assert "caps the score at 75.0" in said and "Merge it into another class" in said
    assert not re.search(r"inflate|-0\.0 |split=", said)


def test_long_texts_are_counted_and_a_model_cleans_as_its_training_did(ask, cli, tmp_path):
    style = " ".join(f"td.cell{number} {{ padding: {number}px; }}" for number in range(60))
    rows = PLAIN[:36]
    mails = rows.assign(body=f"<html><head><style>{style}</style></head><body><p>" + rows.body + "</p></body></html>")
    said = ask(path := save(mails, tmp_path / "mails.csv"), "--no-clean").out
    assert "and read by sentence: 36 of 36 texts." in said
    cleaned = ask(path)
    assert "No text was cut" in cleaned.out and "Removed from the texts: any HTML markup." in cleaned.out
    labelled = cli("predict", model_of(cleaned), path)
    assert (read(Path(labelled.out.strip())).label == rows.category).all() and "cut" not in labelled.err

    notice = save(rows[:12].assign(body="This message is confidential. " * 60 + rows.body), tmp_path / "notice.csv")
    labelled = cli("predict", model_of(cleaned), notice)
    assert (read(Path(labelled.out.strip())).label == rows.category[:12]).all()


def test_a_comma_inside_a_class_is_kept_or_refused_and_never_cut_at():
    assert split_classes(["a: Late, lost or broken.", "b"]) == ("a: Late, lost or broken.", "b")
    assert split_classes('"late, or lost",other') == ("late, or lost", "other")
    assert split_classes("refund, delivery") == ("refund", "delivery")
    for line in ("a: Late, lost or broken,b: Money", "late, or lost,other"):
        with pytest.raises(InputError, match="cut at its commas"):
            split_classes(line)


def test_no_difference_prints_as_minus_zero():
    assert signed(Difference(-1e-5, -2e-5, 1e-5, 0)) == "+0.0 points (+0.0 to +0.0)"


@pytest.mark.parametrize(("rows", "shares"), [(30, [0.5, 0.5]), (50, [0.6, 0.3, 0.07, 0.03]), (300, [0.97, 0.03])])
@pytest.mark.parametrize("accuracy", [0.7, 0.97])
def test_the_margin_covers_the_score_on_few_rows_and_rare_classes(rows, shares, accuracy):
    random, classes = np.random.RandomState(0), len(shares)

    def answers(size):
        labels = random.choice(classes, size, p=shares)
        return labels, np.where(random.rand(size) < accuracy, labels, random.choice(classes, size, p=shares))

    truth, covered = f1_macro(*answers(200_000)), []
    for _ in range(200):
        labels, said = answers(rows)
        result = HeldOut(np.arange(rows) % 5, np.arange(rows), labels, said, np.eye(classes)[said])
        covered.append(abs(result.score - truth) <= result.margin)
    assert np.mean(covered) >= 0.92
