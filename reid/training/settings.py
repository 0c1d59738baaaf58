"""All the settings of a training run, typed. conf/train.yaml has the defaults and explains them."""

import math
from dataclasses import dataclass
from typing import Any

import torch

from reid.data.augment import AugmentConfig
from reid.data.records import DatasetConfig
from reid.graph.settings import GraphConfig
from reid.model.encoder import ModelConfig
from reid.refresh.schedule import Schedule
from reid.support.devices import PRECISIONS, pick_device
from reid.support.errors import one_of, require, within
from reid.training.optimiser import OptimConfig

# The images that share BatchNorm statistics. The published clustering methods have 64 on each GPU.
USUAL_BN_GROUP = 64
LEAST_BN_GROUP = 16  # A batch is not divided into smaller groups unasked. Chosen by hand.
# The images in a slice of encoding, chosen by hand: few enough for a CPU's caches, and many for
# each launch on a GPU.
CPU_SLICE, GPU_SLICE = 64, 512


@dataclass
class TrainConfig:
    epochs: int
    steps: int
    batch_size: int
    accumulate: int
    precision: str
    compile: bool | str
    recompute: bool
    store: str
    cuda_graphs: bool
    teacher: float | None
    labels: bool
    save_memory: bool

    def __post_init__(self) -> None:
        within("train.epochs", self.epochs, 0)
        within("train.steps", self.steps, 0)
        within("train.batch_size", self.batch_size, 2)
        within("train.accumulate", self.accumulate, 1)
        one_of("train.precision", self.precision, "auto", *PRECISIONS)
        one_of("train.store", self.store, "auto", "host", "device")
        choices: dict[str, bool | str] = {"auto": "auto", "true": True, "false": False}
        word = str(self.compile).lower()
        one_of("train.compile", word, *choices)
        self.compile = choices[word]
        within("train.teacher", self.teacher, 0, 1)


@dataclass
class RefreshConfig:
    mode: str
    every: int | None
    lag: int | None
    encode_every: int
    warmup: int
    replay: bool
    threads: int | None
    device: str | None
    batch_size: int | None
    cache_gib: float
    measure_lag: bool | None

    def __post_init__(self) -> None:
        within("refresh.encode_every", self.encode_every, 1)
        within("refresh.threads", self.threads, 1, 4096)
        within("refresh.batch_size", self.batch_size, 1)
        within("refresh.cache_gib", self.cache_gib, 0)

    def device_beside(self, training_device: torch.device) -> torch.device:
        """The device on which refreshes run."""
        return pick_device(self.device, key="refresh.device") if self.device else training_device

    def encodes(self, generation: int) -> bool:
        """Whether this refresh encodes the images. The others start from the live memory."""
        return generation % self.encode_every == 0

    def slice_on(self, device: torch.device) -> int:
        """The images that a refresh encodes at a time."""
        return self.batch_size or (GPU_SLICE if device.type == "cuda" else CPU_SLICE)


@dataclass
class EvalConfig:
    every: float
    initial: bool
    batch_size: int

    def __post_init__(self) -> None:
        within("eval.every", self.every, 0)
        within("eval.batch_size", self.batch_size, 1)


@dataclass
class CheckpointConfig:
    every: float | None
    keep: int

    def __post_init__(self) -> None:
        within("checkpoint.every", self.every, 0)
        within("checkpoint.keep", self.keep, 1)


@dataclass
class LogConfig:
    every: int
    tensorboard: bool
    mlflow: bool
    wandb: bool
    table: bool

    def __post_init__(self) -> None:
        within("log.every", self.every, 1)


@dataclass
class Settings:
    seed: int
    device: str
    threads: int | None
    deterministic: bool
    dataset: DatasetConfig
    model: ModelConfig
    augment: AugmentConfig
    method: dict[str, Any]  # As written in the config; the commands make the object from it.
    graph: GraphConfig
    train: TrainConfig
    optim: OptimConfig
    refresh: RefreshConfig
    eval: EvalConfig
    checkpoint: CheckpointConfig
    log: LogConfig
    answers: Any  # A path, a list of them, or None.
    sources: list[DatasetConfig]  # Labelled datasets to learn from beside `dataset`.

    def __post_init__(self) -> None:
        within("seed", self.seed, 0, 2**63 - 1)
        require(
            self.train.labels or self.dataset.labelled == 1,
            "dataset.labelled chooses the identities that training reads. Add train.labels=true.",
        )
        self.schedule()  # This checks the refresh's settings.

    def schedule(self) -> Schedule:
        """A trainer works out a lag that is not given. Until then it counts as half of `every`."""
        refresh = self.refresh
        every = max(1, self.train.steps) if refresh.every is None else refresh.every
        usual_lag = every // 2 if refresh.mode == "async" else 0
        lag = usual_lag if refresh.lag is None else refresh.lag
        return Schedule(
            self.train.epochs * self.train.steps, every, lag, refresh.mode, refresh.warmup
        )

    def measures_lag(self, device: torch.device) -> bool:
        """Whether each lag follows the timing of earlier refreshes, as by default on CUDA."""
        refresh = self.refresh
        if refresh.mode != "async" or self.deterministic:
            return False
        if refresh.measure_lag is None:
            return refresh.lag is None and device.type == "cuda"
        return refresh.measure_lag

    def due(self, every_epochs: float, step: int) -> bool:
        """Whether something that recurs, in epochs, is due once `step` steps are done."""
        return every_epochs > 0 and step % max(1, round(every_epochs * self.train.steps)) == 0

    def passes(self, ranks: int) -> int:
        """The forward passes of a step on each rank. A BatchNorm group is never split."""
        groups = self._share(ranks) // self.bn_group(ranks)
        return math.gcd(self.train.accumulate, groups)

    def recomputes(self, ranks: int) -> bool:
        """Whether activations are recomputed, as asked or in place of passes that cannot be had."""
        return self.train.recompute or self.passes(ranks) < self.train.accumulate

    def micro_batch(self, ranks: int) -> int:
        """The images in one forward pass."""
        return self._share(ranks) // self.passes(ranks)

    def bn_group(self, ranks: int) -> int:
        """The images that share BatchNorm statistics."""
        share, group = self._share(ranks), self.model.bn_group
        if group is None:
            return _usual_bn_group(share)
        require(
            share % group == 0,
            f"model.bn_group={group} does not divide the {share} images of each process. "
            "Use a divisor, or change train.batch_size.",
        )
        return group

    def _share(self, ranks: int) -> int:
        """The images of a step on each rank."""
        parts, batch = ranks * self.train.accumulate, self.train.batch_size
        require(
            batch % parts == 0 and batch >= 2 * parts,
            f"train.batch_size={batch} does not divide into {parts} equal passes of at least two "
            f"images ({ranks} processes × train.accumulate={self.train.accumulate}). "
            f"Use a multiple of {parts}.",
        )
        return batch // ranks


def _usual_bn_group(images: int) -> int:
    sizes = range(LEAST_BN_GROUP, USUAL_BN_GROUP + 1)
    return max((size for size in sizes if images % size == 0), default=images)
