"""What each kind of inference server must do. A new one extends this, or `TokenServer`, in a file of its own."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple

from icl_bench.engine.models.served_model import ServedModel
from icl_bench.engine.models.tokenizer import Form, PromptTokenizer
from icl_bench.engine.remote.connection import Connection, Rejected
from icl_bench.engine.remote.traffic import Traffic
from icl_bench.errors import ServiceError


class Description(NamedTuple):
    name: str  # for people
    weights: dict[str, Any]  # JSON data that tells these weights from others, for run ids
    context: int | None = None  # the most tokens that a prompt may have
    slots: int | None = None  # where each request in flight has a cache of its own


class Answer(NamedTuple):
    value: list[float] | str  # each label's log-probability, up to a constant; or the generated text
    tokens: int
    incomplete: bool = False  # whether some label has no exact value; or whether the limit ended the text
    unlisted: Sequence[bool] = ()  # for each label, whether the server gave only an upper bound


Job = Callable[[], Answer]
"""Asks about one prompt."""


class Untrustworthy(ServiceError):
    """The server answers, but not with the model's probabilities."""


def answer_schema(choices: Sequence[str]) -> dict[str, Any]:
    """For a server's structured output."""
    label = {"type": "string", "enum": list(choices)}
    return {"type": "object", "properties": {"label": label}, "required": ["label"], "additionalProperties": False}


class Server(ABC):
    title: ClassVar[str]  # part of run ids
    health: ClassVar[str] = "/health"
    concurrency: ClassVar[int] = 32  # where it does not tell its slots
    unused_keys: ClassVar[tuple[str, ...]] = ()  # of `ServedModel`
    version: ClassVar[int] = 1  # raise it when a correction changes its scores

    def __init__(self, spec: ServedModel, traffic: Traffic | None = None, logs: Path | None = None) -> None:
        self.spec, self.traffic = spec, traffic or Traffic()
        self.connection = Connection(spec, self.health, logs)
        self.call = self.connection.call

    @abstractmethod
    def describe(self) -> Description: ...

    @abstractmethod
    def check(self) -> None:
        """Send a few prompts, and raise `Untrustworthy` unless the scores are the model's own."""

    @abstractmethod
    def scoring_jobs(self, prompts: Sequence[str], continuations: Sequence[str], form: Form) -> list[Job]: ...

    @abstractmethod
    def generation_jobs(self, prompts: Sequence[str], max_tokens: int, form: Form) -> list[Job]:
        """Greedy."""

    def choice_jobs(self, prompts: Sequence[str], max_tokens: int, form: Form, choices: Sequence[str]) -> list[Job]:
        """The same, held to `choices` if it has structured output."""
        return self.generation_jobs(prompts, max_tokens, form)

    def usual_scoring(self, classes: int) -> Literal["auto", "direct", "generate"]:
        """Of a prompt for which none is named."""
        return "generate"

    def chat_version(self) -> int:
        """For run ids: above 1 where a correction has changed what this model's chat prompts give."""
        return 1

    @property
    def tokens(self) -> PromptTokenizer | None:
        return None

    @cached_property
    def description(self) -> Description:
        return self.describe_again()

    def describe_again(self) -> Description:
        with self.understood():
            try:
                self.description = self.describe()
            except Rejected as error:
                if error.status == 404:
                    raise ServiceError(f"{error} Is it {self.title}?") from error
                raise
        return self.description

    def count(self, sent: int, cached: int | None, generated: int = 1) -> None:
        """Note a request's tokens."""
        self.traffic.request(sent, cached, generated, self.spec.prices)

    @contextmanager
    def understood(self) -> Iterator[None]:
        try:
            yield
        except (LookupError, TypeError, AttributeError) as error:
            raise ServiceError(
                f"The server at {self.connection.url} does not reply as {self.title} does: {error!r}."
            ) from error
