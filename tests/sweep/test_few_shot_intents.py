"""The preset of the published few-shot splits, and its table."""

from dataclasses import replace

import pytest
from helpers import write_rows

from icl_bench.data.dataset import DataFolders
from icl_bench.data.file_dataset import FileDataset
from icl_bench.errors import InputError
from icl_bench.sweep.published import PRESET, PUBLISHED, SPLITS, comparison
from icl_bench.tracking.runs import Run


def test_it_runs_the_published_rows(plan, data_dir, no_hub, monkeypatch):
    monkeypatch.setenv("ICL_BENCH_DATA_DIR", str(data_dir))
    found = plan(f"-m {PRESET} method=strong_probe method.unlabelled=0")
    tasks = {spec.names["dataset"]: spec.task(found.corpora) for spec in found.runs.values()}
    assert {name: (task.size, len(task.test)) for name, task in tasks.items()} == SPLITS
    assert all(PRESET in spec.arguments for spec in found.runs.values())


def test_only_runs_on_those_rows_stand_beside_the_published_figures():
    params = {"method": "strong_probe", "model": "mpnet", "dataset": "clinc150_5", "split": "official"}
    metrics = {"accuracy": 0.5, "labels_used": 750, "test_rows": 4500}
    alone = Run("a", "finished", params | {"method.unlabelled": "0"}, metrics, arguments=[PRESET])
    helped = replace(alone, params=params | {"method.unlabelled": "3000"}, metrics=metrics | {"unlabelled_used": 2800})
    first, second = comparison([alone, helped])[len(PUBLISHED) :]
    assert first[:6] == ["strong_probe on mpnet", "", "", "50.00", "", "none"] and "2,800" in second[5]
    assert not comparison([replace(alone, metrics=metrics | {"test_rows": 100}), replace(alone, arguments=[])])


def test_a_file_of_further_texts_gives_no_label_and_leaves_the_digest(tmp_path):
    path = write_rows(tmp_path / "a.csv", [("text", "label"), ("Good.", "up"), ("Bad.", "down"), ("Open.", "")])
    more = write_rows(tmp_path / "b.csv", [("text", "label"), ("Other.", "sideways")])
    plain = FileDataset(path=str(path), text="text", label="label")
    without, found = (
        own.load(DataFolders(None, tmp_path)) for own in (plain, replace(plain, unlabelled_path=str(more)))
    )
    assert [text for text, _ in found.unlabelled] == [("Open.",), ("Other.",)] and found.digest == without.digest


@pytest.mark.parametrize("rows", [[], [("1", ""), ("2", " ")]])
def test_a_file_of_further_texts_with_none_is_refused(tmp_path, rows):
    path = write_rows(tmp_path / "a.csv", [("text", "label"), ("Good.", "up"), ("Bad.", "down")])
    more = write_rows(tmp_path / "b.csv", [("id", "text"), *rows])
    dataset = FileDataset(path=str(path), text="text", label="label", unlabelled_path=str(more))
    with pytest.raises(InputError, match=r"b\.csv has no row with a text"):
        dataset.load(DataFolders(None, tmp_path))
