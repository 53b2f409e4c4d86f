"""The report's figures and tables from Python."""

import io

import pytest
from made_up_runs import blocks, three_sides

import icl_bench
from icl_bench.analysis.costs import Prices
from icl_bench.analysis.report.blocks import Table
from icl_bench.report_parts import figures, table_frame, tables


def test_each_figure_and_table_of_the_report_is_there(out):
    icl_bench.run("dataset=sample", "method=tfidf", "train_size=10,40", "seed=0,1", output_dir=out)
    drawn, frames = figures(out), tables(out, prices=Prices(label=3))
    assert not (out / "report").exists()
    folder = icl_bench.report(out).parent
    assert set(drawn) == {path.stem for path in folder.glob("figures/*.png")} and len(drawn) == 2
    assert set(frames) == {path.stem for path in folder.glob("tables/*.csv")}
    drawn["curves-sample"].savefig(picture := io.BytesIO(), dpi=150)
    assert picture.getvalue() == (folder / "figures/curves-sample.png").read_bytes()
    assert drawn["curves-sample"] is drawn["curves-sample"]
    scores = 100 * icl_bench.results(out).groupby("train_size").f1_macro.agg(["mean", "std"])
    compute = frames["compute-sample"]
    assert compute[["macro-F1 (%)", "macro-F1 (%) sd"]].to_numpy() == pytest.approx(scores.to_numpy(), abs=0.051)
    assert (
        compute.Cost.tolist() == pytest.approx([30, 120], abs=1)
        and "at 3 each" in frames["cost-front"].attrs["caption"]
    )
    with pytest.raises(KeyError, match=r"These runs give: .*curves-sample"):
        drawn["curves"]


def test_numbers_become_numbers_and_nothing_else_does():
    header = ["Dataset", "Labels", "Interval", "Open", "Id"]
    rows = [["2020", "1,024", "-1.5 to 2.0", "≤4 to 9", "007"], ["7", "", "3 to 1,000", "5 to 9", "1"]]
    frame = table_frame(Table("name", "", header, rows))
    assert frame.iloc[0].tolist() == ["2020", 1024, -1.5, 2, "≤4 to 9", "007"] and frame.Labels.isna().tolist()[1]
    assert frame["Interval high"].tolist() == [2, 1000]


def test_no_column_of_any_table_is_lost():
    for table in blocks(three_sides() + three_sides("e"))[1].values():
        names = {name.removesuffix(" sd").removesuffix(" low").removesuffix(" high") for name in table_frame(table)}
        assert len(names) == len(table.header), table.name
