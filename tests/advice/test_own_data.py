"""`predict` with a run, and the functions behind the `advise` of 0.1.0."""

import csv
import json
from dataclasses import replace

import openpyxl
import pandas as pd
import pytest
from helpers import FLAN, SMOLLM2, pretrained, records, write_rows
from made_up_runs import prompted, tuned

from icl_bench.advice.contenders.sweep_design import CPU, Choices, design_sweeps
from icl_bench.advice.decision.verdict import verdict
from icl_bench.analysis.costs import Prices
from icl_bench.analysis.curves import panels
from icl_bench.data.dataset import DataFolders
from icl_bench.data.file_dataset import SAMPLE, FileDataset

SAMPLE_ROWS = list(csv.reader(SAMPLE.read_text().splitlines()))


@pytest.mark.parametrize(
    ("kind", "line"),
    [
        ("gpt2", "method=pdo_u method.top=1 scoring=pmi shots=3 dev_size=4"),
        ("gpt2", "method=pdo_u method.top=1 scoring=batch shots=3 dev_size=4"),
        ("gpt2", "method=icl scoring=contextual overflow=truncate model.context=110"),
        ("gpt2", "method=icl_similar scoring=pmi train_size=20 method.embedder=BERT"),
        ("roberta", "method=finetune method.lr=0.01 train_size=16 method.save=true"),
        (
            "t5",
            "method=instruction_tune_icl method.lr=0.01 method.steps=5 scoring=direct train_size=16 method.save=true",
        ),
        ("gpt2", "method=tfidf train_size=50 method.search={ngrams:[1,3],c:[1e-3,100]}"),
        ("gpt2", "method=prompt_ensemble dev_size=4"),
        ("gpt2", "method=best_prompt train_size=12 method.shot_counts=[2] method.wordings=[question,minimal]"),
        ("t5", "method=prompt_probe train_size=12 dev_size=16 method.embedder=BERT"),
        ("gpt2", "method=prompt_probe train_size=12 dev_size=16 method.embedder=null method.save=true"),
        ("gpt2", "method=distill train_size=4 method.pool_size=20 method.student_model=BERT"),
        ("bert", "method=linear_probe train_size=20 method.save=true"),
        ("bert", "method=setfit train_size=8 method.max_steps=3 method.lr=0.01 method.save=true"),
        (
            "roberta",
            "method=lora train_size=8 method.min_steps=4 method.lr=0.01 method.save=true method.search={rank:[2]}",
        ),
        ("llama", "method=lora train_size=8 method.min_steps=4 method.lr=0.01 method.save=true"),
        ("t5", "method=lora train_size=8 method.min_steps=4 method.lr=0.01 method.save=true"),
    ],
)
def test_predict_on_a_runs_test_rows_gives_its_predictions(cli, out, tiny, tmp_path, kind, line):
    cli(f"run model.name={tiny(kind)} test_size=12 {line.replace('BERT', tiny('bert'))}")
    [record] = records(out, details=True)
    details = record["details"]
    texts = [SAMPLE_ROWS[int(name.partition(":")[2]) - 1][0] for name in details["test"]]
    for path in out.glob("cache/scores-*/*"):
        path.unlink()
    written = cli(
        f"predict {record['id'][:8]}", write_rows(tmp_path / "new.csv", [["key", "Text"], *enumerate(texts)])
    ).out
    found = pd.read_csv(written.strip())
    assert found.columns.tolist() == ["key", "Text", "label", "confidence"] and found["Text"].tolist() == texts
    assert found["label"].tolist() == [details["classes"][label] for label in details["predicted"][0]]
    assert found["confidence"].tolist() == pytest.approx(list(map(max, details["probs"][0])), abs=1e-3)


def test_a_generated_answer_gets_its_labels_probability(cli, out, tmp_path):
    cli("run model=flan_t5_small method=prompting test_size=2")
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
    assert found[0][3:] == ["predicted_label", "predicted_confidence"] and found[2] == ["-1.5", "", "", "", ""]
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


def test_verdicts_and_costs():
    def costed(runs, **costs):
        return [
            replace(
                run, metrics=run.metrics | {"labels_used": int(run.params["train_size"].replace("none", "0"))} | costs
            )
            for run in runs
        ]

    [panel] = panels(
        costed(tuned(), train_seconds=1800, seconds_per_prediction=0.01)
        + costed(prompted(), seconds_per_prediction=0.1),
        "f1_macro",
    )
    best, crossing, outlook, _, *costs = verdict(panel, Prices(label=0.1, predictions=360_000, hour=2))
    assert (
        "BERT fine-tuning, at macro-F1 90.0 ± 1.0%, 30.0 points above t5 prompting" in best
        and "at about 32" in crossing
    )
    assert outlook.startswith("Train on your labels. From 100 to 1,000 labels") and "likely to help" in outlook
    assert [line.split(" (")[0].strip() for line in costs] == [
        "BERT fine-tuning with 100 labels: 13.00",
        "t5 prompting with 0 labels: 20.00",
        "BERT fine-tuning with 1,000 labels: 103.00",
    ]
    [panel] = panels(tuned((0.4, 0.59, 0.59)) + prompted(), "f1_macro")
    best, crossing, outlook = verdict(panel)
    assert (
        "too close to tell" in best
        and "not reached" in crossing
        and outlook.startswith("Training and prompting are too")
    )
    assert "does not show that more labels" in outlook
    assert verdict(panels(tuned((0.3, 0.4, 0.45)) + prompted(), "f1_macro")[0])[2].startswith(
        "With these labels, prompt"
    )


@pytest.mark.parametrize(("name", "chat"), [(SMOLLM2, True), (FLAN, False)])
def test_advise_puts_a_chat_model_in_its_template(plan, tmp_path, name, chat):
    dataset = FileDataset(path=str(SAMPLE), text="text", label="label")
    steps = design_sweeps(dataset, dataset.load(DataFolders(None, tmp_path)), Choices(1, pretrained(name)), CPU)
    [spec] = plan("", *steps["Prompting"]).runs.values()
    assert spec.settings.get("model.chat", False) is chat
