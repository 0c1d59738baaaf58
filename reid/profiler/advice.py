"""The fastest settings under a memory cap, and a lag that hides the refresh."""

import dataclasses
import itertools
import math
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from torch.nn import functional as F

from reid.model.encoder import Encoder
from reid.neighbours.search import Search, exact_up_to
from reid.profiler.trials import Measured
from reid.support.console import log
from reid.support.devices import pick_precision
from reid.support.errors import require
from reid.training.budget import GIB, footprint_of, plan_memory
from reid.training.settings import Settings

# All these were chosen by hand.
HEADROOM = 1.1  # A factor on memory, for fragmentation and for what a short trial does not meet.
LAG_MARGIN = 1.5  # The advised lag lasts this many times as long as a refresh should.
PASSES = (1, 2, 4, 8, 16)  # The values of train.accumulate that are tried,
MIN_PASS_SIZE = 8  # as long as each pass keeps this many images.
SEARCH_SAMPLE = 4096  # The neighbour search is timed on this many random features,
SEARCH_NEIGHBOURS = 30  # and for this many neighbours.
GRAPH_OVER_SEARCH = 2  # The whole graph is taken to cost this many times its search.

# The values of train.precision that are tried, by the type that the user's setting stands for.
_PRECISIONS_TO_TRY = {
    torch.bfloat16: ["bf16", "fp32"],
    torch.float16: ["fp16", "fp32"],
    torch.float32: ["fp32"],
}


@dataclasses.dataclass(frozen=True)
class Trial:
    """One set of settings, and how it did."""

    settings: Settings
    alters_learning: str  # How it would learn differently from the user's settings, if at all.
    measured: Measured | None  # None if it ran out of memory, or was sure to.
    unmeasured_bytes: int  # What a real run holds besides.
    cap: int

    @property
    def memory_bytes(self) -> int:
        assert self.measured
        return round(HEADROOM * (self.measured.peak_bytes + self.unmeasured_bytes))

    @property
    def images_per_second(self) -> float:
        assert self.measured
        return self.settings.train.batch_size / self.measured.step_seconds

    @property
    def fits(self) -> bool:
        return self.measured is not None and self.memory_bytes <= self.cap

    def overrides(self) -> list[str]:
        train = self.settings.train
        return [
            f"train.batch_size={train.batch_size}",
            f"train.precision={train.precision}",
            f"train.accumulate={train.accumulate}",
            f"train.recompute={str(train.recompute).lower()}",
            f"model.bn_group={self.settings.model.bn_group}",
            f"refresh.batch_size={self.settings.refresh.batch_size}",
        ]

    def as_json(self) -> dict[str, Any]:
        record = {
            "overrides": self.overrides(),
            "alters_learning": self.alters_learning,
            "fits": self.fits,
        }
        if self.measured:
            record |= dataclasses.asdict(self.measured)
            record["memory_bytes"] = self.memory_bytes
            record["images_per_second"] = self.images_per_second
        return record

    def describe(self) -> str:
        train = self.settings.train
        name = (
            f"batch_size={train.batch_size} precision={train.precision} "
            f"accumulate={train.accumulate} recompute={str(train.recompute).lower()}"
        )
        if not self.measured:
            return f"{name}: out of memory"
        line = f"{name}: {self.images_per_second:,.0f} images/s, {self.memory_bytes / GIB:.2f} GiB"
        return line if self.fits else f"{line}, over the cap"


class SearchResult(NamedTuple):
    trials: list[Trial]
    best: Trial  # The fastest that fits and learns as the user's settings do, if any does.
    fastest: Trial  # The fastest that fits.


def search_settings(
    settings: Settings,
    encoder: Encoder,
    images: int,
    stored_bytes: int,
    batch_sizes: list[int],
    cap: int,
    measure: Callable[[Settings], Measured | None],
) -> SearchResult:
    """For each batch size and precision, try ever leaner settings until one fits in `cap` bytes.

    `images` counts the training images, and `stored_bytes` is the size of the image store.
    """
    device, footprint = encoder.device, footprint_of(encoder)

    def try_out(candidate: Settings) -> Trial:
        plan = plan_memory(candidate, footprint, images, 1, device)
        # A trial has no tables and no copies for a checkpoint. Nor has it the image store, which
        # counts except on CUDA, where it can stay on the host.
        unmeasured = sum(plan.values()) - plan["activations"]
        if device.type != "cuda":
            unmeasured += stored_bytes
        measured = measure(candidate) if unmeasured + plan["activations"] <= cap else None
        return Trial(
            candidate, _changes_to_learning(settings, candidate), measured, unmeasured, cap
        )

    sizes = dict.fromkeys([settings.train.batch_size, *batch_sizes])
    precisions = _PRECISIONS_TO_TRY[pick_precision(settings.train.precision, device)]
    trials = []
    for batch_size, precision in itertools.product(sizes, precisions):
        for candidate in _candidates(settings, batch_size, precision, device):
            trial = try_out(candidate)
            trials.append(trial)
            log.info(f"  {trial.describe()}")
            if trial.fits:
                break

    fitting = [trial for trial in trials if trial.fits]
    require(
        fitting,
        f"No setting fits in {cap / GIB:.2f} GiB. Raise profile.memory_gib, or lower model.size, "
        "or choose a smaller model.",
    )
    fitting.sort(key=lambda trial: -trial.images_per_second)
    best = next((trial for trial in fitting if not trial.alters_learning), fitting[0])
    return SearchResult(trials, best, fastest=fitting[0])


def advise_lag(
    settings: Settings, encoder: Encoder, images: int, measured: Measured
) -> dict[str, Any]:
    """Estimate a refresh's seconds, and the lag in steps that hides it.

    Sharing a device slows the refresh and the steps alike, so each can be timed alone.
    """
    graph_seconds = GRAPH_OVER_SEARCH * _search_seconds(settings, encoder, images)
    seconds = images * measured.encode_seconds + graph_seconds
    lag = max(1, math.ceil(LAG_MARGIN * seconds / measured.step_seconds))
    overrides = [f"refresh.lag={lag}"]
    if lag > settings.schedule().every:
        overrides.append(f"refresh.every={lag}")
    return {"refresh_seconds": seconds, "lag": lag, "overrides": overrides}


def _search_seconds(settings: Settings, encoder: Encoder, images: int) -> float:
    """The time of a neighbour search among all the images, scaled up from that of a sample."""
    device = encoder.device
    sample = F.normalize(torch.randn(min(images, SEARCH_SAMPLE), encoder.dim, device=device))
    search = Search.configured(settings.graph, device)
    began = time.perf_counter()
    search.nearest(sample, SEARCH_NEIGHBOURS).indices.cpu()  # The copy waits for the device.
    seconds_per_pair = (time.perf_counter() - began) / len(sample) ** 2
    return seconds_per_pair * images * min(images, exact_up_to(device))


def _candidates(
    settings: Settings, batch_size: int, precision: str, device: torch.device
) -> Iterator[Settings]:
    """Ways to run this batch, from the fastest to the leanest.

    Those with passes smaller than BatchNorm's groups alter the learning, so they come last.
    """
    group = settings.bn_group(1)
    pass_counts = [
        passes
        for passes in PASSES
        if passes == 1 or (batch_size % passes == 0 and batch_size // passes >= MIN_PASS_SIZE)
    ]
    keeping_groups = [n for n in pass_counts if n == 1 or batch_size // n >= group]
    splitting_groups = [n for n in pass_counts if n not in keeping_groups]
    for counts in (keeping_groups, splitting_groups):
        for recompute, passes in itertools.product((False, True), counts):
            pass_size = batch_size // passes
            train = dataclasses.replace(
                settings.train,
                batch_size=batch_size,
                precision=precision,
                accumulate=passes,
                recompute=recompute,
            )
            bn_group = group if pass_size % group == 0 else pass_size
            model = dataclasses.replace(settings.model, bn_group=bn_group)
            slice_size = min(settings.refresh.slice_on(device), pass_size)
            refresh = dataclasses.replace(settings.refresh, batch_size=slice_size)
            yield dataclasses.replace(settings, train=train, model=model, refresh=refresh)


def _changes_to_learning(original: Settings, candidate: Settings) -> str:
    changes = []
    if candidate.train.batch_size != original.train.batch_size:
        changes.append(
            f"a batch of {candidate.train.batch_size}, not {original.train.batch_size}, "
            "needs its own optim.lr and train.steps"
        )
    if candidate.bn_group(1) != original.bn_group(1):
        changes.append(f"BatchNorm sees {candidate.bn_group(1)} images, not {original.bn_group(1)}")
    return "; ".join(changes)
