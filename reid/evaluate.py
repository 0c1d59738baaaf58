"""`python -m reid.evaluate`: score a run or a feature file."""

from reid.cli.launch import Config, launch


def main(config: Config) -> None:
    from reid.cli import inputs
    from reid.cli.config import typed
    from reid.graph.search import GraphConfig, Search
    from reid.model.files import load_model
    from reid.retrieval.centring import centred_by_camera
    from reid.retrieval.embedding import embed_test_split
    from reid.retrieval.features import load_features
    from reid.retrieval.metrics import describe, score
    from reid.support.console import log
    from reid.support.errors import require
    from reid.support.files import write_json

    out = inputs.out_folder(config)
    aids = {key: typed(bool, config[key], key) for key in ("flip", "centre", "rerank")}
    graph, batch_size = typed(GraphConfig, config["graph"], "graph"), inputs.batch_size(config)
    with inputs.hardware(config) as device:
        if inputs.run_or_features(config) == "run":
            encoder = load_model(inputs.path(config, "run"), device)
            dataset = inputs.dataset_of(config)
            features = embed_test_split(encoder, dataset, batch_size, out, aids["flip"])
        else:
            require(not aids["flip"], "flip=true needs the images. Give run=DIR, not features=.")
            features = load_features(inputs.path(config, "features"))
        if aids["centre"]:
            features = centred_by_camera(features)
        rerank = Search.configured(graph, device) if aids["rerank"] else None
        scores = score(features, device, rerank)
    write_json(out / "metrics.json", scores | aids)
    log.info(
        f"{describe(scores)} over {scores['queries']:,} queries; {scores['skipped_queries']:,} had "
        f"no right answer ({scores['rule']}).\nWrote {out / 'metrics.json'}"
    )


if __name__ == "__main__":
    launch("evaluate", main)
