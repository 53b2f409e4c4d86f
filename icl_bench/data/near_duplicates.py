"""Finding texts that are nearly the same, in time and memory that grow with the number of words. No label is read.

A text's *terms* are its words and pairs of words. One that no other text has weighs 1, and one that all have, nothing.
Each text is compared with a few longer ones that have its rarest terms, and with no others.
"""

import re
import unicodedata
from array import array
from collections import defaultdict
from collections.abc import Sequence
from itertools import compress, count
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from icl_bench.data.cleaning import without_markup

if TYPE_CHECKING:
    from scipy.sparse import csr_array

UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
"""The scripts that put no spaces between words. Each of their characters counts as one."""
WORD = re.compile(rf"[{UNSPACED}]|[^\W_{UNSPACED}]+")
END = 4000
"""The characters at each end of a text that are compared."""
PROBES, NEIGHBOURS = 6, 2
"""How many of a text's terms are looked up, and how many texts are taken for each."""
LEAD, PHRASE = 3.0, 0.5
"""By how much the weight that a text shares must exceed the rest of it, and what a phrase of another must weigh."""
COMMON, COMMON_WEIGHT = 32, 8.0
"""Terms that more texts have count for this much together, so that a long signature does not join its mails."""
RARE = 8
RARE_WEIGHTS = {0.0: 4.0, 0.43: 1.0}
"""A short text that was changed twice keeps few terms. It is a copy if it shares half its words, and enough weight in
terms that at most RARE texts have. That weight falls with the share of the file's texts that are certain copies."""
EDITED, FREE_EDITS, EDITS_PER_WEIGHT, MOST_EDITS = 0.1, 10, 3, 200
"""The share and the number of characters in which two spellings of a text may differ. Many rare terms in common
allow more, which a notice with two different texts behind it does not have."""
LARGEST = 0.2
"""The share of all rows that can be held out. What more rows have in common is how the texts are written."""
BLOCK = 20_000

Links = np.ndarray
"""[2, link]: the numbers of two texts."""


class Families(NamedTuple):
    numbers: np.ndarray  # [row]: its family, counting from 0 in order of first appearance
    loose: int  # rows that resemble too many others to be kept with them


def join_near_duplicates(texts: Sequence[tuple[str, ...]], given: np.ndarray) -> Families:
    """The families of `given`, numbered from 0, joined wherever two of their texts are nearly the same.

    A family that would be too large to hold out is split again: it loses its weakest kind of links, and so on.
    """
    rows, numbers = len(texts), defaultdict[str, int](count().__next__)
    firsts: dict[str, int] = {}
    same = np.array([firsts.setdefault(own, row) if own else row for row, own in enumerate(map(wording, texts))])
    wordings = sorted(filter(None, firsts), key=len)
    words = [array("I", map(numbers.__getitem__, own.split())).tobytes() for own in wordings]
    row_of = np.array([firsts[own] for own in wordings], dtype=np.int64)
    distinct = len(set(compress(texts, np.isin(same, row_of))))
    similar = [row_of[links] for links in _links(wordings, _terms(words), len(numbers), distinct)] if words[1:] else []
    given = np.unique(given, return_index=True)[1][given]
    links = [np.array([np.arange(rows), given]), np.array([np.arange(rows), same]), *similar]
    widest = families = _components(links, rows)
    while len(links) > 1 and (large := np.bincount(families)[families] > max(LARGEST * rows, 2)).any():
        links.pop()
        families = np.where(large, _components(links, rows), families)
    loose = np.bincount(families)[families] < np.bincount(widest)[widest]
    return Families(np.unique(families, return_inverse=True)[1], int(loose.sum()))


def leaked_share(seen: Sequence[tuple[str, ...]], tested: Sequence[tuple[str, ...]]) -> float:
    """Of the `tested` texts, those that have a near-duplicate among the `seen` ones."""
    firsts: dict[tuple[str, ...], int] = {}
    equal = np.array([firsts.setdefault(text, len(firsts)) for text in (*seen, *tested)])
    families = join_near_duplicates([*seen, *tested], equal).numbers
    return float(np.isin(families[len(seen) :], families[: len(seen)]).mean())


def wording(text: tuple[str, ...]) -> str:
    """Its words, without case, markup, punctuation and numbers."""
    plain = " ".join(map(without_markup, text))
    plain = f"{plain[:END]} {plain[-END:]}" if len(plain) > 2 * END else plain
    words = WORD.findall(unicodedata.normalize("NFKC", plain).casefold())
    return " ".join([word for word in words if word.isalpha() or _is_misspelt(word)])


def _is_misspelt(word: str) -> bool:
    """One digit among letters may stand for a letter. With more, the word is a number or a code."""
    return len(word) > 1 and sum(map(str.isnumeric, word)) == 1


def _terms(words: Sequence[bytes]) -> "csr_array":
    """[text, term]: whether it has it. `words` holds the numbers of each text's words."""
    from scipy.sparse import csr_array

    flat = np.frombuffer(b"".join(words), dtype=np.uint32)
    owners = np.repeat(np.arange(len(words), dtype=np.int32), [len(own) // flat.itemsize for own in words])
    inner = owners[:-1] == owners[1:]
    pairs = np.unique((flat[:-1].astype(np.int64) << 32 | flat[1:])[inner], return_inverse=True)[1] + flat.max() + 1
    places = np.append(owners, owners[1:][inner]), np.concatenate([flat, pairs], dtype=np.int32, casting="unsafe")
    return csr_array((np.ones(len(places[0]), dtype=bool), places))


def _links(wordings: Sequence[str], terms: "csr_array", words: int, texts: int) -> tuple[Links, Links, Links]:
    """From the surest: two spellings of one text; a text and those that hold most of it; and likely copies.

    The first `words` terms are words. `texts` is the number of different texts that have these wordings.
    """
    from rapidfuzz.distance import OSA
    from rapidfuzz.process import cpdist

    total, holders = len(wordings), np.bincount(terms.indices)
    weights = np.log(total / holders) / np.log(total) * (holders <= max(LARGEST * total, 2))
    single = np.arange(len(holders)) < words
    weights = np.column_stack([weights, weights * single, weights * (holders > COMMON), weights * (holders <= RARE)])
    strings, lengths = np.array(wordings, dtype=object), np.array(list(map(len, wordings)))
    pairs = _candidates(terms, holders)
    shared, edits = np.zeros((pairs.shape[1], 4)), np.zeros(pairs.shape[1])
    for block in (slice(start, start + BLOCK) for start in range(0, pairs.shape[1], BLOCK)):
        shorter, longer = pairs[:, block]
        shared[block] = terms[shorter].multiply(terms[longer]) @ weights
        edits[block] = cpdist(strings[shorter], strings[longer], scorer=OSA.distance, score_cutoff=MOST_EDITS)
    rest, other_words = ((terms @ weights[:, :2])[pairs[0]] - shared[:, :2]).round(6).T
    in_all, in_words, in_common, in_rare = shared.round(6).T
    evidence = in_all - (in_common - COMMON_WEIGHT).clip(min=0)
    held = evidence >= rest + LEAD
    phrases = np.flatnonzero((rest == 0) & (evidence >= PHRASE))
    held[phrases[np.unique(pairs[0, phrases], return_index=True)[1]]] = True  # one each, or "not bad" would join all
    allowed = np.minimum(EDITED * lengths[pairs[1]], FREE_EDITS) + EDITS_PER_WEIGHT * (in_rare - LEAD).clip(min=0)
    certain = pairs[:, edits <= allowed.clip(max=MOST_EDITS)], pairs[:, held]
    copies = 1 - np.count_nonzero(np.bincount(_components(certain, total))) / texts
    enough = np.interp(copies, list(RARE_WEIGHTS), list(RARE_WEIGHTS.values()))
    return *certain, pairs[:, (in_rare >= enough) & (in_words >= other_words)]


def _candidates(terms: "csr_array", holders: np.ndarray) -> Links:
    """For each text's rarest terms, the next texts that have them. Texts stand in order of length."""
    total, by_term = terms.shape[0], terms.tocsc()
    term, text = np.repeat(np.arange(len(holders), dtype=np.int32), holders), by_term.indices
    places = np.flatnonzero(term[:-1] == term[1:])
    places = places[np.argsort(text[places].astype(np.int64) * (total + 1) + holders[term[places]], kind="stable")]
    places = places[text[places] != np.append(np.full(PROBES, -1), text[places])[: len(places)]]
    found = []
    for step in range(1, NEIGHBOURS + 1):
        own = places[places + step < by_term.indptr[term[places] + 1]]
        found.append(text[own].astype(np.int64) * total + text[own + step])
    ordered = np.sort(np.concatenate(found))
    return np.array(np.divmod(ordered[np.diff(ordered, prepend=-1) > 0], total))


def _components(links: Sequence[Links], rows: int) -> np.ndarray:
    """[row]: the first row that it is linked to, directly or through others."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    ends = np.concatenate(links, axis=1)
    graph = coo_array((np.ones(ends.shape[1], dtype=bool), tuple(ends)), shape=(rows, rows))
    numbers = connected_components(graph, directed=False)[1]
    return np.unique(numbers, return_index=True)[1][numbers]
