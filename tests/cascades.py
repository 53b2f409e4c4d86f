"""Made-up rows with a large model's answers, and an endpoint on loopback that gives the same."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd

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


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        prompt = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"][-1]["content"]
        self.server.asked.append(text := next(text for text in self.server.answers if text in prompt))
        message = {"role": "assistant", "content": self.server.answers[text]}
        usage = {"prompt_tokens": len(prompt) // 3, "completion_tokens": 1}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        choices = [{"index": 0, "finish_reason": "stop", "message": message}]
        self.wfile.write(json.dumps({"model": "large", "choices": choices, "usage": usage}).encode())

    def log_message(self, *_):
        pass


@contextmanager
def endpoint(rows, monkeypatch):
    """`asked` lists the texts that it was sent."""
    monkeypatch.setenv("OPENAI_API_KEY", "sk-dummy-0123456789")
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.answers, server.asked = dict(zip(rows.text, rows.said, strict=True)), []
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
