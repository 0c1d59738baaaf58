"""How long a refresh keeps the interpreter lock from a thread that wakes every millisecond.

That thread stands for training, which must keep launching kernels. The refresh gets one core fewer
than there are, so that a delay is the lock's doing and not the scheduler's.
"""

import argparse
import time

import numpy as np
import torch
from common import MSMT_TRAIN, images_from, make_trainer, synthetic_features

from reid.refresh.worker import Worker
from reid.retrieval.features import Features
from reid.support.devices import CPU
from reid.training.build import Request

METHODS = ["camera_proxy", "cluster_contrast", "gsmlp", "mmcl", "ssml", "knn", "threshold"]
SLEEP_SECONDS = 0.001


def delays(method: str, data: Features) -> np.ndarray:
    """How late each wake was during one whole refresh, in milliseconds.

    The refresh's encoder is tiny, and `data`'s realistic features replace the table that it makes.
    """
    pixels = np.random.default_rng(0).integers(256, size=(len(data), 16, 16, 3), dtype=np.uint8)
    overrides = [
        f"method={method}",
        "device=cpu",
        "model.size=[16,16]",
        "train.steps=400",
        "train.batch_size=256",
    ]
    trainer = make_trainer(overrides, images_from(pixels, data.cameras))
    encode = trainer.builder.table

    def table(*arguments: object) -> torch.Tensor:
        encode(*arguments)
        return torch.from_numpy(data.features)

    trainer.builder.table = table
    worker = Worker("refresh", CPU, max(1, torch.get_num_threads() - 1))
    # Not the first generation, in which some methods build no graph.
    request = Request(1, trainer.encoder.state_dict(), None, None)
    future = worker.submit(lambda request: trainer.builder(request, worker.check), request)
    wakes = []
    while not future.done():
        wakes.append(time.perf_counter())
        time.sleep(SLEEP_SECONDS)
    future.result()
    worker.close()
    intervals = np.diff([*wakes, time.perf_counter()])
    return 1e3 * (intervals - SLEEP_SECONDS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=MSMT_TRAIN)
    parser.add_argument("--dim", type=int, default=512)
    parser.add_argument("--methods", nargs="+", default=METHODS)
    options = parser.parse_args()
    data = synthetic_features(options.images, options.dim)
    for method in options.methods:
        late = delays(method, data)
        print(
            f"{method:17} longest delay {late.max():5.1f} ms, 99.9th percentile "
            f"{np.quantile(late, 0.999):4.1f} ms, over {len(late):,} wakes",
            flush=True,
        )


if __name__ == "__main__":
    main()
