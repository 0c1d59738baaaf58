"""The default method's pair F1 with the lists' length read from the data, and with fixed ones.

python tools/benchmark_lengths.py --synthetic
python tools/benchmark_lengths.py --names list_train.txt,list_val.txt name_train.txt
python tools/benchmark_lengths.py --features market.npz:30 cow_faces.npz:40

--names takes MSMT17's or VeRi's lists of file names, and gives their images synthetic features.
--features takes feature files with identities. Each is also thinned to 4 and 8 images an identity,
and cut down to the identities with at least the given number.
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from common import features_for, synthetic_features

from reid.cli.config import create_method
from reid.cli.launch import compose
from reid.data.records import codes
from reid.graph.settings import GraphConfig
from reid.graph.view import Graph
from reid.methods.clustered import USUAL_K1, USUAL_OTHER_K1, Clustered
from reid.retrieval.features import Features, load_features
from reid.retrieval.graphs import graph_of
from reid.support.devices import CPU
from reid.support.typed import typed

LENGTHS = (3, 4, 6, 8, 11, 16, 20, 32, 45, 64)  # The fixed ones to try, with the two usual ones.
DIM = 2048  # The synthetic features are as long as a ResNet-50's.
Sets = Iterator[tuple[str, Features]]


def synthetic_sets() -> Sets:
    for each, count in ((4, 2000), (100, 4000)):
        for cameras in (2, 20):
            data = synthetic_features(count, DIM, cameras, each=each)
            yield f"{each} images, {cameras} cameras", data


def named_sets(lists: list[str]) -> Sets:
    for files in lists:
        lines = [line for file in files.split(",") for line in Path(file).read_text().splitlines()]
        fields = [Path(line.split()[0]).name.split("_") for line in lines]
        identities = [parts[0] for parts in fields]
        # VeRi has 0001_c001_…, and MSMT17 has 0000_045_12_….
        cameras = [parts[1] if parts[1].startswith("c") else parts[2] for parts in fields]
        visits = [f"{who}_{where}" for who, where in zip(identities, cameras, strict=True)]
        identity, camera, visit = codes(identities), codes(cameras), codes(visits)
        yield files, features_for(identity, camera, visit, DIM, np.random.default_rng(0))


def real_sets(files: list[str]) -> Sets:
    for file in files:
        path, _, many = file.rpartition(":")
        data = load_features(Path(path))
        identity, cameras = data.coded("identities"), data.coded("cameras")
        order = np.random.default_rng(0).permutation(len(data))
        order = order[np.argsort(identity[order], kind="stable")]
        turn = np.empty_like(order)  # Each image's place among those of its identity.
        turn[order] = np.arange(len(data)) - np.searchsorted(identity[order], identity[order])
        choices = {
            "4 images": turn < 4,
            "8 images": turn < 8,
            "all": turn >= 0,
            f"{many} or more": np.bincount(identity)[identity] >= int(many),
        }
        for name, kept in choices.items():
            part = Features(data.features[kept], identities=identity[kept], cameras=cameras[kept])
            yield f"{Path(path).stem}, {name}", part


def pair_f1(method: Clustered, graph: Graph, identities: torch.Tensor) -> float:
    right, claimed, true = method.group(graph).grouping.pair_counts(identities)
    return 2 * right / (claimed + true)


def with_length(method: Clustered, k: int) -> Clustered:
    return replace(method, k1=k, k2=min(method.k2, k), other_k1=k, other_k2=min(method.other_k2, k))


def row_for(data: Features, method: Clustered, config: GraphConfig) -> list[str]:
    """The table's cells for one set of features."""
    graph, identities = graph_of(data, config, CPU), torch.from_numpy(data.coded("identities"))
    search = graph.nearest if graph.one_domain else graph.in_other_cameras
    search(max(LENGTHS))  # Once, for every length.
    # Synthetic individuals stand so far apart that a gap finds them. The lists must work without.
    by_lists = replace(method, gaps=False)
    fixed = {k: pair_f1(with_length(by_lists, k), graph, identities) for k in LENGTHS}
    best = max(fixed, key=fixed.get)
    length = by_lists.group(graph).statistics.get("list_length")
    usual = USUAL_K1 if graph.one_domain else USUAL_OTHER_K1
    return [
        f"{pair_f1(method, graph, identities):.2f}",
        f"{pair_f1(by_lists, graph, identities):.2f} ({length})",
        f"{fixed[best]:.2f} ({best})",
        f"{fixed[usual]:.2f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--synthetic", action="store_true")
    parser.add_argument("--names", nargs="+", default=[], metavar="FILE[,FILE]")
    parser.add_argument("--features", nargs="+", default=[], metavar="FILE:MANY")
    options = parser.parse_args()
    config = compose("cluster", [])
    method, graph = create_method(config["method"]), typed(GraphConfig, config["graph"], "graph")
    print("| Features | Default | Without gaps (length) | Best fixed (length) | Usual length |")
    print("| --- " * 5 + "|")
    synthetic = synthetic_sets() if options.synthetic else ()
    for sets in (synthetic, named_sets(options.names), real_sets(options.features)):
        for name, data in sets:
            print(f"| {name} | {' | '.join(row_for(data, method, graph))} |", flush=True)


if __name__ == "__main__":
    main()
