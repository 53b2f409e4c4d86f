from dataclasses import dataclass

from sklearn.feature_extraction.text import TfidfVectorizer

from icl_bench.methods.prompting.retrievers.base import Retriever


@dataclass(frozen=True, kw_only=True)
class CharOverlap(Retriever):
    longest: int = 4

    def scores(self, queries, pool):
        """[query, example]. Higher is nearer."""
        grams = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, self.longest)).fit(pool.texts)
        return (grams.transform(queries) @ grams.transform(pool.texts).T).toarray()
