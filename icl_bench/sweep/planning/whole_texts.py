"""Which runs `whole_texts` can change. All others have the same id with it and without."""

from functools import lru_cache

from icl_bench.data.corpus import Corpus
from icl_bench.engine.cuts import EMBEDDED_TOKENS
from icl_bench.engine.models.capabilities import Capability
from icl_bench.engine.models.local_model import LocalModel
from icl_bench.engine.models.size import has_unknown
from icl_bench.engine.windows import is_symbol
from icl_bench.methods.asked_wordings import may_cut_texts
from icl_bench.methods.combined.distill import Distill
from icl_bench.methods.pool import with_unlabelled
from icl_bench.methods.tuning.finetune import Finetune
from icl_bench.methods.work import LONGEST_TEXT, most_tokens
from icl_bench.sweep.planning.spec import RunSpec

BESIDE_TEXT, BESIDE_PREMISE = 3, 64
"""The tokens that an encoder is given with a text: special ones, or those and a hypothesis."""


def reads_more(spec: RunSpec, corpus: Corpus) -> bool:
    method, limits = spec.method, dict.fromkeys(spec.traits.helpers, (EMBEDDED_TOKENS, BESIDE_TEXT))
    corpus = with_unlabelled(corpus) if isinstance(method, Distill) else corpus
    if isinstance(spec.model, LocalModel) and Capability.ENTAIL in method.needs:
        limits[spec.model] = LONGEST_TEXT, BESIDE_PREMISE
    elif isinstance(spec.model, LocalModel) and spec.model.kind == "encoder":
        limits[spec.model] = method.max_length if isinstance(method, Finetune) else EMBEDDED_TOKENS, BESIDE_TEXT
    prompted = (asked.model for asked in spec.traits.asked if isinstance(asked.model, LocalModel))
    if any(_has_unknown(model, corpus, letters=False) for model in prompted):
        return True
    return any(may_cut_texts(asked, corpus) for asked in spec.traits.asked) or any(
        most_tokens(model, corpus) + beside > min(limit, model.context or limit) or _has_unknown(model, corpus)
        for model, (limit, beside) in limits.items()
    )


@lru_cache(maxsize=64)
def _has_unknown(model: LocalModel, corpus: Corpus, letters: bool = True) -> bool:
    others = set().union(*(column for text in corpus.texts for column in text if not column.isascii()))
    return has_unknown(model, [own for own in others if not own.isascii() and (letters or is_symbol(own))])
