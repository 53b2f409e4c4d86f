"""A model behind an OpenAI-compatible endpoint, described without calling it."""

import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Literal
from urllib.parse import urlsplit

from icl_bench.engine.models.capabilities import BY_KIND, KINDS, Capability
from icl_bench.engine.models.endpoint import TokenPrices, checked_address, require_variable_name
from icl_bench.errors import InputError, require_at_least

OPENAI = "https://api.openai.com/v1"
SECRET_FIELD = re.compile(r"api.?key|access.?token|secret|password|authorization", re.IGNORECASE)


@dataclass(frozen=True)
class ApiModel:
    """The keys of `model=openai`; docs/configuration.md describes them."""

    name: str
    base_url: str | None = None
    api_key_env: str | None = None
    token_parameter: Literal["max_tokens", "max_completion_tokens"] | None = None
    temperature: float | None = 0.0
    concurrency: int = 8
    retries: int = 5
    timeout: float = 60.0
    max_requests: int = 10_000
    max_sweep_requests: int | None = None
    extra: dict[str, Any] | None = field(default=None, hash=False)
    logprobs: bool = False
    structured: bool = True
    prices: TokenPrices | None = None

    kind: ClassVar[str] = "api"
    description: ClassVar[str] = KINDS["api"]
    chat: ClassVar[bool] = True

    def __post_init__(self) -> None:
        require_at_least(self, "model.", concurrency=1, retries=0, timeout=0.01, max_requests=0, max_sweep_requests=0)
        if own := sorted((self.extra or {}).keys() & {"model", "messages", "stream", "temperature", "n"}):
            raise InputError(f"model.extra may not set {own[0]}.")
        if secret := next(filter(SECRET_FIELD.search, self.extra or ()), None):
            raise InputError(f"model.extra is recorded, so it may not hold {secret}. Use model.api_key_env.")
        if self.api_key_env is not None:
            require_variable_name(self.api_key_env)

    def resolve(self, memo: Path | None = None) -> "ApiModel":
        url = checked_address(self.base_url or os.environ.get("OPENAI_BASE_URL") or OPENAI, self.api_key_env)
        parameter = self.token_parameter or ("max_completion_tokens" if url == OPENAI else "max_tokens")
        return replace(self, base_url=url, token_parameter=parameter)  # type: ignore[arg-type]

    @property
    def key_variable(self) -> str | None:
        """OpenAI's key goes unasked only to OpenAI, to OPENAI_BASE_URL and to this machine."""
        trusted = (OPENAI, os.environ.get("OPENAI_BASE_URL", "").rstrip("/"))
        near = urlsplit(self.base_url or OPENAI).hostname in ("localhost", "127.0.0.1", "::1")
        return self.api_key_env or ("OPENAI_API_KEY" if near or self.base_url in trusted else None)

    @property
    def capabilities(self) -> set[Capability]:
        return BY_KIND["api"] | ({Capability.SCORE} if self.logprobs else set())

    @property
    def samples(self) -> bool:
        """Whether replies are random, as they are at an endpoint's own default temperature."""
        return self.temperature != 0

    def identity(self) -> dict[str, Any]:
        version = {"id_version": 2} if self.samples else {}  # under version 1, all seeds shared one sample
        return (
            {"name": self.name, "base_url": self.base_url, "temperature": self.temperature}
            | version
            | ({"extra": dict(sorted(self.extra.items()))} if self.extra else {})
        )

    def prompt_identity(self, chat: bool) -> dict[str, Any]:
        return {} if self.structured else {"structured": False}
