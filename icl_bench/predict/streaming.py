"""A classifier applied to a file of any length: a block at a time, in this process or in shards through a launcher."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from icl_bench import __version__
from icl_bench.classifiers.classifier import Classifier
from icl_bench.classifiers.fast.choices import FAST, Choice, Outcome, read_kept
from icl_bench.classifiers.fast.teacher import Teacher
from icl_bench.classifiers.folders import ENCODER
from icl_bench.classifiers.loading import load
from icl_bench.classifiers.review import check_target
from icl_bench.data.answers import answered
from icl_bench.data.cleaning import SAMPLED, Cleaning
from icl_bench.data.corpus import Text
from icl_bench.data.formats.base import ReadOptions, as_text
from icl_bench.data.tables import Table
from icl_bench.engine.cuts import counting_cuts
from icl_bench.engine.scoring.cache import without_keeping_scores
from icl_bench.errors import BenchError, InputError
from icl_bench.files import digest, file_hash
from icl_bench.interruption import checkpoint
from icl_bench.predict.blocks import Blocks
from icl_bench.predict.fast_path import student_tolerance, with_student
from icl_bench.sweep.calls import Call, launch_calls
from icl_bench.sweep.planning.plugin_code import plugin_digest
from icl_bench.sweep.planning.spec import RunSpec, code_digest
from icl_bench.terminal import console, count, progress, say
from icl_bench.tracking.records import plain

WITHOUT_MODEL, WITH_ENCODER, WITH_ANY_MODEL = 16_384, 4096, 512
"""Texts in a block. An encoder's batches have less padding in a large one, and a prompted model is slow."""
ENCODER_RESOURCES = {"gpus_per_node": 1, "cpus_per_task": 1, "mem_gb": 8}
LONG_BOILERPLATE = 200
"""Characters. No label can show whether a shorter passage that most new texts share is their content, so it stays."""
LOOK_SECONDS, REPORT_SECONDS = 1, 30
ANSWER_OPTIONS = ("--answer", "--answer-confidence")
FEWEST_TEXTS = 10_000
"""With fewer, `auto` stays in float32: the preparation would take most of the time that it saves."""


@dataclass(frozen=True)
class Options:
    precision: str = "auto"
    clean: bool | None = None  # whether to remove the file's own boilerplate, besides what the model removes
    shards: int | None = None
    overrides: Sequence[str] = ()  # which choose and set up a launcher
    target_accuracy: float | None = None
    apostrophes: bool = True
    overwrite: bool = False  # also an output that someone made or edited
    answer: str | None = None  # the columns of stored answers, where they have other names than the model's
    answer_confidence: str | None = None
    review: bool = True  # whether to mark the texts that are unlike those that the model learnt from
    sample: Path | None = None  # labelled rows of the file, on which the promise of `target_accuracy` rests
    draw: int | None = None  # how many rows to write for such a sample
    student: bool = True  # whether a fast student may answer some of the rows
    tolerance: float | None = None  # the percentage of the labels that it may change
    find: str | None = None  # a class whose rows to rank and mark, and the share of them to find
    recall: float | None = None
    probabilities: bool = False  # whether to write each class's

    @property
    def keeps_probabilities(self) -> bool:
        return self.probabilities or self.find is not None

    @property
    def allows_student(self) -> bool:
        """Not where a promise rests on the model's own confidences, or the user has chosen how it computes."""
        return (
            self.student and self.precision == "auto" and self.target_accuracy is None and not self.keeps_probabilities
        )

    @property
    def answer_columns(self) -> tuple[str | None, str | None]:
        return self.answer, self.answer_confidence

    def check(self, classifier: Classifier) -> None:
        if self.precision in ("int8", "bfloat16") and classifier.about["library"] != ENCODER:
            raise InputError(
                f"--precision {self.precision} needs an encoder that advise saved, and this is "
                f"{classifier.about['method']}. Leave the option out."
            )
        for option, name, known in zip(ANSWER_OPTIONS, self.answer_columns, (0, 1), strict=True):
            if name and len(classifier.answer_columns) <= known:
                raise InputError(f"This model was not trained with {option}, so it would not read {name!r}.")
        if self.target_accuracy is not None:
            check_target(self.target_accuracy, classifier.held_out, "--target-accuracy")
            if not self.review:
                raise InputError("--target-accuracy marks rows for review. Leave out that, or --no-review.")
        elif self.sample:
            raise InputError("--sample serves to promise an accuracy. Name that with --target-accuracy.")
        if self.find is not None and not self.review:
            raise InputError("A recall is promised only for rows that prove familiar. Leave out --no-review.")
        if self.draw and not classifier.held_out:
            raise InputError("--draw is for a model that was tested on labelled rows. Give the file to advise.")
        if self.shards and not self.overrides:
            raise InputError("--shards takes a number from 1, with hydra/launcher=local or hydra/launcher=slurm.")


@dataclass(frozen=True)
class BlockWork:
    """All that another process needs to answer some of the blocks."""

    source: Path | str  # a folder, or a run's id
    output_dir: Path
    blocks: Blocks
    precision: str
    review: bool
    student: float | None  # the share of the labels that one may change, if one is tried
    probabilities: bool = False

    @property
    def prepared(self) -> bool:
        """Whether the checks that all blocks share have been made."""
        if self.student:
            return bool(read_kept(Outcome, self.blocks.folder))
        return self.precision == "float32" or bool(read_kept(Choice, self.blocks.folder))

    def answer(
        self, numbers: Sequence[int], classifier: Classifier | None = None, report: Callable[[], None] = checkpoint
    ) -> None:
        """Those that have no answers yet, as SLURM may start a shard again."""
        classifier, blocks = classifier or load(self.source, self.output_dir), self.blocks
        many = len(blocks.sizes) > 1
        keeping = without_keeping_scores if many else nullcontext
        if many and "run" in classifier.about:
            with counting_cuts():  # what a method computes for any text, as its examples' embeddings, is cached now
                classifier.apply([tuple(classifier.columns)])
        if self.student:
            with keeping():
                apply = with_student(classifier, self.precision, blocks, self.student, self.review)
        else:
            sample = partial(blocks.texts, "sample")
            apply = Teacher.of(classifier, self.precision, blocks.folder, sample, self.review).quick
        for block in sorted(set(numbers).intersection(blocks.pending())):
            texts = blocks.texts(block)
            with counting_cuts() as cuts, keeping():
                found, nearness = classifier.with_nearness(apply, texts) if self.review else (apply(texts), None)
            if self.probabilities:
                if found.probs is None:
                    raise InputError("This model gives no probabilities. Leave out --probabilities.")
                blocks.keep_probabilities(block, found.probs)
            blocks.keep(block, found, cuts.among(texts), nearness)
            report()


@contextmanager
def blocks_of(
    classifier: Classifier, table: Table, reading: ReadOptions, options: Options, output_dir: Path
) -> Iterator[Blocks]:
    """The table's texts, in a folder named for all that can change an answer, which no other command has meanwhile."""
    source = [file_hash(table.path), table.path.suffix.lower(), asdict(reading), table.places, list(table.keys.items())]
    chosen = [options.precision, options.clean, options.review, options.allows_student, options.keeps_probabilities]
    key = digest([_identity(classifier, output_dir), source, *chosen, options.tolerance])
    (folder := output_dir / "cache" / f"predict-{key}").mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / "lock").acquire(timeout=0)
    except Timeout:
        raise InputError(f"Another predict is at work on {table.path.name} with this model. Wait for it.") from None
    with lock:
        yield Blocks.kept(folder) or Blocks(folder).fill(_texts(classifier, table, options), _block_size(classifier))


def answer_all(classifier: Classifier, blocks: Blocks, options: Options, output_dir: Path, launcher: Any) -> None:
    """Those blocks that have no answers yet."""
    if done := blocks.answered():
        say(f"{done:,} of {count(blocks.total, 'text')} have their answers from an earlier command.")
    for account in blocks.accounts():
        say(account)
    exact = options.precision == "auto" and (blocks.total < FEWEST_TEXTS or options.keeps_probabilities)
    precision = "float32" if exact or classifier.about["library"] != ENCODER else options.precision
    source = classifier.folder or classifier.about["run"]["id"]
    student = student_tolerance(classifier, blocks, options.tolerance) if options.allows_student else None
    work = BlockWork(source, output_dir, blocks, precision, options.review, student, options.keeps_probabilities)
    with progress("Predicting", blocks.total) as advance:
        pending, report = blocks.pending(), _Report(blocks, advance)
        if pending and hasattr(launcher, "call"):
            _launch(work, classifier, pending, options.shards or 1, launcher, report)
        elif pending:
            work.answer(pending, classifier, report)
    blocks.tidy()


def _launch(
    work: BlockWork, classifier: Classifier, pending: list[int], shards: int, launcher: Any, report: Callable[[], None]
) -> None:
    resources, model = ENCODER_RESOURCES if classifier.about["library"] == ENCODER else {}, ""
    if "run" in classifier.about:
        spec = RunSpec.of(classifier.about["run"], work.output_dir)
        resources, model = spec.resources, spec.names["model"]

    def run(shares: list[list[int]]) -> None:
        calls = [Call(partial(work.answer, share), resources, model) for share in shares]
        results = launch_calls(launcher, calls, work.output_dir, work.blocks.folder.name, report)
        if failures := [result for result in results if isinstance(result, BenchError)]:
            raise BenchError(
                f"{len(failures)} of {count(len(calls), 'shard')} failed. Finished blocks are kept, and repeating the "
                f"command goes on from them. The first failure: {failures[0]}"
            )

    if not work.prepared:
        run([[]])  # one task makes the checks for all, so that no model loads here
        for account in work.blocks.accounts():
            say(account)
    run([pending[shard::shards] for shard in range(min(shards, len(pending)))])


class _Report:
    """Called now and then, it moves a terminal's bar, or adds a line to a log."""

    def __init__(self, blocks: Blocks, advance: Callable[[int], None]) -> None:
        self._blocks, self._advance, self._done = blocks, advance, blocks.answered()
        self._looked = self._told = time.monotonic()
        self._first: tuple[float, int] | None = None  # the pace is measured from the first block, after the loading
        advance(self._done)

    def __call__(self) -> None:
        if (now := time.monotonic()) - self._looked < LOOK_SECONDS:
            return
        before, self._looked, self._done = self._done, now, self._blocks.answered()
        self._advance(self._done - before)
        if self._done > before:
            self._first = self._first or (now, self._done)
        if not console.is_terminal and now - self._told >= REPORT_SECONDS:
            line, self._told = f"Predicted {self._done:,} of {count(self._blocks.total, 'text')}.", now
            if self._first and self._first[1] < self._done < self._blocks.total:
                pace = (now - self._first[0]) / (self._done - self._first[1])
                line += f" About {pace * (self._blocks.total - self._done) / 60:,.1f} minutes are left."
            say(line)


def _texts(classifier: Classifier, table: Table, options: Options) -> Iterator[Text]:
    """Of each row, as the model will read it. The table's further columns are those of a stored answer."""
    width = len(classifier.columns)

    def read() -> Iterator[Text]:
        texts = (answered(map(as_text, row[:width]), row[width:], table.path, line) for line, row in table.picked())
        return map(classifier.as_trained, texts)

    cleaning = Cleaning.of(read(), width) if options.clean else None
    if options.clean is None and classifier.cleans_unasked:
        found = Cleaning.of(islice(read(), SAMPLED), width, None)
        cleaning = found if found and sum(map(len, found.boilerplate)) >= LONG_BOILERPLATE else None
    if not cleaning:
        return read()
    say(cleaning.account())
    return map(cleaning, read())


def _block_size(classifier: Classifier) -> int:
    if classifier.about["library"] == ENCODER:
        return WITH_ENCODER
    return WITH_ANY_MODEL if classifier.about.get("base_model") else WITHOUT_MODEL


def _identity(classifier: Classifier, output_dir: Path) -> list[Any]:
    """The model's files, and the code that applies them."""
    package, plugin = Path(__file__).parents[1], None
    files = sorted([*package.glob("predict/*.py"), *package.glob("classifiers/**/*.py")])
    if "run" in classifier.about:
        spec = RunSpec.of(classifier.about["run"], output_dir)
        plugin = plugin_digest(spec.method)
        files += [] if classifier.folder else [spec.weights.with_stem(classifier.about["run"]["id"])]
    if classifier.folder:  # sentence-transformers numbers the folders of its layers
        files += sorted([*classifier.folder.glob("*"), *classifier.folder.glob("[0-9]*_*/*")])
        files += sorted(classifier.folder.glob(f"{FAST}/*"))
    hashes = [file_hash(path) for path in files if path.suffix != ".md" and path.is_file()]
    return [__version__, code_digest(), plugin, hashes, plain(classifier.about)]
