"""The fastest settings under a memory cap, and a lag that hides the refresh."""

import dataclasses
import math
import time
from collections.abc import Callable, Iterator
from typing import Any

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

HEADROOM = 1.1  # For fragmentation, and for what a short trial does not meet.
LAG_MARGIN = 1.5


def search_settings(
    settings: Settings,
    encoder: Encoder,
    images: int,
    stored_bytes: int,
    batch_sizes: list[int],
    cap: int,
    trial: Callable[[Settings], Measured | None],
) -> dict[str, Any]:
    """For each batch size and precision, spend time to save memory until it fits."""
    device, model, tried = encoder.device, footprint_of(encoder), []
    own = str(pick_precision(settings.train.precision, device))
    precisions = {"torch.bfloat16": ["bf16", "fp32"], "torch.float16": ["fp16", "fp32"]}.get(
        own, ["fp32"]
    )
    for batch in dict.fromkeys([settings.train.batch_size, *batch_sizes]):
        for precision in precisions:
            for candidate in _ladder(settings, batch, precision, device):
                plan = plan_memory(candidate, model, images, 1, device)
                # Not in the trial: tables, a checkpoint's copies, and on a CPU the store.
                besides = (
                    sum(plan.values())
                    - plan["activations"]
                    + (device.type != "cuda") * stored_bytes
                )
                measured = trial(candidate) if besides + plan["activations"] <= cap else None
                tried.append(_describe(settings, candidate, measured, besides, cap))
                log.info(_line(tried[-1]))
                if tried[-1]["fits"]:
                    break
    fitting = sorted((t for t in tried if t["fits"]), key=lambda t: -t["images_per_second"])
    require(
        fitting,
        f"No setting fits in {cap / GIB:.2f} GiB. Raise profile.memory_gib, or lower model.size, "
        "or choose a smaller model.",
    )
    best = next((t for t in fitting if not t["alters_learning"]), fitting[0])
    return {"trials": tried, "best": best, "fastest": fitting[0]}


def advise_lag(
    settings: Settings, encoder: Encoder, images: int, best: dict[str, Any]
) -> dict[str, Any]:
    """Sharing a device slows the refresh and the steps alike, so their lone times serve."""
    device = encoder.device
    sample = F.normalize(torch.randn(min(images, 4096), encoder.dim, device=device))
    search = Search.configured(settings.graph, device)
    began = time.perf_counter()
    search.nearest(sample, 30).indices.cpu()
    one_pair = (time.perf_counter() - began) / len(sample) ** 2
    graph = one_pair * images * min(images, exact_up_to(device))
    seconds = images * best["encode_seconds"] + 2 * graph
    lag = max(1, math.ceil(LAG_MARGIN * seconds / best["step_seconds"]))
    overrides = [f"refresh.lag={lag}"]
    if lag > settings.schedule().every:
        overrides.append(f"refresh.every={lag}")
    return {"refresh_seconds": seconds, "lag": lag, "overrides": overrides}


def _ladder(
    settings: Settings, batch: int, precision: str, device: torch.device
) -> Iterator[Settings]:
    """From the fastest to the leanest. Passes that keep BatchNorm's groups whole come first."""
    splits = [n for n in (1, 2, 4, 8, 16) if batch % n == 0 and (n == 1 or batch // n >= 8)]
    group = settings.bn_group(1)
    rungs = [(n, recompute) for recompute in (False, True) for n in splits]
    for passes, recompute in sorted(
        rungs, key=lambda rung: rung[0] > 1 and batch // rung[0] < group
    ):
        train = dataclasses.replace(
            settings.train,
            batch_size=batch,
            precision=precision,
            accumulate=passes,
            recompute=recompute,
        )
        model = dataclasses.replace(
            settings.model, bn_group=group if batch // passes % group == 0 else batch // passes
        )
        refresh = dataclasses.replace(
            settings.refresh, batch_size=min(settings.refresh.slice_on(device), batch // passes)
        )
        yield dataclasses.replace(settings, train=train, model=model, refresh=refresh)


def _describe(
    original: Settings, settings: Settings, measured: Measured | None, besides: int, cap: int
) -> dict[str, Any]:
    train, changes = settings.train, []
    if train.batch_size != original.train.batch_size:
        changes.append(
            f"a batch of {train.batch_size}, not {original.train.batch_size}, "
            "needs its own optim.lr and train.steps"
        )
    if settings.bn_group(1) != original.bn_group(1):
        changes.append(f"BatchNorm sees {settings.bn_group(1)} images, not {original.bn_group(1)}")
    found: dict[str, Any] = {
        "overrides": [
            f"train.batch_size={train.batch_size}",
            f"train.precision={train.precision}",
            f"train.accumulate={train.accumulate}",
            f"train.recompute={str(train.recompute).lower()}",
            f"model.bn_group={settings.model.bn_group}",
            f"refresh.batch_size={settings.refresh.batch_size}",
        ],
        "alters_learning": "; ".join(changes),
        "fits": False,
    }
    if measured:
        needed = round(HEADROOM * (measured.peak_bytes + besides))
        found |= dataclasses.asdict(measured) | {"memory_bytes": needed, "fits": needed <= cap}
        found["images_per_second"] = train.batch_size / measured.step_seconds
    return found


def _line(trial: dict[str, Any]) -> str:
    name = " ".join(trial["overrides"][:4]).replace("train.", "")
    if "memory_bytes" not in trial:
        return f"  {name}: out of memory"
    speed = f"{trial['images_per_second']:,.0f} images/s, {trial['memory_bytes'] / GIB:.2f} GiB"
    return f"  {name}: {speed}" + ", over the cap" * (not trial["fits"])
