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
LEAST_SHARED = 0.2
"""A pair that shares less of the shorter text's weight is looked at no further."""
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
    rows, firsts = len(texts), dict[str, int]()
    same = np.array([firsts.setdefault(own, row) if own else row for row, own in enumerate(map(wording, texts))])
    row_of, similar = np.fromiter(firsts.values(), np.int64), []
    if len(firsts) > 1:
        distinct = len(set(compress(texts, np.isin(same, row_of))))
        similar = [row_of[links] for links in _links(list(firsts), distinct)]
    given = np.unique(given, return_index=True)[1][given]
    links = [np.array([np.arange(rows), given]), np.array([np.arange(rows), same]), *similar]
    widest = families = components(links, rows)
    while len(links) > 1 and (large := np.bincount(families)[families] > max(LARGEST * rows, 2)).any():
        links.pop()
        families = np.where(large, components(links, rows), families)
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


def _terms(wordings: Sequence[str], places: np.ndarray) -> tuple["csr_array", np.ndarray]:
    """[term, place of a text]: whether it has it; and [term]: whether it is a word. The rarest terms come first."""
    from scipy.sparse import csr_array

    numbers = defaultdict[str, int](count(1).__next__)
    words = [array("I", map(numbers.__getitem__, own.split())).tobytes() for own in wordings]
    flat = np.frombuffer(b"".join(words), dtype=np.uint32)
    owners = places.repeat([len(own) // flat.itemsize for own in words])
    inner = owners[:-1] == owners[1:]
    # A word's row holds the next word, or 0 for the word alone, and the text. Sorting each row gathers a term's texts.
    cells = np.append(flat, flat[:-1][inner]), np.append(owners, (flat[1:].astype(np.int64) << 32 | owners[1:])[inner])
    by_word = csr_array((np.ones(len(cells[0]), dtype=bool), cells), shape=(len(numbers) + 1, len(numbers) + 1 << 32))
    following, texts = (by_word.indices >> 32).astype(np.int32), by_word.indices.astype(np.int32)
    opens = np.diff(following, prepend=-1) != 0
    opens[by_word.indptr[1:-1]] = True
    starts = np.flatnonzero(opens)
    terms = csr_array((by_word.data, texts, np.append(starts, len(texts)).astype(np.int32)))
    order = np.argsort(np.diff(terms.indptr), kind="stable")
    return terms[order], following[starts[order]] == 0


def _links(wordings: Sequence[str], texts: int) -> tuple[Links, ...]:
    """From the surest: two spellings of one text; a text and those that hold most of it; and likely copies.

    `texts` is the number of different texts that have these wordings.
    """
    from rapidfuzz.distance import OSA
    from rapidfuzz.process import cpdist

    total, strings, lengths = len(wordings), np.array(wordings, dtype=object), np.array(list(map(len, wordings)))
    order = np.argsort(lengths, kind="stable")
    pairs, whole, shared = _overlaps(*_terms(wordings, np.argsort(order)))
    pairs, (rest, other_words) = order[pairs], (whole - shared[:, :2]).round(6).T
    in_all, in_words, in_common, in_rare = shared.round(6).T
    evidence = in_all - (in_common - COMMON_WEIGHT).clip(min=0)
    held = evidence >= rest + LEAD
    phrases = np.flatnonzero((rest == 0) & (evidence >= PHRASE))
    held[phrases[np.unique(pairs[0, phrases], return_index=True)[1]]] = True  # one each, or "not bad" would join all
    edits = cpdist(*strings[pairs], scorer=OSA.distance, score_cutoff=MOST_EDITS)
    allowed = np.minimum(EDITED * lengths[pairs[1]], FREE_EDITS) + EDITS_PER_WEIGHT * (in_rare - LEAD).clip(min=0)
    certain = pairs[:, edits <= allowed.clip(max=MOST_EDITS)], pairs[:, held]
    copies = 1 - np.count_nonzero(np.bincount(components(certain, total))) / texts
    enough = np.interp(copies, list(RARE_WEIGHTS), list(RARE_WEIGHTS.values()))
    return *certain, pairs[:, (in_rare >= enough) & (in_words >= other_words)]


def _overlaps(by_term: "csr_array", is_word: np.ndarray) -> tuple[Links, np.ndarray, np.ndarray]:
    """The pairs that have anything to speak of in common, the shorter text's weight, and the weight that both have.

    The weights are [pair, kind of term]: all terms and words, and of the shared ones, common and rare terms too.
    """
    total, holders, terms = by_term.shape[1], np.diff(by_term.indptr), by_term.T.tocsr()
    weights = np.log(total / holders) / np.log(total) * (holders <= max(LARGEST * total, 2))
    weights = np.column_stack([weights, weights * is_word, weights * (holders > COMMON), weights * (holders <= RARE)])
    whole, pairs, found = terms @ weights[:, :2], _candidates(by_term), []
    for block in np.array_split(pairs, 1 + pairs.shape[1] // BLOCK, axis=1):
        shared = terms[block[0]].multiply(terms[block[1]]) @ weights
        kept = shared[:, 0] >= LEAST_SHARED * (whole[block[0], 0] - LEAD)
        found.append((block.T[kept], whole[block[0, kept]], shared[kept]))
    pairs, whole, shared = map(np.concatenate, zip(*found, strict=True))
    return pairs.T, whole, shared


def _candidates(by_term: "csr_array") -> Links:
    """For each text's rarest terms, the next texts that have them. Texts stand in order of length."""
    total, text, places = by_term.shape[1], by_term.indices, by_term.astype(np.int32)
    places.data = np.arange(1, len(text) + 1, dtype=np.int32)  # of the next text, and 0 after a term's last
    places.data[by_term.indptr[1:] - 1] = 0
    places.eliminate_zeros()
    by_text = places.T.tocsr()
    probes = by_text.indptr[:-1, None] + np.arange(PROBES)
    shorter, probe = np.nonzero(probes < by_text.indptr[1:, None])
    probes, found = probes[shorter, probe], []
    nexts, ends = by_text.data[probes], by_term.indptr[by_text.indices[probes] + 1]
    for step in range(NEIGHBOURS):
        own = nexts + step < ends
        found.append(shorter[own] * total + text[nexts[own] + step])
    ordered = np.sort(np.concatenate(found))
    return np.array(np.divmod(ordered[np.diff(ordered, prepend=-1) > 0], total))


def components(links: Sequence[Links], rows: int) -> np.ndarray:
    """[row]: the first row that it is linked to, directly or through others."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    ends = np.concatenate(links, axis=1)
    graph = coo_array((np.ones(ends.shape[1], dtype=bool), tuple(ends)), shape=(rows, rows))
    numbers = connected_components(graph, directed=False)[1]
    return np.unique(numbers, return_index=True)[1][numbers]
