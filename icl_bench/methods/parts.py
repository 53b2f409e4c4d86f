"""Pieces of a method that come from configs of their own, such as a retriever."""

from dataclasses import dataclass
from typing import Any

from icl_bench.methods.identity import Component, declared_name, declared_values


@dataclass(frozen=True, kw_only=True)
class Part(Component):
    """A subclass's fields are the keys of its config."""

    def identity(self) -> dict[str, Any]:
        """Its name and the keys that can change a result, as keys of its method."""
        keys = {f"{self.group}.{key}": value for key, value in declared_values(self).items()}
        return {self.group: declared_name(type(self))} | keys
