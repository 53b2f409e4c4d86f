"""A method of one's own: logistic regression on character n-grams, which misspellings don't throw."""

from dataclasses import dataclass

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from icl_bench.methods.baselines import Baseline


@dataclass(frozen=True, kw_only=True)
class CharNgrams(Baseline):
    longest: int = 4

    def fit(self, task):
        """A text is a tuple of its columns, and an estimator gets them joined by a space."""
        model = make_pipeline(
            TfidfVectorizer(analyzer="char", ngram_range=(2, self.longest), sublinear_tf=True),
            LogisticRegression(C=100, class_weight="balanced", max_iter=1000),
        )
        return model.fit(map(" ".join, task.texts(task.labelled)), task.corpus.labels[task.labelled])
