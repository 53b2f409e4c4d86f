"""One self-contained page: the decision, its chart, the model's mistakes, and what to do next."""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import jinja2
import numpy as np

from icl_bench.advice.decision.rare_classes import RareClasses
from icl_bench.advice.decision.verdict import Decision, Kind
from icl_bench.advice.report.chart import Bar
from icl_bench.advice.report.mistakes import confusions
from icl_bench.advice.shipping import Winner
from icl_bench.files import write_atomically
from icl_bench.written import Written, numbered_names

TEMPLATES = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True)
OPEN_CLASSES = 10
"""The weakest, which are shown without a click."""
HEADLINES = {
    Kind.SMALL_TEST: "Too close to tell",
    Kind.GUESSING: "Nothing clearly beats guessing",
    Kind.PROMPT: "You need no more labels: prompting does the job",
    Kind.SCARCE_CLASS: "Label more examples of what is rare",
    Kind.MORE_LABELS: "Label more rows",
    Kind.MORE_TIME: "You have the labels: give it more time",
    Kind.CLOSE: "Too close to tell",
    Kind.ENOUGH_LABELS: "Use the labels you have",
}


class Step(NamedTuple):
    title: str
    text: str
    code: str = ""  # a command or a path


@dataclass(frozen=True)
class Page:
    file: str  # the name of the user's
    decision: Decision
    bars: Sequence[Bar]
    winner: Winner
    rare: RareClasses
    folder: Path  # of the saved model
    findings: Sequence[str] = ()  # that stand beside the decision
    to_label: Path | None = None

    @property
    def sentence(self) -> str:
        """The decision's, without what the headline has said, and without the name of a method that was trained."""
        kind, sentence, _ = self.decision
        if kind is not Kind.PROMPT:
            sentence = re.sub(f"{re.escape(self.winner.title)}(?=\\.| scores)", "the saved model", sentence)
        sentence = sentence.removeprefix(f"{HEADLINES[kind]}: ")
        return sentence[0].upper() + sentence[1:]

    def write(self, full_report: Path, output_dir: Path) -> Path:
        """Beside `full_report`, and never over a page that someone edited."""
        written, paths = Written(output_dir), (full_report.with_name(f"{own}.html") for own in numbered_names("advice"))
        write_atomically(path := next(own for own in paths if not written.foreign(own)), self.html(full_report.name))
        written.add(path)
        return path

    def html(self, full_report: str) -> str:
        results, promise = self.winner.by_class, self.winner.promise
        hits, true, said = results.counts
        weakest = [at for at in np.argsort(2 * hits / (true + said).clip(1), kind="stable").tolist() if true[at]]
        sought = results.names.index(promise.name) if promise else next(iter(self.rare.scarce), None)
        classes = [(results.names[at], hits[at], true[at], said[at]) for at in weakest]
        return TEMPLATES.get_template("page.html").render(
            page=self,
            results=results,
            promise=promise,
            caveats=self.winner.caveats,
            headline=HEADLINES[self.decision.kind],
            sentence=self.sentence,
            commonest=(results.names[true.argmax()], true.max()),
            confusions=confusions(results, self.winner.task.corpus, sought),
            classes=classes[:OPEN_CLASSES],
            further_classes=classes[OPEN_CLASSES:],
            steps=list(self._steps()),
            full_report=full_report,
            percent=lambda share: f"{100 * min(1, max(0, share)):.1f}%",
        )

    def _steps(self) -> Iterator[Step]:
        kind, promise, again = self.decision.kind, self.winner.promise, "Then run the same advise command again."
        if kind is Kind.GUESSING:
            text = "Read some of the examples above. Could a colleague tell the label from the text alone?"
            yield Step("Check your labels.", f"{text} If not, the texts may lack a column, or the rows be out of step.")
        if kind is Kind.MORE_TIME:
            yield Step("Give it more time.", "Run the same advise command with a larger --minutes.")
        if self.decision.more_labels or (promise and promise.threshold is None):
            if self.to_label:
                text = f"Open this file, fill in its empty column, and save it. {again}"
                yield Step("Label the next rows.", text, str(self.to_label))
            else:
                text = "Add rows that have no label to your file, and advise picks those that are most worth labelling."
                yield Step("Label more rows.", f"{text} Or label some that you draw at random. {again}")
        elif kind in (Kind.CLOSE, Kind.SMALL_TEST):
            yield Step("Test on more rows, if the choice matters.", f"Label some that you draw at random. {again}")
        if not self.winner.by_class.right.all() and kind is not Kind.GUESSING:
            text = "Where the model is right and your label is not, correct it in your file."
            text += " Merge classes that you can't tell apart yourself." * (len(self.winner.by_class.names) > 2)
            yield Step("Read the examples above.", text)
        command = f"icl-bench predict {shlex.quote(str(self.folder))} FILE"
        text = "This writes a copy of FILE, with the model's label for each row and how sure it is."
        if promise:
            text += " Sort the copy by its column rank, and read the rows whose to_read is true."
        yield Step(f"Let the model label new rows{', but check them' * bool(self.winner.caveats)}.", text, command)
