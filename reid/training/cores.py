"""Sharing a CPU's threads between training and the worker.

A kernel's threads spin while they wait for each other, so two full teams on the same cores waste
much of the time. While both have work, each therefore takes half. The steps at which they do follow
from the schedule alone, since thread counts change the last bits of a result.
"""

import contextlib
from contextlib import AbstractContextManager
from dataclasses import dataclass

import torch

from reid.methods.base import Method
from reid.model.encoder import Encoder
from reid.refresh.schedule import Schedule
from reid.support.devices import thread_count
from reid.training.settings import Settings
from reid.training.workload import refresh_steps


@dataclass(frozen=True)
class Cores:
    schedule: Schedule
    threads: int
    busy: int  # The steps that a refresh lasts; 0 if the threads are not shared.
    encode_every: int

    def for_step(self, step: int) -> AbstractContextManager[object]:
        coming = step // self.schedule.every + 1
        if self._shared(coming) and 0 <= step - self.schedule.request_step(coming) < self.busy:
            return thread_count(self.threads - self.threads // 2)
        return contextlib.nullcontext()

    def for_build(self, generation: int) -> AbstractContextManager[object]:
        if self._shared(generation):
            return thread_count(self.threads // 2)
        return contextlib.nullcontext()

    def _shared(self, generation: int) -> bool:
        """Only where the lag can hide an encoding at half speed. Else training waits for it."""
        schedule = self.schedule
        lag = schedule.install_step(generation) - schedule.request_step(generation)
        encodes = generation < schedule.generations and not generation % self.encode_every
        return encodes and 0 < self.busy <= lag


def share_cores(
    settings: Settings, method: Method, encoder: Encoder, images: int, possible: bool
) -> Cores:
    refresh, schedule, threads = settings.refresh, settings.schedule(), torch.get_num_threads()
    shared = possible and threads > 1 and schedule.lag and not refresh.threads
    busy = refresh_steps(settings, method, encoder, images) if shared else 0
    return Cores(schedule, threads, min(busy, schedule.every), refresh.encode_every)
