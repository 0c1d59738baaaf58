"""FAISS's brute-force GPU search on the calling thread's stream, and a trial that guards it."""

import functools
import subprocess
import sys
from typing import Any

import torch
from torch import Tensor

from reid.neighbours.torch_backend import TorchBackend
from reid.support.console import log

MAX_K = 2048  # Above this FAISS aborts the process.
# The scratch memory that FAISS gets, outside torch's allocator. By default it would take 1.5 GiB.
SCRATCH_BYTES = 256 << 20
# The keys in one call. FAISS needs 4,096 bytes of scratch for each; for more than it has, every
# call would allocate memory and wait for the device.
MAX_KEYS = 60_000
NEWEST_CARD = 9  # The major compute capability up to which FAISS's wheel has machine code.
# How long the trial may take, without and with the driver compiling FAISS. Chosen by hand.
_TRIAL_MINUTES, _COMPILING_MINUTES = 2, 15


class FaissGpuBackend(TorchBackend):
    """Only one thread may search with an instance, since FAISS's resources are not shared."""

    name = "faiss-gpu"

    def __init__(self) -> None:
        self._resources: Any = None

    def top(self, queries: Tensor, keys: Tensor, k: int) -> tuple[Tensor, Tensor]:
        """The k largest inner products of each query, and where they are. Needs k ≤ len(keys)."""
        if len(keys) <= MAX_KEYS:
            return self._kernel(queries, keys, k)
        block_scores, block_columns = [], []
        for start in range(0, len(keys), MAX_KEYS):
            block = keys[start : start + MAX_KEYS]
            scores, columns = self._kernel(queries, block, min(k, len(block)))
            block_scores.append(scores)
            block_columns.append(columns + start)
        scores, kept = torch.cat(block_scores, 1).topk(k)
        return scores, torch.cat(block_columns, 1).gather(1, kept)

    def _kernel(self, queries: Tensor, keys: Tensor, k: int) -> tuple[Tensor, Tensor]:
        """`top` for at most `MAX_KEYS` keys, as one call of FAISS on torch's own memory."""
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
        call.device = keys.device.index or 0
        call.metric = faiss.METRIC_INNER_PRODUCT
        call.k = k
        call.dims = keys.shape[1]
        call.vectors = faiss.cast_integer_to_float_ptr(keys.data_ptr())
        call.numVectors = len(keys)
        call.queries = faiss.cast_integer_to_float_ptr(queries.data_ptr())
        call.numQueries = len(queries)
        call.vectorType = call.queryType = faiss.DistanceDataType_F32
        call.vectorsRowMajor = call.queriesRowMajor = True
        call.outDistances = faiss.cast_integer_to_float_ptr(scores.data_ptr())
        call.outIndices = faiss.cast_integer_to_idx_t_ptr(columns.data_ptr())
        call.outIndicesType = faiss.IndicesDataType_I64

        stream = torch.cuda.current_stream(keys.device).cuda_stream
        self._resources.setDefaultStream(call.device, faiss.cast_integer_to_cudastream_t(stream))
        faiss.bfKnn(self._resources, call)
        return scores, columns


@functools.cache
def why_unusable(card: int) -> str | None:
    """Why FAISS cannot search on a torch side stream of this card, or None if it can.

    The trial runs in a process of its own: FAISS aborts on errors, and may bring a CUDA runtime
    that is not torch's.
    """
    minutes = _TRIAL_MINUTES
    if torch.cuda.is_available() and torch.cuda.get_device_capability(card)[0] > NEWEST_CARD:
        minutes = _COMPILING_MINUTES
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
    errors = done.stderr.strip().splitlines()
    reason = errors[-1] if errors else f"exit status {done.returncode}"
    return f"its trial search on the GPU failed ({reason[:200]})"


def trial(card: int) -> None:
    """Search on a side stream, and exit with a reason if the answer is wrong."""
    import faiss

    if not hasattr(faiss, "StandardGpuResources") or faiss.get_num_gpus() <= card:
        sys.exit("this FAISS build sees no GPU")
    backend = FaissGpuBackend()
    with torch.cuda.device(card), torch.cuda.stream(torch.cuda.Stream(card)):
        keys = torch.randn(4096, 4096, device="cuda")
        backend.top(keys[:8], keys, 1)  # Setting up waits for the device, which would hide a race.
        # Queue slow work on the keys. On any other stream, FAISS would read them too early.
        for _ in range(20):
            keys = torch.nn.functional.normalize(keys @ torch.randn_like(keys))
        scores, _ = backend.top(keys[:256], keys, 8)
        if not torch.allclose(scores, (keys[:256] @ keys.T).topk(8).values, atol=2e-3):
            sys.exit("it does not share torch's stream")
