"""`compare` on runs from different files, and the rows on which runs differ."""

import csv
import json
import shutil
import stat

import pandas as pd
import pytest
from helpers import write_rows
from pytest import approx
from sklearn.metrics import f1_score

import icl_bench
from icl_bench.data.file_dataset import SAMPLE
from icl_bench.errors import InputError

HEADER, *ROWS = csv.reader(SAMPLE.read_text().splitlines())
TEST = [*([f"={text}", label] for text, label in ROWS[:40]), *2 * [ROWS[40]]]


@pytest.fixture
def trained(tmp_path, out):
    def train(name, rows, test, *more, ending="csv"):
        paths = [tmp_path / f"{name}{part}.{ending}" for part in ("", "-test")]
        for path, own in zip(paths, (rows, test), strict=True):
            if ending == "csv":
                write_rows(path, [HEADER, *own])
            else:
                path.write_text("\n".join(json.dumps(dict(zip(HEADER, row, strict=True))) for row in own))
            path.chmod(0o600)
        files = f"dataset.path={paths[0]}", f"dataset.test_path={paths[1]}"
        return icl_bench.run("dataset=file", "method=tfidf", *files, *more, output_dir=out)

    return train


def joined(out, *runs):
    ours, theirs = (icl_bench.predictions(own.run_id[0], out).drop_duplicates("text") for own in runs)
    return ours.merge(theirs, on="text")


def test_two_training_files_are_compared_on_their_test_file_however_it_is_ordered_and_spelt(
    cli, out, trained, tmp_path
):
    ours = trained("many", ROWS[100:], TEST)
    loud = [[[text, label.upper()] for text, label in own] for own in (ROWS[100:120], TEST[::-1])]
    theirs = trained("few", [*loud[0], ["One of its own", "A FIRST CLASS"]], loud[1], ending="jsonl")
    both = joined(out, ours, theirs)
    apart = both[both.predicted_x != both.predicted_y.str.lower()]
    shutil.rmtree(out / "texts")  # as an earlier release left it
    found = icl_bench.compare(ours, theirs, out)
    assert found.difference == approx(ours.f1_macro[0] - theirs.f1_macro[0]) and found.unshared == (0, 0)
    assert found.interval[0] < found.difference < found.interval[1] and len(apart) > 3
    assert (
        dict(zip(found.rows.text, found.rows.right == "a", strict=True)) == apart.set_index("text").correct_x.to_dict()
    )

    (tmp_path / "many.csv").write_text("text,label\nedited,since")
    said = cli(f"compare dataset=many {theirs.run_id[0][:8]} --show=99 --out={(path := tmp_path / 'rows.csv')}").out
    assert f"{found.interval[0]:+.3f} to {found.interval[1]:+.3f}" in said and "rests on the 4" in said
    assert all(text[:60] in said for text in apart.text) and stat.S_IMODE(path.stat().st_mode) == 0o600
    written = pd.read_csv(path).text
    assert list(written.str.removeprefix("'")) == list(found.rows.text) and not written.str.startswith("=").any()
    found.save(path)
    path.write_text(mine := path.read_text() + "my note")
    assert "would be lost" in cli(f"compare dataset=many dataset=few --out={path}", status=1).err
    assert path.read_text() == mine


def test_only_rows_with_the_same_text_and_label_count(cli, out, trained):
    ours = trained("ours", ROWS[100:], ROWS[:40])
    other = {"positive": "negative", "negative": "positive"}
    theirs = trained("theirs", ROWS[100:120], [[ROWS[10][0], other[ROWS[10][1]]], *ROWS[11:55]], "seed=3")
    both = joined(out, ours, theirs).query("label_x == label_y")
    found = icl_bench.compare(ours, theirs, out)
    assert found.scores == approx([f1_score(both.label_x, both[f"predicted_{own}"], average="macro") for own in "xy"])
    assert (found.test_rows, found.unshared) == (29, (11, 16))
    assert "11 test rows of A, and 16 of B" in cli("compare dataset=ours dataset=theirs").out

    numbered = [[[text, str(label == "positive")] for text, label in own] for own in (ROWS[100:120], ROWS[:40])]
    for runs, words in (
        (trained("apart", ROWS[100:120], ROWS[60:90]), "share too few test rows"),
        (trained("numbered", *numbered), "Name the classes alike"),
    ):
        with pytest.raises(InputError, match=words):
            icl_bench.compare(ours, runs, out)


def test_the_command_says_what_python_does_and_names_what_to_choose(cli, out):
    cli("run -m method=tfidf,majority train_size=10,100 seed=0,1")
    found = icl_bench.compare({"method": "tfidf"}, {"method": "majority"}, out, where={"train_size": 100})
    said = cli("compare", "method=tfidf train_size=100", "method=majority", "--where=train_size=100").out
    assert f"{found.difference:+.3f}" in said and "2 seeds" in said and f"differ on {len(found.rows)} answers" in said
    assert (
        "Choose one train_size: 10, 100"
        in cli("compare", "method=tfidf train_size=10", "method=majority", status=1).err
    )
    assert "Did you mean method=tfidf?" in cli("compare tfidf majority", status=1).err


def test_several_labels_a_row_are_compared_as_sets(out, trained):
    rows = [[text, [label, *["long"] * (len(text) > 70)]] for text, label in ROWS]
    ours = trained("many", rows[100:], rows[:40], ending="jsonl")
    theirs = trained("few", [*rows[100:130], ["One of its own", ["a first class"]]], rows[39::-1], ending="jsonl")
    both, found = joined(out, ours, theirs), icl_bench.compare(ours, theirs, out, metric="accuracy")
    assert found.difference == approx(both.correct_x.mean() - both.correct_y.mean())
    assert sorted(found.rows.text) == sorted(both.text[both.predicted_x != both.predicted_y])
    assert found.rows.label.str.contains("long; ").any()
