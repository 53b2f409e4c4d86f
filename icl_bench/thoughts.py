"""Telling a reasoning model's answer from its thoughts."""

import re

THOUGHT_OPENS = re.compile(r"<(?:think|thinking|thought|reasoning)>|\[THINK\]|<\|channel\|>analysis", re.I)
THOUGHT_ENDS = re.compile(
    r"</(?:think|thinking|thought|reasoning)>|\[/THINK\]|<\|channel\|>final(?:<\|message\|>)?|assistantfinal", re.I
)


def after_thinking(reply: str) -> str:
    """What follows a reasoning model's thoughts, whose opening tag may have been in the prompt. Empty if they go on."""
    answer = THOUGHT_ENDS.split(reply)[-1]
    return THOUGHT_OPENS.split(answer)[0].strip()
