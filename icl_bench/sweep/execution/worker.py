"""The worker loop's body, which every launcher shares. It writes records, and never opens MLflow."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from submitit.core.utils import UncompletedJobError

from icl_bench.engine.cuts import counting_cuts
from icl_bench.engine.model_cache import ModelCache
from icl_bench.engine.models.local_model import LocalModel
from icl_bench.engine.models.served_model import ServedModel
from icl_bench.engine.models.types import Model
from icl_bench.errors import Cancelled, InputError
from icl_bench.files import as_private_as, write_atomically
from icl_bench.interruption import checkpoint
from icl_bench.methods.evaluation import evaluate
from icl_bench.methods.fitting import fit_method
from icl_bench.methods.kept_files import as_one_file
from icl_bench.sweep.execution import recording
from icl_bench.sweep.execution.group_training import GroupTrainer
from icl_bench.sweep.execution.launches import marker
from icl_bench.sweep.execution.offline import local_models, require_on_node
from icl_bench.sweep.planning.plan import group_size, is_done
from icl_bench.sweep.planning.plugin_code import plugin_digest
from icl_bench.sweep.planning.spec import Corpora, RunSpec, code_digest
from icl_bench.terminal import say
from icl_bench.tracking.records import Records

CHECKED_ROWS = 200
"""Test rows that are checked against the model's vocabulary."""


class Worker:
    """Keeps its model and its data between runs. `log` is the file that its output goes to."""

    def __init__(self, output_dir: Path, corpora: Corpora | None = None, log: str | None = None) -> None:
        self.models, self._records = ModelCache(output_dir), Records(output_dir)
        self._corpora, self._log = corpora or Corpora(), log
        self._groups = GroupTrainer(self.models, self._corpora)
        self._model: Model | None = None  # of the last run that had one

    def run_group(self, specs: Sequence[RunSpec]) -> Iterator[bool]:
        """Take runs that share work, and say of each, in order and as it ends, whether it finished."""
        return (self.run(spec, specs[at + 1 :] if group_size(spec) > 1 else ()) for at, spec in enumerate(specs))

    def run(self, spec: RunSpec, later: Sequence[RunSpec] = ()) -> bool:
        """Leave a record, unless there is one, and say whether the run finished. It may train beside `later`."""
        checkpoint()
        if is_done(spec, self._records):
            return True
        with as_private_as(spec.dataset.own_files(), spec.output_dir):
            return self._compute(spec, later)

    def _compute(self, spec: RunSpec, later: Sequence[RunSpec]) -> bool:
        if spec.code != code_digest():
            say(f"Warning: icl-bench's source has changed since run {spec.id} was planned.")
        self.models.sweep = spec.sweep
        self._make_room(spec.model)
        self.models.traffic.take()
        started, mark = time.time(), marker(spec.output_dir, spec.id)
        write_atomically(mark, self._log or "")
        try:
            if spec.planned_source != plugin_digest(spec.method, versioned=False):
                raise InputError("The plugin has been edited since this run was planned. Repeat the command.")
            for model in local_models(spec) if "SLURM_JOB_ID" in os.environ else ():
                require_on_node(model)
            task = spec.task(self._corpora, self.models)
            if later:
                with counting_cuts():  # each run counts its own
                    self._groups.prepare(spec, [other for other in later if not is_done(other, self._records)])
            with counting_cuts() as cuts:
                result = evaluate(fitted := fit_method(spec.method, task), task, spec.settings.get("dataset.order", ()))
            if spec.traits.saves:
                write_atomically(spec.weights, as_one_file(fitted.files()))
            result.metrics.update(self.models.traffic.take())
            if isinstance(spec.model, LocalModel):
                texts = [" ".join(text)[:1000] for text in task.texts(task.test[:CHECKED_ROWS])]
                with suppress(InputError, OSError, ValueError):  # a user's method may need no tokenizer
                    result.metrics["unknown_share"] = self.models.tokenizer(spec.model).unknown_share(texts)
            record = recording.finished(spec, task, fitted, result, started, cuts)
            recording.keep_texts(task, spec.settings, spec.output_dir)
            self._records.write(record)
        except UncompletedJobError:  # submitit's signal handler raises it inside whatever is running
            raise
        except Cancelled:
            mark.unlink(missing_ok=True)
            raise
        except Exception as error:
            record = recording.failed(spec, error, started, self._log)
            if self._log:
                say(record["error"]["traceback"])
            self._records.write(record)
        if record["status"] == "finished":
            self._records.path(spec.id, "failed").unlink(missing_ok=True)
        mark.unlink(missing_ok=True)
        return record["status"] == "finished"

    def _make_room(self, model: Model | None) -> None:
        """A server that this worker has started shares its GPU with the next model."""
        if model and model != self._model:
            self.models.stop_servers()
            if isinstance(model, ServedModel) and model.command:
                self.models.switch_to(model)
            self._model = model
