"""A first decision, from the folds that have run so far."""

from collections.abc import Sequence
from dataclasses import replace

from icl_bench.advice.contenders.trials import Trial, best_of
from icl_bench.advice.decision.rare_classes import RareClasses
from icl_bench.advice.decision.verdict import FEWEST_TEST_ROWS, Situation, decision
from icl_bench.data.corpus import Corpus


def provisional(trials: Sequence[Trial], corpus: Corpus, situation: Situation) -> str:
    """Empty while too little has run. An unfinished contender counts once it has been tested on enough rows."""
    known = [
        replace(trial, status="tested")
        for trial in trials
        if trial.status == "tested" or (trial.status == "untried" and trial.curve and _enough(trial, trials))
    ]
    if not (best := best_of(known)) or not best_of(known, "trained") or trials[0].status != "tested":
        return ""
    sentence = decision(known, replace(situation, rare=RareClasses.of(corpus, best.result))).sentence
    prompted = any(trial.contender.side == "prompt" for trial in known)
    return f"Provisional, until {'more is' if prompted else 'prompts and more are'} tested: {sentence}"


def _enough(trial: Trial, trials: Sequence[Trial]) -> bool:
    """The first of `trials` is the baseline, which has been tested on all rows."""
    return bool(trials[0].curve) and trial.result.tested >= min(FEWEST_TEST_ROWS, trials[0].result.tested)
