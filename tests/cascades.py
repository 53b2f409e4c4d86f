"""Made-up rows with a large model's answers, and an endpoint on loopback that gives the same."""

from contextlib import contextmanager

import numpy as np
import pandas as pd

from benchmarks.loopback import serving_routes

CLASSES = ["billing", "delivery", "other"]


def answered_rows(rows, hard=0.3, wrong=0.0, seed=0):
    """A `hard` row's words tell nothing of its class. The large model is `wrong` on a share of all rows."""
    random, letters = np.random.default_rng(seed), np.random.default_rng(0).choice(list("abcdefghiklmnop"), (315, 6))
    words, labels = np.array(["".join(word) for word in letters]), random.integers(3, size=rows)
    filler, telling = random.integers(15, 315, (rows, 7)), 5 * labels[:, None] + random.integers(5, size=(rows, 3))
    filler[:, :3] = np.where(random.random((rows, 1)) < hard, filler[:, :3], telling)
    said = (labels + (random.random(rows) < wrong) * random.integers(1, 3, rows)) % 3
    texts = [" ".join(words[row]) for row in filler]
    return pd.DataFrame({"text": texts, "label": np.take(CLASSES, labels), "said": np.take(CLASSES, said)})


class _Endpoint:
    def __init__(self, rows):
        self.answers, self.asked = dict(zip(rows.text, rows.said, strict=True)), []

    def answer(self, path, body):
        prompt = body["messages"][-1]["content"]
        self.asked.append(text := next(text for text in self.answers if text in prompt))
        message = {"role": "assistant", "content": self.answers[text]}
        choices = [{"index": 0, "finish_reason": "stop", "message": message}]
        return {
            "model": "large",
            "choices": choices,
            "usage": {"prompt_tokens": len(prompt) // 3, "completion_tokens": 1},
        }


@contextmanager
def endpoint(rows, monkeypatch):
    """`asked` lists the texts that it was sent."""
    monkeypatch.setenv("OPENAI_API_KEY", "sk-dummy-0123456789")
    with serving_routes(_Endpoint(rows)) as server:
        server.url += "/v1"
        yield server
