"""Exports of databases, surveys and labelling tools give the clean file's rows, or a message that names the cause."""

import json
import re
import shlex
import unicodedata
import zipfile

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import records, write_rows
from test_files import as_csv, content, load, workbook

import icl_bench
from icl_bench.advice.labelling.rounds import Labelling
from icl_bench.data.dataset import DataFolders
from icl_bench.data.file_dataset import FileDataset
from icl_bench.data.formats.base import ReadOptions
from icl_bench.data.tables import open_table
from icl_bench.errors import InputError

HEADER = ["text", "label"]
ROWS = [[f"{words} {row}", label] for words, label in (("It broke", "bug"), ("Add this", "idea")) for row in range(8)]
NEW = ["Not seen yet", "Nor this"]


def saved(folder, name, text):
    (folder / name).write_text(text)
    return folder / name


def lines(objects):
    return "".join(json.dumps(one) + "\n" for one in objects)


def unlabelled(corpus):
    return [text for (text,), _ in corpus.unlabelled]


@pytest.mark.parametrize(
    ("name", "text", "cells"),
    [
        ("one.tsv", "Well, no\t1\nHello\t0\n", ["Well, no", "Hello"]),
        ("every.tsv", "Well, no\t1\nOh, yes\t0\n", ["Well, no", "Oh, yes"]),
        ("more.txt", "Well, no; not, ever\t1\nOh\t0\n", ["Well, no; not, ever", "Oh"]),
        ("plain.txt", "Well, no\nHello\n", ["Well, no", "Hello"]),
        ("later.txt", "Hello\nWell, no\n", ["Hello", "Well, no"]),
        ("semicolons.csv", "Well, no;1\nHello;0\n", ["Well, no", "Hello"]),
        ("unsure.txt", "Well, no\nOh, yes\n", None),
        ("unsure.csv", "Well, no\nHello\n", None),
    ],
)
def test_a_file_without_a_header_is_not_split_inside_its_texts(tmp_path, name, text, cells):
    def read(**options):
        table = open_table(saved(tmp_path, name, text), {"dataset.text": ["1"]}, ReadOptions(header=False, **options))
        return [cell for _, (cell,) in table.picked()]

    if cells:
        assert read() == cells
    else:
        with pytest.raises(InputError, match=r"If each line is one text, pass dataset\.delimiter='\\t'"):
            read()
        assert read(delimiter="\\t") == text.splitlines()


@pytest.mark.parametrize(
    ("name", "cell", "mark"), [("mysql.tsv", "{}", r"\N"), ("r.tsv", '"{}"', "NA"), ("lookup.tsv", "{}", "#N/A")]
)
def test_a_programs_mark_for_no_value_is_no_label(tmp_path, name, cell, mark):
    rows = [list(map(cell.format, row)) for row in (HEADER, *ROWS)] + [[cell.format(text), mark] for text in NEW]
    corpus = load(path := saved(tmp_path, name, "".join("\t".join(row) + "\n" for row in rows)))
    assert content(corpus) == ROWS and unlabelled(corpus) == NEW
    assert f"Read {mark} as no label in 2 rows." in corpus.notes
    to_label = Labelling.read(FileDataset(path=str(path), text="text", label="label"), (), tmp_path / "out").rows
    assert [cells[0] for cells in to_label.cells] == NEW and to_label.labelled == len(ROWS)


@pytest.mark.parametrize("mark", ["NA", "null", "?", "TBD", "-1", "None"])
def test_a_mark_that_may_be_a_class_gets_a_question_and_either_answer_works(tmp_path, mark):
    path = workbook(tmp_path / "a.xlsx", data=[HEADER, *ROWS, *([text, mark] for text in NEW)])
    with pytest.raises(InputError, match=re.escape(f"the label {mark!r} in 2 rows. Is that a class")):
        load(path)
    assert unlabelled(load(path, missing=(mark,))) == NEW and mark in load(path, missing=()).classes
    assert mark in load(path, descriptions={mark: "A class."}).classes


def test_the_options_in_the_question_can_be_typed_as_they_stand(cli, tmp_path):
    path = write_rows(tmp_path / "a.csv", [HEADER, *ROWS, [NEW[0], "null"], [NEW[1], "N/A"]])
    for line, found, status in (
        (f"run dataset=file dataset.path={path} method=majority train_size=full", r'"dataset.missing=\S+"', 0),
        (f"advise {path} --test-file {path}", r"--missing='\S*'", 1),
    ):
        missing, classes = (shlex.split(one)[0] for one in re.findall(found, cli(line, status=1).err))
        assert "18 read, 0 dropped" in cli(line, classes, status=status).err.replace("36 read", "18 read")
        assert status or "18 read, 2 dropped" in cli(line, missing).err


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["-1", "0", "1"], 3),
        (["-2", "-1", "1", "2"], 4),
        (["+", "-", "0"], 3),
        (["Mild", "Severe", "None"], 3),
        (["1", "2", "5", "n/a"], 3),
        (["TRUE", "FALSE", "NA"], 2),
        (["0", "1", "2", "-1"], None),
        (["1", "2", "3"] * 10 + ["about 3"], None),
    ],
)
def test_the_other_labels_tell_what_a_mark_means(tmp_path, labels, classes):
    path = write_rows(tmp_path / "a.csv", [HEADER, *([f"row {row}", label] for row, label in enumerate(labels))])
    if classes:
        assert len(load(path).classes) == classes
    else:
        with pytest.raises(InputError, match=f"the label {labels[-1]!r} in 1 row"):
            load(path)


def test_a_quoted_na_beside_bare_ones_is_not_guessed_at(tmp_path):
    with pytest.raises(InputError, match="Is that a class"):
        load(saved(tmp_path, "a.csv", '"text","label"\n"Paris","EU"\n"Rome","EU"\n"Ottawa","NA"\n"Atlantis",NA\n'))


GIVEN = [(text, [("other", False), (label, True)]) for text, label in ROWS] + [(new, [("bug", False)]) for new in NEW]
"""Each text's responses, and whether they were submitted."""


def argilla_responses(given):
    return [{"user_id": "u", "value": label, "status": "submitted" if kept else "discarded"} for label, kept in given]


def argilla_flat(text, given):
    states = ["submitted" if kept else "draft" for _, kept in given]
    return {"text": text, "label.responses": [label for label, _ in given], "label.responses.status": states}


def studio(text, given):
    made = [{"was_cancelled": not kept, "result": [{"value": {"choices": [label]}}]} for label, kept in given]
    return {"text": text, "annotations": made}


def argilla_by_column(text, given):
    return {"text": text, "label": pd.DataFrame(argilla_responses(given)).to_dict("list")}


def argilla_1(text, given):
    (label, kept) = given[-1]
    return {"text": text, "label": label, "annotation_agent": "u", "status": "Validated" if kept else "Discarded"}


@pytest.mark.parametrize(
    ("name", "record", "label"),
    [
        ("studio.parquet", studio, "annotations.result.value.choices"),
        ("argilla.parquet", argilla_flat, "label.responses"),
        ("argilla.csv", argilla_flat, "label.responses"),
        ("feedback.jsonl", lambda text, given: {"text": text, "label": argilla_responses(given)}, "label.value"),
        ("feedback.parquet", argilla_by_column, "label.value"),
        ("classification.csv", argilla_1, "label"),
    ],
)
def test_an_annotation_that_was_skipped_or_discarded_gives_no_label(tmp_path, name, record, label):
    frame, path = pd.DataFrame([record(*row) for row in GIVEN]), tmp_path / name
    if path.suffix == ".jsonl":
        frame.to_json(path, orient="records", lines=True)
    else:
        getattr(frame, f"to_{path.suffix[1:]}")(path, index=False)
    corpus = load(path, label=label)
    assert content(corpus) == ROWS and unlabelled(corpus) == NEW
    assert any("skipped, discarded or a draft" in note for note in corpus.notes)


def test_argillas_nested_export_does_not_tell_which_responses_hold(tmp_path):
    def record(text, label, status):
        return {"text": text, "responses": {"label": [{"value": label, "user_id": "u"}]}, "status": status}

    rows = [*(record(*row, "completed") for row in ROWS), record(NEW[0], "bug", "pending")]
    with pytest.raises(InputError, match=r"1 row with the status 'pending'.*dataset.where=\{status:completed\}"):
        load(path := saved(tmp_path, "a.json", json.dumps(rows)), label="responses.label.value")
    assert content(load(path, label="responses.label.value", where={"status": "completed"})) == ROWS


BLOCKS = [[text, None if row % 8 else label] for row, (text, label) in enumerate(ROWS)]


def merged_xlsx(path):
    book = openpyxl.load_workbook(workbook(path, data=[["Tickets"], HEADER, *BLOCKS, [NEW[0]]]))
    for cells in ("A1:B1", "B3:B10", "B11:B18"):
        book["data"].merge_cells(cells)
    book.save(path)


def merged_ods(path):
    def cell(value, rows=1):
        spanned = f' table:number-rows-spanned="{rows}"' * (rows > 1)
        own = f'<table:table-cell office:value-type="string"{spanned}><text:p>{value}</text:p></table:table-cell>'
        return own if value else "<table:covered-table-cell/>"

    rows = ["".join(map(cell, HEADER)), *(cell(text) + cell(label, 8) for text, label in BLOCKS), cell(NEW[0])]
    spaces = (f'xmlns:{own}="urn:oasis:names:tc:opendocument:xmlns:{own}:1.0"' for own in ("office", "table", "text"))
    with zipfile.ZipFile(path, "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest/>")
        book.writestr(
            "content.xml",
            f'<office:document-content {" ".join(spaces)}><office:body><office:spreadsheet><table:table table:name="a">'
            '<table:table-row table:number-rows-repeated="2"><table:table-cell/></table:table-row>'
            + "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
            + "</table:table></office:spreadsheet></office:body></office:document-content>",
        )


@pytest.mark.parametrize(("name", "write"), [("a.xlsx", merged_xlsx), ("a.ods", merged_ods)])
def test_a_label_in_merged_cells_holds_for_their_rows_and_no_others(tmp_path, name, write):
    write(tmp_path / name)
    assert content(corpus := load(tmp_path / name)) == ROWS and unlabelled(corpus) == NEW[:1]


def test_merged_cells_that_were_saved_as_csv_get_a_question(tmp_path):
    with pytest.raises(InputError, match=r"each label stands once.*dataset.fill_down=true"):
        load(path := write_rows(tmp_path / "a.csv", [HEADER, *BLOCKS]))
    assert content(load(path, fill_down=True)) == ROWS and len(load(path, fill_down=False).texts) == 2


@pytest.mark.parametrize(
    "more",
    [
        [["Response ID", "Tell us more", "Topic"]],
        [["", "Open-Ended Response", "Response"]],
        [["", "What happened?", "Which kind of ticket is it?"]],
        [["Number of the ticket", "Message", "Kind"], ["integer", "string", "string"]],
        [["---", "---", "---"]],
    ],
)
def test_further_header_rows_are_no_classes(tmp_path, more):
    rows = [["ResponseId", *HEADER], *more, *([number, *row] for number, row in enumerate(ROWS))]
    corpus = load(workbook(tmp_path / "a.xlsx", data=rows))
    assert content(corpus) == ROWS and corpus.dropped == len(more) and "more of the header" in corpus.notes[0]


@pytest.mark.parametrize("first", [[0, "A rare one", "rare"], ["unknown", "Response", "bug"]])
def test_a_first_row_that_is_merely_odd_stays(tmp_path, first):
    rows = [["id", *HEADER], first, *([number, *row] for number, row in enumerate(ROWS))]
    assert content(load(write_rows(tmp_path / "a.csv", rows))) == [first[1:], *ROWS]


@pytest.mark.parametrize(
    ("name", "export"),
    [
        ("label-first.tsv", lambda rows: as_csv([row[::-1] for row in (HEADER, *rows)], delimiter="\t", quoting=1)),
        ("text-first.csv", lambda rows: as_csv([HEADER, *rows], delimiter=";", quoting=1)),
        ("objects.jsonl", lambda rows: lines(dict(zip(HEADER, row, strict=True)) for row in rows)),
        ("tickets.train", lambda rows: "".join(f"__label__{label} {text}\n" for text, label in rows)),
        ("label-last.txt", lambda rows: "".join(f"{text}\t__label__{label}\r\n" for text, label in rows)),
    ],
)
def test_exports_that_were_joined_with_their_byte_order_marks(tmp_path, name, export):
    assert content(load(saved(tmp_path, name, f"\ufeff{export(ROWS[:5])}\ufeff{export(ROWS[5:])}"))) == ROWS


def test_a_label_that_is_a_columns_number_is_no_header(tmp_path):
    rows = [["It broke", "2"], ["2", "1"], ["Add this", "0"], ["It froze", "1"]]
    assert content(load(write_rows(tmp_path / "a.csv", rows), header=False, text="1", label="2")) == rows


def test_joined_exports_whose_columns_differ_are_refused(tmp_path):
    with pytest.raises(InputError, match="line 7 repeats the header with its columns in another order"):
        load(write_rows(tmp_path / "a.csv", [HEADER, *ROWS[:5], *(row[::-1] for row in (HEADER, *ROWS[5:]))]))


def test_a_fasttext_line_may_have_no_label_or_two(tmp_path):
    text = "".join(f"__label__{label} {text}\n" for text, label in ROWS)
    assert unlabelled(load(saved(tmp_path, "a.txt", f'{text}"Well, no\n'))) == ['"Well, no']
    assert load(saved(tmp_path, "a.txt", f"{text}__label__bug __label__idea Both\n")).labels[-1].sum() == 2


def test_decomposed_accents_and_no_break_spaces_change_nothing_in_training_or_prediction(cli, out, tmp_path):
    rows = [["Ma requête", "La catégorie"]]
    rows += [[f"{word} {row}", f"à {word}"] for row in range(10) for word in ("été", "éléphant", "égaré")]
    odd = [[unicodedata.normalize("NFD", cell) for cell in row] for row in rows]
    odd = [[text if at else text.replace(" ", "\xa0"), own.replace(" ", "\xa0")] for at, (text, own) in enumerate(odd)]
    clean, path = write_rows(tmp_path / "clean.csv", rows), workbook(tmp_path / "odd.xlsx", data=odd)
    columns = {"text": "Ma requête", "label": "La catégorie"}
    assert load(path, **columns).digest == load(clean, **columns).digest
    cli(
        f"run dataset=file dataset.path={path} method=tfidf train_size=full",
        *map("dataset.{}='{}'".format, columns, rows[0]),
    )
    model = icl_bench.load(records(out)[0]["id"], out)
    assert (model.predict_proba([row[0] for row in odd[1:]]) == model.predict_proba([row[0] for row in rows[1:]])).all()


def test_a_published_split_keeps_its_repeats_and_trains_on_all_its_rows(cli, out, tmp_path):
    train = saved(tmp_path, "train.jsonl", lines(dict(zip(HEADER, row, strict=True)) for row in ROWS + ROWS[:3]))
    test = write_rows(tmp_path / "test.csv", [HEADER, ["It broke", "bug"], ["It broke", "bug"], ROWS[-1]])
    dataset = FileDataset(path=str(train), test_path=str(test), text="text", label="label")
    corpus = dataset.load(DataFolders(None, tmp_path))
    assert (len(corpus.texts), corpus.dropped) == (22, 0) and not any("Left out" in note for note in corpus.notes)
    cli(line := f"run dataset=file dataset.path={train} dataset.test_path={test} method=tfidf")
    assert [record["settings"]["train_size"] for record in records(out)] == ["full"]
    cli(line, "shots=4")
    assert {record["settings"]["train_size"] for record in records(out)} == {"full", 4}


def test_a_test_file_that_names_the_classes_otherwise_is_refused(tmp_path):
    test = write_rows(tmp_path / "test.csv", [HEADER, [NEW[0], 0], [NEW[1], 1]])
    with pytest.raises(InputError, match="The test rows have the labels 0, 1, and the training rows bug, idea"):
        load(write_rows(tmp_path / "a.csv", [HEADER, *ROWS]), test_path=str(test))


def test_the_datasets_library_marks_a_row_with_no_label_as_minus_one(tmp_path):
    about = {"info": {"features": {"label": {"names": ["bug", "idea"]}}}}
    table = pa.table({"text": [*(text for text, _ in ROWS), *NEW], "label": [0] * 8 + [1] * 8 + [-1] * 2})
    pq.write_table(table.replace_schema_metadata({"huggingface": json.dumps(about)}), tmp_path / "a.parquet")
    assert content(corpus := load(tmp_path / "a.parquet")) == ROWS and unlabelled(corpus) == NEW


def test_a_run_from_before_these_rules_still_finds_its_rows(cli, out, tmp_path):
    rows = [
        *ROWS,
        *([text, "NA"] for text in NEW),
        ["Both", "bug|idea"],
        ["It is", "b-ug"],
        ROWS[0],
        [ROWS[0][0], "idea"],
    ]
    line = (
        f"run dataset=file dataset.path={write_rows(tmp_path / 'a.csv', [HEADER, *rows])} method=tfidf train_size=full"
    )
    assert "22 read, 1 dropped, 21 used" in cli(line, "+dataset.reader_version=1").err
    [path] = (out / "records").glob("*.json")
    path.write_text(re.sub(r'"reader_version": ?1, ?', "", path.read_text()))
    assert '"reader_version"' not in path.read_text() and "Is that a class" in cli(line, status=1).err
    table, model = icl_bench.predictions(path.stem, out), icl_bench.load(path.stem, out)
    assert "NA" in model.classes_ and model.predict(table.text).tolist() == table.predicted.tolist()
