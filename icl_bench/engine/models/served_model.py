"""A model behind an inference server, such as llama.cpp or vLLM, that is asked in the server's own protocol."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, ClassVar

from icl_bench.engine.models import server_command
from icl_bench.engine.models.capabilities import BY_KIND, KINDS, Capability
from icl_bench.engine.models.endpoint import TokenPrices, checked_address, require_variable_name
from icl_bench.errors import InputError, ServiceError, require_at_least
from icl_bench.files import digest


@dataclass(frozen=True)
class ServedModel:
    """The keys of `model=llama_cpp`, `vllm`, `sglang`, `ollama` and `systemone`; docs/serving.md describes them."""

    server: str  # the path of a subclass of icl_bench.engine.remote.server.Server
    name: str = ""
    base_url: str | None = None
    command: str | None = None
    revision: str | None = None
    chat: bool = True
    reply_prefix: str | None = None
    tokenizer: str | None = None
    context: int | None = None
    api_key_env: str | None = None
    concurrency: int | None = None
    retries: int = 5
    timeout: float = 600.0
    startup_timeout: float = 900.0
    prices: TokenPrices | None = None
    serves: dict[str, Any] = field(default_factory=dict, hash=False)  # what planning learned of the weights
    server_context: int | None = None  # and of the context
    chat_version: int = 1  # and of the chat template

    kind: ClassVar[str] = "served"
    description: ClassVar[str] = KINDS["served"]
    capabilities: ClassVar[set[Capability]] = BY_KIND["served"]

    def __post_init__(self) -> None:
        require_at_least(self, "model.", context=1, concurrency=1, retries=0, timeout=0.01, startup_timeout=0)
        if self.api_key_env is not None:
            require_variable_name(self.api_key_env)
        if self.command is not None:
            server_command.check(self.command)

    @property
    def protocol(self) -> Any:
        try:
            return resolve_name(self.server)
        except (ImportError, AttributeError, ValueError) as error:
            raise InputError(f"model.server {self.server} can't be imported: {error}. Is it on PYTHONPATH?") from error

    def resolve(self, memo: Path | None = None) -> "ServedModel":
        """Ask the server what it serves or, as `command` may need a GPU, hash the files that this names.

        Raises OSError if the server does not answer.
        """
        if (self.base_url is None) == (self.command is None):
            raise InputError(
                "Pass either model.base_url, the address of a running server, or model.command, which starts one."
            )
        if unused := [key for key in self.protocol.unused_keys if getattr(self, key) is not None]:
            raise InputError(f"{self.protocol.title} has no use for model.{unused[0]}.")
        if self.command:
            weights = [path for path in server_command.inputs(self.command) if path.is_dir() or path.suffix == ".gguf"]
            source = replace(self, tokenizer=self.tokenizer or (str(weights[0]) if weights else self.name))
            return replace(
                self,
                chat_version=self.protocol(source).chat_version(),
                name=self.name or (weights[0].name.removesuffix(".gguf") if weights else self.protocol.title),
                command=server_command.anchored(self.command),
                serves={"command": server_command.by_content(self.command, memo), "asked_for": self.name or None},
            )
        spec = replace(self, base_url=checked_address(str(self.base_url), self.api_key_env).removesuffix("/v1"))
        try:
            server = self.protocol(replace(spec, startup_timeout=0, timeout=min(self.timeout, 30)))
            found = server.description
            version = server.chat_version()
        except ServiceError as error:
            raise OSError(str(error)) from error
        spec = replace(spec, chat_version=version)
        return replace(spec, name=self.name or found.name, serves=found.weights, server_context=found.context)

    def identity(self) -> dict[str, Any]:
        """All that is known to change the model's scores. Neither its address nor its alias is part of that."""
        own = {"server": self.protocol.title, "revision": self.revision, "tokenizer": self.tokenizer}
        own["name"] = f"served-{digest(self.serves)[:8]}"  # reports take runs with one model.name for one model
        return {key: value for key, value in (own | self.serves).items() if value is not None}

    def prompt_identity(self, chat: bool) -> dict[str, Any]:
        keys = {"context": self.context, "server_context": self.server_context, "chat": chat or None}
        keys |= {"id_version": self.chat_version} if chat and self.chat_version > 1 else {}
        return keys | ({"reply_prefix": self.reply_prefix} if chat and self.reply_prefix else {})
