"""An 8-shot ordering study on llama.cpp, beside the same server asked as lm-eval asks: a request for each label.

lm-eval itself gets no scores from llama.cpp, which ignores `echo`. Its requests are sent all the same, and timed:
in two orders with the server's cache, and without that cache, which a server that honours `echo` has to bypass.
"""

import os
import random
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from benchmarks.common import parser, planned, timed
from benchmarks.to_gguf import convert
from icl_bench.devices import cores
from icl_bench.engine.models.served_model import ServedModel
from icl_bench.engine.remote.served_backend import ServedBackend
from icl_bench.methods.prompting.candidates import sample_candidates

MODEL, SHOTS = "HuggingFaceTB/SmolLM2-135M-Instruct", 8
SAMPLED = 12
"""Requests that are timed without the cache, where each costs the same whatever came before."""


@contextmanager
def fresh(gguf: Path, slots: int) -> Iterator[ServedBackend]:
    """A new server and a new cache, after the server's first request."""
    program = shutil.which("llama-server", path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    command = f"{program} -m {gguf} --host 127.0.0.1 --port {{port}} -t {cores()} -np {slots} -c {2048 * slots}"
    cache = Path(tempfile.mkdtemp(dir=gguf.parent), "cache")
    model = ServedModel("icl_bench.engine.remote.llama_cpp.LlamaCpp", command=command).resolve(cache / "folders")
    with closing(ServedBackend(model, cache)) as backend:
        backend.generate(["Hello"], 1, "text")
        yield backend


def ours(backend: ServedBackend, prefixes: list[str], items: list[str], labels: list[str]) -> tuple[float, float]:
    """Seconds, and the share of the shots' tokens that came from the server's cache."""
    assert backend.tokens
    shots, cached = min(map(len, backend.tokens.encode(prefixes, "text"))), []

    def count(sent: int, hit: int | None, generated: int = 1) -> None:
        cached.extend([min(hit or 0, shots)] if sent > shots else [])

    backend.server.count = count  # type: ignore[method-assign, assignment]
    prompts = [prefix + item for prefix in prefixes for item in items]
    seconds, _ = timed(lambda: backend.logprobs(prompts, labels, "text"))
    return seconds, 1 - (shots * len(cached) - sum(cached)) / (shots * len(prompts))  # further requests earn nothing


def peer(backend: ServedBackend, prompts: list[str], labels: list[str], cached: bool) -> float:
    request = {"max_tokens": 1, "echo": True, "logprobs": 10, "temperature": 0, "cache_prompt": cached}
    bodies = [request | {"prompt": prompt + label} for prompt in prompts for label in labels]
    sent = bodies if cached else random.Random(0).sample(bodies, min(SAMPLED, len(bodies)))
    return timed(lambda: [backend.server.call("/v1/completions", body) for body in sent])[0] * len(bodies) / len(sent)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--datasets", nargs="+", default=["sst2", "trec"])
    arguments.add_argument("--orderings", type=int, default=5)
    arguments.add_argument("--rows", type=int, default=24)
    args = arguments.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        gguf = convert(MODEL, Path(folder, "smollm2.gguf"))
        for dataset in args.datasets:
            data = [f"data_dir={args.data_dir}"] if args.data_dir else []
            [(spec, task)] = planned([f"dataset={dataset}", "method=majority", f"output_dir={folder}", *data])
            rows, labels = task.split.train, spec.template.continuations
            orderings = sample_candidates(rows[:SHOTS], SHOTS, args.orderings, np.random.RandomState(0))
            prefixes = [spec.template.prefix(task.examples(ordering)) for ordering in orderings]
            items = [spec.template.item(text) for text in task.texts(rows[SHOTS : SHOTS + args.rows])]
            print(f"{dataset}: {len(labels)} labels, {len(prefixes)} orderings of {len(items)} rows", flush=True)
            for slots in (1, 4):
                with fresh(gguf, slots) as backend:
                    seconds, share = ours(backend, prefixes, items, labels)
                print(f"  icl-bench, -np {slots}: {seconds:.1f} s, {share:.1%} of the shots' tokens cached", flush=True)
            by_ordering = [prefix + item for prefix in prefixes for item in items]
            for order, prompts, cached in (
                ("one ordering after another", by_ordering, True),
                ("one row after another", [prefix + item for item in items for prefix in prefixes], True),
                ("no cache, from a sample", by_ordering, False),
            ):
                with fresh(gguf, 4) as backend:
                    theirs = peer(backend, prompts, labels, cached)
                print(f"  as lm-eval, -np 4, {order}: {theirs:.1f} s, {theirs / seconds:.1f}x as long", flush=True)


if __name__ == "__main__":
    main()
