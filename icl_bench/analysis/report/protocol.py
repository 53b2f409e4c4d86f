"""What a caption says of the runs behind it: their seeds, their rows and their protocol."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from icl_bench.analysis.cells import natural
from icl_bench.analysis.curves import Curve
from icl_bench.analysis.report.blocks import Block, Text
from icl_bench.tracking.runs import NONE, Run

SPLITS = {
    "official": "the dataset's own test rows",
    "pooled": "test rows drawn from all labelled rows",
    "stratified": "test rows drawn from each class",
    "folds": "five-fold cross-validation",
}
SAMPLINGS = {"balanced": "class-balanced labels", "natural": "labels drawn at random"}
SETTINGS = {
    "prompt": "wording {}",
    "scoring": "scoring {}",
    "dev_size": "up to {} dev rows",
    "method.orderings": "{} candidates",
    "method.top": "the best {} kept",
}


def with_protocol(blocks: Sequence[Block], cells: Iterable[Mapping[int, Run]]) -> list[Block]:
    """`cells` has the runs of each mean that the blocks show, by seed."""
    about = protocol_text([*filter(None, cells)])
    return [own if isinstance(own, Text) else replace(own, caption=f"{own.caption} {about}") for own in blocks]


def cells_of(curves: Iterable[Curve]) -> list[dict[int, Run]]:
    return [runs for curve in curves for runs in curve.runs.values()]


def protocol_text(cells: Sequence[Mapping[int, Run]]) -> str:
    if not cells:
        return ""
    settings = [runs[max(runs)].params for runs in cells]

    def values(key: str) -> list[str]:
        return sorted({own.get(key, NONE) for own in settings} - {NONE}, key=lambda value: natural([value]))

    seeds = span(map(len, cells))
    test, train = (
        span(round(run.metrics[rows]) for runs in cells for run in runs.values())
        for rows in ("test_rows", "train_rows")
    )
    same = ", the same under every seed" * all(
        "seeds.split" in own and own.get("split") != "official" for own in settings
    )
    parts = [", or ".join(SPLITS.get(name, name) + same for name in values("split"))]
    parts += [" or ".join(SAMPLINGS.get(name, name) for name in values("sampling"))]
    parts += [form.format(" or ".join(own)) for key, form in SETTINGS.items() if (own := values(key))]
    text = f"From {seeds} seed{'s' * (seeds != '1')}, {test} test rows and a pool of {train} training rows."
    return text + (f" Protocol: {'; '.join(filter(None, parts))}." if any(parts) else "")


def span(numbers: Iterable[int]) -> str:
    """As in `5`, or `5 to 20`."""
    ordered = sorted(numbers)
    return " to ".join(dict.fromkeys(f"{number:,}" for number in (ordered[0], ordered[-1])))
