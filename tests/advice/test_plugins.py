"""A method from outside the project is billed, advised on, shipped and loaded."""

import pickle
import shutil
import sys

import numpy as np
import pandas as pd
import pytest
from helpers import TESTS, records
from hydra_plugins.icl_bench_launchers._jobs import jobs_for
from hydra_plugins.icl_bench_launchers._options import SlurmConf

import icl_bench
from icl_bench.analysis.cells import without_superseded
from icl_bench.methods.prompting.retrievers.base import Retriever
from icl_bench.sweep.execution.worker import Worker
from icl_bench.sweep.planning.bill import Rate
from icl_bench.sweep.planning.components import component
from icl_bench.tracking.records import Records
from icl_bench.tracking.store import Store
from icl_bench.tracking.sync import synced_runs


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    folder = shutil.copytree(TESTS.parent / "examples/plugin", tmp_path / "plugin")
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield folder
    sys.modules.pop("char_ngrams", None)


def codes(number, seed):
    """Only a piece inside one word tells the class."""
    random = np.random.RandomState(seed)
    words = ["".join(random.choice(list("abcdefgh"), 12)) for _ in range(number)]
    return pd.DataFrame(
        {
            "text": [word[:5] + ("qxz", "qzx")[row % 2] + word[5:] for row, word in enumerate(words)],
            "label": np.resize(["xz", "zx"], number),
        }
    )


def test_it_wins_in_advise_ships_and_loads_without_its_training_file(plugin, out, tiny, tmp_path):
    codes(120, 0).to_csv(path := tmp_path / "codes.csv", index=False)
    models = {"model": tiny("gpt2"), "tuned_model": tiny("bert")}
    with pytest.MonkeyPatch.context() as patch:  # which leaves out the contenders that run only if they fit
        patch.setattr("icl_bench.advice.contenders.trials.LOADING", 1e6)
        advice = icl_bench.advise(
            path, methods=["char_ngrams"], config_dir=plugin, minutes=30, output_dir=out, **models
        )
    winner = advice.evidence[advice.evidence.shipped].squeeze()
    assert (winner.contender, winner.side) == ("char_ngrams", "trained") and "char_ngrams" in advice.decision
    assert "untried" in set(advice.evidence.status)
    path.unlink()
    new, model = codes(40, 1), icl_bench.load(shutil.move(advice.folder, tmp_path / "moved"))
    assert model.score(new, new.label) == 1 and {path.suffix for path in (tmp_path / "moved").iterdir()} == {
        "",
        ".json",
        ".md",
        ".npy",
        ".skops",
    }
    assert len((plugin / "char_ngrams.py").read_text().splitlines()) < 40


def test_it_is_billed_by_its_finished_runs_and_slurm_tasks_are_filled_by_that(cli, plan, plugin, out):
    line = f"--config-dir={plugin} method=char_ngrams test_size=50"
    assert "not known" in cli(f"plan {line} train_size=50").out
    cli(f"run -m {line} train_size=50,150")
    for record in records(out, details=True):
        record["metrics"]["seconds"] = {50: 1000, 150: 1400}[record["settings"]["train_size"]]
        Records(out).write(record)
    planned = plan(f"{line} train_size=50,100,350 seed=1")
    assert sorted(cost.seconds for cost in planned.costs(Rate(1, False)).values()) == [1000, 1200, 2800]
    [job] = jobs_for(plan(f"{line} train_size=50 seed=range(1,13)").pending, SlurmConf(), gpus=False)
    assert list(map(len, job.tasks)) == [4, 4, 4]


@pytest.mark.parametrize("edited", ["char_ngrams.py", "beside.py"])
def test_a_repeat_after_an_edit_computes_again_unless_the_class_has_its_own_version(cli, plugin, out, edited):
    (plugin / "beside.py").write_text("def helper():\n    return 1\n")
    (plugin / "char_ngrams.py").write_text((plugin / "char_ngrams.py").read_text() + "from beside import helper\n")

    def repeat():
        for name in ("char_ngrams", "beside"):
            sys.modules.pop(name, None)
        return cli(f"run --config-dir={plugin} method=char_ngrams train_size=20").err

    def edit(name, old, new):
        (plugin / name).write_text((plugin / name).read_text().replace(old, new))

    assert "1 to do" in repeat() and "0 to do" in repeat()
    edit(edited, "helper", "helper" + " " * 2)
    assert "1 to do" in repeat() and "0 to do" in repeat()
    newest = max(records(out), key=lambda record: record["ended"])
    assert [run.id for run in without_superseded(synced_runs(Store(out)))] == [newest["id"]]
    edit("char_ngrams.py", "    def fit", "    id_version = 1\n\n    def fit")
    repeat()
    edit(edited, "helper ", "helper")
    assert "0 to do" in repeat()
    edit("char_ngrams.py", "id_version = 1", "id_version = 2")
    assert "1 to do" in repeat()


def test_runs_whose_probabilities_lacked_a_class_are_computed_again_though_the_class_has_a_version(cli, plugin, out):
    source, line = plugin / "char_ngrams.py", f"run --config-dir={plugin} method=char_ngrams train_size=20"
    source.write_text(source.read_text().replace("    def fit", "    id_version = 1\n\n    def fit"))
    assert "1 to do" in cli(line).err and "0 to do" in cli(line).err
    [record] = records(out, details=True)
    record["details"]["probs"] = [[row[:1] for row in record["details"]["probs"][0]]]
    Records(out).write(record)
    assert "1 to do" in cli(line).err and "0 to do" in cli(line).err


def test_a_retriever_may_use_a_name_that_methods_have_lost(plugin):
    (plugin / "own_retriever.py").write_text(
        "from icl_bench.methods.prompting.retrievers.base import Retriever\n"
        "class Words(Retriever):\n"
        "    split = staticmethod(str.split)\n"
    )
    assert component("method.retriever", {"_target_": "own_retriever.Words"}, Retriever).split("a b") == ["a", "b"]


def test_a_run_that_waited_while_its_plugin_was_edited_does_not_take_the_old_id(plan, plugin, out):
    queued = pickle.dumps(plan(f"--config-dir={plugin} method=char_ngrams train_size=20").pending[0])
    (source := plugin / "char_ngrams.py").write_text(source.read_text().replace("C=100", "C=1"))
    del sys.modules["char_ngrams"]
    assert not Worker(out).run(pickle.loads(queued)) and "edited since" in records(out)[0]["error"]["cause"]
