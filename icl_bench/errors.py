"""The errors that reach a user as one message, without a traceback."""

from typing import Any

from icl_bench.redact import redact


class BenchError(Exception):
    """A failure whose message says what was found and what to do."""


class InputError(BenchError, ValueError):
    """A config, a file or an argument can't be used as it is."""


class Incompatible(InputError):
    """Settings that are each valid can't work together. A crossed grid skips such cells."""


class ContextOverflow(InputError):
    """A prompt is longer than the model's context."""


class NonFinite(BenchError, ArithmeticError):
    """A model gave NaN or infinity."""


class ServiceError(BenchError):
    """An endpoint, a tracking server or SLURM refused or did not answer."""


class Cancelled(BenchError):
    """`icl-bench cancel` stopped a sweep. Its finished runs are kept."""


class SweepFailed(BenchError):
    """Some runs failed, or some cells had bad input. `runs` is the table of the sweep's runs, finished or failed."""

    def __init__(self, message: str, runs: Any = None) -> None:
        super().__init__(message)
        self.runs = runs


def cause_of(error: BaseException) -> str:
    """For a record or a log, with no secret in it."""
    return redact(str(error) if isinstance(error, BenchError) else f"{type(error).__name__}: {error}").strip()


def require_at_least(config: object, prefix: str, **least: float) -> None:
    """Check the numbers among the named attributes of `config`, whose keys begin with `prefix`."""
    for key, bound in least.items():
        if isinstance(value := getattr(config, key), int | float) and not value >= bound:
            raise InputError(f"{prefix}{key} must be at least {bound}, not {value}.")
