"""`advise` reads back its own sheets, leaves what someone has edited, and keeps private texts private."""

import os
import stat
from pathlib import Path

import pandas as pd
import pytest
from helpers import TESTS, pretrained, records, write_rows

import icl_bench
from icl_bench.advice import advise
from icl_bench.advice.contenders.sweep_design import ENGLISH
from icl_bench.advice.labelling.class_list import declared_classes
from icl_bench.advice.labelling.rounds import Labelling
from icl_bench.advice.shipping import Winner, ship
from icl_bench.analysis import report
from icl_bench.classifiers.folders import read_manifest
from icl_bench.data.file_dataset import FileDataset
from icl_bench.data.frames import frame_as_file
from icl_bench.engine.scoring.cache import Shards
from icl_bench.errors import InputError
from icl_bench.files import OWNER_ONLY, hiding
from icl_bench.sweep.planning.spec import Corpora

TEXTS = [f"@shop order {number} is {state}" for number in range(20) for state in ("late", "fine")]


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    assert os.umask(before) == 0o022


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def labelling(path, text="text", label="label", **keys):
    dataset = FileDataset(path=str(path), text=text, label=label, **keys)
    return Labelling.read(dataset, declared_classes(dataset, ["late", "fine"]), path.parent / "out")


def edit(path, change, out=None):
    """As a spreadsheet would, which keeps an apostrophe that stands in the file."""
    options = {"header": None, "dtype": str, "keep_default_na": False}
    separator = "\t" if path.suffix == ".tsv" else ","
    sheet = pd.read_excel(path, **options) if path.suffix == ".xlsx" else pd.read_csv(path, sep=separator, **options)
    change(sheet)
    if (out := out or path).suffix == ".xlsx":
        sheet.to_excel(out, header=False, index=False)
    else:
        sheet.to_csv(out, header=False, index=False, sep=separator)


def nested(path, _):
    pd.DataFrame({"data": [{"body": text} for text in TEXTS], "file": [b"\xff"] * 40}).to_parquet(path)


def flat(path, header):
    rows = [header, *([text] + ["x"] * (len(header) - 1) for text in TEXTS)]
    write_rows(path, rows, delimiter="\t" if path.suffix == ".tsv" else ",")


@pytest.mark.parametrize(
    ("name", "write", "header", "keys"),
    [
        ("a.csv", flat, ["@message"], {"text": "@message"}),
        ("a.tsv", flat, ["-body", "line"], {"text": "-body", "label": "+topic"}),
        ("a.csv", flat, ["", "id"], {"text": "1", "header": True}),
        ("a.csv", flat, ["note", "note"], {"text": "1", "header": True, "label": "line"}),
        ("a.parquet", nested, None, {"text": "data.body"}),
    ],
)
def test_a_sheet_is_read_back_whatever_the_columns_are_named(tmp_path, name, write, header, keys):
    write(path := tmp_path / name, header)
    sheet, _ = labelling(path, **keys).propose(10, lambda among, number: among[:number])

    def fill(cells):
        cells.iloc[1:, -1] = "late"

    edit(sheet, fill)
    assert list(labelling(path, **keys).added.values()) == ["late"] * 10


@pytest.mark.parametrize("copy", ["suggested.tsv", "suggested (checked).xlsx"])
def test_labels_typed_among_the_guesses_are_used_and_the_guesses_are_not(tmp_path, copy):
    flat(path := tmp_path / "a.tsv", ["text"])
    sheets, guesses = labelling(path).sheets, [("fine", 0.6, "prompt", "fine")] * 40
    sheet = sheets.write(tmp_path / "out/suggested", range(40), guesses)
    assert not labelling(path).added and sheets.write(tmp_path / "out/suggested", range(40), guesses) == sheet

    def correct(cells):
        label, guess = map(cells.iloc[0].tolist().index, ["label", "suggested_label"])
        cells.iloc[1, guess], cells.iloc[2, label], cells.iloc[4, guess] = "Late", "fine", "FINE"

    edit(sheet, correct, edited := sheet.with_name(copy))
    before, found = edited.read_bytes(), labelling(path)
    assert sorted(found.rows.known.values()) == [(2, "late"), (3, "fine")] and not found.tested
    assert f"Read 2 labels from {copy}." in found.notes
    found.sheets.write(tmp_path / "out/suggested", range(38), guesses)
    assert edited.read_bytes() == before


def test_a_corrected_guess_neither_ends_a_round_nor_is_tested(tmp_path):
    flat(path := tmp_path / "a.csv", ["text"])
    sheet, _ = (first := labelling(path)).propose(10, lambda among, number: among[:number])
    drawn = first.rows.firsts[first.rounds[sheet.stem].random[0]]
    first.sheets.write(tmp_path / "out/suggested", [drawn], [("late", 0.6, "prompt", "fine")])
    second = labelling(path)
    assert (len(second.added), second.tested, second.propose(10, None)[0]) == (1, 0, sheet)


def test_a_repeat_writes_no_second_workbook_of_the_same_guesses(tmp_path):
    pd.DataFrame({"text": TEXTS}).to_excel(path := tmp_path / "a.xlsx", index=False)
    paths = [labelling(path).sheets.write(tmp_path / "out/suggested", rows) for rows in ([0], [0], [1])]
    assert [own.name for own in paths] == ["suggested.xlsx", "suggested.xlsx", "suggested-2.xlsx"]


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """A report of given files."""
    monkeypatch.setattr(report, "log_report", lambda *_: None)

    def call(files, **options):
        monkeypatch.setattr(report.Report, "files", lambda *_: {"index.html": b"page"} | files)
        return report.publish_report([], tmp_path, **options).parent

    return call


def test_a_report_replaces_only_a_report_that_nobody_has_edited(publish, tmp_path):
    folder = publish({"tables/a.tex": b"1", "tables/b.tex": b"1"})
    (folder / "notes.txt").write_text("mine")
    assert publish({"tables/a.tex": b"2"}) == folder and not (folder / "tables/b.tex").exists()
    (folder / "tables/a.tex").write_text("edited")
    assert publish({}) == publish({"tables/a.tex": b"3"}) == tmp_path / "report-2"
    with pytest.raises(InputError, match=r"a\.tex"):
        publish({}, out=folder)
    assert [(folder / name).read_text() for name in ("notes.txt", "tables/a.tex")] == ["mine", "edited"]


def test_a_report_that_no_ledger_lists_is_judged_by_its_times(publish, tmp_path):
    folder = publish({"a.tex": b"1"})
    (tmp_path / "written.ledger").unlink()
    assert publish({"a.tex": b"2"}) == folder
    (tmp_path / "written.ledger").unlink()
    os.utime(folder / "a.tex", (0, (folder / "a.tex").stat().st_mtime + 600))
    assert publish({"a.tex": b"3"}) != folder


def test_a_frames_copy_and_the_scores_of_private_texts_are_the_owners_alone(tmp_path):
    assert mode(frame_as_file(pd.DataFrame({"text": TEXTS}), ["text"], tmp_path)) == 0o600
    (shards := Shards(tmp_path / "cache")).append(b"public")
    with hiding(OWNER_ONLY):
        shards.append(b"private")
    assert {path.read_bytes(): mode(path) for path in tmp_path.glob("cache/*")} == {b"public": 0o644, b"private": 0o600}


def test_threads_may_stop_hiding_in_any_order(tmp_path):
    first, second = hiding(0o007), hiding(OWNER_ONLY)
    first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
    Path(tmp_path, "a").touch()
    second.__exit__(None, None, None)
    assert mode(tmp_path / "a") == 0o600


def test_a_model_replaces_only_one_that_nobody_has_edited(plan, out):
    [spec] = plan("method=majority train_size=full").runs.values()
    winner = Winner("a guess", spec, spec.task(Corpora()), None)
    folder = ship(winner, winner.folder)
    assert ship(winner, folder, text_labels=True) == folder and read_manifest(folder)["text_labels"]
    for name in ("README.md", "MLmodel"):
        (folder / name).write_text("edited")
    assert ship(winner, folder, text_labels=True) == folder
    assert ship(winner, folder) == ship(winner, folder) == Path(f"{folder}-2")
    assert (folder / "README.md").read_text() == (folder / "MLmodel").read_text() == "edited"


def test_a_run_keeps_a_private_files_texts_from_other_users_and_out_of_reprs(cli, out, tmp_path, tiny):
    path = write_rows(tmp_path / "a.csv", [["text", "label"], *([text, text.split()[-1]] for text in TEXTS)])
    path.chmod(0o600)
    cli(f"run dataset=file dataset.path={path} model.name={tiny('gpt2')} method=icl shots=2 test_size=2")
    classifier = icl_bench.load(records(out)[0]["id"], out)
    saved = icl_bench.load(classifier.save(out / "saved"))
    merged = icl_bench.merge(out, out / "merged")
    holding = [file for file in out.rglob("*") if file.is_file() and b"@shop order" in file.read_bytes()]
    assert merged.added and {"records", "artifacts", "merged", "saved"} <= {
        own.relative_to(out).parts[0] for own in holding
    }
    assert {mode(file) for file in [*holding, *out.glob("cache/**/*.shard")]} == {0o600}
    assert "@shop" not in repr([classifier, saved, classifier._fitted, saved._repr_mimebundle_()])


def test_advise_gives_each_file_its_own_report_and_writes_nothing_more_readable(cli, out, tmp_path, monkeypatch):
    design = advise.design_contenders
    monkeypatch.setattr(advise, "design_contenders", lambda *given: [one for one in design(*given) if not one.stage])
    monkeypatch.setattr(report.Report, "files", lambda own: {"index.html": repr(own.review).encode()})
    pretrained(ENGLISH)
    rows = pd.read_csv(TESTS / "inputs/classes/plain.csv")[:40].set_axis(["text", "label"], axis=1)
    for name, permissions in (("open.csv", 0o644), ("secret.csv", 0o600)):
        before = {path: path.read_bytes() for path in out.glob("report*/*")}
        rows.assign(text=rows.text + name, label=rows.label[:36]).to_csv(path := tmp_path / name, index=False)
        path.chmod(permissions)
        known = set(out.rglob("*"))
        cli("advise --minutes=0 --seeds=2", path)
        new = [own for own in out.rglob("*") if own.is_file() and own not in known]
        assert {mode(own) for own in new if own.name == "index.html" or "to-label" in own.name} == {permissions}
    assert not any(mode(own) & OWNER_ONLY for own in new) and len(new) > 20
    assert before and all(path.read_bytes() == content for path, content in before.items())
