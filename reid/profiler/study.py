"""The profiler's two parts, the cost of layers and the search for settings, and their output."""

from dataclasses import dataclass
from typing import Any

import torch

from reid.data.splits import Splits, read_splits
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
    """Run the profiler, and return the contents of profile.json."""
    splits = read_splits(settings.dataset)
    require(splits.train, f"{settings.dataset.root} has no training images. Check the splits.")
    batch_size = settings.train.batch_size
    sizes = config.batch_sizes or [max(2, batch_size // 2), batch_size, 2 * batch_size]
    free = free_memory(device)
    cap = free if config.memory_gib is None else round(config.memory_gib * GIB)
    encoder = place(Encoder(settings.model), device)  # Weights change no timing, so none are read.

    profiles = []
    for size in sizes:
        profile = _profile_batch(settings, encoder, size, config.repeats, min(cap, free))
        if profile is None:
            log.info(f"\nA batch of {size} does not fit in one pass.")
        else:
            _log_table(profile, config.rows)
            profiles.append(profile)
    result: dict[str, Any] = {"device": str(device), "memory_cap_bytes": cap, "batches": profiles}
    if profiles:
        worst = slowest(profiles[-1])
        result["slowest"] = worst
        log.info(f"\nThe slowest layer is {worst['layer']}, with {worst['share']:.0%} of the time.")

    if config.search:
        encoder.zero_grad()  # The trials need the memory that this process holds.
        if device.type == "cuda":
            torch.cuda.empty_cache()
        result |= _advise(settings, encoder, splits, sizes, cap, config.repeats)
    return result


def _profile_batch(
    settings: Settings, encoder: Encoder, size: int, repeats: int, cap: int
) -> dict[str, Any] | None:
    """The layers' costs at one batch size, or None if that does not fit in memory."""
    precision = pick_precision(settings.train.precision, encoder.device)
    try:
        if size * footprint_of(encoder).activations_in(precision) > cap:
            return None  # It is not tried, since on a CPU the system would kill this process.
        return profile_layers(encoder, trials.random_images(encoder, size), precision, repeats)
    except (MemoryError, RuntimeError) as error:
        if is_out_of_memory(error):
            return None
        raise


def _log_table(profile: dict[str, Any], most_layers: int) -> None:
    """Print the slowest layers, the sum over all layers, and the whole model."""
    layers = sorted(profile["layers"], key=lambda row: -row["forward_ms"] - row["backward_ms"])
    sums = {key: sum(row[key] for row in layers) for key in _HEADINGS}
    rows: list[dict[str, Any]] = [
        *layers[:most_layers],
        {"layer": "all layers", **sums},
        {"layer": "whole model, timed alone", **profile["whole"]},
    ]
    width = max(len(row["layer"]) for row in rows)
    title = f"Batch of {profile['batch_size']}"
    log.info(f"\n{title:{width}}  {'  '.join(_HEADINGS.values())}")
    for row in rows:
        cells = (f"{row[key]:{len(heading)}.3f}" for key, heading in _HEADINGS.items())
        log.info(f"{row['layer']:{width}}  {'  '.join(cells)}")


def _advise(
    settings: Settings, encoder: Encoder, splits: Splits, sizes: list[int], cap: int, repeats: int
) -> dict[str, Any]:
    """Search for the best settings and their lag, and print them as overrides."""
    log.info(f"\nTrying settings under a cap of {cap / GIB:.2f} GiB:")
    images = len(splits.train)
    height, width = encoder.size
    stored_bytes = (images + len(splits.query) + len(splits.gallery)) * height * width * 3

    def measure(candidate: Settings) -> trials.Measured | None:
        return trials.in_new_process(trials.measure, candidate, repeats)

    search = advice.search_settings(settings, encoder, images, stored_bytes, sizes, cap, measure)
    best, fastest = search.best, search.fastest
    assert best.measured
    refresh = advice.advise_lag(settings, encoder, images, best.measured)
    overrides = best.overrides() + refresh["overrides"]
    if encoder.device.type == "cuda" and best.memory_bytes + stored_bytes > cap:
        overrides.append("train.store=host")

    log.info(
        f"\nA refresh takes about {refresh['refresh_seconds']:.1f} s; "
        f"{refresh['lag']} steps hide it."
    )
    if best.alters_learning:
        log.info(f"Nothing that fits learns as your settings do: {best.alters_learning}.")
    elif fastest is not best:
        gain = fastest.images_per_second / best.images_per_second - 1
        log.info(
            f"train.batch_size={fastest.settings.train.batch_size} is {gain:.0%} faster, "
            f"but alters the learning: {fastest.alters_learning}."
        )
    log.info(f"Add to your training command:\n\n  {' '.join(overrides)}\n")
    return {
        "trials": [trial.as_json() for trial in search.trials],
        "best": best.as_json(),
        "fastest": fastest.as_json(),
        "refresh": refresh,
        "overrides": overrides,
    }
