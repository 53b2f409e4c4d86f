"""Runs that train at once: their weights are stacked, and vmap takes one step of all with the operators of one.

Runs share frozen weights, and nothing else. Each has its own batches, dropout, learning rate and end.
"""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import count, pairwise

import numpy as np
import torch
from torch import Tensor, nn

from icl_bench.engine.batching import sent
from icl_bench.engine.training.dropout import DrawnDropout, GroupMasks
from icl_bench.engine.training.loop import CHECK_EVERY, Padded, Training
from icl_bench.engine.training.optimisation import only_used_rows, training_on
from icl_bench.terminal import progress

BETAS, EPSILON = (0.9, 0.999), 1e-8
"""torch's defaults for Adam."""


def train_together(runs: Sequence[Training]) -> None:
    """They have one class, architecture and precision. A run whose loss is not finite says so in its `check`."""
    start, used = time.perf_counter(), set().union(*(run.used for run in runs))
    with ExitStack() as undo, progress("Training", max(len(run.batches) for run in runs)) as advance:
        for run in runs:
            undo.enter_context(only_used_rows(run.model, run.body.get_input_embeddings(), used))
            run.model.train()
        undo.enter_context(training_on(runs[0].device))
        stack = _Stack(runs)
        for step in count():
            losses = stack.step(step)
            going = [run.stepped(step + 1, loss) for run, loss in zip(stack.runs, losses.unbind(), strict=True)]
            advance(1)
            if not all(going):
                stack.keep(going)
            if not stack.runs:
                break
            for run in stack.runs if (step + 1) % CHECK_EVERY == 0 else ():
                run.read_losses()
    steps = [len(run.history.curves["train_loss"]) for run in runs]
    for run, own in zip(runs, steps, strict=True):
        run.seconds = (time.perf_counter() - start) * own / sum(steps)


class _Stack:
    """Each trained tensor as [run, ...], of which the runs' own parameters are views, and Adam's two moments."""

    def __init__(self, runs: Sequence[Training]) -> None:
        self.runs, device = list(runs), runs[0].device
        self._generators = [torch.Generator(device).set_state(run.random_state) for run in runs]
        self._weights = [torch.stack(own).detach() for own in zip(*map(_trained, runs), strict=True)]
        self._means, self._squares = ([torch.zeros_like(weight) for weight in self._weights] for _ in range(2))
        self._share()

    def _share(self) -> None:
        for at, run in enumerate(self.runs):
            for own, stacked in zip(_trained(run), self._weights, strict=True):
                own.data = stacked[at]

    def keep(self, going: Sequence[bool]) -> None:
        """The others finish, with weights of their own."""
        for run in (run for run, on in zip(self.runs, going, strict=True) if not on):
            for weight in _trained(run):
                weight.data = weight.data.clone()
            run.finish()
        places = np.flatnonzero(going).tolist()
        self.runs, self._generators = [self.runs[at] for at in places], [self._generators[at] for at in places]
        for tensors in (self._weights, self._means, self._squares):
            for at, tensor in enumerate(tensors):
                tensors[at] = tensor[places]
        self._share()

    def step(self, number: int) -> Tensor:
        """Step `number`, from 0, of every run. Returns their losses."""
        first, weights = self.runs[0], [weight.detach().requires_grad_() for weight in self._weights]
        inputs, sizes = _stacked([run.inputs(run.batches[number]) for run in self.runs], first.device)
        masks = GroupMasks(self._generators, sizes)

        def loss(own: list[Tensor], inputs: dict[str, Tensor]) -> Tensor:
            with _using(first, own), DrawnDropout(partial(masks, run=inputs["labels"])):
                return first.stacked_loss(inputs)

        # vmap has no rule for our oneDNN products.
        with torch.backends.mkldnn.flags(enabled=False, allow_tf32=None), first.precision():
            losses = torch.vmap(loss)(weights, inputs)
        gradients = torch.autograd.grad(first.objective(losses).sum(), weights, materialize_grads=True)
        self._update(list(gradients), number + 1, [run.lr * run.scale(number) for run in self.runs])
        return losses.detach()

    def _update(self, gradients: list[Tensor], steps: int, rates: Sequence[float]) -> None:
        """Adam works on each value alone, so one call serves all the runs that have the same rate."""
        edges = [0, *(np.flatnonzero(np.diff(rates)) + 1).tolist(), len(rates)]
        counts = [torch.full((), float(steps), device=gradients[0].device)] * len(gradients)
        tensors = (self._weights, [gradient.contiguous() for gradient in gradients], self._means, self._squares)
        for start, stop in pairwise(edges):
            own = [[part[start:stop] for part in parts] if len(edges) > 2 else parts for parts in tensors]
            options = {"weight_decay": 0.0, "eps": EPSILON, "amsgrad": False, "maximize": False}
            torch._fused_adam_(*own, [], counts, lr=rates[start], beta1=BETAS[0], beta2=BETAS[1], **options)  # type: ignore[call-overload]


def _trained(run: Training) -> list[Tensor]:
    return [weight for weight in run.model.parameters() if weight.requires_grad]


@contextmanager
def _using(run: Training, weights: Sequence[Tensor]) -> Iterator[None]:
    """Put `weights` in the place of the run's trained parameters, tied ones included."""
    standing_in = dict(zip(_trained(run), weights, strict=True))
    with ExitStack() as undo:
        for module in run.model.modules():
            for name, own in list(module._parameters.items()):
                if isinstance(own, nn.Parameter) and own in standing_in:
                    undo.callback(module._parameters.__setitem__, name, own)
                    module._parameters[name] = standing_in[own]  # type: ignore[assignment]
        yield


def _stacked(
    inputs: Sequence[dict[str, Padded]], device: torch.device
) -> tuple[dict[str, Tensor], dict[tuple[str, int], list[int]]]:
    """Each input as [run, ...], and the `sizes` of `GroupMasks`."""
    own = {
        axis: [each[name].values.shape[at] for each in inputs]
        for name, part in inputs[0].items()
        for at, axis in enumerate(part.axes)
    }
    padded, sizes = {}, {}
    for axis, found in own.items():
        kind, size = axis.rpartition(" ")[2], max(found)
        while (kind, size) in sizes:
            size += 1
        padded[axis], sizes[kind, size] = size, found
    tensors = {}
    for name, part in inputs[0].items():
        whole = np.full((len(inputs), *map(padded.__getitem__, part.axes)), part.fill)
        for place, each in zip(whole, inputs, strict=True):
            place[tuple(map(slice, each[name].values.shape))] = each[name].values
        tensors[name] = sent(whole, device)
    return tensors, sizes
