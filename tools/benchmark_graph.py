"""Each method's graph, in units of one plain FAISS search (IndexFlatIP, k = 30) in the same run.

python tools/benchmark_graph.py --images 32621 --search exact
python tools/benchmark_graph.py --images 126441 --agreement
python tools/benchmark_graph.py --images 1000000 --dim 512 --methods camera_proxy
python tools/benchmark_graph.py --features features.npz --search approximate --agreement
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from common import MSMT_TRAIN, isolated, seconds, synthetic_features

from reid.cli.config import create_method, typed
from reid.cli.launch import compose
from reid.graph.clustering import adjusted_rand
from reid.graph.settings import GraphConfig
from reid.graph.view import Graph
from reid.methods.base import Method
from reid.neighbours.search import Neighbours
from reid.retrieval.features import Features, load_features
from reid.retrieval.graphs import graph_of
from reid.support.devices import CPU
from reid.telemetry.resources import peak_memory_bytes

METHODS = [
    "camera_proxy",
    "cluster_contrast",
    "ca_jaccard",
    "mmcl",
    "gsmlp",
    "ssml",
    "knn",
    "threshold",
]
TIMED_QUERIES = 4096  # One of FAISS's own blocks of queries.


def setup(name: str, search: str, backend: str) -> tuple[Method, GraphConfig]:
    choice = [f"method={name}"]
    if name == "ca_jaccard":
        choice = ["method=cluster_contrast", "method.jaccard=camera", "method.eps=0.4"]
    config = compose("cluster", [*choice, f"graph.search={search}", f"graph.backend={backend}"])
    return create_method(config["method"]), typed(GraphConfig, config["graph"], "graph")


def plain_search_seconds(features: np.ndarray) -> float:
    """Timed on a sample of the queries, and scaled to all of them."""
    import faiss

    index, sample = faiss.IndexFlatIP(features.shape[1]), features[:TIMED_QUERIES]
    index.add(features)
    index.search(sample[:64], 30)
    return seconds(lambda: index.search(sample, 30)) * len(features) / len(sample)


def build(path: Path, name: str, search: str, backend: str) -> dict:
    data, (method, config) = load_features(path), setup(name, search, backend)
    began = time.perf_counter()
    graph = graph_of(data, config, CPU)
    labels = method.build(graph).labels
    found = {
        "seconds": time.perf_counter() - began,
        "search": graph.search.seconds,
        "peak": peak_memory_bytes(),
    }
    labels = None if labels is None else labels.numpy()
    return found | {"labels": labels, "recall": graph.search.recall, **true_recall(graph)}


def true_recall(graph: Graph) -> dict[str, float]:
    """Recall of up to 30 neighbours in the method's lists, by plain products on 1,000 rows."""
    rows = torch.from_numpy(np.random.default_rng(1).permutation(len(graph))[:1000])
    name = "all" if "all" in graph.found else "other"
    lists, hits = graph.found[name].indices[:, :30], []
    for part in rows.split(100):
        scores = graph.features[part] @ graph.features.T
        if name == "other":
            scores[graph.cameras[part, None] == graph.cameras] = -torch.inf
        hits.append((scores.topk(lists.shape[1]).indices[:, :, None] == lists[part, None]).any(2))
    return {"true_recall": float(torch.cat(hits).float().mean()), "depth": lists.shape[1]}


def exact_labels(
    data: Features, name: str, backend: str, graphs: dict[bool, Graph]
) -> torch.Tensor:
    """One exact search by camera serves all the methods that see the same features."""
    method, config = setup(name, "exact", backend)
    if config.enrich not in graphs:
        graph = graphs[config.enrich] = graph_of(data, config, CPU)
        parts = graph.in_own_camera(30), graph.in_other_cameras(30)
        scores, at = torch.cat([part.similarities for part in parts], 1).topk(30)
        graph.found["all"] = Neighbours(
            scores, torch.cat([part.indices for part in parts], 1).gather(1, at)
        )
    return method.build(graphs[config.enrich]).labels


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--images", type=int, default=MSMT_TRAIN)
    parser.add_argument("--dim", type=int, default=2048)
    parser.add_argument("--features", type=Path, help="real features in place of synthetic ones")
    parser.add_argument("--search", default="auto")
    parser.add_argument("--backend", default="faiss")
    parser.add_argument("--methods", nargs="+", default=METHODS, choices=METHODS)
    parser.add_argument(
        "--agreement", nargs="*", help="compare clusters with exact ones; all, or these"
    )
    options = parser.parse_args()

    data = (
        load_features(options.features)
        if options.features
        else synthetic_features(options.images, options.dim)
    )
    unit, graphs = plain_search_seconds(data.features), {}
    print(
        f"{len(data):,} × {data.features.shape[1]:,}, {options.search}; one plain search: "
        f"{unit:.1f} s",
        flush=True,
    )
    with tempfile.TemporaryDirectory() as folder:
        data.save(Path(folder, "features.npz"))
        for name in options.methods:
            found = isolated(
                build, Path(folder, "features.npz"), name, options.search, options.backend
            )
            line = (
                f"{name:17}{found['seconds']:7.1f} s (search {found['search']:.1f})  "
                f"{found['seconds'] / unit:.3f} ×  {found['peak'] / 2**30:.2f} GiB  "
                f"recall@{found['depth']} {found['true_recall']:.3f} (its own estimate "
                f"{found['recall']:.3f})"
            )
            if (labels := found["labels"]) is not None:
                line += f"  {labels.max() + 1:,} clusters"
                if options.agreement == [] or name in (options.agreement or []):
                    exact = exact_labels(data, name, options.backend, graphs)
                    line += f", adjusted Rand {adjusted_rand(torch.from_numpy(labels), exact):.4f}"
            print(line, flush=True)


if __name__ == "__main__":
    main()
