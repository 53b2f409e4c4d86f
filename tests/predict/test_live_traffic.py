"""A model of reviews meets questions about trains: it marks them, withholds its promise, and makes it again."""

import csv
import shlex
from itertools import product

import numpy as np
import pandas as pd
import pytest
from helpers import pretrained, records, write_rows

import icl_bench
from icl_bench.advice.contenders.sweep_design import ENGLISH
from icl_bench.classifiers.nearness import Nearness, noting_nearness
from icl_bench.data.file_dataset import SAMPLE

REVIEWS = list(csv.reader(SAMPLE.with_name("short_reviews.csv").read_text().splitlines()))[1:]
ASKED = ("When is the next train to {}?", "Which platform for {} today?", "How much is a ticket to {}?", "Is {} far?")
TOWNS = ["Leeds", "Oslo", "Lyon", "Porto", "Graz", "Turin", "Ghent", "Basel", "Cork", "Split", "Brno", "Malmo"]
FOREIGN = [[question.format(town), "none"] for question, town in product(ASKED, TOWNS)]


def folder_of(result):
    return shlex.split(result.out.split("icl-bench predict ")[1].splitlines()[0])[0]


def test_from_foreign_rows_to_a_sample_and_a_new_promise(cli, out, tmp_path):
    pretrained(ENGLISH)
    known, live = REVIEWS[:80], [*REVIEWS[80:140], *FOREIGN]
    train = write_rows(tmp_path / "my reviews.csv", [["body", "mood"], *known])
    new = write_rows(tmp_path / "new.csv", [["id", "body"], *([at, text] for at, (text, _) in enumerate(live))])
    first = folder_of(cli("advise", train, "--text=body", "--label=mood", "--minutes=0", "--no-clean"))
    model, foreign = icl_bench.load(first), np.array([label == "none" for _, label in live])
    texts = [text for text, _ in live]

    def predicted(folder, *options):
        result = cli("predict", folder, new, *options)
        return pd.read_csv(result.out.strip()), result.err

    marked, said = predicted(first)
    assert marked.needs_review[foreign].mean() > 0.9 and marked.needs_review[~foreign].mean() < 0.25
    assert np.array_equal(model.needs_review(texts), marked.needs_review) and "Examples of what is new" in said
    assert "These are raw counts" in said and model.shares(texts).share.isna().all()
    assert model.unlike(texts) and not model.unlike(texts[:60])
    assert "needs_review" not in predicted(first, "--no-review")[0]
    with noting_nearness() as noted:
        model.apply(some := [(texts[0],), (texts[-1],), (" ".join(texts),)])
    assert np.allclose(list(noted.values()), Nearness(model.folder, model.about["nearness"])(some, {}), atol=1e-4)

    marked, said = predicted(first, "--target-accuracy=0.7")
    assert "is withheld" in said and marked.needs_review.all() and marked.unfamiliar[foreign].mean() > 0.9
    [sheet] = out.glob("sample-new-*.csv")
    rows = pd.read_csv(sheet)
    assert rows.columns.tolist() == ["line", "id", "body", "label"] and rows.label.isna().all()
    assert rows.body.tolist() == [texts[at] for at in rows.id] and rows.line.tolist() == (rows.id + 2).tolist()
    rows.assign(label=rows.body.map(dict(live))).to_csv(sheet, index=False)

    marked = predicted(first, "--target-accuracy=0.7", f"--sample={sheet}")[0]
    assert (~marked.needs_review).mean() > 0.2 and marked.needs_review[foreign].mean() > 0.9
    predicted(first, "--target-accuracy=0.7")
    assert pd.read_csv(sheet).label.notna().all()

    [command] = (shlex.split(line) for line in said.splitlines() if line.startswith("  icl-bench advise"))
    second = folder_of(cli(*command[1:]))
    tested = [row for own in records(out, details=True) for row in own["details"]["test"] if row.startswith("sample")]
    assert len(set(tested)) == len(live) == len(icl_bench.load(second).held_out.right)
    marked, said = predicted(second, "--target-accuracy=0.7")
    assert "with 95% probability" in said and (marked.label[foreign] == "none").all()
    assert not marked.needs_review[foreign].any()
    assert "has learnt from" in cli("predict", second, new, "--target-accuracy=0.7", f"--sample={sheet}", status=1).err


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--target-accuracy=95", "above 0 and below 1"),
        ("--target-accuracy=0.9 --no-review", "Leave out"),
        ("--sample=sheet.csv", "Name that with --target-accuracy"),
    ],
)
def test_options_that_do_not_go_together(cli, out, tmp_path, options, cause):
    cli("run method=majority")
    new = write_rows(tmp_path / "new.csv", [["text"], ["Fine."]])
    assert cause in cli("predict", records(out)[0]["id"], new, *options.split(), status=1).err
