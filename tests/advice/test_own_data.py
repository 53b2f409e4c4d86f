"""`predict` with a run."""

import csv
import json

import openpyxl
import pandas as pd
import pytest
from helpers import FLAN, SMOLLM2, pretrained, records, write_rows

from icl_bench.advice.contenders.sweep_design import Choices, design_contenders
from icl_bench.data.dataset import DataFolders
from icl_bench.data.file_dataset import SAMPLE, FileDataset


def test_a_generated_answer_gets_its_labels_probability(cli, out, tmp_path):
    cli("run model=flan_t5_small method=prompting scoring=generate test_size=2")
    path = write_rows(tmp_path / "new.csv", [["text"], ["I loved it, wonderful."], ["I hated it, terrible."]])
    found = pd.read_csv(cli(f"predict {records(out)[0]['id']}", path).out.strip())
    assert found["label"].tolist() == ["positive", "negative"] and (found["confidence"] > 0.5).all()


def test_predict_keeps_rows_and_columns_and_writes_no_formula(cli, out, tmp_path):
    cli("run method=majority")
    rows = [["code", "text", "label"], ["007", '=HYPERLINK("x")', "NA"], ["-1.5", "", ""], ["@x", "café\nau lait", ""]]
    path, line = write_rows(tmp_path / "new.csv", rows, delimiter=";"), f"predict {records(out)[0]['id']}"
    for ending in ("csv", "xlsx", "jsonl", "parquet"):
        cli(line, path, f"--out={tmp_path}/result.{ending}")
    found = list(csv.reader((tmp_path / "result.csv").open(encoding="utf-8-sig", newline=""), delimiter=";"))
    assert found[0][3:] == ["predicted_label", "predicted_confidence", "input_row"]
    assert found[2] == ["-1.5", "", "", "", "", "2"]
    assert found[1][:3] == ["007", "'" + rows[1][1], "NA"] and found[3][:2] == ["'@x", rows[3][1]]
    cell = openpyxl.load_workbook(tmp_path / "result.xlsx").active["B2"]
    assert (cell.value, cell.data_type) == (rows[1][1], "s")
    assert json.loads((tmp_path / "result.jsonl").read_text().splitlines()[0])["text"] == rows[1][1]
    assert pd.read_parquet(tmp_path / "result.parquet")["code"].tolist() == ["007", "-1.5", "@x"]
    assert "apostrophe before 2 cells" in (told := cli(line, path).err) and "Labelled 2 rows: " in told
    assert "apostrophe" not in cli(line, path, "--no-apostrophes", f"--out={tmp_path}/raw.csv").err
    assert pd.read_csv(tmp_path / "raw.csv", sep=";")["text"][0] == rows[1][1]
    assert "is the input file" in cli(line, path, f"--out={path}", status=1).err
    assert "No finished runs" in cli("predict zzz", path, status=1).err


def test_predict_says_how_to_get_weights_that_were_not_saved(cli, out, tiny):
    cli(line := f"run model.name={tiny('bert')} method=finetune test_size=2")
    predict = f"predict {records(out)[0]['id']} {SAMPLE} --out={out}/labelled.csv"
    assert "method.save=true" in cli(predict, status=1).err
    cli(line, "method.save=true")
    cli(predict)
    assert len(records(out)) == 1


@pytest.mark.parametrize(("name", "chat"), [(SMOLLM2, True), (FLAN, False)])
def test_advise_puts_a_chat_model_in_its_template(plan, tmp_path, name, chat):
    dataset = FileDataset(path=str(SAMPLE), text="text", label="label")
    contenders = design_contenders(
        dataset, dataset.load(DataFolders(None, tmp_path)), Choices(1, pretrained(name)), False, {}
    )
    spec, *_ = plan("", *next(own for own in contenders if own.side == "prompt").arguments).runs.values()
    assert spec.settings.get("model.chat", False) is chat
