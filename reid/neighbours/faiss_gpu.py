"""FAISS's brute-force GPU search on the calling thread's stream, and the probe that guards it."""

import functools
import subprocess
import sys
from typing import Any

import torch
from torch import Tensor

from reid.neighbours.torch_backend import TorchBackend
from reid.support.console import log

MAX_K = 2048  # Above this FAISS aborts the process.
# FAISS takes 4,096 bytes of scratch a key. Beyond its own, each call would allocate and wait.
MAX_KEYS = 60_000
SCRATCH_BYTES = 256 << 20  # Outside torch's allocator. FAISS would take 1.5 GiB.
NEWEST_CARD = 9  # The major compute capability up to which FAISS's wheel has machine code.


class FaissGpuBackend(TorchBackend):
    """Belongs to the one thread that searches with it, as FAISS's resources do."""

    name = "faiss-gpu"

    def __init__(self) -> None:
        self._resources: Any = None

    def top(self, queries: Tensor, keys: Tensor, k: int) -> tuple[Tensor, Tensor]:
        """The k largest inner products of each query, and where they are. Needs k ≤ len(keys)."""
        if len(keys) <= MAX_KEYS:
            return self._kernel(queries, keys, k)
        found, places = [], []
        for start in range(0, len(keys), MAX_KEYS):
            part = keys[start : start + MAX_KEYS]
            scores, at = self._kernel(queries, part, min(k, len(part)))
            found.append(scores)
            places.append(at + start)
        scores, best = torch.cat(found, 1).topk(k)
        return scores, torch.cat(places, 1).gather(1, best)

    def _kernel(self, queries: Tensor, keys: Tensor, k: int) -> tuple[Tensor, Tensor]:
        import faiss

        if self._resources is None:
            self._resources = faiss.StandardGpuResources()
            self._resources.setTempMemory(SCRATCH_BYTES)
            self._resources.setPinnedMemory(0)
        queries, keys = queries.contiguous(), keys.contiguous()
        scores = queries.new_empty((len(queries), k))
        columns = torch.empty_like(scores, dtype=torch.int64)
        # faiss.contrib.torch_utils does the same, but patches FAISS for the whole process.
        call = faiss.GpuDistanceParams()
        call.metric, call.k, call.dims = faiss.METRIC_INNER_PRODUCT, k, keys.shape[1]
        call.vectors, call.numVectors = faiss.cast_integer_to_float_ptr(keys.data_ptr()), len(keys)
        call.queries = faiss.cast_integer_to_float_ptr(queries.data_ptr())
        call.numQueries = len(queries)
        call.vectorType = call.queryType = faiss.DistanceDataType_F32
        call.vectorsRowMajor = call.queriesRowMajor = True
        call.outDistances = faiss.cast_integer_to_float_ptr(scores.data_ptr())
        call.outIndices = faiss.cast_integer_to_idx_t_ptr(columns.data_ptr())
        call.outIndicesType, call.device = faiss.IndicesDataType_I64, keys.device.index or 0
        stream = torch.cuda.current_stream(keys.device).cuda_stream
        self._resources.setDefaultStream(call.device, faiss.cast_integer_to_cudastream_t(stream))
        faiss.bfKnn(self._resources, call)
        return scores, columns


@functools.cache
def probe(card: int) -> str | None:
    """Why FAISS cannot search on a torch side stream of this card, or None if it can.

    The trial runs in a process of its own: FAISS aborts on errors, and may bring a CUDA runtime
    that is not torch's.
    """
    minutes = 2
    if torch.cuda.is_available() and torch.cuda.get_device_capability(card)[0] > NEWEST_CARD:
        minutes = 15
        log.info(
            "FAISS has no machine code for this card, so the driver may compile it now, which "
            "takes minutes the first time. graph.backend=torch skips that."
        )
    command = [sys.executable, "-c", f"from {__name__} import trial; trial({card})"]
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=60 * minutes)
    except subprocess.TimeoutExpired:
        return f"its trial search on the GPU did not end in {minutes} minutes"
    if done.returncode == 0:
        return None
    last = (done.stderr.strip().splitlines() or [f"exit status {done.returncode}"])[-1]
    return f"its trial search on the GPU failed ({last[:200]})"


def trial(card: int) -> None:
    import faiss

    if not hasattr(faiss, "StandardGpuResources") or faiss.get_num_gpus() <= card:
        sys.exit("this FAISS build sees no GPU")
    backend = FaissGpuBackend()
    with torch.cuda.device(card), torch.cuda.stream(torch.cuda.Stream(card)):
        keys = torch.randn(4096, 4096, device="cuda")
        backend.top(keys[:8], keys, 1)  # Setting up waits for the device, which would hide a race.
        for _ in range(20):  # Work in flight: on any other stream, FAISS would read too early.
            keys = torch.nn.functional.normalize(keys @ torch.randn_like(keys))
        scores, _ = backend.top(keys[:256], keys, 8)
        if not torch.allclose(scores, (keys[:256] @ keys.T).topk(8).values, atol=2e-3):
            sys.exit("it does not share torch's stream")
