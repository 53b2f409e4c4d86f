"""Score 8-shot movie-review prompts beside lm-eval's Hugging Face backend, with no score cache."""

import statistics
from functools import partial
from typing import Any

import numpy as np

from benchmarks.common import device, isolated, parser, peak_megabytes, reviews, timed

MODELS = ["openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"]
LABELS = [" negative", " positive"]


def few_shot_prompts(texts: list[str], labels: list[int], shots: int = 8) -> list[str]:
    prefix = "".join(f"Review: {texts[row]}\nSentiment:{LABELS[labels[row]]}\n\n" for row in range(shots))
    return [f"{prefix}Review: {text}\nSentiment:" for text in texts[shots:]]


def matmul_rate(dtype: Any) -> float:
    """Operations a second in large square products: the median of 40, through the library that the engine uses."""
    import torch

    from icl_bench.engine.models.faster_layers import onednn_is_faster, product

    size = 2048 if device() == "cpu" else 8192
    matrix = torch.randn(size, size, device=device(), dtype=dtype)
    multiply = product if device() == "cpu" and dtype == torch.float32 and onednn_is_faster() else torch.matmul
    return 2 * size**3 / statistics.median(timed(lambda: multiply(matrix, matrix))[0] for _ in range(40))


def operations(scorer: Any, prompts: list[str]) -> float:
    """Those of the linear layers that we run, and of attention between pairs that are not masked."""
    import torch
    from torch.utils.flop_counter import FlopCounterMode

    from icl_bench.engine.scoring.prefix_tree import build_tree

    # The counter knows torch's own products, and not oneDNN's.
    with torch.backends.mkldnn.flags(enabled=False, allow_tf32=None), FlopCounterMode(display=False) as counter:
        scorer.logprobs(prompts, LABELS)
    linear = sum(count for op, count in counter.get_flop_counts()["Global"].items() if "attention" not in str(op))
    pairs = int((build_tree(scorer.tokens.requests(prompts, LABELS)).depths + 1).sum())
    config = scorer.model.config
    return linear + 4 * config.hidden_size * (config.num_hidden_layers - 1) * pairs


def ours(name: str, dtype: Any, prompts: list[str]) -> dict[str, Any]:
    from icl_bench import load_scorer

    scorer = load_scorer(name, dtype=dtype)
    scorer.logprobs(prompts[:2], LABELS)
    runs = [timed(lambda: scorer.logprobs(prompts, LABELS)) for _ in range(3)]
    result = {"seconds": statistics.median(seconds for seconds, _ in runs), "scores": runs[0][1]}
    result |= {"peak": peak_megabytes(), "path": scorer.path, "rate": matmul_rate(scorer.model.dtype)}
    return result | {"operations": operations(scorer, prompts)}


def peer(name: str, dtype: str, prompts: list[str], batch_sizes: list[int]) -> dict[str, Any]:
    """The fastest of `batch_sizes`."""
    from lm_eval.api.instance import Instance
    from lm_eval.models.huggingface import HFLM

    model = HFLM(name, dtype=dtype, device=device())
    requests = [Instance("loglikelihood", {}, (prompt, label), 0) for prompt in prompts for label in LABELS]
    model.loglikelihood(requests[:4], disable_tqdm=True)
    runs = []
    for size in batch_sizes:
        model.batch_size_per_gpu = size
        runs.append((*timed(partial(model.loglikelihood, requests, disable_tqdm=True)), size))
    seconds, results, size = min(runs)
    scores = np.array([score for score, _ in results]).reshape(len(prompts), -1)
    return {"seconds": seconds, "scores": scores, "batch": size, "peak": peak_megabytes()}


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--models", nargs="+", default=MODELS)
    arguments.add_argument("--dtype", default="float32")
    arguments.add_argument("--prompts", type=int, default=256)
    args = arguments.parse_args()
    prompts = few_shot_prompts(*reviews("mr", args.data_dir, args.prompts + 8))
    sizes = [1, 2, 4, 8, 16] if device() == "cpu" else [8, 16, 32, 64, 128]
    for name in args.models:
        best = isolated(peer, name, args.dtype, prompts[: sizes[-1]], sizes)["batch"]
        theirs, mine = isolated(peer, name, args.dtype, prompts, [best]), isolated(ours, name, args.dtype, prompts)
        reached = mine["operations"] / mine["seconds"]
        print(
            f"{name}, {len(prompts)} prompts, {args.dtype}, {device()}\n"
            f"  lm-eval (batch {best}, the best of {sizes}): {theirs['seconds']:.1f} s, peak {theirs['peak']:.0f} MB\n"
            f"  icl-bench ({mine['path']}): {mine['seconds']:.1f} s, peak {mine['peak']:.0f} MB\n"
            f"  {theirs['seconds'] / mine['seconds']:.1f}x faster; "
            f"log-probabilities differ by at most {np.abs(mine['scores'] - theirs['scores']).max():.1e}\n"
            f"  {reached / mine['rate']:.0%} of the matrix-product rate "
            f"({reached / 1e9:.0f} of {mine['rate'] / 1e9:.0f} GFLOP/s)",
            flush=True,
        )


if __name__ == "__main__":
    main()
