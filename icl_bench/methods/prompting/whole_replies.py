"""Letting a model finish its reply: with room for a label at first, and with more if it reasons or explains."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from icl_bench.data.replies import UNPARSED, read_replies, read_reply
from icl_bench.engine.backend import Answers

PAPER_TOKENS = 4
FRAME = 12
"""Tokens around a label, as in {"label": "..."} or "The answer is ...", with any marks."""
LONGER = (512, 8192)
"""The limits with which a reply that was cut off is asked for again."""
TRIAL = 8
"""Rows that a server is asked about before all others."""


def is_settled(reply: str, cut: bool, words: Sequence[str]) -> bool:
    """A reply that its limit has ended is, if its first line was a label."""
    line, ended, _ = reply.lstrip().partition("\n")
    return not cut or bool(ended and len(line) <= max(map(len, words)) + FRAME and read_reply(line, words) != UNPARSED)


def finish(
    ask: Callable[[list[str], int], Answers], prompts: list[str], limits: Sequence[int], words: Sequence[str]
) -> tuple[Answers, np.ndarray]:
    """The replies, with the cost of all tries, and the limit that each took."""
    first = ask(prompts, limits[0])
    assert first.partial is not None
    values, seconds, tokens, cut = (own.copy() for own in (first.values, first.seconds, first.tokens, first.partial))
    taken, faults = np.full(len(prompts), limits[0]), dict(first.faults)
    for limit in limits[1:]:
        rows = [row for row in np.flatnonzero(cut) if not is_settled(values[row], True, words)]
        if not rows:
            break
        again = ask([prompts[row] for row in rows], limit)
        values[rows], cut[rows], taken[rows] = again.values, again.partial, limit
        seconds[rows], tokens[rows] = seconds[rows] + again.seconds, tokens[rows] + again.tokens
        faults = {name: own + faults[name] * (name != "cut_off_share") for name, own in again.faults.items()}
    return replace(first, values=values, seconds=seconds, tokens=tokens, partial=cut, faults=faults), taken


def why_unreadable(trial: Answers, words: Sequence[str], whole: bool) -> str | None:
    """The cause and its remedy, if three in four of these replies are no label. The paper's way only counts those."""
    assert trial.partial is not None
    lost, most = read_replies(trial.values, words) == UNPARSED, 0.75 * len(trial.values)
    if trial.faults.get("cut_off_share", 0) >= most or (whole and (lost & trial.partial).sum() >= most):
        return "were cut off before any label came. Raise method.max_tokens, or lower the model's reasoning."
    if not whole or lost.sum() < most:
        return None
    if trial.faults.get("refused_share", 0) >= most:
        return "were refused or filtered. Use another endpoint or model."
    return (
        f"name no label. One is {shown(trial.values[lost][0], 200)!r}. See what is asked with `icl-bench prompt`, and "
        "try another wording, or dataset.words."
    )


def shown(reply: str, most: int = 1000) -> str:
    """Its start and its end, where the answer is."""
    return reply if len(reply) <= most else f"{reply[: most // 4]} … {reply[-3 * most // 4 :]}"
