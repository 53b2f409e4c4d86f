"""Which runs `whole_texts` can change. All others have the same id with it and without."""

from icl_bench.data.corpus import Corpus
from icl_bench.methods.asked_wordings import may_cut_texts
from icl_bench.sweep.planning.spec import RunSpec


def reads_more(spec: RunSpec, corpus: Corpus) -> bool:
    return any(may_cut_texts(asked, corpus) for asked in spec.traits.asked)
