"""One self-contained page, with its figures and tables as files. The same runs always give the same report."""

import base64
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import tee
from pathlib import Path

import jinja2

from icl_bench.analysis.cells import without_superseded
from icl_bench.analysis.costs import Prices
from icl_bench.analysis.report.blocks import Block, Figure, Table, Text, paged
from icl_bench.analysis.report.break_even.sections import break_even_sections
from icl_bench.analysis.report.drawing import rendering
from icl_bench.analysis.report.formats import csv_table, file_stem, layout, markdown_table
from icl_bench.analysis.report.latex import latex_figure, latex_table
from icl_bench.analysis.report.ordering.baselines import baseline_sections
from icl_bench.analysis.report.ordering.sections import ordering_sections
from icl_bench.analysis.report.run_inventory import inventory_blocks
from icl_bench.analysis.report.variance import variance_sections
from icl_bench.errors import InputError, ServiceError
from icl_bench.files import digest, write_atomically
from icl_bench.terminal import count, say
from icl_bench.tracking.links import link_report
from icl_bench.tracking.runs import Run, warning_lines
from icl_bench.tracking.store import Store
from icl_bench.tracking.sync import log_report
from icl_bench.written import Written, numbered_names

PAGE, CONTENTS = "index.html", ".contents"
WRITING_SECONDS = 30
FORMATS = {"csv": csv_table, "md": markdown_table, "tex": latex_table}


@dataclass(frozen=True)
class Report:
    runs: Sequence[Run]
    metric: str = "f1_macro"
    prices: Prices | None = None
    verdict: Sequence[str] = ()
    review: Sequence[Block] = ()

    def blocks(self) -> list[Block]:
        """Each figure and table has the name of its files, which no other of its kind has."""
        sections = _named(list(self._backward(without_superseded(self.runs))))
        return [block for own in sections.values() for block in own]

    def files(self) -> dict[str, bytes]:
        """By path within the report's folder."""
        given, runs = len(self.runs), without_superseded(self.runs)
        ahead, behind = tee(self._backward(runs))
        with rendering(block for _, own in ahead for block in reversed(own) if isinstance(block, Figure)) as pictures:
            sections = _named(list(behind))
            blocks = [block for own in sections.values() for block in own]
            contents = {
                _stem(block): {ending: write(block).encode() for ending, write in FORMATS.items()}
                for block in blocks
                if isinstance(block, Table)
            }
            for block, own in zip((own for own in blocks[::-1] if isinstance(own, Figure)), pictures, strict=True):
                contents[_stem(block)] = own | {"tex": latex_figure(block).encode()}
        files = {f"{stem}.{ending}": content for stem, own in contents.items() for ending, content in own.items()}
        shown = {title: [_shown(block, contents) for block in own] for title, own in sections.items()}
        failed = sum(run.status == "failed" for run in runs)
        template = jinja2.Template(Path(__file__).with_name("page.html").read_text(), autoescape=True, trim_blocks=True)
        summary = f"{count(len(runs), 'run')}: {len(runs) - failed:,} finished, {failed:,} failed."
        if given > len(runs):
            summary += f" Left out: {count(given - len(runs), 'run')} of code that has been corrected or edited."
        return files | {PAGE: template.render(summary=summary, sections=shown, layout=layout).encode()}

    def _backward(self, runs: Sequence[Run]) -> Iterator[tuple[str, list[Block]]]:
        """The sections from the last to the first, so that figures can be drawn while the slow crossings are found."""
        runs, metric, prices = sorted(runs, key=lambda run: run.id), self.metric, self.prices or Prices()
        makers: list[Callable[[], Mapping[str, Sequence[Block]]]] = [
            lambda: {"Verdict": [Text(self.verdict)], "Warnings": [Text(warning_lines(runs))], "Review": self.review},
            lambda: break_even_sections(runs, metric, prices),
            lambda: variance_sections(runs, metric),
            lambda: baseline_sections(runs, metric),
            lambda: ordering_sections(runs),
            lambda: {"The runs": inventory_blocks(runs, prices)},
        ]
        for make in reversed(makers):
            yield from ((title, kept) for title, own in reversed([*make().items()]) if (kept := paged(own)))


def publish_report(
    runs: Sequence[Run],
    output_dir: Path,
    metric: str = "f1_macro",
    verdict: Sequence[str] = (),
    out: Path | None = None,
    review: Sequence[Block] = (),
    prices: Prices | None = None,
    name: str = "report",
    whole: bool = False,
) -> Path:
    """Replace the report in `out`, by default `<output_dir>/<name>`, log it to MLflow, and return the page's path.

    No file that someone made or edited is replaced: `out` is then refused, and `name` gets a number. MLflow's
    tables link to a `whole` report, which is of all the store's runs.
    """
    store, written = Store(output_dir), Written(output_dir)
    files = Report(runs, metric, prices, verdict, review).files()
    if out and (edited := _edited(out, files, written)):
        raise InputError(f"{out} holds files that the report would replace, as {edited[0].name}. Name another folder.")
    folders = (store.output_dir / own for own in numbered_names(name))
    folder = out or next(own for own in folders if not _edited(own, files, written))
    for stale in set(_listed(folder)) - files.keys():
        (folder / stale).unlink(missing_ok=True)
    for path, content in (contents := {CONTENTS: "\n".join(files).encode()} | files).items():
        write_atomically(folder / path, content)
    written.add(*(folder / path for path in contents))
    try:
        quotes_rows = review and not store.takes_texts
        log_files(store, runs, Report(runs, metric, prices, verdict).files() if quotes_rows else files, whole)
    except ServiceError as error:
        say(f"Warning: the report is written, but not logged. {error}")
    return folder / PAGE


def log_files(store: Store, runs: Sequence[Run], files: dict[str, bytes], whole: bool) -> None:
    """Those of a report of `runs`, to MLflow."""
    counts = {"runs": float(len(runs)), "failed": float(sum(run.status == "failed" for run in runs))}
    logged = log_report(store, files, digest(files[PAGE].decode()), counts)
    if whole:
        curves = {}
        for dataset in {run.params["dataset"] for run in runs}:
            stem = re.escape(file_stem(f"curves-{dataset}"))  # more follows if it ran on several sets of test rows
            if found := sorted(filter(re.compile(rf"figures/{stem}(-.*)?\.png").fullmatch, files), key=len):
                curves[dataset] = found[0]
        link_report(store, runs, logged, PAGE, curves)


def _listed(folder: Path) -> list[str]:
    """The files of the report that is there."""
    return (folder / CONTENTS).read_text().split() if (folder / CONTENTS).exists() else []


def _edited(folder: Path, names: Iterable[str], written: Written) -> list[Path]:
    """Those files that a new report would replace or remove, and that are not as a report left them.

    Of a report that this output folder has no note of, only the times can tell.
    """
    listed = [folder / name for name in _listed(folder)]
    foreign = written.foreign(*sorted({*listed, *(folder / name for name in names)}))
    if not written.foreign(folder / CONTENTS):
        return foreign
    begun = (folder / CONTENTS).stat().st_mtime
    return [path for path in foreign if path not in listed or abs(path.stat().st_mtime - begun) > WRITING_SECONDS]


def _named(backward: Sequence[tuple[str, list[Block]]]) -> dict[str, list[Block]]:
    taken: set[tuple[str, str]] = set()
    return {title: [_renamed(block, taken) for block in own] for title, own in reversed(backward)}


def _renamed(block: Block, taken: set[tuple[str, str]]) -> Block:
    if isinstance(block, Text):
        return block
    if (block.kind, stem := file_stem(block.name)) in taken:
        stem = f"{stem[:93]}-{digest(block.name)[:6]}"
    taken.add((block.kind, stem))
    return replace(block, name=stem)


def _stem(block: Table | Figure) -> str:
    return f"{block.kind}s/{block.name}"


def _shown(block: Block, contents: Mapping[str, Mapping[str, bytes]]) -> tuple[Block, dict[str, str], str]:
    """With its links and its inline image."""
    if isinstance(block, Text):
        return block, {}, ""
    own = contents[stem := _stem(block)]
    return block, {ending: f"{stem}.{ending}" for ending in own}, base64.b64encode(own.get("png", b"")).decode()
