"""All the settings of a training run, typed. conf/train.yaml has the defaults and explains them."""

from dataclasses import dataclass
from typing import Any

from reid.data.augment import AugmentConfig
from reid.data.records import DatasetConfig
from reid.graph.search import GraphConfig
from reid.model.encoder import ModelConfig
from reid.refresh.schedule import Schedule
from reid.support.devices import PRECISIONS
from reid.support.errors import one_of, require, within
from reid.training.optimiser import OptimConfig

USUAL_BN_GROUP = 64


@dataclass
class TrainConfig:
    epochs: int
    steps: int
    batch_size: int
    accumulate: int
    precision: str
    compile: bool
    recompute: bool
    store: str

    def __post_init__(self) -> None:
        within("train.epochs", self.epochs, 0)
        within("train.steps", self.steps, 0)
        within("train.batch_size", self.batch_size, 2)
        within("train.accumulate", self.accumulate, 1)
        one_of("train.precision", self.precision, "auto", *PRECISIONS)
        one_of("train.store", self.store, "auto", "host", "device")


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
    batch_size: int

    def __post_init__(self) -> None:
        within("refresh.encode_every", self.encode_every, 1)
        within("refresh.threads", self.threads, 1, 4096)
        within("refresh.batch_size", self.batch_size, 1)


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
    every: float
    keep: int

    def __post_init__(self) -> None:
        within("checkpoint.every", self.every, 0)
        within("checkpoint.keep", self.keep, 1)


@dataclass
class LogConfig:
    every: int
    tensorboard: bool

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

    def __post_init__(self) -> None:
        within("seed", self.seed, 0, 2**63 - 1)
        self.schedule()

    def schedule(self) -> Schedule:
        refresh = self.refresh
        every = max(1, self.train.steps) if refresh.every is None else refresh.every
        usual_lag = every // 2 if refresh.mode == "async" else 0
        lag = usual_lag if refresh.lag is None else refresh.lag
        return Schedule(
            self.train.epochs * self.train.steps, every, lag, refresh.mode, refresh.warmup
        )

    def due(self, every_epochs: float, step: int) -> bool:
        """Whether something that recurs, in epochs, is due once `step` steps are done."""
        return every_epochs > 0 and step % max(1, round(every_epochs * self.train.steps)) == 0

    def micro_batch(self, ranks: int) -> int:
        """The images in one forward pass."""
        parts, batch = ranks * self.train.accumulate, self.train.batch_size
        require(
            batch % parts == 0 and batch >= 2 * parts,
            f"train.batch_size={batch} does not divide into {parts} equal passes of at least two "
            f"images ({ranks} processes × train.accumulate={self.train.accumulate}). "
            f"Use a multiple of {parts}.",
        )
        return batch // parts

    def bn_group(self, ranks: int) -> int:
        micro, group = self.micro_batch(ranks), self.model.bn_group
        if group is None:
            divisors = [size for size in range(16, USUAL_BN_GROUP + 1) if micro % size == 0]
            return max(divisors, default=micro)
        require(
            micro % group == 0,
            f"model.bn_group={group} does not divide the {micro} images of a forward pass. "
            "Use a divisor, or change train.batch_size or train.accumulate.",
        )
        return group
