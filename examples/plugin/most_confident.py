from dataclasses import dataclass

from icl_bench.methods.selection import Selection


@dataclass(frozen=True, kw_only=True)
class MostConfident(Selection):
    def loss(self, evidence):
        """evidence.probs is [candidate, example, label]. Lower is better."""
        return -evidence.probs.max(axis=-1).mean(axis=1)
