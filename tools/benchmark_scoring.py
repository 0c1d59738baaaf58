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
    loaded, scores = psutil.Process().memory_info().rss, {}
    plain = seconds(lambda: scores.update(score(data)))
    extra = peak_memory_bytes() - loaded
    query, gallery = torch.from_numpy(data.features).tensor_split(
        [int((data.split == "query").sum())]
    )
    product = seconds(lambda: [(part @ gallery.T).shape for part in query.split(1024)])
    print(
        f"{len(query):,} × {len(gallery):,}: product {product:.1f} s, evaluation {plain:.1f} s "
        f"({plain / product:.2f} ×), {extra / 2**30:.2f} GiB beyond the features, "
        f"mAP {scores['mAP']:.3f}"
    )
    reranking = seconds(
        lambda: scores.update(score(data, rerank=Search(choose_backend("faiss", CPU))))
    )
    print(
        f"Re-ranking: {reranking:.1f} s, {peak_memory_bytes() / 2**30:.2f} GiB in all, "
        f"mAP {scores['mAP']:.3f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--queries", type=int, default=MSMT_QUERY)
    parser.add_argument("--gallery", type=int, default=MSMT_GALLERY)
    parser.add_argument("--dim", type=int, default=2048)
    options = parser.parse_args()
    data = synthetic_features(options.queries + options.gallery, options.dim)
    split = np.repeat(["query", "gallery"], [options.queries, options.gallery])
    with tempfile.TemporaryDirectory() as folder:
        dataclasses.replace(data, split=split).save(Path(folder, "features.npz"))
        isolated(measure, Path(folder, "features.npz"))


if __name__ == "__main__":
    main()
