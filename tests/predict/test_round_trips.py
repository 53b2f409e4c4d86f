"""What `predict` writes is what it read, or it refuses before any work."""

import csv
import json
import os
import stat
from datetime import UTC, date, datetime, time
from decimal import Decimal
from itertools import product
from pathlib import Path

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import records, write_rows
from hypothesis import given, settings
from hypothesis import strategies as st
from python_calamine import CalamineWorkbook

import icl_bench
from icl_bench.data.formats.base import ReadOptions
from icl_bench.data.writers.base import CannotHold
from icl_bench.errors import InputError
from icl_bench.predict import command
from icl_bench.predict.streaming import Options
from icl_bench.sweep.command import Command

ENDINGS = [".csv", ".tsv", ".jsonl", ".json", ".parquet", ".xlsx"]
TRAINING = [[f"{word} {number}", label] for number in range(12) for word, label in (("cat", "1"), ("saw", "2"))]
LONG = "long " * 7000
TEXTS = ["", "  led", "trailed ", "007", "1e5", "NA", "#N/A", "=1+1", "@you hi", "-x", "'quoted", 'a "b", c;\td']
TEXTS += ["two\nlines", "2024-01-02", "1790000000000000001", "é😀", "[1]", "null"]
NOT_FOR_OPENPYXL = [" ", "a\r\nb\r", "\x0b\x1b", "_x000D_", LONG]  # which writes the workbooks that are read here
NAMES = ["id", "id", "", "", " led", "label", "Confidence", "input_row", "@at", "a.b", "1", "é,\n"]


def trained(folder, rows, *overrides):
    path = write_rows(folder / "train.csv", rows)
    line = ["dataset=file", f"dataset.path={path}", "method=tfidf", "train_size=full", f"output_dir={folder}"]
    Command().execute([*line, *overrides])
    return icl_bench.load(records(folder)[0]["id"], folder).save(folder / "model")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return icl_bench.load(trained(tmp_path_factory.mktemp("model"), [["text", "label"], *TRAINING]))


@pytest.fixture
def predict(model, tmp_path, monkeypatch):
    monkeypatch.setattr(command, "load", lambda *_: model)

    def call(path, out=None, **options):
        out = out and path.with_name(out)
        return command.predict_file("", path, out, None, ReadOptions(), path.parent / "outputs", Options(**options))

    return call


def columns_for(ending):
    """Each gives the cells of one column."""
    texts = st.sampled_from(TEXTS + NOT_FOR_OPENPYXL * (ending != ".xlsx"))
    if ending in (".csv", ".tsv"):
        return [texts]
    numbers = [st.sampled_from([0, -7, 10**14]), st.sampled_from([0.25, -1e-9]), st.booleans()]
    dates = [st.just(date(2024, 2, 29)), st.just(datetime(2024, 1, 2, 3, 4, 5)), st.just(time(1, 2, 3))]
    if ending == ".xlsx":
        return [texts, *numbers, *dates, st.one_of(texts, *numbers, *dates)]
    numbers += [st.sampled_from([1, 1790000000000000001]), st.just(0.1 + 0.2), st.just(Decimal("1234567890123456.789"))]
    nested = [st.sampled_from([[], ["a", None]]), st.just({"k": [1.5], "é": True})]
    if ending == ".parquet":
        dates += [st.just(datetime(2024, 1, 2, 3, 4, 5, 6, UTC)), st.just(date(1850, 1, 1))]
        return [texts, *numbers, *nested, *dates, st.just(b"\xff"), st.just(float("inf"))]
    return [texts, *numbers, *nested, st.one_of(texts, *numbers, *nested, st.just(2**70))]


@st.composite
def tables(draw, ending):
    names = draw(st.lists(st.sampled_from(NAMES), min_size=3, max_size=5, unique=ending.startswith((".j", ".p"))))
    gap = st.just("" if ending in (".csv", ".tsv") else None)
    kinds = [draw(st.sampled_from(columns_for(ending))) for _ in names]
    rows = [[*(draw(kind | gap) for kind in kinds), text] for text in ("cat 1", " saw 2", "-cat")]
    return [*names, "text"], rows


def save(path, header, rows):
    match path.suffix:
        case ".csv" | ".tsv":
            write_rows(path, [header, *rows], delimiter="," if path.suffix == ".csv" else "\t")
        case ".jsonl" | ".json":
            lines = [json.dumps(dict(zip(header, row, strict=True)), default=lambda own: f"<{own}>") for row in rows]
            text = "\n\n".join(lines) if path.suffix == ".jsonl" else f"[{','.join(lines)}]"
            path.write_text(text.replace('"<', "").replace('>"', ""))
        case ".parquet":
            pq.write_table(pa.table(list(map(list, zip(*rows, strict=True))), names=header), path)
        case ".xlsx":
            book = openpyxl.Workbook()
            for row in (header, *rows):
                book.active.append(row)
            for cell in (cell for row in book.active for cell in row if cell.data_type == "f"):
                cell.data_type = "s"
            book.save(path)
    return path


def read(path):
    """With other code than the product's readers. Gives the header, and then the rows."""
    match path.suffix:
        case ".csv" | ".tsv":
            with path.open(encoding="utf-8-sig", newline="") as file:
                return list(csv.reader(file, delimiter="," if path.suffix == ".csv" else "\t"))
        case ".jsonl" | ".json":
            text = path.read_text() if path.suffix == ".json" else f"[{','.join(path.read_text().splitlines())}]"
            found = json.loads(text, parse_float=Decimal, parse_constant=pytest.fail)
            return [list(found[0]), *(list(record.values()) for record in found)]
        case ".parquet":
            table = pq.read_table(path)
            return [table.column_names, *(list(record.values()) for record in table.to_pylist())]
    rows = CalamineWorkbook.from_path(path).get_sheet_by_index(0).to_python(skip_empty_area=False)
    for cell in (cell for row in openpyxl.load_workbook(path).active for cell in row if cell.data_type in "ef"):
        assert cell.data_type == "e"
        rows[cell.row - 1][cell.column - 1] = cell.value
    return rows


def is_same(given, found, ending):
    """The value itself, or text from which a standard parser gets it back."""
    if given in (None, ""):
        return found in (None, "")
    if isinstance(given, str):
        guarded = ending in (".csv", ".tsv") and given[0] in "=@-"
        return found == "'" * guarded + given
    if isinstance(given, bool):
        return found is given or found == str(given)
    if isinstance(given, int | float | Decimal):
        return Decimal(str(found)) == Decimal(str(given))
    if isinstance(given, list | dict):
        return (json.loads(found) if isinstance(found, str) else found) == given
    if type(given) is date and isinstance(found, datetime):
        return found == datetime.combine(given, time())
    return (type(given).fromisoformat(found) if isinstance(found, str) else found) == given


def has_cause_for_refusal(header, rows, ending):
    cells = [cell for row in rows for cell in row]
    named = [name for at, name in enumerate(header) if name or any(row[at] not in (None, "") for row in rows)]
    return (
        (ending == ".xlsx" and LONG in cells)
        or (ending != ".parquet" and b"\xff" in cells)
        or (ending.startswith(".j") and float("inf") in cells)
        or (ending.startswith((".j", ".p")) and len(set(named)) < len(named))
    )


@pytest.mark.parametrize("source", ENDINGS)
def test_every_table_comes_back_equal_in_every_format_or_is_refused(predict, tmp_path_factory, source):
    @settings(max_examples=12)
    @given(tables(source))
    def check(table):
        header, rows = table
        path = save(tmp_path_factory.mktemp("table") / f"in{source}", header, rows)
        for ending in ENDINGS:
            if has_cause_for_refusal(header, rows, ending):
                with pytest.raises(CannotHold, match=r"row \d.* End --out in \.(csv|parquet)"):
                    predict(path, f"out{ending}")
                continue
            names, *found = read(predict(path, f"out{ending}"))
            spare = header.count("") > 1 and ending.startswith((".j", ".p"))
            kept = [
                at for at, name in enumerate(header) if name or not spare or any(r[at] not in (None, "") for r in rows)
            ]
            found = [row for row in [names, *found] if any(cell != "" for cell in row)]
            for own, copy in zip([header, *rows], found, strict=True):
                assert all(is_same(own[at], cell, ending) for at, cell in zip(kept, copy[: len(kept)], strict=True))
            assert [row[len(kept)] for row in found[1:]] == ["1", "2", "1"]
            assert not {name.lower() for name in names[len(kept) :]} & {name.lower() for name in header}

    check()


@pytest.mark.parametrize(
    ("name", "cell", "out", "said"),
    [
        ("a.jsonl", "😀" * 16_400, "b.xlsx", "row 3: the column 'more' has a text of 16,400 characters.* in .csv"),
        ("a.parquet", ["x" * 40_000], "b.xlsx", "row 2: the column 'more' has a text.* in .parquet"),
        ("a.parquet", [float("nan")], "b.jsonl", "row 2: the column 'more' has NaN.* in .parquet"),
    ],
    ids=["emoji", "list", "nan"],
)
def test_a_refusal_comes_before_any_work_and_names_a_format_that_holds_the_value(
    predict, tmp_path, name, cell, out, said
):
    path = save(tmp_path / name, ["text", "more"], [["cat", None], ["saw", cell]])
    with pytest.raises(InputError, match=said):
        predict(path, out)
    assert list(tmp_path.iterdir()) == [path]
    assert len(read(predict(path, f"b{said.rpartition(' ')[2]}"))) >= 3


def test_numbers_and_dates_keep_their_types_and_long_ids_their_digits(predict, tmp_path):
    rows = [["cat", 2**62 + number, number, date(2024, 1, 2)] for number in (1, 2)]
    book = predict(save(tmp_path / "a.parquet", ["text", "id", "n", "day"], rows), "b.xlsx")
    assert [row[1:4] for row in read(book)[1:]] == [[str(row[1]), *row[2:]] for row in rows]
    assert [row[2:4] for row in read(predict(book, "c.parquet"))[1:]] == [row[2:] for row in rows]


def test_a_sheets_error_is_copied_and_is_no_text(predict, tmp_path):
    path = save(tmp_path / "a.xlsx", ["text", "rate"], [["cat", "#DIV/0!"], ["#N/A", 1]])
    assert [row[:3] for row in read(predict(path, "b.jsonl"))[1:]] == [["cat", "#DIV/0!", "1"], ["#N/A", 1, None]]
    assert openpyxl.load_workbook(predict(path)).active["B2"].data_type == "e"


def test_a_workbooks_number_formats_stay_and_a_formula_that_has_no_value_is_kept_as_text(predict, tmp_path):
    book = openpyxl.Workbook()
    for row in (["Title"], [], ["text", "postcode"], ["cat", 123, '=IF(B4<1,"a","b")'], [None, None, None, "=B4"]):
        book.active.append(row)
    book.active["B4"].number_format = "00000"
    book.save(path := tmp_path / "a.xlsx")
    sheet = openpyxl.load_workbook(predict(path)).active
    assert [(cell.value, cell.number_format) for cell in sheet[4][1:3]] == [
        (123, "00000"),
        ('=IF(B4<1,"a","b")', "General"),
    ]
    assert (sheet["D5"].value, sheet["D5"].data_type, sheet["E4"].value) == ("=B4", "s", "1")


def test_json_objects_keep_their_own_keys_and_a_key_that_recurs_is_refused(predict, tmp_path):
    lines = ['{"b": null, "text": "cat"}', "", "{}", '{"Text": "saw", "c": {"d": 0.12345678901234567890123}}']
    (path := tmp_path / "a.jsonl").write_text("\n".join(lines))
    found = predict(path).read_text().splitlines()
    assert [line.split('"label"')[0].rstrip(", ") for line in found] == [line[:-1] for line in lines if line]
    path.write_text('{"text": "cat"}\n{"text": "saw", "id": 1, "id": 2}')
    with pytest.raises(InputError, match=r"line 2 .* 'id' twice"):
        predict(path)


@pytest.mark.parametrize("orient", ["index", "columns", "split"])
def test_the_keys_of_a_json_documents_rows_are_kept(predict, tmp_path, orient):
    pd.DataFrame({"text": ["cat", "saw"]}, index=["k7", "k3"]).to_json(path := tmp_path / "a.json", orient=orient)
    assert [row[:3] for row in read(predict(path))] == [
        ["text", "index", "label"],
        ["cat", "k7", "1"],
        ["saw", "k3", "2"],
    ]


def test_a_title_and_blank_lines_stay_in_a_sheet_and_are_no_records(predict, tmp_path, capsys):
    (path := tmp_path / "a.tsv").write_text("Export of May\n\nid\ttext\n1\tcat\n\n\t\n2\tsaw\n")
    for out in ("b.tsv", "b.xlsx"):
        assert [next(iter(row), "") for row in read(predict(path, out))] == [
            "Export of May",
            "",
            "id",
            "1",
            "",
            "",
            "2",
        ]
    assert [row[0] for row in read(predict(path, "b.json"))] == ["id", "1", "", "2"]
    assert "No label for 1 row" in (said := capsys.readouterr().err) and "above the header are not copied" in said


def test_a_guarded_output_can_be_joined_to_its_input(predict, tmp_path):
    rows = [["-a1", "@you cat"], ["'-a1", "'@you cat"], ["b", "saw"]]
    path = save(tmp_path / "a.jsonl", ["id", "text"], rows)
    found, frame = pd.read_csv(predict(path, "b.csv")), pd.read_json(path, lines=True)
    assert found.id[0] == found.id[1] and frame.iloc[found.input_row - 1].values.tolist() == rows
    assert "input_row" not in read(predict(path, "c.csv", apostrophes=False))[0]


@pytest.mark.parametrize("ending", [".csv", ".xlsx"])
def test_only_an_output_that_nobody_has_touched_is_replaced(predict, tmp_path, ending):
    out = predict(path := save(tmp_path / f"a{ending}", ["text"], [["cat"]]))
    assert len(read(predict(save(path, ["text"], [["cat"], ["saw"]])))) == 3
    for mine in (out, tmp_path / f"mine{ending}"):
        before = save(mine, ["text", "label"], [["cat", "corrected"]]).read_bytes()
        with pytest.raises(InputError, match="--overwrite"):
            predict(path, mine.name)
        assert mine.read_bytes() == before
    assert len(read(predict(path, overwrite=True))) == 3
    with pytest.raises(InputError, match="is the input file"):
        predict(path, path.name, overwrite=True)


def test_an_output_that_is_edited_meanwhile_is_left(predict, tmp_path, monkeypatch):
    out = predict(path := write_rows(tmp_path / "a.csv", [["text"], ["cat"]]))
    monkeypatch.setattr(command, "answer_all", lambda *_: out.write_text("edited"))
    with pytest.raises(InputError, match="--overwrite"):
        predict(path)
    assert out.read_text() == "edited"


@pytest.mark.parametrize(("mode", "other_group"), list(product([0o600, 0o640, 0o644], [False, True])))
def test_nothing_is_more_readable_than_the_input(predict, tmp_path, mode, other_group):
    (path := save(tmp_path / "a.parquet", ["text"], [["cat"]])).chmod(mode)
    if other_group and os.geteuid():
        pytest.skip("Only root can give a file to any group.")
    os.chown(path, -1, os.getegid() + other_group)
    before = os.umask(0o022)
    out = predict(path, "b.csv")
    assert os.umask(before) == 0o022
    expected = 0o600 if other_group and mode == 0o640 else mode
    texts = list(tmp_path.glob("outputs/cache/*/*/*.json"))
    assert {stat.S_IMODE(file.stat().st_mode) for file in [out, *texts]} == {expected} and texts
    out.chmod(0o600)
    assert stat.S_IMODE(predict(path, "b.csv").stat().st_mode) == 0o600


def test_a_model_of_a_file_with_no_header_reads_new_files_so(cli, tmp_path):
    rows = [[label, text] for text, label in TRAINING]
    folder = trained(tmp_path, rows, "dataset.header=false", "dataset.text=2", "dataset.label=1")
    new = [["1", "cat, again"], ["2", "saw"], ["1", "cat"]]
    path = write_rows(tmp_path / "new.csv", new, delimiter=";")
    assert [row[:3] for row in read(Path(cli("predict", folder, path, f"--out={tmp_path}/b.xlsx").out.strip()))] == [
        [*row, row[0]] for row in new
    ]
    named = save(tmp_path / "named.jsonl", ["text", "id"], [["saw", "cat"]])
    assert "Name the text column with --text" in cli("predict", folder, named, status=1).err
    assert read(Path(cli("predict", folder, named, "--text=text").out.strip()))[1][2] == "2"

    about = json.loads((folder / "classifier.json").read_text())
    (folder / "classifier.json").write_text(json.dumps({key: about[key] for key in about.keys() - {"header"}}))
    assert "pass --header or --no-header" in cli("predict", folder, path, status=1).err
