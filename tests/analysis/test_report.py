"""The report, on made-up runs with known answers."""

import csv
import io
import os
import re
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from made_up_runs import answered, blocks, no_pictures, ordered, prompted, run, three_sides, tuned
from typesetting import typeset

from icl_bench import devices
from icl_bench.analysis.costs import Prices
from icl_bench.analysis.curves import panels
from icl_bench.analysis.report import Report, drawing
from icl_bench.analysis.report.blocks import Facet, Figure
from icl_bench.analysis.report.break_even.sections import break_even_sections
from icl_bench.analysis.sentences import sentence

NASTY = "<script>50% & $x_1$ #{|}\\ ~^ é好"


def report_files(runs, metric="f1_macro"):
    return Report(runs, metric).files()


def table(files, name):
    return list(csv.reader(io.StringIO(files[f"tables/{name}.csv"].decode())))[1:]


def sentences(runs):
    return [sentence(item) for panel in panels(runs, "f1_macro") for item in panel.comparisons]


def test_break_even_tables_and_figures(drawn_alone):
    files = drawn_alone[1]
    assert table(files, "break-even") == [["d", "BERT fine-tuning", "32"]]
    [row] = table(files, "variance-d")
    assert row[:3] == ["BERT fine-tuning", "t5 prompting", "32"] and re.fullmatch(r"\d+ to \d+", row[3])
    assert row[4:8] == ["1.58", "35", "4", "3"] and row[9:] == ["30.0", "<0.001"]
    assert files["figures/curves-d.pdf"].startswith(b"%PDF") and files["figures/zones-d-bert-finetune.png"].startswith(
        b"\x89PNG"
    )
    assert (
        b"BERT fine-tuning overtakes t5 prompting at about 32 labels" in files["index.html"]
        and b"http" not in files["index.html"].split(b"base64")[0]
    )


@pytest.mark.parametrize(
    ("runs", "words"),
    [
        (tuned(seeds=[1]) + prompted([1]), "(1 seed). Too few seeds for an interval."),
        (tuned() + prompted([0, 1]), "at about 32 labels (2 seeds"),
        (tuned() + prompted([7, 8]), "at about 32 labels (2 seeds"),
        (tuned((0.7, 0.5, 0.9)) + prompted(), "The lead changes 2 times"),
        (tuned((0.7, 0.8, 0.9)) + prompted(), "with at most 10 labels"),
        (tuned((0.3, 0.4, 0.5)) + prompted(), "It takes at least 1,000 labels."),
        (tuned((0.3, 0.5, 0.605)) + prompted(), "but the lead may be chance"),
    ],
)
def test_awkward_curves_get_a_true_sentence_and_a_page(runs, words):
    [text] = sentences(runs)
    assert (
        words in text
        and "nan" not in text
        and text.split(" (")[0].split("'")[0].encode() in report_files(runs)["index.html"]
    )


@no_pictures()
def test_runs_that_differ_in_any_setting_are_never_averaged():
    runs = tuned(**{"method.lr": 1}) + tuned((0.1, 0.1, 0.1), **{"method.lr": 2}) + prompted() + prompted(test_size=5)
    first, second = sentences(runs)
    assert first.startswith("BERT fine-tuning (lr=1) overtakes") and second.startswith(
        "BERT fine-tuning (lr=2) has not"
    )
    for key in ("model.dtype", "prompt.template", "test_size", "dev_size", "some.future.key"):
        files = report_files(ordered("pdo_u", [0.2], **{key: "a"}) + ordered("pdo_u", [0.8], **{key: "b"}))
        text = b"".join(content for name, content in files.items() if name.endswith(".csv"))
        assert b"20.0" in text and b"80.0" in text and b"50.0" not in text


def test_ordering_tables_and_figures():
    runs = (
        ordered("random_order", [0.5, 0.6, 0.6])
        + ordered("pdo_up", [0.6, 0.8, 0.9])
        + ordered("pdo_up", [0.7], shots=4)
    )
    runs += ordered("random_order", [0.2, 0.4], False, dataset="e") + ordered("pdo_up", [0.4, 0.4], False, dataset="e")
    runs += [replace(item, status="failed", cause="Out of memory") for item in ordered("oracle", [0])]
    files = report_files(runs)
    assert [
        "GPT-2",
        "Direct, 8 shots",
        "PDO (FewShotUP)",
        "58.3 ± 7.6",
        "76.7 ± 15.3",
        "40.0 ± 0.0",
        "2 of 2",
        "2 to 3",
    ] in table(files, "ordering-accuracy")
    assert table(files, "ordering-differences")[0][3:] == ["PDO (FewShotUP)", "20.0", "-4.8", "44.8", "3", "0.148"]
    assert [row[-3:] for row in table(files, "cells") if row[2] == "oracle"] == [["0", "1-2", "0"]]
    assert table(files, "failures") == [["1", "Out of memory"]]
    assert {
        f"figures/ordering-{name}.pdf" for name in ("criterion", "models", "shots", "reliability", "differences")
    } < files.keys()


def test_names_stay_text_and_the_latex_compiles(tmp_path):
    more = {"dataset": f"={NASTY}", "prompt.words": NASTY}
    files = report_files(
        tuned(**more)
        + prompted(**more)
        + [item for shots in range(50) for item in tuned(seeds=[0], dataset="[x]", shots=shots)[:1]]
    )
    assert b"<script>" not in files["index.html"] and b"&lt;script&gt;50% &amp; $x_1$" in files["index.html"]
    assert f"'={NASTY}" in {row[1] for row in table(files, "cells")} and rb"\<script\>" in files["tables/cells.md"]
    assert b"Continued." in files["tables/cells.tex"] and not typeset(files, tmp_path)


@pytest.fixture(scope="module")
def drawn_alone():
    runs = tuned() + prompted() + ordered("pdo_u", [0.5], dataset="e")
    return runs, report_files(runs)


def test_each_picture_goes_to_its_own_name(drawn_alone):
    runs, files = drawn_alone
    for name, block in blocks(runs)[0].items():
        assert drawing._render(block)["png"] == files[f"figures/{name}.png"]


@pytest.mark.parametrize("threads", [1, 2])
def test_several_processes_draw_the_same_files_as_one(monkeypatch, drawn_alone, threads):
    """Forked, or started anew where a fork would not be safe."""
    (runs, alone), own, plain = drawn_alone, os.getpid(), drawing.figure.Figure
    monkeypatch.setattr(drawing, "FACETS_PER_PROCESS", 1)
    monkeypatch.setattr(drawing.joblib, "cpu_count", lambda: 2)
    monkeypatch.setattr(devices, "threading", SimpleNamespace(active_count=lambda: threads))
    elsewhere = SimpleNamespace(Figure=lambda size: None if os.getpid() == own else plain(size))
    monkeypatch.setattr(drawing, "figure", elsewhere)  # so this process can't be the one that draws
    assert report_files(runs) == alone


def test_an_empty_store_gets_a_message(cli, tmp_path):
    assert "There are no runs" in cli("report", status=1).err
    assert cli("export", folder=tmp_path / "none").rows == [] and not (tmp_path / "none").exists()


@no_pictures()
def test_a_dataset_that_ran_in_two_wordings_has_a_headline_row_for_each():
    runs = ordered("pdo_u", [0.2], **{"prompt.template": "A"}) + ordered("pdo_u", [0.8], **{"prompt.template": "B"})
    rows = table(report_files(runs + ordered("pdo_u", [0.4], dataset="e")), "ordering-accuracy")
    assert [(row[1], row[3], row[6]) for row in rows] == [
        ("Direct, 8 shots (prompt.template=A)", "30.0", "2 of 2"),
        ("Direct, 8 shots (prompt.template=B)", "60.0", "2 of 2"),
    ]


def test_the_report_leads_with_each_sides_best_at_each_size():
    def scored(runs):
        return [answered(item, np.arange(400) // 4 < 100 * item.metrics["accuracy"] - 0.5) for item in runs]

    weak, strong = prompted(prompt="instruction", scoring="generate"), prompted(prompt="question", scoring="batch")
    strong = [replace(item, metrics=item.metrics | {"accuracy": 0.8}) for item in strong]
    costly = [
        replace(item, metrics=item.metrics | {"accuracy": 0.82, "labels_used": 500}) for item in prompted(shots=500)
    ]
    files = report_files(scored(tuned() + tuned((0.65, 0.68, 0.7), lr=2) + weak + strong + costly), "accuracy")
    rows = table(files, "best-against-best")
    assert [row[3] for row in rows] == ["65.0 ± 1.0", "70.0 ± 1.0", "90.0 ± 1.0"]
    assert [row[5] for row in rows[:2]] == ["80.0 ± 0.0"] * 2 and "prompt=question" in rows[0][4]
    page = files["index.html"].decode()
    assert page.index("Best against best") < page.index("Method against") and ") at about 3" in page
    assert [(*row[2:5], row[5][:3]) for row in table(files, "wordings")] == [
        ("instruction", "Generate", "60.0", "at "),
        ("question", "Batch", "80.0", "316"),
    ]
    assert rb"\textbf{90.0 $\pm$ 1.0}" in files["tables/best-against-best.tex"]


def test_no_dataset_is_dropped_from_a_figure_and_none_is_a_single_dot():
    facets = [Facet(f"{model}{data}", None, str(data), model) for model in "abc" for data in range(16 + (model == "c"))]
    pages = Figure("name", "About.", facets).pages()
    assert [len(page.facets) for page in pages] == [15, 15, 3] and "16 panels of other" in pages[0].caption
    assert {facet.dataset for page in pages for facet in page.facets} == set(map(str, range(17)))
    files = report_files(tuned(seeds=[0])[:1] + prompted([0]) + ordered("pdo_u", [0.5], dataset="e"))
    assert [name for name in files if name.endswith(".png")] == ["figures/ordering-reliability.png"]


def test_of_many_rivals_the_strongest_are_drawn():
    about = {"study": "break-even", "role": "general"}
    rivals = [
        run(0.55 + 0.01 * at, about, model=f"m{at:02}", method="prompting", seed=seed)
        for at in range(16)
        for seed in range(3)
    ]
    section = break_even_sections(tuned() + rivals, "f1_macro", Prices())["Break-even on d"]
    overview, zones = (block for block in section if isinstance(block, Figure) and block.facets)
    assert [facet.title for facet in zones.facets] == [f"against m{at} prompting" for at in range(10, 16)]
    assert "6 strongest of 16" in zones.caption and "the 14 best of 16" in overview.caption


def test_icl_gets_a_shots_curve():
    files = report_files(prompted(shots=2) + prompted(shots=8))
    assert [name for name in files if name.endswith(".png")] == ["figures/shots-d.png"]


@no_pictures()
def test_a_selection_that_keeps_every_ordering_says_so():
    keys = {"shots": 2, "method.orderings": 24}
    files = report_files(
        ordered("random_order", [0.5, 0.6], **keys) + ordered("pdo_u", [0.5, 0.6], **keys, **{"method.top": 4})
    )
    assert b"keeps every candidate" in files["index.html"] and "tables/ordering-differences.csv" not in files


def test_the_combined_side_has_its_curve_its_crossings_and_its_savings():
    figures, tables, lines = blocks(three_sides(prompt=0.6))
    assert tables["best-against-best"].header[2::2] == ["Best tuned method", "Best prompt", "Best combined method"]
    assert lines[0].startswith(
        "On d, MPNet linear probe (the best of 2 tuned methods) overtakes Flan-T5-large prompting"
    )
    assert re.match(r"On d, Flan-T5-large prompt probe needs \d+ labels where tuning alone needs about \d+", lines[3])
    saved = {row[1]: row[3] for row in tables["labels-saved"].rows}
    assert list(saved) == ["0", "4", "16", "64", "256", "1,024"] and 25 < int(saved["16"]) < 40  # the truth is 26
    assert re.fullmatch(r"d\nbreak-even: \d+ \(\d+ to \d+\)", figures["best-against-best"].facets[0].title)
    assert sum(" > " in text.get_text() for text in drawing.draw(figures["best-against-best"]).axes[0].texts) == 3
    compute = tables["compute-d"]
    [row] = (dict(zip(compute.header, row, strict=True)) for row in compute.rows if "distillation" in row[0])
    assert (row["Labels used"], row["Teacher calls"]) == ("0", "2,000")


def test_the_combined_side_leaves_the_two_sided_tables_as_they_are():
    runs = three_sides()
    three, two = (blocks(own)[1] for own in (runs, [item for item in runs if item.about["role"] != "combined"]))
    assert all(three[name].rows == two[name].rows for name in ("break-even", "variance-d", "wordings"))
    assert [row[:6] for row in three["best-against-best"].rows] == two["best-against-best"].rows


@pytest.mark.parametrize(
    "methods", [("distill",), ("distill", "prompting"), ("distill", "tfidf"), ("prompt_probe", "prompting")]
)
def test_runs_with_no_true_labels_are_drawn_beside_any_others(methods):
    runs = [item for name in "de" for item in three_sides(name, sizes=(4, 16)) if item.params["method"] in methods]
    figures, _, lines = blocks(runs)
    assert "nan" not in " ".join(lines)
    for figure in figures.values():
        assert all(np.isfinite(axes.get_xlim()).all() for axes in drawing.draw(figure).axes)


def test_no_cell_holds_two_unnamed_quantities():
    tables = blocks(three_sides() + three_sides("e") + ordered("pdo_u", [0.5, 0.6], dataset="f"))[1]
    cells = [cell for name in tables.keys() - {"settings"} for row in tables[name].rows for cell in row]
    assert {"break-even", "variance-d", "wordings"} < tables.keys()
    assert not [cell for cell in cells if re.search(r"\d /|/ \d|\d%|\d \(", cell)]


def test_the_seed_that_equals_a_fixed_source_stays_in_its_cell():
    runs = prompted([0]) + prompted([1, 2], **{"seeds.split": 0})
    assert [row[-3:] for row in blocks(runs)[1]["cells"].rows] == [["3", "", ""]]
    assert len(blocks(runs + prompted([1]))[1]["cells"].rows) == 2


@pytest.mark.parametrize("role", ["baseline", "a plugin's own"])
def test_a_method_of_no_side_is_drawn_and_competes_for_none(role):
    about, sizes = {"study": "break-even", "role": role}, (4, 16)
    runs = [item for name in "de" for item in three_sides(name, sizes=sizes)]
    runs += [
        replace(item, about=about, params=item.params | {"method": "majority", "variant": str(number)})
        for item in runs
        for number in range(2 * (item.params["method"] == "tfidf"))
    ]
    figures, tables, _ = blocks(runs)
    assert "Majority" in str(tables["across-datasets"].rows) and "Majority" not in str(tables["best-against-best"].rows)
    assert "Majority class (variant=0)" in [
        " ".join(text.get_text().split()) for text in drawing.draw(figures["curves-d"]).axes[0].texts
    ]
