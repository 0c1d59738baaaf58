"""Sharing a CPU's threads between training and the worker.

A kernel's threads spin while they wait for each other, so two full teams on the same cores waste
much of the time. While both have work, each therefore takes half. The steps at which they do follow
from the schedule alone, since thread counts change the last bits of a result.
"""

import contextlib
from contextlib import AbstractContextManager
from dataclasses import dataclass

import torch
from torch import nn

from reid.methods.base import Method
from reid.model.encoder import Encoder
from reid.refresh.schedule import Schedule
from reid.support.devices import thread_count
from reid.training.settings import Settings
from reid.training.workload import refresh_steps


@dataclass(frozen=True)
class Cores:
    """Gives the thread count for each step and each build."""

    schedule: Schedule
    threads: int
    shared_steps: int  # The steps that a refresh lasts; 0 if the threads are never shared.
    encode_every: int

    def for_step(self, step: int) -> AbstractContextManager[object]:
        coming = step // self.schedule.every + 1
        since_request = step - self.schedule.request_step(coming)
        if self._is_shared(coming) and 0 <= since_request < self.shared_steps:
            return thread_count(self.threads - self.threads // 2)
        return contextlib.nullcontext()

    def for_build(self, generation: int) -> AbstractContextManager[object]:
        if self._is_shared(generation):
            return thread_count(self.threads // 2)
        return contextlib.nullcontext()

    def _is_shared(self, generation: int) -> bool:
        """A build shares the threads only if it encodes, and its lag hides that at half speed.

        With a shorter lag, training would stand still while the worker used half of the cores.
        """
        encodes = generation < self.schedule.generations and generation % self.encode_every == 0
        return encodes and 0 < self.shared_steps <= self.schedule.lag_of(generation)


def share_cores(
    settings: Settings,
    method: Method,
    encoder: Encoder,
    images: int,
    may_share: bool,
    table_encoder: nn.Module,
) -> Cores:
    refresh, schedule, threads = settings.refresh, settings.schedule(), torch.get_num_threads()
    shared_steps = 0
    if may_share and threads > 1 and schedule.lag and not refresh.threads:
        steps = refresh_steps(settings, method, encoder, images, table_encoder)
        shared_steps = min(steps, schedule.every)
    return Cores(schedule, threads, shared_steps, refresh.encode_every)
