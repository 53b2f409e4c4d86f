"""The MLflow store of an output folder: SQLite inside it, or whatever MLFLOW_TRACKING_URI names."""

import logging
import os
import re
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock

from icl_bench.errors import BenchError, ServiceError
from icl_bench.redact import redact
from icl_bench.tracking.record_types import Record
from icl_bench.tracking.runs import TAG, Run
from icl_bench.tracking.schema import has_other_schema, revision, sqlite_uri, upgrade
from icl_bench.tracking.sqlite_experiments import follow_move, insert_experiment, stored_experiments, tag_experiment
from icl_bench.tracking.sqlite_runs import ended_runs

PREFIX, REPORTS = "icl-bench/", "reports"
PAGE = 5000
ENDED = ("FINISHED", "FAILED")
RUNS_VIEW = {"mlflow.experimentKind": "custom_model_development"}
"""Has the UI open an experiment on its runs, and not on traces."""
WRITABLE = {"f4a9b2c7d1e6", "a8f7c2d654e9"}
"""The revisions of the tables, in MLflow 3.18 and 3.19, on which our SQL has been compared with MLflow's client."""
DEFAULTS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",  # its default spends minutes on a server that is down
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "60",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
}


def import_mlflow() -> Any:
    for name, value in DEFAULTS.items():
        os.environ.setdefault(name, value)
    import mlflow

    for name in ("mlflow", "alembic"):
        logging.getLogger(name).setLevel(logging.WARNING)
    return mlflow


def experiment_name(record: Record) -> str:
    return f"{record['about']['study']}/{record['names']['dataset']}"


class Store:
    """Every use goes inside `with store.opened():`."""

    def __init__(self, output_dir: Path) -> None:
        self.output_dir = output_dir.expanduser().absolute()
        self._named = os.environ.get("MLFLOW_TRACKING_URI")
        self._file, self.artifacts = self.output_dir / "mlflow.db", self.output_dir / "artifacts"
        self.uri = self._named or sqlite_uri(self._file)
        self.database = None if self._named else self._file  # the default store's file
        self.is_server = self.uri.startswith(("http://", "https://", "databricks"))
        # With SQLite, artifacts stay in the output folder. Any other store may take them anywhere.
        self.takes_texts = self.uri.startswith("sqlite:") or os.environ.get("ICL_BENCH_UPLOAD_TEXTS") in ("1", "true")

    def exists(self) -> bool:
        return bool(self._named) or self._file.exists()

    def writable(self) -> Path | None:
        """The default store's file, if it can be written with SQL. The client writes any other."""
        return self.database if self.database and self.exists() and revision(self.database) in WRITABLE else None

    @contextmanager
    def opened(self, patience: float = 1800) -> Iterator[None]:
        """Admit one process of this output folder at a time, and give any failure as a ServiceError."""
        self.output_dir.mkdir(parents=True, exist_ok=True)
        try:
            with FileLock(self.output_dir / ".mlflow.lock", timeout=patience):
                yield
        except BenchError:
            raise
        except Exception as error:  # MLflow, SQLAlchemy, requests and artifact stores share no base class
            cause = (str(error).strip().splitlines() or [type(error).__name__])[0][:400]
            if "403" in cause:
                cause += " If the server refuses this host name, add it, with its port, to its --allowed-hosts."
            elif not self._named and re.search("not a database|malformed|no such table", str(error)):
                cause = f"{self._file} is damaged. Delete it: the records rebuild it."
            elif self._named and "MLFLOW_ALLOW_FILE_STORE" in str(error):
                cause = (
                    "MLflow no longer keeps a store in a plain folder. Unset MLFLOW_TRACKING_URI, which gives the "
                    "output folder a store of its own, or set it to a server or to sqlite:///FILE."
                )
            raise ServiceError(redact(f"MLflow at {self.uri} failed: {cause}")) from None

    @cached_property
    def client(self) -> Any:
        mlflow = import_mlflow()
        if not self.exists():
            # A kill in the middle of MLflow's migrations would leave a file that no release can open.
            from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

            draft = self._file.with_name(f".{uuid.uuid4().hex}.db")
            SqlAlchemyStore(sqlite_uri(draft), self.artifacts.as_uri()).engine.dispose()
            draft.replace(self._file)
        elif has_other_schema(self.uri):
            if self._named:  # other programs may depend on a store that is not ours
                raise ServiceError(
                    f"Another release of MLflow made the tables at {redact(self.uri)}. If that was an older one, back "
                    'the database up, and run `mlflow db upgrade "$MLFLOW_TRACKING_URI"`. If newer, run `pip install '
                    "--upgrade mlflow`."
                )
            upgrade(self._file)
        if not self._named:
            follow_move(self._file, self.artifacts, PREFIX)
        return mlflow.MlflowClient(self.uri)

    def experiments(self) -> list[Any]:
        """Ours, deleted ones too."""
        found = _pages(self.client.search_experiments, view_type=import_mlflow().entities.ViewType.ALL)
        return [experiment for experiment in found if experiment.name.startswith(PREFIX)]

    def listed_experiments(self) -> Sequence[Any]:
        """`experiments`, with no more than a StoredExperiment has. For the default store, MLflow is not imported."""
        if not (self.database and self.exists()):
            return self.experiments()
        follow_move(self._file, self.artifacts, PREFIX)
        return stored_experiments(self._file, PREFIX)

    def experiment(self, name: str) -> Any:
        """Made if need be. A deleted one keeps its name, so its successor gets a number."""
        for number in count(1):
            title = PREFIX + name[:200] + (f" ({number})" if number > 1 else "")
            if (found := self._titled(title) or self._created(title)).lifecycle_stage == "active":
                return found

    def _titled(self, title: str) -> Any:
        if self.writable():
            return next((own for own in self.listed_experiments() if own.name == title), None)
        return self.client.get_experiment_by_name(title)

    def _created(self, title: str) -> Any:
        if database := self.writable():
            insert_experiment(database, self.artifacts, title, RUNS_VIEW)
        else:
            try:
                self.client.create_experiment(title, None if self.is_server else self.artifacts.as_uri(), RUNS_VIEW)
            except import_mlflow().exceptions.MlflowException:
                if self._titled(title) is None:  # or another machine made it just now
                    raise
        return self._titled(title)

    def tag(self, experiment: Any, tags: Mapping[str, str]) -> None:
        if database := self.writable():
            tag_experiment(database, experiment.experiment_id, tags)
        else:
            for key, value in tags.items():
                self.client.set_experiment_tag(experiment.experiment_id, key, value)

    def search(self, experiments: Sequence[Any], run_id: str | None = None, deleted: bool = False) -> Iterator[Any]:
        """MLflow's runs that stand for ours: all, or those with one id."""
        ids = [experiment.experiment_id for experiment in experiments if experiment.lifecycle_stage == "active"]
        view = import_mlflow().entities.ViewType
        options = {"run_view_type": view.ALL if deleted else view.ACTIVE_ONLY, "max_results": PAGE}
        if run_id:
            options["filter_string"] = f"tags.`{TAG}run_id` = '{run_id}'"
        if ids:
            found = _pages(self.client.search_runs, experiment_ids=ids, **options)
            yield from (run for run in found if TAG + "run_id" in run.data.tags)

    def runs(self) -> list[Run]:
        """Each run once, by id, without the failures that a later run of the same command made good."""
        experiments = [own for own in self.listed_experiments() if own.lifecycle_stage == "active"]
        if self.database:
            found = ended_runs(self.database, (experiment.experiment_id for experiment in experiments))
        else:
            held = ((run.info, run.data) for run in self.search(experiments) if run.info.status in ENDED)
            found = {
                info.run_id: Run.from_stored(info.status, info.end_time, data.params, data.metrics, data.tags)
                for info, data in held
            }
        for own, run in found.items():
            if "validation_loss" in run.metrics and "validation_accuracy" not in run.metrics:
                # 0.1.0 logged it only as a curve, whose lowest point is that of the epoch that was kept.
                history = self.client.get_metric_history(own, "validation_loss")
                run.metrics["validation_loss"] = min(point.value for point in history)
        finished = sorted((run for run in found.values() if run.status == "finished"), key=lambda run: run.ended)
        succeeded = {tuple(run.arguments): run.ended for run in finished if run.arguments}
        kept = (
            run
            for run in found.values()
            if run.status == "finished" or run.ended > succeeded.get(tuple(run.arguments), -1)
        )
        return list({run.id: run for run in sorted(kept, key=lambda run: (run.id, run.status))}.values())


def _pages(search: Any, **options: Any) -> Iterator[Any]:
    yield from (page := search(**options))
    while page.token:
        yield from (page := search(**options, page_token=page.token))
