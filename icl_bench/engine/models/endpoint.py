"""What models behind an address have in common: the checks of that address and its key, and prices."""

import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from icl_bench.errors import InputError, require_at_least


@dataclass(frozen=True)
class TokenPrices:
    """Of a million tokens, in any currency. `cached` is for input from the server's cache, and defaults to `input`."""

    input: float = 0.0
    cached: float | None = None
    output: float = 0.0

    def __post_init__(self) -> None:
        require_at_least(self, "model.prices.", input=0, cached=0, output=0)

    def cost(self, sent: float, cached: float, generated: float) -> float:
        """`cached` is a part of `sent`."""
        reduced = self.input if self.cached is None else self.cached
        return ((sent - cached) * self.input + cached * reduced + generated * self.output) / 1e6


def require_variable_name(api_key_env: str) -> None:
    if not re.fullmatch(r"[A-Z_][A-Z0-9_]*", api_key_env):
        raise InputError("model.api_key_env must be the NAME of an environment variable, never the key itself.")


def checked_address(url: str, api_key_env: str | None) -> str:
    parts = urlsplit(url)
    if "@" in parts.netloc or parts.query or parts.scheme not in ("http", "https"):
        raise InputError(
            "model.base_url must be an http or https address with no password or query, as it is recorded. "
            f"Put the key in {api_key_env or 'the variable that model.api_key_env names'}."
        )
    return url.rstrip("/")
