"""The report's first sentences can be checked in its tables, and with `compare` and `break_even`."""

import math
import re

import numpy as np
import pytest
from made_up_runs import answered, blocks, measured, run

from icl_bench.analysis.curves import panels
from icl_bench.analysis.refining.narrowing import Narrowing, by_runs
from icl_bench.analysis.run_sets import crossing_between, difference_of, headline_of
from icl_bench.analysis.sentences import crossing_text, interval_text, size_text

GRID, ROWS = np.array([4, 16, 64, 256, 1024]), 200
SAID = re.compile(
    r"On d, (?P<ours>\w+ m)\b.*? (?:overtakes|overtaken|above) (?P<theirs>\w+ m)\b.*?"
    r"(?P<crossing>not reached|at most [\d,]+|(?<=about )[\d,]+|(?<=from )[\d,]+)"
    r".*?interval[a-z ]*: (?P<interval>.*?)\)"
    r".*? With (?P<labels>[\d,]+) labels its accuracy is (?P<score>[\d.]+) against (?P<other>[\d.]+), "
    r"\S+ points (?P<where>\w+) \(95% interval: (?P<low>\S+) to (?P<high>\S+)\)"
)


def random_study(random, ragged):
    """Runs by method's title. Methods are close enough for luck to rank them. Ragged ones lack sizes and seeds."""
    hardness, seeds, study = random.random(ROWS), random.integers(2, 6), {}
    for role, fewest in (("specialised", 1), ("general", 1), ("combined", 0)):
        for number in range(random.integers(fewest, 4)):
            ceiling, level, slope = random.uniform(0.7, 0.9), random.uniform(0.55, 0.75), random.uniform(0.2, 0.6)
            sizes = np.sort(random.choice(GRID, random.integers(3, 6), replace=False)) if ragged else GRID
            own, runs = np.where(random.random(ROWS) < 0.3, random.random(ROWS), hardness), []
            for size in [0] if role == "general" else sizes.tolist():
                score = ceiling - (0.6 if role == "specialised" else 0.3) * size**-slope if size else level
                for seed in range(seeds - (ragged and seeds > 2 and random.random() < 0.2)):
                    keys = {"model": f"{role}{number}", "method": "m", "seed": seed, "train_size": size or "none"}
                    item = run(0, {"study": "break-even", "role": role}, **keys)
                    runs.append(measured(answered(item, own + random.normal(0, 0.1, ROWS) < score), labels_used=size))
            study[f"{role}{number} m"] = runs
    return study


def rows_of(table):
    return [dict(zip(table.header, row, strict=True)) for row in table.rows]


def number(cell):
    return math.inf if cell == "not reached" else int(cell.split()[-1].replace(",", ""))


def with_labels(runs, labels):
    most = max(item.metrics["labels_used"] for item in runs if item.metrics["labels_used"] <= labels)
    return [item for item in runs if item.metrics["labels_used"] == most]


@pytest.mark.parametrize("seed", [*range(16), 41, 45, 63, 79])
def test_the_headline_agrees_with_the_tables_with_compare_and_with_break_even(seed):
    study = random_study(np.random.default_rng(seed), ragged := seed % 2 == 1)
    runs = [item for own in study.values() for item in own]
    figures, tables, lines = blocks(runs, metric="accuracy")
    headlines = rows_of(tables["headline"])
    for line, row in zip(lines, headlines, strict=False):
        said = SAID.match(line)
        shown = [row[key] for key in ("Method", "Against", "Labels", "Score", "Other score")]
        assert [*said.group("ours", "theirs", "labels", "score", "other")] == shown
        assert number(said["crossing"]) == number(row["Break-even"])
        assert said["interval"] == row.get("With the choice", row["95% interval"])

        ours, theirs, labels = study[row["Method"]], study[row["Against"]], number(row["Labels"])
        pair = crossing_between(ours, theirs, "accuracy")
        assert (size_text(pair.on_average, pair), interval_text(pair)) == (row["Break-even"], row["95% interval"])
        plain = {(own["Method"], own["Labels at hand"]): own["accuracy (%)"] for own in rows_of(tables["compute-d"])}
        for title, score in ((row["Method"], row["Score"]), (row["Against"], row["Other score"])):
            own = with_labels(study[title], labels)
            assert float(score) == pytest.approx(100 * np.mean([item.metrics["accuracy"] for item in own]), abs=0.0501)
            assert plain[title, f"{own[0].metrics['labels_used']:,}"].startswith(score)
        sets = [with_labels(own, labels) for own in (ours, theirs)][:: 1 if said["where"] == "ahead" else -1]
        ends = 100 * np.array(difference_of(*sets, "accuracy").interval)
        assert [float(said["low"]), float(said["high"])] == pytest.approx(ends, abs=0.0501)

    first, whole = headlines[0], headline_of(runs, "accuracy")
    assert whole.methods == (first["Method"], first["Against"])
    assert size_text(whole.on_average, whole) == first["Break-even"]
    assert interval_text(whole) == first.get("With the choice", first["95% interval"])
    assert figures["best-against-best"].facets[0].title.endswith(crossing_text(whole))
    pairs = {(own["Tuned method"], own["Against"]): own for own in rows_of(tables["variance-d"])}
    assert [pairs[whole.methods][key] for key in ("On average", "95% interval")] == [
        first[key] for key in ("Break-even", "95% interval")
    ]
    if not ragged:  # the rule that a reader can follow: the earliest of each tuned method's latest crossing
        latest = [max(map(number, row[2:])) for row in tables["break-even"].rows]
        assert number(first["Break-even"]) == min(latest)
        means = [own for own in rows_of(tables["scores"]) if own["Labels"] == f"{first['Labels']} labels"]
        assert first["Score"] in [own["d"].split()[0] for own in means if own["Method"] == first["Method"]]


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_refine_prints_the_headlines_crossing_and_lead(seed):
    runs = [item for own in random_study(np.random.default_rng(seed), seed % 2 == 1).values() for item in own]
    status, whole = Narrowing(2, by_runs).next_steps(panels(runs, "accuracy"), 0)[0][0], headline_of(runs, "accuracy")
    assert (crossing_text(status.result), status.result.last_gap) == (crossing_text(whole), whole.last_gap)
