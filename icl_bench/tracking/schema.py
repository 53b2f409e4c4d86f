"""The tables of a store, which MLflow changes between releases."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from urllib.parse import quote, unquote

from icl_bench.errors import ServiceError
from icl_bench.terminal import say


def sqlite_uri(path: Path) -> str:
    return f"sqlite:///{quote(str(path))}"


@contextmanager
def connected(database: Path) -> Iterator[sqlite3.Connection]:
    """It commits at the end, unless something was raised."""
    with closing(sqlite3.connect(database, timeout=60)) as connection, connection:
        yield connection


def revision(database: Path) -> str:
    with connected(database) as connection:
        return connection.execute("SELECT version_num FROM alembic_version").fetchone()[0]


def has_other_schema(uri: str) -> bool:
    """To be asked before MLflow opens a store: it migrates one that lacks a table in place, and with no backup."""
    import sqlalchemy
    from mlflow.store.db import db_types, utils

    if re.split("[+:]", uri)[0] not in db_types.DATABASE_ENGINES:
        return False
    if uri.startswith("sqlite") and not Path(unquote(sqlalchemy.make_url(uri).database or "")).is_file():
        return False
    found = utils._get_schema_version(sqlalchemy.create_engine(uri, poolclass=sqlalchemy.NullPool))
    return found not in (None, _latest_revision())


@cache
def _latest_revision() -> str:
    """MLflow loads all its migrations each time that it is asked."""
    from mlflow.store.db import utils

    return utils._get_latest_schema_revision()


def upgrade(database: Path) -> None:
    """Migrate a copy, as MLflow's migrations can't be undone half-way. The store as it was stays beside it."""
    import mlflow.db
    from alembic.util import CommandError

    backup = database.with_name(f"{database.name}.before-{mlflow.__version__}")
    draft = database.with_name(f".{database.name}.upgrading")
    try:
        _copy(database, draft)
        mlflow.db.upgrade.callback(sqlite_uri(draft))
        _copy(database, backup)
        _copy(draft, database)
    except CommandError as error:  # it does not know the store's revision
        raise ServiceError(
            f"{database} was written by a newer MLflow than {mlflow.__version__}. Run `pip install --upgrade mlflow`, "
            "or move the file away: the records rebuild it."
        ) from error
    finally:
        draft.unlink(missing_ok=True)
    say(f"Upgraded {database} for MLflow {mlflow.__version__}. The store as it was is in {backup.name}.")


def _copy(source: Path, target: Path) -> None:
    """In one transaction, so that a kill changes nothing, and MLflow's UI can stay open on either file."""
    target.touch(source.stat().st_mode)
    with connected(source) as old, connected(target) as new:
        old.backup(new)
