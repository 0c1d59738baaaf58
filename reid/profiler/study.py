"""The profiler's two parts in turn, and what it prints of them."""

import functools
from dataclasses import dataclass
from typing import Any

import torch

from reid.data.splits import read_splits
from reid.model.encoder import Encoder
from reid.model.files import place
from reid.profiler import advice, trials
from reid.profiler.layers import profile_layers, slowest
from reid.support.console import log
from reid.support.devices import free_memory, pick_precision
from reid.support.errors import require, within
from reid.training.budget import GIB, footprint_of, is_out_of_memory
from reid.training.settings import Settings

_HEADINGS = {
    "forward_ms": "forward ms/batch",
    "backward_ms": "backward ms/batch",
    "activation_mib": "saved MiB/batch",
    "forward_ms_per_image": "forward ms/image",
    "backward_ms_per_image": "backward ms/image",
    "activation_mib_per_image": "saved MiB/image",
}


@dataclass
class ProfileConfig:
    """The `profile` settings; conf/profiler.yaml explains each."""

    batch_sizes: list[int] | None
    repeats: int
    rows: int
    memory_gib: float | None
    search: bool

    def __post_init__(self) -> None:
        for size in self.batch_sizes or []:
            within("profile.batch_sizes", size, 2)
        within("profile.repeats", self.repeats, 1)
        within("profile.rows", self.rows, 0)
        within("profile.memory_gib", self.memory_gib, 0.01)


def study(settings: Settings, config: ProfileConfig, device: torch.device) -> dict[str, Any]:
    """Weights do not change the timings, so none are loaded."""
    splits, batch = read_splits(settings.dataset), settings.train.batch_size
    require(splits.train, f"{settings.dataset.root} has no training images. Check the splits.")
    sizes = config.batch_sizes or [max(2, batch // 2), batch, 2 * batch]
    free = free_memory(device)
    cap = free if config.memory_gib is None else round(config.memory_gib * GIB)
    encoder = place(Encoder(settings.model), device)

    found: dict[str, Any] = {"device": str(device), "memory_cap_bytes": cap}
    found["batches"] = [
        p for size in sizes if (p := _layers(settings, encoder, size, config, min(cap, free)))
    ]
    if found["batches"]:
        found["slowest"] = worst = slowest(found["batches"][-1])
        log.info(f"\nThe slowest layer is {worst['layer']}, with {worst['share']:.0%} of the time.")
    if not config.search:
        return found

    encoder.zero_grad()
    if device.type == "cuda":
        torch.cuda.empty_cache()
    log.info(f"\nTrying settings under a cap of {cap / GIB:.2f} GiB:")
    images = len(splits.train) + len(splits.query) + len(splits.gallery)
    stored = images * encoder.size[0] * encoder.size[1] * 3
    trial = functools.partial(
        trials.in_new_process, functools.partial(trials.measure, repeats=config.repeats)
    )
    found |= advice.search_settings(settings, encoder, len(splits.train), stored, sizes, cap, trial)
    best, fastest = found["best"], found["fastest"]
    found["refresh"] = refresh = advice.advise_lag(settings, encoder, len(splits.train), best)
    found["overrides"] = best["overrides"] + refresh["overrides"]
    if device.type == "cuda" and best["memory_bytes"] + stored > cap:
        found["overrides"].append("train.store=host")

    log.info(
        f"\nA refresh takes about {refresh['refresh_seconds']:.1f} s; "
        f"{refresh['lag']} steps hide it."
    )
    if best["alters_learning"]:
        log.info(f"Nothing that fits learns as your settings do: {best['alters_learning']}.")
    elif fastest is not best:
        gain = fastest["images_per_second"] / best["images_per_second"] - 1
        log.info(
            f"{fastest['overrides'][0]} is {gain:.0%} faster, but alters the learning: "
            f"{fastest['alters_learning']}."
        )
    log.info(f"Add to your training command:\n\n  {' '.join(found['overrides'])}\n")
    return found


def _layers(
    settings: Settings, encoder: Encoder, size: int, config: ProfileConfig, cap: int
) -> dict[str, Any] | None:
    device = encoder.device
    precision = pick_precision(settings.train.precision, device)
    try:
        if size * footprint_of(encoder).activations_in(precision) > cap:
            raise MemoryError  # On a CPU, the system would kill us instead of raising it.
        images = torch.randn(size, *encoder.size, 3, device=device).permute(0, 3, 1, 2)
        profile = profile_layers(encoder, images, precision, config.repeats)
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        log.info(f"\nA batch of {size} does not fit in one pass.")
        return None
    rows = sorted(profile["layers"], key=lambda row: -row["forward_ms"] - row["backward_ms"])
    total = {"layer": "all layers", **{key: sum(row[key] for row in rows) for key in _HEADINGS}}
    shown: list[dict[str, Any]] = [
        *rows[: config.rows],
        total,
        {"layer": "whole model, timed alone", **profile["whole"]},
    ]
    width = max(len(row["layer"]) for row in shown)
    log.info(f"\n{f'Batch of {size}':{width}}  {'  '.join(_HEADINGS.values())}")
    for row in shown:
        cells = (f"{row[key]:{len(heading)}.3f}" for key, heading in _HEADINGS.items())
        log.info(f"{row['layer']:{width}}  {'  '.join(cells)}")
    return profile
