"""The table of scores, and all tables on the page of a two-column paper."""

import re
from dataclasses import replace

import numpy as np
import pytest
from made_up_runs import answered, blocks, measured, ordered, prompted, three_sides, tuned
from typesetting import typeset

from icl_bench.analysis.report.blocks import Table
from icl_bench.analysis.report.formats import markdown_table
from icl_bench.analysis.report.latex import latex_table, latex_text

LONG = "Łódź 客户 α my-org/an_extremely-long-model-name-v2.1-instruct"  # noqa: RUF001


def marked(table, marks):
    return {(*table.rows[row][:2], table.header[column]) for row, column in marks}


@pytest.fixture(scope="module")
def report():
    runs = three_sides(sizes=(4, 64, 256)) + three_sides(LONG, sizes=(4, 64, 256))
    runs += [replace(item, params=item.params | {"model": LONG}) for item in runs if item.params["model"] == "mpnet"]
    for at in range(13):
        runs += ordered("random_order", [0.5, 0.6], dataset=f"task{at}", split="official")
        runs += ordered("pdo_up", [0.6, 0.75], dataset=f"task{at}", split="official")
    return blocks(runs)


def test_scores_are_by_method_and_dataset_with_the_best_bold_and_its_ties_marked():
    runs = tuned((0.5, 0.605, 0.9)) + prompted() + tuned((0.61, 0.7, 0.8), dataset="e")
    runs += [measured(item, labels_used=500) for item in prompted(dataset="e")]
    table = blocks(runs)[1]["scores"]
    assert table.header == ["Labels", "Method", "d", "e"] and table.rows[2:] == [
        ["100 labels", "BERT fine-tuning", "60.5 ± 1.0", "70.0 ± 1.0"],
        ["100 labels", "t5 prompting", "60.0 ± 0.0", ""],
        ["1,000 labels", "BERT fine-tuning", "90.0 ± 1.0", "80.0 ± 1.0"],
        ["1,000 labels", "t5 prompting", "60.0 ± 0.0", "60.0 ± 0.0"],
    ]
    assert marked(table, table.bold) == {
        ("10 labels", "t5 prompting", "d"),
        ("100 labels", "BERT fine-tuning", "d"),
        *(("1,000 labels", "BERT fine-tuning", name) for name in "de"),
    }
    assert marked(table, table.tied) == {("100 labels", "t5 prompting", "d")}
    assert r"\underline{\smash{60.0" in latex_table(table) and "<ins>60.0" in markdown_table(table)


def test_a_lead_that_every_seed_has_on_the_same_few_rows_is_a_tie():
    rows = np.arange(40)
    runs = [answered(item, rows < 30) for item in tuned()] + [
        answered(item, (rows + 8) % 40 < 28) for item in prompted()
    ]
    table = blocks(runs)[1]["scores"]
    assert [row[2] for row in table.rows[:2]] == ["75.0 ± 0.0", "70.0 ± 0.0"] and (1, 2) in table.tied


def test_of_many_prompts_each_is_listed_once_and_the_best_stands_at_each_size():
    runs = [measured(item, f1_macro=0.5 + shots / 100) for shots in range(5) for item in prompted(shots=shots)]
    rows = blocks(tuned() + runs)[1]["scores"].rows
    assert [row[0] for row in rows].count("Prompts") == 5
    assert [row[2] for row in rows if row[0] == "100 labels"] == ["70.0 ± 1.0", "54.0 ± 0.0"]


def test_every_result_states_its_seeds_rows_and_protocol(report):
    figures, tables, _ = report
    for name, block in [*figures.items(), *tables.items()]:
        seeds, protocol = (2, "the dataset's own test rows; scoring") if "ordering" in name else (5, "")
        said = f"From {seeds} seeds, 500 test rows and a pool of 2,000 training rows. Protocol: {protocol}"
        assert name in ("cells", "settings") or said in block.caption, name


def test_every_table_fits_a_two_column_page_at_its_own_size(report, tmp_path):
    files = {f"{name}.tex": latex_table(table).encode() for name, table in report[1].items()}
    assert not typeset(files, tmp_path)
    assert typeset({"wide.tex": files["compute-d.tex"]}, tmp_path, inches=5)
    assert not typeset({"wide.tex": files["compute-d.tex"]}, tmp_path, inches=5, shrinking=True)
    parted = files["ordering-accuracy-by-dataset.tex"].decode()
    assert parted.count(r"\begin{table*}") == parted.count("\nRandom & ") > 1
    assert sorted(map(int, re.findall(r"task(\d+)", parted))) == list(range(13))
    assert r"\begin{table}" in latex_table(blocks(tuned() + prompted())[1]["scores"])


def test_no_table_is_taller_than_its_page(tmp_path):
    """Rows that wrap go on to further pages at full size, and what can't be parted is shrunk."""
    rows = [[f"heading {at // 7}", str(at), "several words " * (3 * at % 40)] for at in range(90)]
    wrapping = latex_table(Table("wrapping", "A caption of some lines. " * 12, ["a", "b", "c"], rows, headings=1))
    assert all(f"\n{at} &" in wrapping for at in range(90)) and not typeset({"a.tex": wrapping.encode()}, tmp_path)
    giant = latex_table(Table("giant", "One row.", ["a"], [["WWWW MMMM " * 600]]))
    assert not typeset({"a.tex": giant.encode()}, tmp_path, shrinking=True)


def test_letters_that_latex_knows_stay_letters():
    assert latex_text("é č λ 好 --where") == r"é \v{c} $\lambda$ U+597D -{}-where"
