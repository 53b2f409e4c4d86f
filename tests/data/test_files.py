"""A file as people save it gives the same rows as the clean one, or a message that names the cause."""

import csv
import io
import json
import tracemalloc

import openpyxl
import pandas as pd
import pytest
from helpers import write_rows

from icl_bench.data import tables
from icl_bench.data.dataset import DataFolders
from icl_bench.data.file_dataset import FileDataset
from icl_bench.errors import InputError

HEADER = ["id", "text", "label"]
ROWS = [
    ["1", "Plain, with a comma; and more", "No"],
    ["2", 'Two\nlines and "quotes"', "None"],
    ["3", "{text} and ${oc.env:HOME} and café", "007"],
    ["4", "null", "No"],
    ["5", "=1+1", "007"],
]


def load(path, **options):
    return FileDataset(**{"path": str(path), "text": "text", "label": "label"} | options).load(
        DataFolders(None, path.parent)
    )


def content(corpus):
    return [[text, corpus.classes[label]] for (text,), label in zip(corpus.texts, corpus.labels, strict=True)]


def as_csv(rows, **options):
    csv.writer(text := io.StringIO(), lineterminator="\n", **options).writerows(rows)
    return text.getvalue()


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
        for cell in (cell for row in sheet for cell in row if cell.data_type == "f"):
            cell.data_type = "s"
    book.save(path)
    return path


CLEAN = as_csv([HEADER, *ROWS])
FORMS = {
    "clean.csv": CLEAN,
    "bom.csv": "\ufeff" + as_csv([row[1:] for row in (HEADER, *ROWS)]),
    "crlf.csv": CLEAN.replace("\n", "\r\n"),
    "cr.csv": CLEAN.replace("\n", "\r"),
    "semicolons.csv": as_csv([HEADER, *ROWS], delimiter=";"),
    "quoted.csv": as_csv([HEADER, *ROWS], quoting=csv.QUOTE_ALL),
    "tabs.tsv": as_csv([HEADER, *ROWS], delimiter="\t"),
    "blank.csv": as_csv([[], HEADER, ROWS[0], [], ["", "", ""], *ROWS[1:], []]),
    "CASE.CSV": as_csv([["ID", " Text ", "LABEL "], *ROWS]),
    "spaces.csv": as_csv([HEADER, *([key, f" {text} ", f" {label}\u00a0"] for key, text, label in ROWS)]),
    "title.csv": "Labelled tickets, March\n\n" + CLEAN,
    "trailing.csv": as_csv([[*row, "", ""] for row in (HEADER, *ROWS)]),
    "twice.csv": CLEAN + CLEAN,
    "lines.jsonl": "\ufeff" + "".join(json.dumps(dict(zip(HEADER, row, strict=True))) + "\r\n\r\n" for row in ROWS),
}


@pytest.mark.parametrize("name", [*FORMS, "rows.parquet", "title.xlsx"])
def test_every_form_gives_the_clean_files_rows(tmp_path, name):
    if name in FORMS:
        (tmp_path / name).write_bytes(FORMS[name].encode())
    pd.DataFrame(ROWS, columns=HEADER).to_parquet(tmp_path / "rows.parquet")
    workbook(tmp_path / "title.xlsx", data=[["Labelled tickets"], [], HEADER, *ROWS])
    corpus = load(tmp_path / name)
    assert content(corpus) == [row[1:] for row in ROWS]
    assert corpus.digest == load(write_rows(tmp_path / "reference.csv", [HEADER, *ROWS])).digest


def test_numbers_are_the_same_labels_in_every_format(tmp_path):
    rows = [["text", "label"], ["a", 0], ["b", 1], ["c", None]]
    pd.DataFrame(rows[1:], columns=rows[0]).to_parquet(tmp_path / "a.parquet")
    for path in (
        write_rows(tmp_path / "a.csv", rows),
        tmp_path / "a.parquet",
        workbook(tmp_path / "a.xlsx", data=rows),
    ):
        assert content(load(path)) == [["a", "0"], ["b", "1"]]


def test_dropped_and_merged_rows_are_counted_aloud(cli, tmp_path):
    rows = [["text", "label"], *([f"row {row}", ["Yes", "No"][row % 2]] for row in range(20))]
    rows += [
        ["ROW  0", "Yes"],
        ["row 1", "Yes"],
        ["other", "yes "],
        ["", "No"],
        ["no label", ""],
        ["x" * 200_000, "No"],
    ]
    said = cli(f"run dataset=file dataset.path={write_rows(tmp_path / 'a.csv', rows)} method=majority").err
    for words in (
        "1 row repeating",
        "1 row with no text",
        "1 row with no label",
        "'yes' as 'Yes' in 1 row",
        "1 text with conflicting",
    ):
        assert said.count(words) == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"id,body,Category\n1,a,b\n", "no column 'text'. Its columns are: id, body, Category."),
        (b"text,label,Label\na,b,c\n", "two columns named 'label'"),
        (b"text,label\na,b,c\n", "line 2: 3 cells under a header of 2"),
        (b'text,label\n"open,a\nnext,b\n', "line 2: a quotation mark"),
        ("text,label\ncafé,a\n".encode("cp1252"), "dataset.encoding=cp1252"),
        ("text,label\na,b\n".encode("utf-16"), "utf-16"),
        (b"", "is empty"),
        (b"text,label\n", "no row with both"),
        (b"text,label\na,x\nb,X\n", "only the label"),
        (as_csv([["text", "label"], *([row, row] for row in range(300))]).encode(), "300 different labels in 300 rows"),
        (as_csv([["text", "label"], *([row, row // 9] for row in range(9009))]).encode(), "more than 1,000 different"),
    ],
)
def test_an_unusable_file_gets_its_cause(tmp_path, text, message):
    (tmp_path / "a.csv").write_bytes(text)
    with pytest.raises(InputError, match=message):
        load(tmp_path / "a.csv")


def test_unicode_forms_and_a_stray_period_make_no_new_label(tmp_path):
    labels = ["caf\u00e9", "caf\u00e9", "cafe\u0301", "tea", "tea", "tea."]
    corpus = load(write_rows(tmp_path / "a.csv", [["text", "label"], *enumerate(labels)]))
    assert corpus.classes == ("caf\u00e9", "tea") and corpus.notes == ["Read the label 'tea.' as 'tea' in 1 row."]


def test_half_an_emoji_in_json_is_refused_by_line(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"text": "\\ud83d\\ude00", "label": 0}\n{"text": "\\ud83d", "label": 1}')
    with pytest.raises(InputError, match="line 2"):
        load(tmp_path / "a.jsonl")


def test_options_settle_what_is_ambiguous(tmp_path):
    path = workbook(tmp_path / "a.xlsx", old=[HEADER, *ROWS[:2]], new=[HEADER, *ROWS])
    with pytest.raises(InputError, match=r"old, new\. Choose one with dataset\.sheet"):
        load(path)
    (tmp_path / "a.csv").write_bytes(CLEAN.encode("cp1252"))
    assert load(path, sheet="new").digest == load(tmp_path / "a.csv", encoding="cp1252").digest


def test_files_past_the_limits_are_refused(tmp_path, monkeypatch):
    with (tmp_path / "big.csv").open("wb") as file:
        file.truncate(1001 * 10**6)
    with pytest.raises(InputError, match="the limit is 1,000 MB"):
        load(tmp_path / "big.csv")
    monkeypatch.setattr(tables, "MAX_ROWS", 3)
    with pytest.raises(InputError, match="more than 3 rows"):
        load(write_rows(tmp_path / "a.csv", [HEADER, *ROWS]))


def test_a_test_file_groups_and_several_text_columns(tmp_path):
    header = ["Title", "body", "label", "author"]
    train = write_rows(tmp_path / "a.csv", [header, ["t1", "b1", "x", "1"], ["t2", "b2", "y", "2"]])
    test = write_rows(tmp_path / "b.csv", [header, ["t3", "{body}", "x", "1"]])
    dataset = FileDataset(path=str(train), test_path=str(test), text=("title", "body"), label="label", group="author")
    corpus = dataset.load(DataFolders(None, tmp_path))
    assert corpus.notes == ["Left out 1 training row whose group is among the test rows."]
    assert dataset.wording("minimal", corpus.classes).item(corpus.texts[2]) == "Title: t3\nBody: {body}\nLabel:"


def test_memory_is_in_proportion_to_the_rows(tmp_path):
    peaks = []
    for rows in (3000, 30000):
        path = write_rows(tmp_path / "a.csv", [HEADER, *([row, f"text number {row}", row % 3] for row in range(rows))])
        tracemalloc.start()
        assert len(load(path).texts) == rows
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 13 * peaks[0]
