"""MDL's choice among 10 candidate prompts for each query, beside a plain forward pass for each of the same prompts."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from scipy.special import entr

from benchmarks.common import device, parser, planned, timed
from icl_bench.engine.model_cache import ModelCache
from icl_bench.methods.prompting.icl_similar import ShotChoice
from icl_bench.methods.prompting.prompter import Prompter
from icl_bench.methods.prompting.retrievers.base import Pool

SHOTS = 8


def compare(line: list[str], folder: Path) -> str:
    from transformers import AutoModelForCausalLM, AutoTokenizer

    [(spec, task)] = planned([*line, "method=icl_similar", f"shots={SHOTS}", f"output_dir={folder}"])
    prompter = Prompter.of(spec.context(ModelCache(folder)))
    prompter.label_scores([((), task.texts(task.labelled[:4]))])  # which loads the model
    choice = ShotChoice(spec.method.retriever, spec.method.order, Pool(task), prompter, task.texts(task.test))
    candidates = [task.labelled[own] for own in choice._candidates(SHOTS)]
    mine, found = timed(lambda: choice.rows(SHOTS))

    tokenizer = AutoTokenizer.from_pretrained(spec.model.name)
    model = AutoModelForCausalLM.from_pretrained(spec.model.name, dtype=torch.float32).to(device())
    labels = [token for [token] in tokenizer(task.template.continuations).input_ids]

    @torch.inference_mode()
    def entropy(rows: np.ndarray, query: tuple[str, ...]) -> float:
        ids = tokenizer(prompter.prompt(task.examples(rows), query), return_tensors="pt").input_ids.to(device())
        return entr(model(ids, logits_to_keep=1, use_cache=False).logits[0, 0, labels].softmax(0).cpu().numpy()).sum()

    @torch.inference_mode()
    def by_label(rows: np.ndarray, query: tuple[str, ...]) -> int:
        """OpenICL's work: a sequence for each label, with logits at every position."""
        texts = [prompter.prompt(task.examples(rows), query) + label for label in task.template.continuations]
        ids = tokenizer(texts, return_tensors="pt").input_ids.to(device())
        return int(model(ids, use_cache=False).logits.log_softmax(-1)[:, -2].gather(1, ids[:, -1:]).argmax())

    entropy(candidates[0][0], choice.queries[0])
    pairs = list(zip(candidates, choice.queries, strict=True))
    theirs, expected = timed(lambda: [own[np.argmin([entropy(rows, query) for rows in own])] for own, query in pairs])
    usual = timed(lambda: [by_label(rows, query) for own, query in pairs for rows in own])[0]
    same = np.mean([np.array_equal(*pair) for pair in zip(found, expected, strict=True)])
    return (
        f"{theirs:.1f} s alone, {mine:.1f} s here: {theirs / mine:.1f}x faster, with "
        f"{prompter.spent.computed / prompter.spent.tokens:.0%} of the tokens; {same:.0%} of the choices are the same. "
        f"A sequence for each label: {usual:.1f} s, {usual / mine:.1f}x"
    )


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--model", default="gpt2", help="whose label words must be one token each")
    arguments.add_argument("--queries", type=int, default=6)
    args = arguments.parse_args()
    line = [f"model={args.model}", "dataset=cr", f"test_size={args.queries}", "train_size=1000", "prompt=minimal"]
    line += ["scoring=direct", *([f"data_dir={args.data_dir}"] if args.data_dir else [])]
    for retriever, window in (("bm25", 30), ("fixed", SHOTS)):
        with TemporaryDirectory() as folder:
            own = [f"method.retriever={retriever}", f"method.order={{name:mdl,window:{window}}}"]
            print(f"{retriever}, window {window}: {compare([*line, *own], Path(folder))}", flush=True)


if __name__ == "__main__":
    main()
