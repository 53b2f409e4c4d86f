"""What a sweep will send to servers, and what that will cost. No server is asked, so tokens are guessed from bytes."""

import math
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from operator import add

from icl_bench.engine.models.api_model import ApiModel
from icl_bench.engine.models.endpoint import TokenPrices
from icl_bench.engine.models.served_model import ServedModel
from icl_bench.methods.prompting.calibration import CONTENT_FREE
from icl_bench.methods.work import Reading

WORD_BYTES = 12
"""A word of up to this many ASCII letters is taken for one token."""


@dataclass(frozen=True)
class Requests:
    requests: float = 0
    sent: float = 0  # tokens
    shared: float = 0  # the part of `sent` that a server can have cached
    generated: float = 0
    least: float = 0  # money, if it has
    most: float = 0  # and if it has not
    unpriced: int = 0

    def __add__(self, other: "Requests") -> "Requests":
        return Requests(*map(add, vars(self).values(), vars(other).values())) if other.requests else self

    @classmethod
    def of(cls, part: Reading, model: ApiModel | ServedModel, rows: int, fresh: bool) -> "Requests":
        """For `rows` that no run has asked about. `fresh` says that no run has had their shots."""
        prompts = part.prompts * (rows + len(CONTENT_FREE) * bool(fresh and part.labels))
        each = _nodes(part.labels) if part.labels and isinstance(model, ServedModel) else 1
        length = part.tokens - part.answers + 1
        sent, generated = prompts * each * length, prompts * (each if part.labels else part.answers)
        shared = max(0, prompts - fresh) * part.opening + prompts * (each - 1) * length
        least, most = ((model.prices or TokenPrices()).cost(sent, cached, generated) for cached in (shared, 0))
        return cls(prompts * each, sent, shared, generated, least, most, unpriced=model.prices is None)

    def row(self) -> list[str]:
        ends = (self.least, math.ceil(100 * self.most) / 100)  # so that nothing looks free
        money = " to ".join(dict.fromkeys(f"{amount:,.2f}" for amount in ends))
        money = f"{'over ' * bool(self.unpriced)}{money}" if self.most or not self.unpriced else "needs model.prices"
        return [*(f"{number:,.0f}" for number in astuple(self)[:4]), money]


def _nodes(labels: Sequence[str]) -> int:
    """The requests for one prompt: one for each start of a label that some label goes on from."""
    stems = set()
    for label in labels:
        tokens = []
        for word in label.split():
            size = WORD_BYTES if word.isascii() else 2
            tokens += [word.encode()[at : at + size] for at in range(0, len(word.encode()), size)]
        stems |= {tuple(tokens[:at]) for at in range(len(tokens))}
    return len(stems)
