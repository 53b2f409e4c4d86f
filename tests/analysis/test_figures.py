"""What must hold in every figure of a report."""

import re
from collections import defaultdict
from dataclasses import replace
from itertools import combinations, pairwise

import numpy as np
import pytest
from made_up_runs import blocks, measured, ordered, prompted, three_sides, tuned
from matplotlib.colors import to_hex
from matplotlib.text import Text

from icl_bench.analysis.report.drawing import _render, draw


@pytest.fixture(scope="module")
def figures():
    """Scores at both limits, crossings of every kind, and datasets on which different methods ran."""
    sizes = (4, 64, 1024, 4096)
    runs = three_sides("easy", 0.9, 1.2, sizes=sizes) + three_sides("hard", 0.97, 0.9, range(2), sizes)
    runs = [replace(item, metrics=item.metrics | {"train_rows": 10_000}) for item in runs]
    runs += [
        replace(item, params=item.params | {"model": "Łódź 客户 my-org/an_extremely-long-model-name-v2.1-instruct"})
        for item in runs
        if (item.params["dataset"], item.params["model"]) == ("easy", "mpnet")
    ]
    runs += [item for item in three_sides("few", 0.1, sizes=sizes) if item.params["method"] in ("tfidf", "prompting")]
    for shots in (2, 8):
        runs += [
            replace(item, metrics=item.metrics | {"f1_macro": float(item.seed > 0)})
            for item in prompted(shots=shots, dataset="wide")
        ]
        runs += ordered("random_order", [0, 0, 0.6], shots=shots) + ordered("pdo_u", [1, 1, 0.4], shots=shots)
    runs += tuned((0.1, 0.5, 0.9), dataset="wide") + ordered("pdo_u", [0.5, 0.6], **{"method.candidates": "sets"})
    found = {name: draw(block) for name, block in blocks(runs)[0].items()}
    assert {"best-against-best", "across-datasets", "score-against-cost", "shots-wide", "ordering-shots"} < found.keys()
    for figure in found.values():
        figure.draw_without_rendering()
    return found


def legend(figure):
    return {
        text.get_text().strip(): handle
        for own in figure.legends
        for text, handle in zip(own.texts, own.legend_handles, strict=True)
    }


def methods(axes):
    return [line for line in axes.lines if line.get_label().startswith(" ")]


def test_no_error_bar_or_tick_passes_the_scores_that_can_be(figures):
    ends = []
    for figure in (figure for figure in figures.values() if figure.axes[0].get_ylabel().endswith("(%)")):
        for axes in figure.axes:
            ends += [y for bars in axes.collections for line in bars.get_segments() for _, y in line.reshape(-1, 2)]
            low, high = axes.get_ylim()
            assert all(0 <= tick <= 100 for tick in axes.get_yticks() if low <= tick <= high)
    assert (min(ends), max(ends)) == (0, 100)


def test_a_method_has_one_colour_in_all_figures_and_no_twin_in_any(figures):
    colours = defaultdict(list)
    for figure in figures.values():
        lines = {line.get_label()[1:]: line for axes in figure.axes for line in methods(axes)}
        in_grey = [(line.get_marker(), line.get_fillstyle()) for line in lines.values()]
        assert len(set(in_grey)) == len(in_grey)
        for label, line in lines.items():
            colours[label].append(to_hex(line.get_color()))
    assert len(colours["TF-IDF"]) > 5 and len(colours["PDO (FewShotU)"]) > 3
    assert {label: set(own) for label, own in colours.items() if len(set(own)) > 1} == {}


def test_a_legend_lists_only_what_can_be_seen(figures):
    """Hiding an entry's artists must change the picture. The forecast's entry stands for dashes of any colour."""
    for name in ("best-against-best", "zones-few-tfidf", "zones-hard-tfidf", "across-datasets", "curves-wide"):
        figure = figures[name]

        def pixels(figure=figure):
            figure.canvas.draw()
            return np.array(figure.canvas.buffer_rgba())

        whole = pixels()
        for label in (label for label in legend(figure) if not label.startswith("forecast")):
            own = [
                part for axes in figure.axes for part in axes.get_children() if str(part.get_label()).strip() == label
            ]
            for part in own:
                part.set_visible(False)
            assert (pixels() != whole).any(axis=-1).sum() > 8, (name, label)
            for part in own:
                part.set_visible(True)
    assert "break-even point" not in legend(figures["zones-few-tfidf"]) | legend(figures["zones-hard-tfidf"])
    assert "break-even point" in legend(figures["zones-wide-bert-finetune"])


def test_no_tick_labels_collide_and_no_legend_is_cut_off(figures):
    for name, figure in figures.items():
        for own in figure.legends:
            assert own.get_window_extent().x0 >= 0 and own.get_window_extent().x1 <= figure.bbox.x1, name
        for axes in figure.axes:
            low, high = axes.get_xlim()
            shown = [label for label in axes.get_xticklabels() if low <= label.get_position()[0] <= high]
            boxes = [label.get_window_extent() for label in shown]
            assert not any(left.overlaps(right) for left, right in pairwise(boxes)), name


def texts_of(figure):
    shown = [text for own in figure.legends for text in own.texts]
    for axes in figure.axes:
        shown += [axes.title, axes.xaxis.label, axes.yaxis.label, *axes.texts]
        for axis in (axes.xaxis, axes.yaxis):
            low, high = sorted(axis.get_view_interval())
            shown += [tick.label1 for tick in axis.get_major_ticks() if low <= tick.get_loc() <= high]
    return [text for text in shown if text.get_visible() and text.get_text()]


def test_each_is_one_or_two_columns_wide_and_all_its_text_can_be_read(figures):
    for name, figure in figures.items():
        assert figure.get_figwidth() in (3.03, 6.3) and figure.get_figheight() < 8.5, name
        boxes = {text: Text.get_window_extent(text).padded(-2.5) for text in texts_of(figure)}
        for text, box in boxes.items():
            assert text.get_fontsize() >= 7 and figure.bbox.count_contains(box.corners()) == 4, (name, text)
        if name != "score-against-cost":  # whose points have numbers
            assert not [pair for pair in combinations(boxes, 2) if boxes[pair[0]].overlaps(boxes[pair[1]])], name


def test_fonts_are_embedded_and_none_is_of_type_3():
    pdf = _render(blocks(tuned() + prompted())[0]["best-against-best"])["pdf"]
    assert b"/FontFile2" in pdf and b"/Type3" not in pdf


def test_each_learning_curve_is_named_at_its_end_in_the_order_of_the_ends(figures):
    named = [own for name, own in figures.items() if name.startswith(("best", "curves", "zones", "shots"))]
    for axes in (axes for figure in named for axes in figure.axes):
        heights = {"".join(text.get_text().split()): text.xy[1] for text in axes.texts}
        ends = {line.get_label(): line.get_ydata()[-1] for line in methods(axes)}
        ends |= {line.get_gid(): line.get_ydata()[-1] for line in axes.lines if line.get_gid()}
        names = ["".join(label.replace("客户", "").split()) for label in sorted(ends, key=ends.get)]
        heights = {re.sub(r"U\+[0-9A-F]{4}|客|户", "", name): height for name, height in heights.items()}
        assert names and np.all(np.diff([heights[name] for name in names]) > 0)


def test_the_interval_lies_on_the_labels_axis_and_the_curves_cross_at_its_dot():
    found, tables, _ = blocks(three_sides(prompt=0.6, sizes=(4, 16, 64, 256)))
    [axes], row = draw(found["best-against-best"]).axes, tables["headline"].rows[0]
    axes.figure.draw_without_rendering()
    interval, dot = (
        next(own for own in axes.lines if own.get_label() == name) for name in ("95% interval", "break-even point")
    )
    assert "{:.0f} to {:.0f}".format(*interval.get_xdata()) == row[5] and f"{dot.get_xdata()[0]:.0f}" == row[3]
    spine = axes.spines["bottom"].get_transform().transform((16, 0))
    assert interval.get_transform().transform((16, 0))[1] == pytest.approx(spine[1]) and spine[1] < axes.bbox.y0
    (x, y), prompt = axes.lines[0].get_data(), methods(axes)[1].get_ydata()[0]
    assert np.interp(np.log(dot.get_xdata()[0]), np.log(x), y) == pytest.approx(prompt, abs=0.05)


@pytest.mark.parametrize(("rows", "sizes"), [(1999, []), (2000, [2000]), (4000, [2000, 4000])])
def test_no_forecast_passes_the_rows_that_exist(rows, sizes):
    found, tables, _ = blocks([measured(item, train_rows=rows) for item in tuned() + prompted()])
    assert [row[1] for row in getattr(tables.get("forecast-d"), "rows", [])] == [f"{size:,}" for size in sizes]
    assert draw(found["best-against-best"]).axes[0].dataLim.x1 == pytest.approx(max([1000, *sizes]))
