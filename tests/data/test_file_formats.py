"""Files as other programs write them: every row is read or counted, or the error names the cause."""

import csv
import io
import json
import re
import subprocess
import zipfile
from pathlib import Path

import pandas as pd
import pytest
from helpers import ICL_BENCH, TESTS, records, tracked, write_rows
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from test_files import content, load, workbook

import icl_bench
from icl_bench.data.formats.base import as_text
from icl_bench.data.spelling import normalise_text
from icl_bench.errors import InputError

ROWS = [["It broke", "bug"], ["Add this", "idea"], ["It froze", "bug"]]
RECORDS = [{"text": text, "label": label} for text, label in ROWS]


@pytest.mark.parametrize("name", sorted(path.name for path in TESTS.glob("inputs/*.*") if path.suffix != ".md"))
def test_each_awkward_file_gives_two_classes_that_tfidf_learns(cli, out, name):
    nested = "dataset.text=data.text dataset.label=meta.label" if name == "nested.jsonl" else ""
    said = cli(f"run dataset=file dataset.path={TESTS / 'inputs' / name} method=tfidf train_size=full {nested}").err
    [record] = records(out, details=True)
    assert "Rows: 60 read, 0 dropped, 60 used." in said and len(record["details"]["classes"]) == 2
    assert record["metrics"]["train_rows"] == 48 and record["metrics"]["accuracy"] >= 0.9
    assert not icl_bench.predictions(record["id"], out).text.str.contains("_x000D_").any()


def delimited(delimiter, quote='"', ending="\n", header=True, **options):
    def write(path, rows):
        writer = csv.writer(
            text := io.StringIO(), delimiter=delimiter, quotechar=quote, lineterminator=ending, **options
        )
        writer.writerows([["text", "label"]] * header + rows)
        path.write_bytes(text.getvalue().encode())

    return write


def frame(method, **options):
    return lambda path, rows: getattr(pd.DataFrame(rows, columns=["text", "label"]), method)(path, **options)


def document(shape):
    return lambda path, rows: path.write_text(
        json.dumps(shape([{"text": text, "label": label} for text, label in rows]))
    )


def unquoted(path, rows):
    path.write_bytes("".join(f"{text}\t{label}\n" for text, label in [("text", "label"), *rows]).encode())


WRITERS = {
    "commas.csv": (delimited(","), {}),
    "semicolons.csv": (delimited(";", ending="\r\n", quoting=csv.QUOTE_ALL), {}),
    "bars.txt": (delimited("|"), {}),
    "tabs.tsv": (delimited("\t"), {}),
    "apostrophes.csv": (delimited(",", "'"), {"quote": "'"}),
    "headless.csv": (delimited(",", header=False), {"header": False, "text": "1", "label": "2"}),
    "unquoted.tsv": (unquoted, {}),
    "lines.jsonl": (frame("to_json", orient="records", lines=True), {}),
    **{
        f"{orient}.json": (frame("to_json", orient=orient, indent=1), {})
        for orient in ("records", "columns", "index", "split", "table")
    },
    "wrapped.json": (document(lambda records: {"version": 2, "rows": records}), {}),
    "lists.json": (document(lambda records: {key: [row[key] for row in records] for key in records[0]}), {}),
    "array.jsonl": (document(lambda records: records), {}),
    "rows.parquet": (frame("to_parquet"), {}),
    "rows.xlsx": (lambda path, rows: workbook(path, data=[["text", "label"], *rows]), {}),
}
CELLS = st.lists(
    st.tuples(st.text("ab ,;|\t\n\"'é好={", max_size=8), st.sampled_from(["x", "y", "none", ""])),
    max_size=8,
    unique_by=lambda row: normalise_text(row[0]),
)


@pytest.mark.parametrize("name", WRITERS)
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(cells=CELLS)
def test_a_random_table_is_read_back_or_the_error_names_the_key_that_reads_it(tmp_path, name, cells):
    write, options = WRITERS[name]
    rows = [*ROWS[:2], *map(list, cells)]
    if write is unquoted:  # a cell that is whole in quotes would be ambiguous, and harmless
        rows = [[re.sub(r"[\t\n]", " ", text) + ("." if text.strip() else ""), label] for text, label in rows]
    write(tmp_path / name, rows)
    try:
        corpus = load(tmp_path / name, **options)
    except InputError as error:
        key = re.search(r"dataset\.(quote|delimiter)", str(error))[1]
        value = {"quote": "none" if write is unquoted else '"', "delimiter": ","}[key]
        corpus = load(tmp_path / name, **options | {key: value})
    assert content(corpus) == [[as_text(text), label] for text, label in rows if as_text(text) and label]
    assert len(corpus.texts) + corpus.dropped == len(rows) or (name.endswith("xlsx") and not any(rows[-1]))


def test_conflicting_labels_are_accounted_for_down_to_the_split(cli, tmp_path):
    rows = [("text", "label"), *((f"row {row}", "pos") for row in range(50)), ("", "pos")]
    rows += [(f"row {row}", "neg") for row in range(20)]
    said = cli(f"run dataset=file dataset.path={write_rows(tmp_path / 'a.csv', rows)} method=majority").err
    assert "71 read, 1 dropped, 70 used" in said and "training takes one of them" in said
    rows = re.search(r"(\d+) training and (\d+) test rows; the other (\d+) repeat a text", said)
    assert sum(map(int, rows.groups())) == 70


def test_a_file_without_a_header_is_read_and_labelled_by_column_number(cli, out, tmp_path):
    path = write_rows(tmp_path / "a.csv", [(f"row {row}", "ab"[row % 2]) for row in range(10)])
    line = f"run dataset=file dataset.path={path} method=majority train_size=full"
    assert "If that row is data, pass dataset.header=false" in cli(line, status=1).err
    assert "dataset.header=true or false" in cli(line, "dataset.text=1", "dataset.label=2", status=1).err
    assert "10 used" in cli(line, "dataset.text=1", "dataset.label=2", "dataset.header=false").err
    written = cli(f"predict {records(out)[0]['id']} {path} --no-header").out.strip()
    assert [row[:2] for row in csv.reader(Path(written).read_text().splitlines())] == list(
        csv.reader(path.read_text().splitlines())
    )


def test_stray_quotes_that_join_rows_of_a_csv_file_are_pointed_out(tmp_path):
    (path := tmp_path / "a.csv").write_text('text,label\nfine,a\n"open,b\nlost,a\nshut",b\n')
    with pytest.raises(InputError, match=r"line 3: .*dataset.quote=none"):
        load(path)
    assert len(load(path, quote="none").texts) == 4 and len(load(path, quote='"').texts) == 2
    assert len(load(write_rows(path, [("text", "label"), ("Steps:\n0,1\nand, 1, then\nstop", 0), ("b", 1)])).texts) == 2


def test_labelling_tools_exports(cli, tmp_path):
    tasks = [
        {"data": {"text": text}, "annotations": [{"result": [{"value": {"choices": [label]}}]}] * 2}
        for text, label in ROWS
    ]
    (path := tmp_path / "studio.json").write_text(json.dumps([*tasks, {"data": {"text": "New"}, "annotations": []}]))
    with pytest.raises(InputError, match=r"data.text, annotations.result.value.choices. Pass dataset.text=data.text"):
        load(path)
    assert content(load(path, text="data.text", label="annotations.result.value.choices")) == ROWS
    path.write_text(json.dumps([*RECORDS, {"text": "Both", "label": ["bug", "idea"]}]))
    assert load(path).labels[-1].sum() == 2
    path.write_text(
        json.dumps(
            [row | {"answer": "accept"} for row in RECORDS] + [{"text": "No", "label": "bug", "answer": "reject"}]
        )
    )
    remedy = re.search(
        r"dataset.where=\S+",
        cli(line := f"run dataset=file dataset.path={path} method=majority train_size=full", status=1).err,
    )
    assert "Dropped 1 row outside dataset.where" in cli(line, remedy[0]).err
    assert "--where answer=accept to" in cli("advise", path, status=1).err
    assert "4 read, 1 dropped, 3 used" in cli("advise", path, "--where=answer=accept", status=1).err


def test_values_that_hydra_cannot_parse_work_or_are_shown_quoted(cli, out, tmp_path):
    path = write_rows(tmp_path / "données (2).csv", [("text", "label"), *ROWS])
    line = "run dataset=file method=majority train_size=full"
    assert "backslash" not in cli(line, f"dataset.path={path}", r"dataset.template=Ticket: {text}\nTeam:").err
    assert records(out)[0]["config"]["dataset"]["template"] == "Ticket: {text}\nTeam:"
    assert "\"dataset.path='é.csv,b.csv'\"" in cli(line, "-m", "dataset.path=é.csv,b.csv", status=1).err
    assert "is a folder. Name one file, such as données" in cli(line, f"dataset.path={tmp_path}", status=1).err


def test_texts_that_the_tokenizer_cannot_spell_are_a_warning_everywhere(cli, out, tiny):
    line = f"run model.name={tiny('t5')} method=prompting scoring=direct test_size=4"
    assert "Warning" not in cli(line, "split=stratified").err
    warning = "mostly unknown to the model's tokenizer"
    assert warning in cli(line, "dataset=file", f"dataset.path={TESTS / 'inputs/chinese.csv'}").err
    assert sum(warning in run.data.tags.get("icl_bench.warning", "") for run in tracked(out)) == 1
    assert "Use a multilingual model" in icl_bench.report(out).read_text()


def far_cell(path):
    with (
        zipfile.ZipFile(workbook(path.with_stem("near"), data=[["text", "label"], *ROWS])) as near,
        zipfile.ZipFile(path, "w") as far,
    ):
        for name in near.namelist():
            far.writestr(name, near.read(name).replace(b'r="B4"', b'r="XFD1048576"'))


ABSURD = {
    "seed=range(100000000)": "the limit is 500,000",
    "method=random_order method.orderings=10000000 shots=12": "the limit is 100,000",
    "dataset=file dataset.path=long.csv": "the limit is 1,000,000",
    "dataset=file dataset.path=deep.jsonl": "nested more than 100 deep",
    "dataset=file dataset.path=far.xlsx": "reaches to XFD1048576",
}


@pytest.mark.parametrize("line", ABSURD)
def test_absurd_input_is_refused_within_two_gigabytes(tiny, tmp_path, line):
    (tmp_path / "long.csv").write_text(f"text,label\nIt broke,bug\nAdd this,idea\n{'word ' * 4_000_000},bug\n")
    (tmp_path / "deep.jsonl").write_text(json.dumps(RECORDS[0]) + '\n{"text": ' + "[" * 200_000 + "]" * 200_000 + "}")
    far_cell(tmp_path / "far.xlsx")
    command = ["prlimit", f"--as={2 * 10**9}", *ICL_BENCH, "run", "-m", f"model.name={tiny('gpt2')}", *line.split()]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert done.returncode == 1 and ABSURD[line] in done.stderr and "Traceback" not in done.stderr
