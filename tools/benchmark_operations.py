"""Count the operations that a GPU would launch, and the bytes that they would move, without one.

python tools/benchmark_operations.py [training arguments]

The models run on fake tensors, which have shapes but no data. An operation's bytes are those of its
inputs and outputs. The graph depends on values, so it runs for real, on synthetic features and in
a GPU's sparse blocks. Its search keeps a CPU's smaller tiles, so a GPU launches fewer still.
"""

import json
import sys

import numpy as np
import torch
from common import MSMT_TRAIN, bare_model, images_from, make_trainer, synthetic_features
from torch._subclasses import FakeTensorMode
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from reid.cli.config import training_settings
from reid.cli.launch import compose
from reid.graph.enrich import COLOUR_DIM
from reid.model.encoder import Encoder
from reid.neighbours import sparse
from reid.training.build import Request
from reid.training.settings import GPU_SLICE

aten = torch.ops.aten
ALLOCATIONS = {aten.empty, aten.empty_like, aten.new_empty, aten.empty_strided, aten._unsafe_view}
GATHERS = {aten.index, aten.index_select, aten.gather}  # They read as much as they write.
# BatchNorm reads so many of its first arguments once for their sums, and once more to apply them.
READ_TWICE = {aten.native_batch_norm: 1, aten.native_batch_norm_backward: 2}
OVERWRITES = {aten.copy_, aten._foreach_copy_, aten.fill_, aten.zero_}


class Count(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.operations, self.bytes, self.waits = 0, 0, 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result, kind = func(*args, **(kwargs or {})), func.overloadpacket
        if func.is_view or kind in ALLOCATIONS or func.namespace != "aten":
            return result
        given = {key: value for key, value in (kwargs or {}).items() if key != "out"}
        read = (result, args[1:]) if kind in GATHERS else (args[kind in OVERWRITES :], given)
        written = args[0] if result is None else result
        if kind is aten.index_put_:
            read, written = args[1:], args[2]
        self.operations += 1
        again = args[: READ_TWICE.get(kind, 0)]
        self.bytes += sum(map(_bytes, tree_leaves((read, again, written))))
        masks = [t for t in tree_leaves(args[1:2]) if getattr(t, "dtype", None) == torch.bool]
        if kind in (aten.index, aten.index_put_):
            self.waits += bool(masks)
        elif {torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output} & set(func.tags):
            self.waits += not (kwargs or {}).get("output_size")
        return result


class CountReads(TorchFunctionMode):
    """On a CPU these two dispatch nothing, but on a GPU the host waits for them."""

    waits = 0

    def __torch_function__(self, func, types, args=(), kwargs=None):
        self.waits += func in (torch.Tensor.tolist, torch.Tensor.cpu)
        return func(*args, **(kwargs or {}))


def _bytes(value: object) -> int:
    """A broadcast dimension is read once."""
    if not isinstance(value, torch.Tensor):
        return 0
    sizes = (size for size, stride in zip(value.shape, value.stride(), strict=True) if stride)
    return int(np.prod(list(sizes))) * value.element_size()


def counted(work, warm_up: bool = False) -> Count:
    with FakeTensorMode(allow_non_fake_inputs=True):
        if warm_up:  # The optimiser makes its moments in its first step.
            work()
        with Count() as count:
            work()
    return count


def measure(overrides: list[str], images: int = MSMT_TRAIN) -> dict[str, dict[str, float]]:
    usual = ["+dataset=msmt", "device=cpu", "train.precision=bf16", "graph.backend=torch"]
    usual += ["model.weights=null", f"refresh.batch_size={GPU_SLICE}"]
    encoder = Encoder(training_settings(compose("train", [*usual, *overrides])).model)
    data, hues = (synthetic_features(images, dim) for dim in (encoder.dim, COLOUR_DIM))
    pixels = torch.zeros((1, *encoder.size, 3), dtype=torch.uint8).expand(images, -1, -1, -1)
    trainer = make_trainer([*usual, *overrides], images_from(pixels, data.cameras))
    builder, weights = trainer.builder, trainer.encoder.state_dict()

    encoding = counted(torch.no_grad()(lambda: builder.maker.table(weights, "", lambda: None)))
    colour = counted(lambda: builder.maker.colour(lambda: None))
    builder.table = lambda *_: torch.from_numpy(data.features)
    builder.maker.colour = lambda _: torch.from_numpy(hues.features)
    trainer.install(builder(Request(0, weights, None, None), lambda: None))
    with Count() as graph, CountReads() as reads:
        builder(Request(1, weights, None, trainer.generation.targets), lambda: None)

    batch = trainer.batch(0)
    ours = counted(lambda: trainer.remember(batch, trainer.learn(batch)[0]), warm_up=True)
    steps = {"our_step": ours, "bare_backbone": counted(bare_model(trainer), warm_up=True)}
    if trainer.encoder.power is not None and not trainer.encoder.stripes:
        steps["bare_model"] = counted(bare_model(trainer, head=True), warm_up=True)
    found = {
        name: {"operations": count.operations, "gigabytes": count.bytes / 1e9}
        for name, count in steps.items()
    }
    for name in list(found)[1:]:
        found[f"ours_over_{name}"] = {k: v / found[name][k] for k, v in found["our_step"].items()}
    refresh = {"encoding": encoding, "graph": graph}
    return {
        **found,
        "refresh": {
            "images": images,
            **{name: count.operations for name, count in refresh.items()},
            "operations": sum(count.operations for count in refresh.values()),
            "colour_once_a_run": colour.operations,
            "host_waits": graph.waits + reads.waits,
        },
    }


if __name__ == "__main__":
    sparse.CPU_BLOCK = sparse.GPU_BLOCK
    print(json.dumps(measure(sys.argv[1:]), indent=2))
