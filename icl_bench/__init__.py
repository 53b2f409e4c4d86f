"""Which in-context examples in which order, and how many labels until a tuned model beats prompting."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from icl_bench.analysis.costs import Prices as Prices
    from icl_bench.api import advise as advise
    from icl_bench.api import delete as delete
    from icl_bench.api import load as load
    from icl_bench.api import merge as merge
    from icl_bench.api import plan as plan
    from icl_bench.api import predictions as predictions
    from icl_bench.api import report as report
    from icl_bench.api import results as results
    from icl_bench.api import run as run
    from icl_bench.comparisons import break_even as break_even
    from icl_bench.comparisons import compare as compare
    from icl_bench.engine.scoring.scorer import load_scorer as load_scorer
    from icl_bench.report_parts import figures as figures
    from icl_bench.report_parts import tables as tables

__version__ = "0.3.0"
_NAMES = {
    "analysis.costs": ["Prices"],
    "api": ["advise", "delete", "load", "merge", "plan", "predictions", "report", "results", "run"],
    "comparisons": ["break_even", "compare"],
    "engine.scoring.scorer": ["load_scorer"],
    "report_parts": ["figures", "tables"],
}
_HOMES = {name: f"icl_bench.{module}" for module, names in _NAMES.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    """Import on first use, so that the command line starts without torch."""
    if name not in __all__:
        raise AttributeError(f"module 'icl_bench' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
