"""Evaluation at MSMT17's size beside its matrix product alone, and the memory of re-ranking."""

import argparse
import dataclasses
import tempfile
from pathlib import Path

import numpy as np
import psutil
import torch
from common import MSMT_GALLERY, MSMT_QUERY, isolated, seconds, synthetic_features

from reid.neighbours.backends import choose_backend
from reid.neighbours.search import Search
from reid.retrieval.features import load_features
from reid.retrieval.metrics import score
from reid.support.devices import CPU
from reid.telemetry.resources import peak_memory_bytes


def measure(path: Path) -> None:
    data = load_features(path)
    memory_when_loaded = psutil.Process().memory_info().rss
    scores = {}
    scoring_seconds = seconds(lambda: scores.update(score(data)))
    extra_memory = peak_memory_bytes() - memory_when_loaded

    features = torch.from_numpy(data.features)
    queries = int((data.split == "query").sum())  # They come first.
    query, gallery = features[:queries], features[queries:]
    product_seconds = seconds(lambda: multiply(query, gallery))
    print(
        f"{len(query):,} × {len(gallery):,}: product {product_seconds:.1f} s, "
        f"evaluation {scoring_seconds:.1f} s ({scoring_seconds / product_seconds:.2f} ×), "
        f"{extra_memory / 2**30:.2f} GiB beyond the features, mAP {scores['mAP']:.3f}"
    )

    search = Search(choose_backend("faiss", CPU))
    reranking_seconds = seconds(lambda: scores.update(score(data, rerank=search)))
    print(
        f"Re-ranking: {reranking_seconds:.1f} s, {peak_memory_bytes() / 2**30:.2f} GiB in all, "
        f"mAP {scores['mAP']:.3f}"
    )


def multiply(query: torch.Tensor, gallery: torch.Tensor) -> None:
    """Compute all the similarities, a chunk of queries at a time, and keep none."""
    for chunk in query.split(1024):
        torch.mm(chunk, gallery.T)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--queries", type=int, default=MSMT_QUERY)
    parser.add_argument("--gallery", type=int, default=MSMT_GALLERY)
    parser.add_argument("--dim", type=int, default=2048)
    options = parser.parse_args()
    data = synthetic_features(options.queries + options.gallery, options.dim)
    split = np.repeat(["query", "gallery"], [options.queries, options.gallery])
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "features.npz")
        dataclasses.replace(data, split=split).save(path)
        isolated(measure, path)


if __name__ == "__main__":
    main()
