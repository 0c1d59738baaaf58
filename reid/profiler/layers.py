"""Forward time, backward time and activation memory of each layer."""

import contextlib
import functools
import statistics
import time
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn

from reid.support.devices import autocast
from reid.support.trees import tensors_in

WARM_UP = 2


class _Clock:
    """Charges the time from each mark to the next to the name given with it."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.marks: list[tuple[Any, Any]] = []

    def mark(self, name: object) -> None:
        if self.device.type == "cuda":
            event = torch.cuda.Event(enable_timing=True)
            self.marks.append((name, torch.cuda.current_stream(self.device).record_event(event)))
            return
        if self.device.type == "mps":
            torch.mps.synchronize()
        self.marks.append((name, time.perf_counter()))

    def milliseconds(self) -> Counter[Any]:
        self.mark(None)
        if cuda := self.device.type == "cuda":
            self.marks[-1][1].synchronize()
        totals: Counter[Any] = Counter()
        for (name, start), (_, end) in zip(self.marks, self.marks[1:], strict=False):
            totals[name] += start.elapsed_time(end) if cuda else 1e3 * (end - start)
        self.marks = []
        return totals


def profile_layers(
    model: nn.Module, images: Tensor, precision: torch.dtype, repeats: int
) -> dict[str, Any]:
    """Medians after a warm-up. A container's row is only its own work, such as a residual sum."""
    clock, saved = _Clock(images.device), Counter[str]()

    def one_pass(watch: Callable[[], contextlib.AbstractContextManager[object]]) -> Counter[Any]:
        model.zero_grad()
        with watch(), autocast(images.device, precision):
            clock.mark(("forward", ""))
            output = model(images)
        clock.mark(("backward", ""))
        output.backward(torch.ones_like(output))
        return clock.milliseconds()

    watched = functools.partial(_watching, model, clock, saved)
    rounds = [
        (one_pass(contextlib.nullcontext), one_pass(watched)) for _ in range(WARM_UP + repeats)
    ]
    whole, by_layer = zip(*rounds[WARM_UP:], strict=True)

    def row(name: str, samples: tuple[Counter[Any], ...], size: int) -> dict[str, float]:
        found = {
            f"{p}_ms": statistics.median(s[p, name] for s in samples)
            for p in ("forward", "backward")
        }
        found["activation_mib"] = size / 2**20
        return found | {f"{key}_per_image": value / len(images) for key, value in found.items()}

    layers: list[dict[str, Any]] = [
        {
            "layer": name or "(top level)",
            "type": type(layer).__name__,
            **row(name, by_layer, saved[name]),
        }
        for name, layer in model.named_modules()
        if ("forward", name) in by_layer[0]
    ]
    return {"batch_size": len(images), "whole": row("", whole, saved.total()), "layers": layers}


def slowest(profile: dict[str, Any]) -> dict[str, Any]:
    def cost(row: dict[str, Any]) -> float:
        return float(row["forward_ms"] + row["backward_ms"])

    layer = max(profile["layers"], key=cost)
    return {"layer": layer["layer"], "share": cost(layer) / sum(map(cost, profile["layers"]))}


@contextlib.contextmanager
def _watching(model: nn.Module, clock: _Clock, saved: Counter[str]) -> Iterator[None]:
    """Mark the clock whenever another layer's work begins, on the way in and on the way back."""
    stack, claimed = [""], set()
    counted = {parameter.untyped_storage().data_ptr() for parameter in model.parameters()}
    saved.clear()

    def claim(values: Any) -> None:
        """The steps of the backward pass that have no owner yet come from the current layer."""
        nodes, owner = [tensor.grad_fn for tensor in tensors_in(values)], ("backward", stack[-1])
        while nodes:
            node = nodes.pop()
            if node is not None and node not in claimed:
                claimed.add(node)
                node.register_prehook(lambda _: clock.mark(owner))
                nodes += [earlier for earlier, _ in node.next_functions]

    def enter(name: str, layer: nn.Module, inputs: Any) -> None:
        claim(inputs)
        stack.append(name)
        clock.mark(("forward", name))

    def leave(layer: nn.Module, inputs: Any, output: Any) -> None:
        claim(output)
        stack.pop()
        clock.mark(("forward", stack[-1]))

    def keep(tensor: Tensor) -> Tensor:
        storage = tensor.untyped_storage()
        if storage.data_ptr() not in counted:
            counted.add(storage.data_ptr())
            saved[stack[-1]] += storage.nbytes()
        return tensor.detach()

    with (
        contextlib.ExitStack() as hooks,
        torch.autograd.graph.saved_tensors_hooks(keep, lambda t: t),
    ):
        for name, layer in model.named_modules():
            hooks.enter_context(layer.register_forward_pre_hook(functools.partial(enter, name)))
            hooks.enter_context(layer.register_forward_hook(leave))
        yield
