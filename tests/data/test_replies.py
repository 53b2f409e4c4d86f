"""A raw reply is read as the class that it gives, and as none where it gives none."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from icl_bench.data.replies import UNPARSED, read_replies, read_reply

SENTIMENT = ("negative", "positive", "very positive")
HARD = (
    *("card_arrival", "card_arrival_time", "reverted_card_payment?", "Refund_not_showing_up", "Sci/Tech", "GetWeather"),
    *(
        "C",
        "C++",
        "C#",
        "no",
        "no, never",
        "-1",
        "1",
        "10",
        "0.5",
        "1-2",
        "正面",
        "non-offensive",
        "offensive",
        "(other)",
    ),
)
STYLES = [
    "{}",
    " {}.\n",
    "**{}**",
    '"{}"',
    "Label: {}",
    "**Answer:** `{}`",
    "{}\n\nText: next\nLabel: {other}",
    "{}\n\nIt could also be {other}.",
    "<think>\nIs it {other}? Answer: {other}\n</think>\n\n{}",
    "Perhaps {other}.\n</think>\n{}",
    "<|channel|>analysis<|message|>{other}<|end|><|start|>assistant<|channel|>final<|message|>{}",
    "{other}, at first sight. But it is not.\nAnswer: {}",
    "{other}\nOn reflection, the final answer is {}.",
    "1. It mentions a thing.\n2. That is not {other}.\n\n{}",
    "It is not {other}, so I would classify it as {}.",
    "<answer>{}</answer>",
    "So we get $\\boxed{{{}}}$",
    '{{"reasoning": "It is {other}? Answer: {other}.", "label": "{}", "confidence": 1}}',
    'Here you are:\n```json\n{{"result": {{"kind": "{}"}}}}\n```',
    '["{}"]',
    "{{'label': '{}'}}",
]


@pytest.mark.parametrize("style", STYLES)
def test_every_label_is_read_in_every_style(style):
    replies = [style.format(word, other=HARD[at - 1]) for at, word in enumerate(HARD)]
    assert [HARD[label] if label >= 0 else None for label in read_replies(replies, HARD)] == list(HARD)


@pytest.mark.parametrize(
    ("reply", "word"),
    [
        ("Card Arrival", "card_arrival"),
        ("CARD-ARRIVAL.", "card_arrival"),
        ("card\\_arrival\\_time", "card_arrival_time"),
        ("reverted_card_payment", "reverted_card_payment?"),
        ("refund not showing up", "Refund_not_showing_up"),
        ("Sci / Tech", "Sci/Tech"),
        ("get_weather", "GetWeather"),
        ("Answer: 1.0", "1"),
        ("3) offensive", "offensive"),
        ("offensive (it swears)", "offensive"),
        ("This belongs to the **card_arrival** category.", "card_arrival"),
        ("No, it is fine", "no"),
    ],
)
def test_a_label_counts_however_it_is_spelt(reply, word):
    assert HARD[read_reply(reply, HARD)] == word


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "Not sure",
        "not positive",
        "It is not positive.",
        "I can't say that it is positive.",
        "non-positive",
        "positively awful",
        "Positive reviews are rare",
        "positive or negative",
        "negative, positive or very positive",
        "Answer: positive/negative",
        "The start is positive. The end is negative.",
        "<think>Answer: positive",
        '{"label": "mixed", "closest": "positive"}',
        '{"negative": 0.2, "positive": 0.8',
        json.dumps(["positive", "negative"]),
    ],
)
def test_a_reply_that_gives_no_one_label_is_no_class(reply):
    assert read_reply(reply, SENTIMENT) == UNPARSED


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.text(min_size=1).filter(str.strip), min_size=2, max_size=4), st.text())
def test_any_reply_to_any_labels_is_a_class_or_none(words, reply):
    assert UNPARSED <= read_reply(reply, words) < len(words)
