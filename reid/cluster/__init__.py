"""`python -m reid.cluster`: pseudo-labels for a feature file, or for a run's training images."""

import time

from reid.cli.launch import Config


def main(config: Config) -> None:
    from reid.cli import inputs
    from reid.cli.config import create_method, over_stored, typed
    from reid.cluster import labelling, outputs
    from reid.data.splits import read_splits
    from reid.graph.search import GraphConfig
    from reid.methods import health
    from reid.model.files import load_model
    from reid.retrieval.embedding import embed_files
    from reid.retrieval.features import load_features
    from reid.support.console import log
    from reid.support.errors import require
    from reid.support.files import write_json
    from reid.support.runs import CONFIG, SUMMARY

    out, from_run = inputs.out_folder(config), inputs.run_or_features(config) == "run"
    require(
        not (out / CONFIG).exists(),
        f"{out} holds a training run, whose {SUMMARY} would be lost. Choose another out=DIR.",
    )
    stored = from_run and "method" not in config["given"]
    if stored:
        config = over_stored(inputs.path(config, "run"), config, ("method", "graph"))
    method = create_method(config["method"], not stored or config["trust"] is True)
    graph_config = typed(GraphConfig, config["graph"], "graph")
    variants = labelling.variants(method, typed(list[float], config["preview"], "preview"))

    with inputs.hardware(config) as device:
        if from_run:
            encoder = load_model(inputs.path(config, "run"), device)
            dataset = inputs.dataset_of(config)
            records = [dataset.visible(record) for record in read_splits(dataset).train]
            data = embed_files(
                encoder, records, inputs.batch_size(config), dataset.max_unreadable, out
            )
        else:
            data = load_features(inputs.path(config, "features"))
        began = time.perf_counter()
        graph = labelling.graph_of(data, graph_config, device)
        targets = method.build(graph)
        seconds = {"build": time.perf_counter() - began, "search": graph.search.seconds}
        found, warnings = labelling.review(graph, targets, data), health.warnings(graph, targets)
        preview = [
            {**setting, **labelling.review(graph, m.build(graph), data)} for setting, m in variants
        ]

    outputs.write_targets(out, targets, data, pictures=from_run or config["catalogue"] is True)
    summary = {
        **found,
        "search": graph.search.backend.name,
        "seconds": seconds,
        "warnings": warnings,
    }
    write_json(out / SUMMARY, {**summary, "preview": preview})
    for warning in warnings:
        log.warning(warning)
    for (setting, _), row in zip(variants, preview, strict=True):
        log.info("".join(f"method.{k}={v:g}: " for k, v in setting.items()) + health.describe(row))
    log.info(
        f"{len(data):,} images in {seconds['build']:.1f} s: {health.describe(found)}\nWrote {out}"
    )
