"""The plain, dense definitions that the fast routines must agree with."""

import numpy as np


def ranking(scores):
    return np.argsort(-scores, axis=1, kind="stable")


def similarities(features):
    rows = features.double().numpy()
    return rows @ rows.T


def mutual_sets(lists):
    return [{j for j in row if i in lists[j]} for i, row in enumerate(lists)]


def jaccard_of(s, members, averaged):
    """(N, N) distances, from similarities, each row's members, and the rows that it averages."""
    v = np.zeros_like(s)
    for i, row in enumerate(map(list, members)):
        v[i, row] = np.exp(2 * s[i, row] - 2) / np.exp(2 * s[i, row] - 2).sum()
    v = np.stack([v[list(row)].mean(0) for row in averaged])
    overlap = np.minimum(v[:, None], v[None]).sum(2)
    return np.maximum(0, 1 - overlap / (2 - overlap))


def plain_jaccard(features, k1, k2):
    s = similarities(features)
    order = ranking(s)
    wide, narrow = (mutual_sets(order[:, :k].tolist()) for k in (k1, round(k1 / 2) + 1))
    members = [
        r.union(*(narrow[j] for j in r if 3 * len(narrow[j] & r) > 2 * len(narrow[j])))
        for r in wide
    ]
    return jaccard_of(s, members, order[:, :k2])


def camera_jaccard(features, cameras, own_k1, other_k1, own_k2, other_k2):
    s, cameras = similarities(features), cameras.tolist()
    order = ranking(s).tolist()
    own = [[j for j in row if cameras[j] == cameras[i]][:own_k1] for i, row in enumerate(order)]
    other = [[j for j in row if cameras[j] != cameras[i]][:other_k1] for i, row in enumerate(order)]
    members = [a | b for a, b in zip(mutual_sets(own), mutual_sets(other), strict=True)]
    return jaccard_of(
        s, members, [a[:own_k2] + b[:other_k2] for a, b in zip(own, other, strict=True)]
    )


def adjacency_order(s, i):
    """All images, by the distance of their rows of the adjacency matrix from row i."""
    a = s - np.diag(np.diag(s))
    return np.argsort(np.linalg.norm(a - a[i], axis=1), kind="stable")


def positives(name, features, tau, least=10, subgraph=100):
    """Each image's set of positives by the method `name`."""
    s = similarities(features)
    order = ranking(s)
    position = order.argsort(1)
    found = []
    for i, row in enumerate(order):
        count = int((s[i] >= tau).sum())
        depth = max(count, least)
        passing = set(row[:count])
        not_mutual = np.flatnonzero(position[row, i] > depth)
        leading = not_mutual[0] if len(not_mutual) else len(row)
        consistent = set(row[: min(max(2, leading), count)])
        if name == "knn":
            chosen = set(row[:8])
        elif name == "threshold":
            chosen = passing
        elif name == "gsmlp":
            chosen = passing & set(adjacency_order(s, i)[: depth + 1])
        elif name == "mmcl":
            chosen = consistent
        elif name == "ssml":
            near = row[:subgraph]
            chosen = consistent & set(near[adjacency_order(s[np.ix_(near, near)], 0)[:depth]])
        else:
            raise ValueError(name)
        found.append(chosen | {i})
    return found


def positives_by_camera(features, cameras, tau, own_camera, cap):
    s, cameras = similarities(features), cameras.tolist()
    rows = list(enumerate(ranking(s).tolist()))
    own = [[j for j in row if cameras[j] == cameras[i]][:own_camera] for i, row in rows]
    other = [[j for j in row if cameras[j] != cameras[i]][:cap] for i, row in rows]
    return [
        {i} | {j for j in adjacency_order(s, i)[: 2 * cap] if j in a | b and s[i, j] >= tau}
        for i, (a, b) in enumerate(zip(mutual_sets(own), mutual_sets(other), strict=True))
    ]


def scores(distances, query_ids, gallery_ids, query_cameras, gallery_cameras):
    """mAP, rank-k and mINP by Market-1501's protocol, from (queries, gallery) distances."""
    found = []
    for row, identity, camera in zip(distances, query_ids, query_cameras, strict=True):
        order = np.argsort(row, kind="stable")
        same = gallery_ids[order] == identity
        kept = ~(same & (gallery_cameras[order] == camera)) & (gallery_ids[order] != -1)
        ranks = np.flatnonzero(same[kept]) + 1
        if len(ranks):
            hits = np.arange(1, len(ranks) + 1)
            found.append(
                [(hits / ranks).mean(), ranks[0] <= 1, ranks[0] <= 5, len(ranks) / ranks[-1]]
            )
    means = dict(zip(["mAP", "rank1", "rank5", "mINP"], np.mean(found, 0), strict=True))
    return {**means, "queries": len(found), "skipped_queries": len(distances) - len(found)}
