"""`advise` on a file with too few labels: a first batch to label, and guesses from the classes' names until then."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import compress
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

from icl_bench.advice.clock import Clock, OutOfTime
from icl_bench.advice.contenders.sweep_design import (
    ENGLISH,
    MULTILINGUAL,
    PROMPTED,
    Choices,
    first_wording,
    reads_as_english,
    why_no_prompt,
)
from icl_bench.advice.contenders.trials import LOADING
from icl_bench.advice.labelling.label_sheets import Sheets
from icl_bench.advice.labelling.next_rows import embedded, varied
from icl_bench.advice.labelling.rounds import SUGGESTED, Labelling
from icl_bench.advice.result import Advice
from icl_bench.advice.shipping import Winner, ship
from icl_bench.classifiers.loading import SavedFolder
from icl_bench.data.corpus import Corpus, Text
from icl_bench.data.descriptions import Description
from icl_bench.data.file_dataset import FileDataset
from icl_bench.data.label_lists import as_cell, split_cell
from icl_bench.data.labels import MAX_CLASSES
from icl_bench.data.sampling import Split
from icl_bench.data.spelling import label_key, normalise_text, some
from icl_bench.engine.cuts import counting_cuts
from icl_bench.engine.model_cache import ModelCache
from icl_bench.engine.models.local_model import LocalModel
from icl_bench.errors import InputError
from icl_bench.methods.asked_wordings import Asked, why_too_long
from icl_bench.methods.base import Inputs, Method, require_needs
from icl_bench.methods.fitted import Predictions
from icl_bench.methods.fitting import fit_method
from icl_bench.methods.pool import taught
from icl_bench.methods.prompting.label_questions import prompter_for
from icl_bench.methods.task import GivenRows, Setup
from icl_bench.methods.tuning.linear_probe import joined
from icl_bench.methods.tuning.strong_probe import StrongProbe
from icl_bench.metrics import confidence
from icl_bench.sweep.command import CONF
from icl_bench.sweep.planning.components import component
from icl_bench.sweep.planning.spec import RunSpec
from icl_bench.terminal import count

CALIBRATION_ROWS, FEWEST_PROMPTED = 64, 16
"""The most and the fewest texts from which the prompt's bias is taken."""
AT_ONCE, CHARACTERS_AT_ONCE = 32, 2000
"""The most that is prompted in one step, and so is lost when the time is up."""
RESERVE, ROW_SECONDS = 5.0, 1e-4
"""For saving the model, and for writing a row."""
EMBEDDING_SHARE = 0.7
"""Of the time, at most. The encoder comes first, as it answers many times as many rows a second as a prompt."""


def first_advice(labelling: Labelling, declared: Sequence[Description], choices: Choices, clock: Clock) -> Advice:
    """Writes the rows to label and, where the classes are known, the guesses and their model."""
    rows, models = labelling.rows, ModelCache(labelling.output_dir)
    spelt = {label_key(label): label for label in [*(entry["label"] for entry in declared), *labelling.classes]}
    classes = tuple(sorted(spelt.values(), key=normalise_text))  # as in later rounds, whose prompts are then the same
    if declared and len(classes) < 2:
        raise InputError(f"--classes needs 2 to {MAX_CLASSES:,} different names, as refund,delivery,other.")
    if len(pool := labelling.pool(choices.batch)) < 2:
        raise InputError(
            f"{rows.table.path.name} has {count(rows.labelled, 'labelled text')}, and {len(pool)} more to propose: too "
            f"few. {' '.join(labelling.notes)}".strip()
        )
    texts, memo = rows.as_read(pool), models.cache / "folders"
    encoder = LocalModel(choices.tuned_model or (ENGLISH if reads_as_english(joined(texts)) else MULTILINGUAL))
    model = LocalModel(choices.model, chat="auto") if choices.model else LocalModel(PROMPTED, context=2048)
    encoder, model = encoder.resolve(memo), model.resolve(memo)
    clock.download(encoder)
    clock.begin("Choosing varied rows")

    def choose(among: np.ndarray, number: int) -> np.ndarray:
        reserve, embedder = (1 - EMBEDDING_SHARE) * clock.budget, models.embedder(encoder, layers=True)
        return among[varied(embedded(embedder, rows.as_read(among), number, clock, reserve), number)]

    with counting_cuts() as cuts:
        to_label, size = labelling.propose(choices.batch, choose)
        lines, folder = ["With --classes or --descriptions, a model guesses the other rows' labels until then."], None
        if labelling.dataset.answer:  # which are better than our guesses
            lines = []
        elif declared:
            dataset = replace(labelling.dataset, descriptions=list(declared))
            guesser = _Guesser(dataset, classes, labelling.sheets, models, clock)
            lines, folder = guesser.guess(encoder, model, why_no_prompt(len(classes), choices))
    lines += [*labelling.how_to_type, *labelling.notes, *cuts.lines()]
    lines += [rows.cleaning.account()] if rows.cleaning else []
    decision = f"Label the {count(size, 'row')} in {to_label}, and repeat this command."
    return Advice(decision, pd.DataFrame(), lines, folder, to_label=to_label)


class _Guesser:
    """A prompt answers as many texts as the time allows. A classifier on embeddings learns from it, for the rest."""

    def __init__(
        self, dataset: FileDataset, classes: tuple[str, ...], sheets: Sheets, models: ModelCache, clock: Clock
    ) -> None:
        self._sheets, rows = sheets, sheets.rows
        self._dataset, self._classes, self._rows, self._models, self._clock = dataset, classes, rows, models, clock
        self._texts, self._several = rows.as_read(list(rows.firsts.values())), bool(rows.splitting)
        self._reserve = RESERVE + ROW_SECONDS * len(rows.texts)

    def guess(self, encoder: LocalModel, model: LocalModel, no_prompt: str | None) -> tuple[list[str], Path]:
        """Writes the guesses and saves a model. Returns what to tell, and the model's folder."""
        self._clock.begin("Embedding the texts")
        reserve = max(self._reserve, (1 - EMBEDDING_SHARE) * self._clock.budget)
        embedder = self._models.embedder(encoder, layers=True)
        reached = self._texts[: len(embedded(embedder, self._texts, 1, self._clock, reserve))]
        prompt = self._winner(model, self._texts[:1], prompts=True).spec
        no_prompt = no_prompt or why_too_long(Asked(model, prompt.template, prompt.setup))
        if read := [] if no_prompt else self._prompted(model, prompt):
            winner = self._winner(model, read[:CALIBRATION_ROWS], prompts=True)
        else:
            self._several = False  # as the classes' names alone tell nothing of how many apply
            winner = self._winner(encoder, reached[: StrongProbe.unlabelled], prompts=False)
        folder = ship(winner, winner.folder)
        answers = {"prompt": SavedFolder(folder, self._models).apply(read)} if read else {}
        if rest := reached[len(read) :]:
            student = self._winner(encoder, reached, prompts=False)
            task = taught(student.task, np.arange(len(read)), answers["prompt"].labels if read else [])
            answers["embeddings"] = fit_method(student.spec.method, replace(task, split=student.task.split)).predict(
                rest
            )
        lines = [*self._written(answers), *([f"No prompt was asked. {no_prompt}"] if no_prompt else [])]
        lines.append(f"To label other rows with {winner.title}: icl-bench predict {shlex.quote(str(folder))} FILE")
        return lines, folder

    def _prompted(self, model: LocalModel, spec: RunSpec) -> list[Text]:
        """The first texts, each cut to fit, whose scores are now cached, with the states that later rounds need."""
        read: list[Text] = []
        if self._clock.left < self._reserve + 2 * LOADING:
            return read
        self._clock.download(model)
        self._clock.begin("Labelling from the classes' names")
        prompter, backend = prompter_for(spec.context(self._models)), self._models.local(model)
        with suppress(OutOfTime), self._clock.leaving(self._reserve):
            while part := self._texts[len(read) : len(read) + AT_ONCE]:
                sizes = np.cumsum([sum(map(len, text)) for text in part]) * max(1, len(spec.template.questions))
                part = prompter.shortened((), part[: max(1, int(np.searchsorted(sizes, CHARACTERS_AT_ONCE)))])
                if self._several:
                    prompter.label_scores([((), part)])
                else:
                    prompts = [prompter.prompt((), text) for text in part]
                    backend.states(prompts, spec.template.continuations, prompter.form)
                read += part
        return read if len(read) >= min(FEWEST_PROMPTED, len(self._texts)) else []

    def _written(self, answers: dict[str, Predictions]) -> list[str]:
        """By their source, in the order of the texts."""
        guesses = ((*guess, by) for by, own in answers.items() for guess in self._guesses(own))
        found = dict(zip(self._rows.firsts, guesses, strict=False))
        labels, confidences, by = zip(*(found.get(key, (None,) * 3) for key in self._rows.keys), strict=True)
        cells = list(zip(labels, confidences, by, labels, strict=True))
        path = self._sheets.write(self._models.output_dir / SUGGESTED, range(len(labels)), cells)
        counts = Counter(
            name for label in filter(None, labels) for name in (split_cell(label) if self._several else [label])
        )
        shown = [f"{name} ({counts[name]:,})" for name in sorted(self._classes, key=lambda name: -counts[name])]
        lines = [
            f"Until then, {path} has guesses for {len(shown):,} classes: {some(shown, 20)}.",
            "Nothing has tested them, and they lean toward classes of equal size. "
            f"A prompt made {by.count('prompt'):,}, and a classifier on embeddings {by.count('embeddings'):,}.",
        ]
        if self._rows.splitting and not self._several:
            lines.append("Without a prompt, each guess is the one likeliest class.")
        if blank := labels.count(None):
            lines.append(f"The time ran out before {count(blank, 'row')}: repeat the command to go on from there.")
        return lines

    def _guesses(self, found: Predictions) -> Iterator[tuple[str, float]]:
        """Each text's cell and its confidence."""
        assert found.probs is not None
        for label, sure in zip(found.labels, confidence(found.probs, found.labels).round(4).tolist(), strict=True):
            yield as_cell([*compress(self._classes, label)]) if self._several else self._classes[label], sure

    def _winner(self, model: LocalModel, texts: list[Text], prompts: bool) -> Winner:
        """No label is read: a prompt takes its bias from `texts`, and a probe learns them and the classes' meanings."""
        labels, parts = np.arange(len(texts)) % len(self._classes), np.array(["train"] * len(texts))
        labels = np.eye(len(self._classes), dtype=np.int64)[labels] if self._several else labels
        corpus = Corpus(texts, labels, self._classes, parts, [""] * len(texts), cleaning=self._rows.cleaning)
        wording, memo = first_wording(self._dataset), self._models.cache / "folders"
        name = "prompting" if prompts else "strong_probe"
        method = component("method", yaml.safe_load((CONF / "method" / f"{name}.yaml").read_text()), Method)
        require_needs(method := method.bind(Inputs(model, self._dataset, corpus, memo, as_student=True)), name, model)
        if isinstance(method, StrongProbe) and not (method.class_texts and all(method.class_texts)):
            method = replace(method, class_texts=self._classes)  # codes, which are all there is to go by
        setup = Setup(scoring="batch", prompt=wording, overflow="truncate", split="pooled", train_size="full")
        setup = method.resolve_defaults(setup)
        spec = RunSpec(
            names={"model": Path(model.name).name, "dataset": str(self._dataset.title()), "method": name},
            model=model,
            dataset=self._dataset,
            method=method,
            setup=setup,
            template=self._dataset.wording(wording, self._classes, self._several and prompts),
            data=corpus.digest,
            data_dir=None,
            output_dir=self._models.output_dir,
        )
        title = "prompting {}" if prompts else "the classes' names on {} embeddings"
        rows = np.arange(len(texts))
        asked = rows if prompts else rows[:0]  # a probe learns from none that it is asked
        task = GivenRows(corpus, spec.context(self._models), rows[:0], asked, Split(rows, asked))
        return Winner(title.format(spec.names["model"]), spec, task, None)
