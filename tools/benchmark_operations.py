"""Count the operations that a GPU would launch, and the bytes that they would move, without one.

python tools/benchmark_operations.py [training arguments]

The models run on fake tensors, which have shapes but no data. An operation's bytes are those of its
inputs and outputs. The graph depends on values, so it runs for real, on synthetic features and in
a GPU's sparse blocks. Its search keeps a CPU's smaller tiles, so a GPU launches fewer still.
"""

import json
import math
import sys
from collections.abc import Callable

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
from reid.training.trainer import Trainer

aten = torch.ops.aten
# These launch no kernel.
ALLOCATIONS = {aten.empty, aten.empty_like, aten.new_empty, aten.empty_strided, aten._unsafe_view}
# These read only as much of their first argument as they write.
GATHERS = {aten.index, aten.index_select, aten.gather}
# These write their first argument without reading it.
OVERWRITES = {aten.copy_, aten._foreach_copy_, aten.fill_, aten.zero_}
# BatchNorm reads so many of its first arguments once for their sums, and once more to apply them.
READ_TWICE = {aten.native_batch_norm: 1, aten.native_batch_norm_backward: 2}
DEPENDS_ON_DATA = {torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output}

Figures = dict[str, float]


class Count(TorchDispatchMode):
    """While entered, counts the kernels, their bytes, and the host's waits for the device."""

    def __init__(self) -> None:
        super().__init__()
        self.operations, self.bytes, self.waits = 0, 0, 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        result = func(*args, **kwargs)
        if func.is_view or func.overloadpacket in ALLOCATIONS or func.namespace != "aten":
            return result
        self.operations += 1
        self.bytes += _bytes_moved(func.overloadpacket, args, kwargs, result)
        if _makes_the_host_wait(func, args, kwargs):
            self.waits += 1
        return result


class CountReads(TorchFunctionMode):
    """Counts `tolist` and `cpu`. On a CPU they dispatch nothing, but on a GPU the host waits."""

    waits = 0

    def __torch_function__(self, func, types, args=(), kwargs=None):
        if func in (torch.Tensor.tolist, torch.Tensor.cpu):
            self.waits += 1
        return func(*args, **(kwargs or {}))


def _bytes_moved(operation: object, args: tuple, kwargs: dict, result: object) -> int:
    keyword_inputs = {key: value for key, value in kwargs.items() if key != "out"}
    written = args[0] if result is None else result
    if operation is aten.index_put_:  # It touches only the places that it is given values for.
        read, written = args[1:], args[2]
    elif operation in GATHERS:
        read = (result, args[1:])
    elif operation in OVERWRITES:
        read = (args[1:], keyword_inputs)
    else:
        read = (args, keyword_inputs)
    read_again = args[: READ_TWICE.get(operation, 0)]
    return sum(map(_bytes, tree_leaves((read, read_again, written))))


def _bytes(value: object) -> int:
    """The size of a tensor, in which a broadcast dimension counts once; 0 for anything else."""
    if not isinstance(value, torch.Tensor):
        return 0
    sizes = (size for size, stride in zip(value.shape, value.stride(), strict=True) if stride)
    return math.prod(sizes) * value.element_size()


def _makes_the_host_wait(func: torch._ops.OpOverload, args: tuple, kwargs: dict) -> bool:
    if func.overloadpacket in (aten.index, aten.index_put_):  # Only a mask must be counted first.
        return any(getattr(index, "dtype", None) == torch.bool for index in tree_leaves(args[1]))
    return bool(DEPENDS_ON_DATA & set(func.tags)) and not kwargs.get("output_size")


def counted(work: Callable[[], object], warm_up: bool = False) -> Count:
    """Run `work` on fake tensors."""
    with FakeTensorMode(allow_non_fake_inputs=True):
        if warm_up:  # The optimiser makes its moments in its first step.
            work()
        with Count() as count:
            work()
    return count


def measure(overrides: list[str], images: int = MSMT_TRAIN) -> dict[str, Figures]:
    arguments = [
        "+dataset=msmt",
        "device=cpu",
        "train.precision=bf16",
        "graph.backend=torch",
        "model.weights=null",
        f"refresh.batch_size={GPU_SLICE}",
        *overrides,
    ]
    encoder = Encoder(training_settings(compose("train", arguments)).model)
    data = synthetic_features(images, encoder.dim)
    colours = synthetic_features(images, COLOUR_DIM)
    pixels = torch.zeros((1, *encoder.size, 3), dtype=torch.uint8).expand(images, -1, -1, -1)
    trainer = make_trainer(arguments, images_from(pixels, data.cameras))
    # The refresh goes first, since it installs the generation that a step needs.
    refresh = count_refresh(
        trainer, torch.from_numpy(data.features), torch.from_numpy(colours.features)
    )
    return {**count_steps(trainer), "refresh": refresh}


def count_refresh(trainer: Trainer, table: torch.Tensor, colours: torch.Tensor) -> Figures:
    """Encoding is counted on fake tensors. The graph is then built on `table` and `colours`."""
    builder, weights = trainer.builder, trainer.encoder.state_dict()

    def never_stop() -> None:
        pass

    with torch.no_grad():
        encoding = counted(lambda: builder.maker.table(weights, "", never_stop))
    colour = counted(lambda: builder.maker.colour(never_stop))

    builder.table = lambda *_: table
    builder.maker.colour = lambda _: colours
    trainer.install(builder(Request(0, weights, None, None), never_stop))
    with Count() as graph, CountReads() as reads:
        builder(Request(1, weights, None, trainer.generation.targets), never_stop)
    return {
        "images": len(table),
        "encoding": encoding.operations,
        "graph": graph.operations,
        "operations": encoding.operations + graph.operations,
        "colour_once_a_run": colour.operations,
        "host_waits": graph.waits + reads.waits,
    }


def count_steps(trainer: Trainer) -> dict[str, Figures]:
    """Our step, the steps of plain models with the same layers, and the ratios of ours to those."""
    batch = trainer.batch(0)

    def figures_of(step: Callable[[], object]) -> Figures:
        count = counted(step, warm_up=True)
        return {"operations": count.operations, "gigabytes": count.bytes / 1e9}

    ours = figures_of(lambda: trainer.remember(batch, trainer.learn(batch)[0]))
    plain = {"bare_backbone": figures_of(bare_model(trainer))}
    if trainer.encoder.power is not None and not trainer.encoder.stripes:
        plain["bare_model"] = figures_of(bare_model(trainer, head=True))
    found = {"our_step": ours, **plain}
    for name, theirs in plain.items():
        found[f"ours_over_{name}"] = {key: ours[key] / theirs[key] for key in ours}
    return found


if __name__ == "__main__":
    sparse.CPU_BLOCK = sparse.GPU_BLOCK  # The graph then works in a GPU's blocks.
    print(json.dumps(measure(sys.argv[1:]), indent=2))
