"""Taking HTML markup, and an opening that most texts share, out of texts. Both use up what a model can read."""

import html
import os
import re
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from icl_bench.data.answers import answer_of, with_answer

SAMPLED, SAMPLED_CHARACTERS = 2000, 20_000
"""How many texts are examined, and how far into each an opening may reach."""
SHORTEST_OPENING, FEWEST_SHARING = 40, 5
"""In characters and in texts. Anything less is how people begin a sentence."""
NOTABLE_MARKUP = 0.01
"""Of all characters."""

BLOCKS = (
    "address|article|aside|blockquote|body|br|caption|center|col|colgroup|dd|details|div|dl|dt|figcaption|figure|"
    "footer|form|h[1-6]|head|header|hr|html|iframe|img|input|li|link|main|meta|nav|ol|option|p|pre|section|select|"
    "summary|table|tbody|td|tfoot|th|thead|title|tr|ul"
)
INLINE = (
    "a|abbr|b|big|button|cite|code|del|em|font|i|ins|kbd|label|mark|q|s|small|span|strike|strong|sub|sup|time|tt|u|"
    r"wbr|[ovw]:\w+"  # the last are Outlook's
)
ATTRIBUTES = r"(?:\s[^<>=]*+=[^<>]*+|\s*+/?)>"
MARKUP = re.compile(
    rf"""(?P<block></?(?:{BLOCKS}){ATTRIBUTES})
    | </?(?:{INLINE}){ATTRIBUTES}
    | <(?P<hidden>style|script|xml|svg){ATTRIBUTES}(?:(?!<(?P=hidden)).)*?</(?P=hidden)\s*>
    | <!--(?:(?!<!--).)*?-->
    | <(?:!doctype|\?xml|!\[if|!\[endif)[^<>]*+>
    | (?P<entity>&(?:[a-z]\w{{1,30}}|\#\d{{1,7}}|\#x[\da-f]{{1,6}});)""",
    re.IGNORECASE | re.DOTALL | re.VERBOSE,
)
"""Only HTML's own tags, so that `List<String>`, `<ann@example.org>` and `a<b and c>d` stay. html.parser would take
those too, and reads broken markup differently from one Python to the next, which would change run ids."""
SENTENCES = re.compile(r".*(?:[.!?:;|>\]*=_-](?= )|[\u3002\uff01\uff1a\uff1f\u3011])")


def without_markup(text: str) -> str:
    """A text that has none is returned as it is."""
    plain = MARKUP.sub(lambda found: "\n" if found["block"] else html.unescape(found["entity"] or ""), text)
    return text if plain == text else "\n".join(filter(None, (" ".join(line.split()) for line in plain.split("\n"))))


def shared_opening(texts: Iterable[str]) -> str:
    """The longest start of more than half of the different texts, up to its last full sentence if it has one."""
    ordered = sorted({" ".join(text[:SAMPLED_CHARACTERS].split()) for text in texts} - {""})
    most = max(len(ordered) // 2 + 1, FEWEST_SHARING)
    common = max(map(os.path.commonprefix, zip(ordered, ordered[most - 1 :], strict=False)), key=len, default="")
    sentences = SENTENCES.match(common)
    opening = sentences[0] if sentences and len(sentences[0]) >= SHORTEST_OPENING else common.rpartition(" ")[0]
    return opening if len(opening) >= SHORTEST_OPENING else ""


@dataclass(frozen=True)
class Cleaning:
    """Called with a row's texts, it removes the markup, and then each column's opening."""

    openings: Sequence[str]  # by column; "" for none

    @classmethod
    def of(cls, texts: Iterable[tuple[str, ...]], columns: int) -> Self:
        """Learned from texts, whatever their order and labels."""
        sample = sampled(texts)
        return cls([shared_opening(without_markup(text[at]) for text in sample) for at in range(columns)])

    def __call__(self, text: tuple[str, ...]) -> tuple[str, ...]:
        cleaned = (pattern.sub("", without_markup(own), 1) for pattern, own in zip(self._patterns, text, strict=True))
        return with_answer(cleaned, answer_of(text))

    def account(self) -> str:
        openings = (f"the opening of {describe_opening(opening)}" for opening in self.openings if opening)
        return f"Removed from the texts: {', and '.join(['any HTML markup', *openings])}."

    @cached_property
    def _patterns(self) -> list[re.Pattern[str]]:
        """Spaces and line breaks may differ, and an opening must not end inside a word."""
        words = (r"\s+".join(map(re.escape, opening.split())) for opening in self.openings)
        return [re.compile(rf"\A{own}(?!(?<=\w)\w)\s*") for own in words]


def cleaning_notes(texts: Iterable[tuple[str, ...]], option: str = "dataset.clean=true") -> list[str]:
    """What `Cleaning` would remove from these texts. `option` is how the user asks for that."""
    sample, notes = sampled(texts), []
    plain = [tuple(map(without_markup, text)) for text in sample]
    if (markup := 1 - _size(plain) / max(_size(sample), 1)) >= NOTABLE_MARKUP and _size(sample):
        share = sum(map(tuple.__ne__, sample, plain)) / len(sample)
        notes.append(f"HTML markup is in {share:.0%} of the texts, and takes {markup:.0%} of all characters.")
    for column in zip(*plain, strict=True):
        if opening := shared_opening(column):
            share = sum(" ".join(text.split()).startswith(opening) for text in column) / len(column)
            notes.append(f"{share:.0%} of the texts open with the same {describe_opening(opening)}.")
    if notes:
        notes.append(f"That leaves a model less room for their content. Pass {option} to remove it.")
    return [" ".join(notes)] if notes else []


def describe_opening(opening: str) -> str:
    return f'{len(opening):,} characters, "{opening[:SHORTEST_OPENING].rstrip()}..."'


def sampled(texts: Iterable[tuple[str, ...]]) -> list[tuple[str, ...]]:
    """Up to SAMPLED different texts, the same in whatever order they come, in bounded memory."""
    kept: set[tuple[int, tuple[str, ...]]] = set()
    highest = 2**32
    for text in texts:
        if any(text) and (key := zlib.crc32("\0".join(text).encode(errors="replace"))) <= highest:
            kept.add((key, text))
            if len(kept) > 2 * SAMPLED:
                highest = max(kept := set(sorted(kept)[:SAMPLED]))[0]
    return [text for _, text in sorted(kept)[:SAMPLED]]


def _size(texts: Iterable[tuple[str, ...]]) -> int:
    return sum(len(column) for text in texts for column in text)
