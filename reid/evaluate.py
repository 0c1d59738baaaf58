"""`python -m reid.evaluate`: score a run, a feature file, or an untrained model as a baseline."""

from reid.cli.launch import Config, launch

_OPEN_SET = ("threshold", "false_match_rate")
_OWN_KEYS = ("run", "features", "flip", "centre", "marks", "rerank", "batch_size", *_OPEN_SET)
SMALL_GALLERY = 5_000


def main(config: Config) -> None:
    from reid.cli import inputs
    from reid.cli.config import training_settings, typed
    from reid.graph.settings import GraphConfig
    from reid.model.files import load_model, place
    from reid.model.pretrained import create_encoder
    from reid.neighbours.search import Search
    from reid.retrieval.centring import centred_by_camera
    from reid.retrieval.embedding import embed_test_split
    from reid.retrieval.features import load_features
    from reid.retrieval.marks import with_marks
    from reid.retrieval.metrics import AnswerKey, describe, score
    from reid.retrieval.open_set import has_strangers, open_set_scores
    from reid.retrieval.thresholds import USUAL_RATE
    from reid.support.console import log
    from reid.support.errors import require
    from reid.support.files import write_json

    out = inputs.out_folder(config)
    aids = {key: typed(bool, config[key], key) for key in ("flip", "centre", "marks", "rerank")}
    graph, batch_size = typed(GraphConfig, config["graph"], "graph"), inputs.batch_size(config)
    untrained = {key.partition(".")[0] for key in config["given"]} & {"model", "experiment"}
    with inputs.hardware(config) as device:
        if untrained:
            require(
                not (config["run"] or config["features"]),
                f"{min(untrained)} chooses an untrained model. Leave out either it, or run= and "
                "features=.",
            )
            settings = training_settings(config, _OWN_KEYS)
            encoder = place(create_encoder(settings.model, settings.seed), device)
            features = embed_test_split(encoder, settings.dataset, batch_size, out, aids["flip"])
        elif inputs.run_or_features(config) == "run":
            encoder = load_model(inputs.path(config, "run"), device)
            dataset = inputs.dataset_of(config)
            features = embed_test_split(encoder, dataset, batch_size, out, aids["flip"])
        else:
            require(not aids["flip"], "flip=true needs the images. Give run=DIR, not features=.")
            features = load_features(inputs.path(config, "features"))
        if aids["centre"]:
            features = centred_by_camera(features)
        if aids["marks"]:
            [features] = with_marks([features], *inputs.marking(config))
        rerank = Search.configured(graph, device) if aids["rerank"] else None
        scores = score(features, device, rerank)
        threshold, rate = (typed(float | None, config[k], k) for k in _OPEN_SET)  # type: ignore[arg-type]
        key = AnswerKey(features)
        wanted = (threshold, rate) != (None, None) or has_strangers(features)
        if wanted or (
            len(key.gallery) <= SMALL_GALLERY and len(set(key.identities[key.gallery])) > 1
        ):
            scores |= open_set_scores(features, threshold, USUAL_RATE if rate is None else rate)
            log.info(
                f"Same or new, at a threshold of {scores['threshold']:.3f}: balanced accuracy "
                f"{scores['BAKS']:.1%} on known individuals, and {scores['BAUS']:.1%} on unknown "
                f"ones ({scores['strangers']})."
            )
    write_json(out / "metrics.json", scores | aids | {"untrained": bool(untrained)})
    log.info(
        f"{describe(scores)} over {scores['queries']:,} queries; {scores['skipped_queries']:,} had "
        f"no right answer ({scores['rule']}).\nWrote {out / 'metrics.json'}"
    )


if __name__ == "__main__":
    launch("evaluate", main)
