"""What is lost between a large model's answers and their score: python -m benchmarks.replies ANSWERS.parquet

The file has `text`, `label` and a model's stored `answer`. A chat endpoint on loopback gives those answers in each of
several styles, and keeps the token limit and the refusals of OpenAI's models. Each run has the default settings.
"""

import argparse
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.loopback import Refusal, serving_routes
from icl_bench.methods.evaluation import evaluate
from icl_bench.methods.fitting import fit_method
from icl_bench.sweep.command import preview
from icl_bench.sweep.planning.spec import Corpora

MUSING = "The customer writes about their account. One reading is {other}, but that does not fit every word. "
STYLES = {
    "plain": "{answer}",
    "spelt otherwise": "**{spoken}**.",
    "explained": "{answer}\n\n" + 3 * MUSING,
    "think block": "<think>\n" + 8 * MUSING + "Answer: {other}? No.\n</think>\n\n{answer}",
    "long think block": "<think>\n" + 40 * MUSING + "\n</think>\n\n{answer}",
    "answer last": "{other}, at first sight. " + 3 * MUSING + "\n\nAnswer: {answer}",
    "JSON": '```json\n{{"reasoning": "' + MUSING + '", "label": "{answer}"}}\n```',
    "hidden reasoning": "{answer}",
    "structured": "{other}, unless a schema is sent.",
}
REASONING = 700
"""Tokens, of the style in which they are paid for and not shown."""
EFFORTS = "Supported values are: 'none', 'low', 'medium', and 'high'."
NO_ROOM = "Could not finish the message because max_tokens or model output limit was reached."


class Replay:
    """Like a current OpenAI model under `hidden reasoning`, and else like one from before structured output."""

    def __init__(self, answers: Mapping[str, str], style: str) -> None:
        self.answers, self.style, self.labels = answers, style, sorted(set(answers.values()))
        self.paid: list[dict[str, Any]] = []
        self.refused: list[str] = []
        self.url = ""

    def answer(self, path: str, body: dict[str, Any]) -> dict[str, Any]:
        limit, current = body.get("max_completion_tokens") or body["max_tokens"], self.style == "hidden reasoning"
        thought = REASONING * (current and body.get("reasoning_effort") != "none")
        self._admit(body, limit, thought, current)
        prompt = body["messages"][-1]["content"]
        answer = self.answers.get(" ".join(prompt.rpartition("Text: ")[2].split("\nLabel:")[0].split()), self.labels[0])
        other, spoken = self.labels[self.labels.index(answer) - 1], answer.replace("_", " ").title()
        text = STYLES.get(self.style, self.style).format(answer=answer, other=other, spoken=spoken)
        if schema := body.get("response_format"):
            text = json.dumps(dict.fromkeys(schema["json_schema"]["schema"]["required"], answer))
        tokens = re.findall(r"\s*(?:[^\W_]{1,10}|.)", text, re.DOTALL)
        written = tokens[: max(0, limit - thought)]
        choice: dict[str, Any] = {"message": {"content": "".join(written)}}
        choice["finish_reason"] = "stop" if written == tokens else "length"
        if body.get("logprobs"):  # with so few that most labels are missing
            top = [{"token": written[0].title(), "logprob": -0.01}, {"token": "The", "logprob": -5.0}]
            choice["logprobs"] = {"content": [top[0] | {"top_logprobs": top}]}
        sent, generated = len(prompt) // 4, min(limit, thought + len(tokens))
        usage = {"prompt_tokens": sent, "completion_tokens": generated, "total_tokens": sent + generated}
        self.paid.append(body)
        return {"model": "replay", "choices": [choice], "usage": usage}

    def _admit(self, body: dict[str, Any], limit: int, thought: int, current: bool) -> None:
        unsupported = "Unsupported parameter: '{}' is not supported with this model.".format
        refusals = {
            unsupported("max_tokens"): current and "max_tokens" in body,
            f"Unsupported value: 'reasoning_effort' does not support 'minimal' with this model. {EFFORTS}": (
                body.get("reasoning_effort") == "minimal"
            ),
            "Unsupported value: 'temperature' does not support 0 with this model.": (
                thought and body.get("temperature", 1) != 1
            ),
            unsupported("logprobs"): thought and body.get("logprobs"),
            "Invalid value for 'top_logprobs': must be less than or equal to 5.": body.get("top_logprobs", 0) > 5,
            NO_ROOM: current and (limit == 1 or limit < min(thought, 100)),
            "Invalid parameter: 'response_format' of type 'json_schema' is not supported with this model.": (
                "response_format" in body and not (current or self.style == "structured")
            ),
            f"max_tokens is too large: {limit}. This model supports at most 4096 completion tokens.": (
                limit > 4096 and not current
            ),
        }
        for message, applies in refusals.items():
            if applies:
                self.refused.append(message)
                raise Refusal({"message": message, "type": "invalid_request_error"})


@contextmanager
def replaying(answers: Mapping[str, str], style: str) -> Iterator[Replay]:
    """`answers` are by text. `style` is a key of STYLES, or such a text itself."""
    with serving_routes(Replay({" ".join(text.split()): answer for text, answer in answers.items()}, style)) as replay:
        replay.url += "/v1"
        yield replay


def replayed(path: Path, style: str, *overrides: str, corpora: Corpora | None = None) -> dict[str, float]:
    """The accuracy of the stored answers and of a run, on that run's rows, and the requests that it paid for."""
    table, corpora = pd.read_parquet(path), corpora or Corpora()
    with TemporaryDirectory() as folder, replaying(dict(zip(table.text, table.answer, strict=True)), style) as replay:
        line = ["model=openai", "model.name=replay", f"model.base_url={replay.url}", "method=prompting", "dataset=file"]
        line += [f"dataset.path={path}", "dataset.text=text", "dataset.label=label", f"output_dir={folder}", *overrides]
        [spec] = preview(line, corpora)[0].runs.values()
        task = spec.task(corpora)
        rows = task.draw(np.arange(len(task.corpus.texts)), "split")  # all, as the prompt learns from none
        task = task.with_rows(rows[:0], rows[: spec.setup.test_size])
        metrics = evaluate(fit_method(spec.method, task), task).metrics
    given = [replay.answers[" ".join(text.split())] for (text,) in task.texts(task.test)]
    stored = (pd.Series(given) == [task.corpus.classes[label] for label in task.corpus.labels[task.test]]).mean()
    found = {"rows": len(given), "stored": 100 * stored, "scored": 100 * metrics["accuracy"]}
    return found | {"paid": len(replay.paid), "refused": len(replay.refused)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("answers", type=Path)
    parser.add_argument("overrides", nargs="*", help="as test_size=300, or whole_replies=false for the paper's way")
    options, corpora = parser.parse_args(), Corpora()
    print("| Style | Rows | Stored answers (%) | The run (%) | Paid requests | Refused |\n" + "|---" * 6 + "|")
    for style in STYLES:
        found = replayed(options.answers.absolute(), style, *options.overrides, corpora=corpora)
        print(f"| {style} | {{rows:,}} | {{stored:.2f}} | {{scored:.2f}} | {{paid:,}} | {{refused}} |".format(**found))


if __name__ == "__main__":
    main()
