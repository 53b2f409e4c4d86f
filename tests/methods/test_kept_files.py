"""What `method.save=true` keeps of a method whose files are not one set of weights."""

from dataclasses import dataclass

import pytest
from helpers import records
from own_methods import regression

import icl_bench
from icl_bench.errors import InputError
from icl_bench.methods.base import Method, without_prompt
from icl_bench.methods.fitted import PICKLE
from icl_bench.methods.kept_files import as_one_file, from_one_file
from icl_bench.methods.tuning.base import Tuning
from icl_bench.tracking.records import Records


@dataclass(frozen=True, kw_only=True)
class Regression(Tuning):
    load = Method.load

    def resolve_defaults(self, setup):
        return without_prompt(setup)

    def fit(self, task):
        return regression(task)


def test_an_estimator_is_kept_and_loads_without_being_fitted_again(out, monkeypatch):
    own = f"method._target_={__name__}.Regression", "+method.save=true"
    [run] = icl_bench.run("method=majority", *own, "train_size=40", output_dir=out).run_id
    monkeypatch.setattr(Regression, "fit", lambda *_: pytest.fail("it was fitted again"))
    rows = icl_bench.predictions(run, out)
    assert icl_bench.load(run, out).predict(rows.text).tolist() == rows.predicted.tolist()


def test_a_pickle_among_the_kept_files_of_a_bundled_method_is_refused(out):
    [run] = icl_bench.run("method=majority", output_dir=out).run_id
    (path := Records(out).weights(records(out)[0]["id"])).parent.mkdir()
    path.write_bytes(as_one_file({PICKLE: b"x"}))
    with pytest.raises(InputError, match="could run code"):
        icl_bench.load(run, out).predict(["a text"])


@pytest.mark.parametrize("files", [{}, {"weights.safetensors": b"ab"}, {"weights.safetensors": b"ab", "empty": b""}])
def test_any_files_come_back(files):
    assert from_one_file(as_one_file(files)) == files
