"""Flan-T5 prompting on SST-2, beside transformers' `generate` in batches of 64, with no reply cache."""

import numpy as np

from benchmarks.common import device, isolated, parser, reviews, timed

PROMPT = (
    "Determine whether the Sentence has positive sentiment. Answer using either Yes or No.\n\nSentence: {}\nAnswer:"
)
BATCH, MAX_TOKENS = 64, 4


def ours(name: str, prompts: list[str]) -> tuple[float, list[str]]:
    from icl_bench import load_scorer

    scorer = load_scorer(name)
    scorer.generate(prompts[:4], MAX_TOKENS)
    return timed(lambda: scorer.generate(prompts, MAX_TOKENS))


def peer(name: str, prompts: list[str]) -> tuple[float, list[str]]:
    from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(name)
    model = AutoModelForSeq2SeqLM.from_pretrained(name, dtype="float32").to(device())

    def generate(texts: list[str]) -> list[str]:
        answers = []
        for start in range(0, len(texts), BATCH):
            inputs = tokenizer(texts[start : start + BATCH], padding=True, return_tensors="pt").to(device())
            output = model.generate(**inputs, max_new_tokens=MAX_TOKENS, do_sample=False)
            answers += tokenizer.batch_decode(output, skip_special_tokens=True)
        return answers

    generate(prompts[:4])
    return timed(lambda: generate(prompts))


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--model", default="google/flan-t5-base")
    arguments.add_argument("--prompts", type=int, default=512)
    args = arguments.parse_args()
    prompts = [PROMPT.format(text) for text in reviews("sst2", args.data_dir, args.prompts)[0]]
    (theirs, expected), (mine, found) = (isolated(side, args.model, prompts) for side in (peer, ours))
    print(
        f"{args.model}, {len(prompts)} prompts, float32, {device()}\n"
        f"  generate in batches of {BATCH}: {theirs:.1f} s\n  icl-bench: {mine:.1f} s\n"
        f"  {theirs / mine:.2f}x faster; {np.mean(np.array(found) == expected):.1%} of the answers are the same"
    )


if __name__ == "__main__":
    main()
