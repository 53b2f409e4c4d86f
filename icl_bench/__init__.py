"""Which in-context examples in which order, and how many labels until a tuned model beats prompting."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from icl_bench.analysis.costs import Prices
    from icl_bench.api import advise, delete, load, merge, plan, predictions, report, results, run
    from icl_bench.comparisons import break_even, compare
    from icl_bench.engine.scoring.scorer import load_scorer
    from icl_bench.report_parts import figures, tables

__version__ = "0.3.0"
__all__ = [
    "Prices",
    "advise",
    "break_even",
    "compare",
    "delete",
    "figures",
    "load",
    "load_scorer",
    "merge",
    "plan",
    "predictions",
    "report",
    "results",
    "run",
    "tables",
]

_HOMES = {
    "Prices": "icl_bench.analysis.costs",
    "break_even": "icl_bench.comparisons",
    "compare": "icl_bench.comparisons",
    "figures": "icl_bench.report_parts",
    "load_scorer": "icl_bench.engine.scoring.scorer",
    "tables": "icl_bench.report_parts",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that the command line starts without torch."""
    if name not in __all__:
        raise AttributeError(f"module 'icl_bench' has no attribute {name!r}")
    return getattr(import_module(_HOMES.get(name, "icl_bench.api")), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
