"""Each method's graph, in units of one plain FAISS search (IndexFlatIP, k = 30) in the same run.

python tools/benchmark_graph.py --images 32621 --search exact
python tools/benchmark_graph.py --images 126441 --agreement
python tools/benchmark_graph.py --images 1000000 --dim 512 --methods camera_proxy
python tools/benchmark_graph.py --features features.npz --search approximate --agreement
python tools/benchmark_graph.py --msmt MSMT17_FOLDER --methods camera_proxy
"""

import argparse
import dataclasses
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from common import MSMT_TRAIN, features_for, isolated, seconds, synthetic_features

from reid.cli.config import create_method
from reid.cli.launch import compose
from reid.data.public import msmt_list, times_in_names
from reid.data.records import codes
from reid.graph.clustering import adjusted_rand
from reid.graph.settings import GraphConfig
from reid.graph.view import Graph
from reid.methods.base import Method
from reid.neighbours.search import Neighbours
from reid.retrieval.features import Features, load_features
from reid.retrieval.graphs import graph_of
from reid.support.devices import CPU
from reid.support.typed import typed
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
K = 30  # The neighbours in the plain search, and the most whose recall is measured.
RECALL_ROWS = 1000


@dataclass
class Measurement:
    """What building one method's graph came to."""

    seconds: float
    search_seconds: float
    peak_bytes: int
    labels: np.ndarray | None  # None for a method without clusters.
    estimated_recall: float  # The search's own estimate.
    true_recall: float
    recall_depth: int


def setup(name: str, search: str, backend: str) -> tuple[Method, GraphConfig]:
    choice = [f"method={name}"]
    if name == "ca_jaccard":
        choice = ["method=cluster_contrast", "method.jaccard=camera", "method.eps=0.4"]
    config = compose("cluster", [*choice, f"graph.search={search}", f"graph.backend={backend}"])
    return create_method(config["method"]), typed(GraphConfig, config["graph"], "graph")


def msmt_stand_in(folder: Path, dim: int) -> Features:
    """Synthetic features for the identities, cameras and times in MSMT17's four lists."""
    records, names = [], []
    for name in ("train", "val", "query", "gallery"):
        part = msmt_list(folder / f"list_{name}.txt", folder, name)
        records += part
        names += [f"{name in ('train', 'val')} {record.identity}" for record in part]
    identities, cameras = codes(names), codes([record.camera for record in records])
    visits = codes((identities * 100 + cameras).tolist())
    data = features_for(identities, cameras, visits, dim, np.random.default_rng(0))
    times = times_in_names([record.source.path for record in records])
    return dataclasses.replace(data, times=np.array(times, dtype=np.float64))


def plain_search_seconds(features: np.ndarray) -> float:
    """Timed on a sample of the queries, and scaled to all of them."""
    import faiss

    index = faiss.IndexFlatIP(features.shape[1])
    index.add(features)
    sample = features[:TIMED_QUERIES]
    index.search(sample[:64], K)  # To warm up.
    return seconds(lambda: index.search(sample, K)) * len(features) / len(sample)


def measure(path: Path, name: str, search: str, backend: str) -> Measurement:
    """Build one method's graph and targets from the features in a file."""
    data = load_features(path)
    method, config = setup(name, search, backend)
    began = time.perf_counter()
    graph = graph_of(data, config, CPU)
    labels = method.build(graph).labels
    elapsed, peak_bytes = time.perf_counter() - began, peak_memory_bytes()
    recall, depth = true_recall(graph)
    return Measurement(
        seconds=elapsed,
        search_seconds=graph.search.seconds,
        peak_bytes=peak_bytes,
        labels=None if labels is None else labels.numpy(),
        estimated_recall=graph.search.recall,
        true_recall=recall,
        recall_depth=depth,
    )


def true_recall(graph: Graph) -> tuple[float, int]:
    """The recall of the method's lists by plain products on a sample, and the depth it is for."""
    sample = torch.from_numpy(np.random.default_rng(1).permutation(len(graph))[:RECALL_ROWS])
    across_cameras = "all" not in graph.found
    lists = graph.found["other" if across_cameras else "all"].indices[:, :K]
    depth = lists.shape[1]
    hits = []
    for rows in sample.split(100):
        scores = graph.features[rows] @ graph.features.T
        if across_cameras:
            scores[graph.cameras[rows, None] == graph.cameras] = -torch.inf
        true_neighbours = scores.topk(depth).indices
        hits.append((true_neighbours[:, :, None] == lists[rows, None]).any(2))
    return float(torch.cat(hits).float().mean()), depth


def exact_labels(
    data: Features, name: str, backend: str, graphs: dict[bool, Graph]
) -> torch.Tensor:
    """The method's clusters after an exact search.

    `graphs` keeps one searched graph for each value of `graph.enrich`, since that decides the
    features. All the methods that see the same features share it.
    """
    method, config = setup(name, "exact", backend)
    if config.enrich not in graphs:
        graph = graph_of(data, config, CPU)
        # The lists over all cameras follow from these two, which saves a third search.
        own, other = graph.in_own_camera(K), graph.in_other_cameras(K)
        similarities, kept = torch.cat([own.similarities, other.similarities], 1).topk(K)
        indices = torch.cat([own.indices, other.indices], 1).gather(1, kept)
        graph.found["all"] = Neighbours(similarities, indices)
        graphs[config.enrich] = graph
    return method.build(graphs[config.enrich]).labels


def describe(name: str, found: Measurement, plain_seconds: float) -> str:
    line = (
        f"{name:17}{found.seconds:7.1f} s (search {found.search_seconds:.1f})  "
        f"{found.seconds / plain_seconds:.3f} ×  {found.peak_bytes / 2**30:.2f} GiB  "
        f"recall@{found.recall_depth} {found.true_recall:.3f} "
        f"(its own estimate {found.estimated_recall:.3f})"
    )
    if found.labels is not None:
        line += f"  {found.labels.max() + 1:,} clusters"
    return line


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--images", type=int, default=MSMT_TRAIN)
    parser.add_argument("--dim", type=int, default=2048)
    parser.add_argument("--features", type=Path, help="real features in place of synthetic ones")
    parser.add_argument("--msmt", type=Path, help="a folder with its lists, for their real times")
    parser.add_argument("--search", default="auto")
    parser.add_argument("--backend", default="faiss")
    parser.add_argument("--methods", nargs="+", default=METHODS, choices=METHODS)
    parser.add_argument(
        "--agreement", nargs="*", help="compare clusters with exact ones; all, or these"
    )
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    if options.features:
        data = load_features(options.features)
    elif options.msmt:
        data = msmt_stand_in(options.msmt, options.dim)
    else:
        data = synthetic_features(options.images, options.dim)
    # `--agreement` without names gives an empty list, and means all the methods.
    compared = [] if options.agreement is None else options.agreement or options.methods

    plain_seconds = plain_search_seconds(data.features)
    print(
        f"{len(data):,} × {data.features.shape[1]:,}, {options.search}; one plain search: "
        f"{plain_seconds:.1f} s",
        flush=True,
    )
    exact_graphs: dict[bool, Graph] = {}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "features.npz")
        data.save(path)
        for name in options.methods:
            found = isolated(measure, path, name, options.search, options.backend)
            line = describe(name, found, plain_seconds)
            if found.labels is not None and name in compared:
                exact = exact_labels(data, name, options.backend, exact_graphs)
                agreement = adjusted_rand(torch.from_numpy(found.labels), exact)
                line += f", adjusted Rand {agreement:.4f}"
            print(line, flush=True)


if __name__ == "__main__":
    main()
