"""What a worker keeps in memory between runs."""

import copy
import gc
import shutil
import weakref
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from tempfile import mkdtemp
from typing import TYPE_CHECKING, Any

from icl_bench.devices import SPREADING
from icl_bench.engine.backend import Backend
from icl_bench.engine.models.api_model import ApiModel
from icl_bench.engine.models.local_model import LocalModel
from icl_bench.engine.models.served_model import ServedModel
from icl_bench.engine.models.tokenizer import PromptTokenizer
from icl_bench.engine.models.types import Model
from icl_bench.engine.remote.served_backend import ServedBackend
from icl_bench.engine.remote.traffic import Traffic
from icl_bench.engine.scoring.local_backend import LocalBackend

if TYPE_CHECKING:
    from icl_bench.engine.embedding import Embedder
    from icl_bench.engine.remote.chat_backend import ApiBackend


class ModelCache:
    """What a worker keeps between runs: one model, and the things made with it."""

    def __init__(self, output_dir: Path | None = None, device: str = "auto") -> None:
        """With no `output_dir`, scores are cached in a temporary folder, which goes when this does."""
        self._output_dir = output_dir
        self.device = device  # of the run's own model, which a method's helper models follow
        self.sweep = ""  # workers with the same one count their API requests together
        self._spec: Model | None = None
        self._held: dict[str, tuple[Any, Any]] = {}
        self.trained: dict[str, Any] = {}  # by a group, until each one's run takes it
        self._endpoints: dict[ApiModel, ApiBackend] = {}  # kept for good: they count requests
        self._servers: dict[ServedModel, ServedBackend] = {}
        self.traffic = Traffic()

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy starts empty, as it may be on another machine."""
        return ModelCache, (None, self.device)

    @cached_property
    def output_dir(self) -> Path:
        if self._output_dir:
            return self._output_dir
        weakref.finalize(self, shutil.rmtree, folder := mkdtemp(prefix="icl-bench-"), ignore_errors=True)
        return Path(folder)

    @property
    def cache(self) -> Path:
        return self.output_dir / "cache"

    @property
    def beside(self) -> "ModelCache":
        """For a second model, so that the two don't push each other out of memory."""
        own = self.hold("beside", None, lambda: ModelCache(self._output_dir))
        own.device = self.device
        return own

    def backend(self, spec: Model, seed: int = 0) -> Backend:
        """`seed` tells apart the replies of an endpoint that samples."""
        if isinstance(spec, LocalModel):
            return self.local(spec)
        if isinstance(spec, ServedModel):
            if spec not in self._servers:
                self._servers[spec] = ServedBackend(spec, self.cache, self.traffic)
            return self._servers[spec]
        if spec not in self._endpoints:
            from icl_bench.engine.remote.chat_backend import ApiBackend

            self._endpoints[spec] = ApiBackend(spec, self.cache, self.sweep, self.traffic)
        self._endpoints[spec].seed = seed
        return self._endpoints[spec]

    def stop_servers(self) -> None:
        """Those that were started for a `model.command`. Each starts again if it is needed."""
        for backend in self._servers.values():
            backend.close()

    def switch_to(self, spec: Model) -> None:
        """Free all that was held for another model."""
        if spec != self._spec:
            self._spec, held, self._held = spec, bool(self._held), {}
            if held:
                gc.collect()

    def local(self, spec: LocalModel) -> LocalBackend:
        self.switch_to(spec)
        return self.hold("model", spec, lambda: LocalBackend(self._placed(spec), self.cache))

    def tokenizer(self, spec: LocalModel) -> PromptTokenizer:
        from icl_bench.engine.models.loading import load_tokenizer

        return self.hold("tokenizer", spec, lambda: load_tokenizer(spec))

    def embedder(self, spec: LocalModel, whole: bool = True, layers: bool = False) -> "Embedder":
        """Without `whole`, it reads only a text's start. With `layers`, its vectors hold the middle layers too."""
        from icl_bench.engine.embedding import Embedder

        slot = "embedder of layers" if layers else "embedder"
        embedder = copy.copy(self.hold(slot, spec, lambda: Embedder(self._placed(spec), self.cache, layers)))
        embedder.whole = whole
        return embedder

    def holds(self, slot: str, key: Any) -> bool:
        return slot in self._held and self._held[slot][0] == key

    def hold(self, slot: str, key: Any, make: Callable[[], Any]) -> Any:
        """The slot's value if it was made for `key`. Otherwise the old one is freed before the new one is made."""
        if not self.holds(slot, key):
            if self._held.pop(slot, None):
                gc.collect()
            self._held[slot] = (key, make())
        return self._held[slot][1]

    def _placed(self, spec: LocalModel) -> LocalModel:
        return replace(spec, device=self.device) if spec.device == "auto" and self.device not in SPREADING else spec
