"""Two pretend accelerators, sim:0 and sim:1, which compute on the CPU but keep a GPU's rules.

No operator mixes devices, NumPy can't read their tensors, and whatever would wait for a GPU is noted as a read.
As on Apple's GPU, nothing on them is in float64, and no copy to or from them may go unawaited.
`install` can't be undone, so it needs a process of its own. To try a command:

    python tests/device/pretend_device.py run model=gpt2 method=icl
"""

import os
import runpy
import sys
from collections import Counter
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import torch
from sentence_transformers import SentenceTransformer
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

from icl_bench.engine.models import loading

aten, CPU, CpuGenerator = torch.ops.aten, torch.device("cpu"), torch.Generator
PACKAGE = f"{Path(loading.__file__).parents[2]}{os.sep}"
STRICT = 2
"""Of torch's deterministic modes, the one that raises."""
INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
"""Their indices may be on the CPU."""
CROSSING = {aten.copy_, aten._has_compatible_shallow_copy_type}
UNREPEATABLE = {aten.cumsum, aten.histc, aten.median, aten.put_, aten.nll_loss2d_forward}
"""torch.use_deterministic_algorithms lists these as refused on CUDA, for floating-point input."""
IN_PARTS = {aten.to, aten.type_as, aten.item, aten.is_nonzero, aten.where, aten.repeat_interleave}
"""Under inference mode these arrive whole, and hide the copy or the read that they are made of."""


@dataclass
class Usage:
    """Reads are counted by the line of the product that they came from."""

    operators: Counter = field(default_factory=Counter)  # by device
    reads: Counter = field(default_factory=Counter)
    updates: int = 0  # of weights, by Adam
    reads_in_steps: Counter = field(default_factory=Counter)  # between two updates of a training, but for validation
    since_update: Counter = field(default_factory=Counter)

    def read(self):
        frame, own = sys._getframe(), []
        while frame := frame.f_back:
            if frame.f_code.co_filename.startswith(PACKAGE):
                own.append((frame.f_code, frame.f_lineno))
        place = f"{own[0][0].co_filename.removeprefix(PACKAGE)}:{own[0][1]}" if own else "elsewhere"
        within = {code.co_name for code, _ in own}
        if not within & {"weights_of", "save"}:  # which read each tensor once
            self.reads[place] += 1
        if not within & {"_validate", "finish"}:
            self.since_update[place] += 1

    def update(self, step):
        if torch.get_deterministic_debug_mode() != STRICT:
            raise RuntimeError("Training without strictly deterministic algorithms")
        self.updates += 1
        if step > 1:
            self.reads_in_steps += self.since_update
        self.since_update = Counter()


class OnSim(torch.Tensor):
    """Its values are in `held`, on the CPU."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, held, device=None, requires_grad=False):
        if device is None:  # accelerate makes a weight anew from its class
            return torch.nn.Parameter(held, requires_grad)
        if held.dtype == torch.float64:
            raise TypeError("This device has no float64")
        inference = held.is_inference()
        with nullcontext() if inference == torch.is_inference_mode_enabled() else torch.inference_mode(inference):
            self = torch.Tensor._make_wrapper_subclass(
                cls, held.shape, held.stride(), held.storage_offset(), dtype=held.dtype, device=device
            )
        self.held = held
        return self

    @property
    def data(self):
        return self.detach()

    @data.setter
    def data(self, other):
        torch.Tensor.data.__set__(self, other)
        self.held = other.held

    def data_ptr(self):
        return self.held.data_ptr()

    def untyped_storage(self):
        return self.held.untyped_storage()

    def tolist(self):
        return self.cpu().tolist()

    def __repr__(self):
        return f"OnSim({self.held}, {self.device})"

    def __deepcopy__(self, memo):
        copy = OnSim(self.held.clone(), self.device).requires_grad_(self.requires_grad)
        vars(copy).update(vars(self) | {"held": copy.held})
        return memo.setdefault(id(self), copy)

    def __tensor_flatten__(self):  # with these two, Module.to keeps tied weights tied
        return ["held"], self.device

    @staticmethod
    def __tensor_unflatten__(inner, device, *_):
        return OnSim(inner["held"], device)

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        return Rules.current.__torch_dispatch__(func, types, args, kwargs)


class Rules(TorchDispatchMode):
    current = None

    @classmethod
    def _should_skip_dynamo(cls):
        """Nothing is compiled, and torch's guard against that would slow every operator."""
        return False

    def __init__(self):
        super().__init__()
        self.usage = Usage()

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs, tensors, asked = kwargs or {}, [], []

        def on_cpu(value):
            if isinstance(value, torch.Tensor):
                tensors.append(value)
                return value.held if isinstance(value, OnSim) else value
            if isinstance(value, torch.device):
                asked.append(torch.device("sim", value.index or 0) if value.type == "sim" else value)
                return CPU if value.type == "sim" else value
            return type(value)(map(on_cpu, value)) if isinstance(value, list | tuple) else value

        plain, named = on_cpu(args), {key: on_cpu(value) for key, value in kwargs.items()}
        here, name = [one for one in tensors if isinstance(one, OnSim)], func.overloadpacket
        if not here and not any(device.type == "sim" for device in asked):
            return func(*args, **kwargs)
        if name in IN_PARTS and is_composite(func):
            with self:
                return func.decompose(*args, **kwargs)
        if kwargs.get("non_blocking") or (name is aten.copy_ and any(args[2:])):
            raise RuntimeError(f"{func} is non_blocking, which only CUDA does safely")
        if name in UNREPEATABLE and args[0].is_floating_point() and torch.get_deterministic_debug_mode() == STRICT:
            raise RuntimeError(f"{func} does not have a deterministic implementation")
        device = asked[0] if asked else args[0].device if name in CROSSING else device_of(func, args, tensors)
        self.usage.operators[str(device)] += 1
        if device == CPU or waits(func, args, kwargs):
            self.usage.read()
        if name is aten._fused_adam_:
            self.usage.update(plain[5][0].item())
        if name is aten.histc:  # which takes whole numbers only on a GPU
            result = func(plain[0].float(), *plain[1:], **named).to(plain[0].dtype)
        else:
            result = func(*plain, **named)
        changed = {id(one.held): one for one in here} if is_mutable(func) else {}

        def placed(value):
            if isinstance(value, torch.Tensor):
                return changed[id(value)] if id(value) in changed else OnSim(value, device)
            return type(value)(map(placed, value)) if isinstance(value, list | tuple) else value

        return placed(result) if device.type == "sim" else result


@cache
def is_composite(func):
    return func.has_kernel_for_dispatch_key(torch._C.DispatchKey.CompositeImplicitAutograd)


@cache
def is_mutable(func):
    return func._schema.is_mutable


@cache
def depends_on_values(func):
    return bool({torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}.intersection(func.tags))


def device_of(func, args, tensors):
    """The one device of an operator's tensors, among which a CPU's scalars may be."""
    devices = {one.device for one in tensors if isinstance(one, OnSim) or one.dim()}
    if func.overloadpacket in INDEXING:
        on_cpu = {id(index) for index in args[1] if not isinstance(index, OnSim)}
        devices = {one.device for one in tensors if id(one) not in on_cpu and (isinstance(one, OnSim) or one.dim())}
    if len(devices) > 1:
        found = " and ".join(sorted(map(str, devices)))
        raise RuntimeError(f"Expected all tensors to be on the same device, but {func} got {found}")
    return devices.pop()


def waits(func, args, kwargs):
    """Whether the host needs values from the device, for the result or for its shape."""
    if func.overloadpacket in INDEXING:
        masked = any(isinstance(index, OnSim) and index.dtype == torch.bool for index in args[1])
        return masked and (func.overloadpacket is aten.index or args[2].numel() > 1)
    return depends_on_values(func) and kwargs.get("output_size") is None


def install():
    """From here on, `model.device=auto` means sim:0. Its random numbers are the CPU's, so that results can be equal."""
    os.environ["HF_DEACTIVATE_ASYNC_LOAD"] = "1"  # a dispatch mode holds for one thread
    _setup_privateuseone_for_python_backend("sim")
    vars(torch.sim).update(
        get_amp_supported_dtype=lambda: [torch.bfloat16, torch.float16],
        get_rng_state=lambda device: torch.get_rng_state(),
        set_rng_state=lambda state, device: torch.set_rng_state(state),
        device_count=lambda: 2,
    )
    torch._C._set_only_lift_cpu_tensors(True)  # so that the mode sees torch.tensor(..., device=...)
    torch.autograd.set_multithreading_enabled(False)
    torch.Generator = Generator
    torch.accelerator.empty_cache = lambda: None
    torch.cuda.mem_get_info = lambda device: (2**36, 2**36)
    loading.cuda_works, loading.FIRST_GPU = lambda: True, "sim:0"
    SentenceTransformer.get_device_name = lambda _: "sim:0"


class Generator(CpuGenerator):
    def __new__(cls, device="cpu"):
        return CpuGenerator()


@contextmanager
def watching():
    """The devices work only inside this. Gives what is done on them."""
    Rules.current = Rules()
    with Rules.current:
        yield Rules.current.usage


if __name__ == "__main__":
    install()
    with watching() as usage:
        try:
            runpy.run_module("icl_bench", run_name="__main__")
        finally:
            print(f"Operators: {dict(usage.operators)}\nReads: {dict(usage.reads)}", file=sys.stderr)
