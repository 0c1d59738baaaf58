"""Forward time, backward time and activation memory of each layer."""

import contextlib
import functools
import statistics
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from reid.support.devices import autocast
from reid.support.trees import tensors_in

WARM_UP = 2  # This many rounds are run first and not counted. Chosen by hand.
_TOP_LEVEL = ""  # The name that `named_modules` gives to the model itself.

_Work = tuple[str, str]  # "forward" or "backward", and the name of a layer.
_Timings = dict[_Work, float]  # In milliseconds.


class _Clock:
    """A stopwatch. Each mark says which work begins, and that work lasts until the next mark."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.marks: list[tuple[_Work, Any]] = []

    def mark(self, work: _Work) -> None:
        self.marks.append((work, self._now()))

    def stop(self) -> _Timings:
        """The time that each work took since the last stop, which is 0 for any that was absent."""
        last = self._now()
        on_cuda = self.device.type == "cuda"
        if on_cuda:
            last.synchronize()
        ends = [moment for _, moment in self.marks[1:]] + [last]
        timings: _Timings = defaultdict(float)
        for (work, start), end in zip(self.marks, ends, strict=True):
            timings[work] += start.elapsed_time(end) if on_cuda else 1e3 * (end - start)
        self.marks = []
        return timings

    def _now(self) -> Any:
        """An event on CUDA, and seconds elsewhere."""
        if self.device.type == "cuda":
            event = torch.cuda.Event(enable_timing=True)
            return torch.cuda.current_stream(self.device).record_event(event)
        if self.device.type == "mps":
            torch.mps.synchronize()
        return time.perf_counter()


def profile_layers(
    model: nn.Module, images: Tensor, precision: torch.dtype, repeats: int
) -> dict[str, Any]:
    """Median times and saved activations, for the whole model and for each layer.

    The row of a layer that contains others has only its own work, such as a residual sum.
    """
    clock = _Clock(images.device)
    saved_bytes = Counter[str]()  # By layer.

    def timed_pass(hooks: contextlib.AbstractContextManager[object]) -> _Timings:
        model.zero_grad()
        with hooks, autocast(images.device, precision):
            clock.mark(("forward", _TOP_LEVEL))
            output = model(images)
        clock.mark(("backward", _TOP_LEVEL))
        output.backward(torch.ones_like(output))
        return clock.stop()

    # Hooks cost time, so the whole model is timed in passes without them.
    whole, by_layer = [], []
    for _ in range(WARM_UP + repeats):
        whole.append(timed_pass(contextlib.nullcontext()))
        by_layer.append(timed_pass(_layer_hooks(model, clock, saved_bytes)))
    whole, by_layer = whole[WARM_UP:], by_layer[WARM_UP:]

    def costs(name: str, passes: list[_Timings], activation_bytes: int) -> dict[str, float]:
        per_batch = {
            "forward_ms": statistics.median(timings["forward", name] for timings in passes),
            "backward_ms": statistics.median(timings["backward", name] for timings in passes),
            "activation_mib": activation_bytes / 2**20,
        }
        per_image = {f"{key}_per_image": value / len(images) for key, value in per_batch.items()}
        return per_batch | per_image

    layers = [
        {
            "layer": name or "(top level)",
            "type": type(layer).__name__,
            **costs(name, by_layer, saved_bytes[name]),
        }
        for name, layer in model.named_modules()
        if ("forward", name) in by_layer[0]
    ]
    whole_costs = costs(_TOP_LEVEL, whole, saved_bytes.total())
    return {"batch_size": len(images), "whole": whole_costs, "layers": layers}


def slowest(profile: dict[str, Any]) -> dict[str, Any]:
    """The slowest layer's name, and its share of the time of all layers."""

    def cost(row: dict[str, Any]) -> float:
        return float(row["forward_ms"] + row["backward_ms"])

    layer = max(profile["layers"], key=cost)
    return {"layer": layer["layer"], "share": cost(layer) / sum(map(cost, profile["layers"]))}


@contextlib.contextmanager
def _layer_hooks(model: nn.Module, clock: _Clock, saved_bytes: Counter[str]) -> Iterator[None]:
    """Mark the clock whenever another layer's work begins, in the forward and the backward pass.

    It also counts, in `saved_bytes`, what each layer saves for the backward pass.
    """
    stack = [_TOP_LEVEL]  # The layers that are running, with the innermost last.
    claimed_nodes = set()
    # Each storage is counted once, and the parameters are no activations.
    counted = {parameter.untyped_storage().data_ptr() for parameter in model.parameters()}
    saved_bytes.clear()

    def claim(values: Any) -> None:
        """Give the current layer each autograd node behind `values` that has no layer yet."""
        work = ("backward", stack[-1])
        nodes = [tensor.grad_fn for tensor in tensors_in(values)]
        while nodes:
            node = nodes.pop()
            if node is not None and node not in claimed_nodes:
                claimed_nodes.add(node)
                node.register_prehook(lambda _: clock.mark(work))
                nodes += [earlier for earlier, _ in node.next_functions]

    def enter(name: str, layer: nn.Module, inputs: Any) -> None:
        claim(inputs)
        stack.append(name)
        clock.mark(("forward", name))

    def leave(layer: nn.Module, inputs: Any, output: Any) -> None:
        claim(output)
        stack.pop()
        clock.mark(("forward", stack[-1]))

    def count_saved(tensor: Tensor) -> Tensor:
        storage = tensor.untyped_storage()
        if storage.data_ptr() not in counted:
            counted.add(storage.data_ptr())
            saved_bytes[stack[-1]] += storage.nbytes()
        return tensor.detach()

    with (
        contextlib.ExitStack() as hooks,
        torch.autograd.graph.saved_tensors_hooks(count_saved, lambda tensor: tensor),
    ):
        for name, layer in model.named_modules():
            hooks.enter_context(layer.register_forward_pre_hook(functools.partial(enter, name)))
            hooks.enter_context(layer.register_forward_hook(leave))
        yield
