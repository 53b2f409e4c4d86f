"""Which in-context examples in which order, and how many labels until a tuned model beats prompting."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from icl_bench.analysis.crossing import break_even
    from icl_bench.engine.scorer import load_scorer

__version__ = "0.1.0"
__all__ = ["break_even", "load_scorer"]

_HOMES = {"break_even": "icl_bench.analysis.crossing", "load_scorer": "icl_bench.engine.scorer"}


def __getattr__(name: str) -> Any:
    """Import on first use, so that the command line starts without torch."""
    if name not in _HOMES:
        raise AttributeError(f"module 'icl_bench' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
