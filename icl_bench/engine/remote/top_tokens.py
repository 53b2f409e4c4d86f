"""Label scores from a server that takes text, and lists only its likeliest next tokens.

A label that is on none of those lists gets half of what it could have at most, and is marked as unlisted.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from icl_bench.engine.label_ends import nesting, with_ends
from icl_bench.engine.remote.server import Untrustworthy

TOP = 20
OUTSIDE = -9999
"""OpenAI's log-probability for "not among the top 20"."""
ROUNDING = 1e-7
"""Of a probability near 1, so that no list is taken to hold all the mass."""
PROBE = "Write one English word, chosen at random."

Top = dict[str, float]
"""Log-probabilities by token."""


class LabelScore(NamedTuple):
    value: float
    path: list[str]  # the label's tokens, as far as they were listed
    exact: bool = False
    blocked: bool = False  # whether the server could not go on from there


class LabelScores(NamedTuple):
    values: list[float]
    incomplete: bool  # whether any is not exact
    unlisted: list[bool]


def top_of(entries: Iterable[tuple[str, float | None]]) -> Top:
    """Tokens that are parts of characters all read alike, and the likeliest stands."""
    known = [(token, value) for token, value in entries if value is not None and value > OUTSIDE]
    if sum(math.exp(value) for _, value in known) > 1.01:
        raise Untrustworthy(
            "The server gave probabilities that add up to more than 1, as the zeros of speculative decoding do. Turn "
            "that off."
        )
    return dict(sorted(known, key=lambda entry: entry[1]))


def require_plausible(top: Top, title: str) -> None:
    """Of the reply to a prompt that has many good answers."""
    if not top:
        raise Untrustworthy(f"{title} gives no log-probabilities. Pass scoring=generate.")
    if len(top) == 1:
        raise Untrustworthy(
            f"{title} gives the probability of only the token that it draws. Pass scoring=generate, or use a server "
            "that honours top_logprobs."
        )


def label_scores(
    labels: Sequence[str],
    first: Top,
    chat: bool,
    after: Callable[[list[str]], Top | None] = lambda path: None,
    length: Callable[[str], int | None] = lambda text: None,
) -> LabelScores:
    """Each label's log-probability. One whose first token is all that can be asked about gets that token's.

    `first` follows the prompt. `after(path)` follows those tokens, and is None if the server can't go on from there.
    `length(text)` is how many tokens the model spells a text with: " p" and "ositive" are not " positive".
    """
    whole = {label.strip().casefold() for label in labels}
    listed = [_read(label.strip() if chat else label, first, chat, after, length, whole) for label in labels]
    likeliest = max(first, key=first.__getitem__, default=None)
    tied = [(label.strip(), found) for label, found in zip(labels, listed, strict=True) if found.path == [likeliest]]
    if len(tied) > 1 and any(found.blocked for _, found in tied):
        raise Untrustworthy(
            f"The labels {tied[0][0]!r} and {tied[1][0]!r} both begin with the token {likeliest!r}, and this server "
            "can't be asked what follows it. Choose label words that begin differently, or pass scoring=generate."
        )
    unlisted = [not (found.exact or found.blocked) for found in listed]
    return LabelScores(_ended(listed), not all(found.exact for found in listed), unlisted)


def _ended(listed: list[LabelScore]) -> list[float]:
    """Only here are the labels' tokens known, so here a label that begins another gets its end."""
    values = {tuple(found.path): found.value for found in listed if found.exact}
    scores = [
        found.value
        if found.exact or found.blocked
        else min(found.value, values.get(tuple(found.path), math.inf)) - math.log(2)
        for found in listed
    ]
    pairs = nesting([found.path if found.exact else [] for found in listed])
    return with_ends(np.array(scores), pairs).tolist()


def _read(
    label: str,
    first: Top,
    chat: bool,
    after: Callable[[list[str]], Top | None],
    length: Callable[[str], int | None],
    whole: set[str],
) -> LabelScore:
    """Follow the listed token that goes on with the label. A reply may open with a space, and is in any case.

    `whole` has all the labels in lower case.
    """
    value, rest, top, unlisted = 0.0, label, first, -math.inf
    path: list[str] = []
    while rest:
        unlisted = max(unlisted, value + _bound(top))  # of any spelling that leaves here
        texts = {token: token.lstrip(" ") if chat and not path else token for token in top}
        fitting = [(len(text), top[token], token) for token, text in texts.items() if _begins(rest, text, chat)]
        if not fitting:
            return LabelScore(unlisted, path)
        size, _, token = max(fitting)
        spellings = [step for own, step, _ in fitting if own == size == len(rest)] or [top[token]]
        step, start = max((step, own) for _, step, own in fitting)
        if chat and step > np.logaddexp.reduce(spellings) and texts[start].casefold() not in whole:
            size, token, spellings = len(texts[start]), start, [step]  # "Sur" + "prise", and not a stray " surprise"
        value, rest = value + float(np.logaddexp.reduce(spellings)), rest[size:]
        path.append(token)
        tokens = length("".join(path) + rest) if rest or len(path) > 1 else None
        if tokens is not None and len(path) + bool(rest) > tokens:
            return LabelScore(unlisted, [])
        if rest:
            if (following := after(path)) is None:
                return LabelScore(value, path, blocked=True)
            top = following
    return LabelScore(value, path, exact=True)


def _begins(label: str, text: str, any_case: bool) -> bool:
    """The "I" of "I think" does not begin "impolite"."""
    if any_case and (len(text) > 1 or len(label) == 1):
        return bool(text) and label[: len(text)].casefold() == text.casefold()
    return bool(text) and label.startswith(text)


def _bound(top: Top) -> float:
    """A token that is not listed has no more than the last that is, and no more than the list leaves over."""
    left = max(ROUNDING, 1 - sum(map(math.exp, top.values())))
    return min([math.log(left), *top.values()])
