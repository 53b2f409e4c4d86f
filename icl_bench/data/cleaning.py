"""Taking HTML markup, and boilerplate that most texts share, out of texts. Both hide the content from a model."""

import html
import os
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Sequence, Sized
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Self

from icl_bench.data.answers import answer_of, with_answer

SAMPLED, SAMPLED_CHARACTERS = 2000, 20_000
"""How many texts are examined, and how far into each an opening may reach."""
SHORTEST_OPENING, FEWEST_SHARING = 40, 5
"""In characters and in texts. Anything less is how people begin a sentence."""
SHORTEST_SENTENCE, SHORTEST_NOTICE = 20, 100
"""In characters: of a shared sentence, and of all of them together."""
NOTABLE_MARKUP, HEAVY_MARKUP = 0.01, 0.2
"""Shares of the characters: of all texts, and of one."""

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
BREAK = re.compile(r"(?<=\w\w[.!?])\s+|\n|(?<=[\u3002\uff01\uff1f])")
SENTENCES = re.compile(r".*(?:[.!?:;|>\]*=_-](?= )|[\u3002\uff01\uff1a\uff1f\u3011])")


def without_markup(text: str) -> str:
    """A text that has none is returned as it is."""
    plain = MARKUP.sub(lambda found: "\n" if found["block"] else html.unescape(found["entity"] or ""), text)
    return text if plain == text else "\n".join(filter(None, (" ".join(line.split()) for line in plain.split("\n"))))


def shared_opening(texts: Iterable[str]) -> str:
    """The longest start of more than half of the different texts, up to its last full sentence if it has one."""
    common = _shared_start(texts)
    found = SENTENCES.match(common)
    opening = found[0] if found and len(found[0]) >= SHORTEST_OPENING else common.rpartition(" ")[0]
    return opening if len(opening) >= SHORTEST_OPENING else ""


def shared_closing(texts: Iterable[str]) -> str:
    """The longest end of more than half of the different texts, from its first full word."""
    closing = re.sub(r"\A\S{0,20} ", "", _shared_start(text[::-1] for text in texts)[::-1])
    return closing if len(closing) >= SHORTEST_OPENING else ""


def shared_sentences(texts: Iterable[str]) -> list[str]:
    """Those that more than half of the different texts have anywhere, as a notice between a greeting and a name."""
    distinct = {text[:SAMPLED_CHARACTERS] for text in texts} - {""}
    holders = Counter(own for text in distinct for own in {" ".join(part.split()) for part in BREAK.split(text)})
    shared = [own for own, number in holders.items() if number >= _most(distinct) and len(own) >= SHORTEST_SENTENCE]
    return sorted(shared, key=lambda own: (-len(own), own)) if sum(map(len, shared)) >= SHORTEST_NOTICE else []


def _shared_start(texts: Iterable[str]) -> str:
    ordered = sorted({" ".join(text[:SAMPLED_CHARACTERS].split()) for text in texts} - {""})
    pairs = zip(ordered, ordered[_most(ordered) - 1 :], strict=False)
    return max(map(os.path.commonprefix, pairs), key=len, default="")


def _most(texts: Sized) -> int:
    return max(len(texts) // 2 + 1, FEWEST_SHARING)


@dataclass(frozen=True)
class Cleaning:
    """Called with a row's texts, it removes the markup, then each column's opening, and then the passages."""

    openings: Sequence[str]  # by column; "" for none
    passages: Sequence[str] = ()  # closings and shared sentences, which go wherever they stand
    unasked: bool = False  # then a row of which nothing would be left stays as it is
    idle: bool = False  # it removes nothing, as all this helps the model

    @classmethod
    def of(cls, texts: Iterable[tuple[str, ...]], columns: int, asked: bool | None = True) -> Self | None:
        """Learned from texts, whatever their order and labels. With `asked=None`, only if there is much to remove."""
        if asked is False:
            return None
        sample = sampled(texts)
        plain = [tuple(map(without_markup, text)) for text in sample]
        found = cls([shared_opening(text[at] for text in plain) for at in range(columns)])
        for find in (lambda column: filter(None, [shared_closing(column)]), shared_sentences):
            rest = zip(*map(found._without_boilerplate, plain), strict=True)
            found = replace(found, passages=[*found.passages, *chain.from_iterable(map(find, rest))])
        if asked:
            return found
        marked = 1 - _size(plain) / max(_size(sample), 1) >= NOTABLE_MARKUP and sample
        return replace(found, unasked=True) if marked or found.boilerplate else None

    @property
    def boilerplate(self) -> list[str]:
        return [*filter(None, self.openings), *self.passages]

    def __call__(self, text: tuple[str, ...]) -> tuple[str, ...]:
        if self.idle:
            return text
        cleaned = self._without_boilerplate(tuple(map(without_markup, text)))
        return text if self.unasked and not any(cleaned) else with_answer(cleaned, answer_of(text))

    def account(self) -> str:
        parts = ["any HTML markup", *(f"the opening of {_described(own)}" for own in self.openings if own)]
        parts += [f"the shared passages of {_described(' '.join(self.passages))}"] * bool(self.passages)
        return f"Removed from the texts: {', and '.join(parts)}."

    def _without_boilerplate(self, text: tuple[str, ...]) -> tuple[str, ...]:
        *openings, passages = self._patterns
        rest = (pattern.sub("", own, 1) for pattern, own in zip(openings, text, strict=True))
        return tuple(passages.sub("", own).strip() for own in rest) if self.passages else tuple(rest)

    @cached_property
    def _patterns(self) -> list[re.Pattern[str]]:
        """Each column's opening, and then any passage. Spaces and line breaks may differ, and no word is split."""

        def words(passage: str) -> str:
            return r"\s+".join(map(re.escape, passage.split()))

        starts = [*(rf"\A{words(own)}" for own in self.openings), f"(?:{'|'.join(map(words, self.passages))})"]
        return [re.compile(rf"{start}(?!(?<=\w)\w)\s*") for start in starts]


def without_heavy_markup(text: tuple[str, ...]) -> tuple[str, ...]:
    """For a model whose training texts had next to no markup. A stray tag stays, as it did in those."""
    if not any("<" in column for column in text):
        return text
    plain = tuple(map(without_markup, text))
    return with_answer(plain, answer_of(text)) if 0 < _size([plain]) < (1 - HEAVY_MARKUP) * _size([text]) else text


def _described(passage: str) -> str:
    return f'{len(passage):,} characters, "{passage[:SHORTEST_OPENING].rstrip()}..."'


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
