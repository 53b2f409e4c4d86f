"""What must hold in every figure of a report."""

from collections import defaultdict
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from made_up_runs import blocks, ordered, prompted, three_sides, tuned
from matplotlib.colors import to_hex

from icl_bench.analysis.report.drawing import draw


@pytest.fixture(scope="module")
def figures():
    """Scores at both limits, crossings of every kind, and datasets on which different methods ran."""
    sizes = (4, 64, 1024, 4096)
    runs = three_sides("easy", 0.9, 1.2, sizes=sizes) + three_sides("hard", 0.97, 0.9, range(2), sizes)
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
