"""`python -m reid.search`: each query's best matches in a gallery, and whether it is new."""

from reid.cli.launch import Config, launch


def main(config: Config) -> None:
    from reid.cli import inputs
    from reid.cli.config import typed
    from reid.cli.searching import features_of, gallery_of, rule_of
    from reid.model.files import load_model
    from reid.neighbours.backends import choose_backend
    from reid.pages.matches import write_matches
    from reid.retrieval.marks import with_marks
    from reid.retrieval.matches import best_matches
    from reid.support.console import log
    from reid.support.errors import one_of, require, within
    from reid.support.files import write_json

    out, top = inputs.out_folder(config), typed(int, config["top"], "top")
    within("top", top, 1, 2000)
    one_of("backend", config["backend"], "faiss", "torch")
    require(config["gallery"] or config["index"], "Give gallery=PATH, or the index=FILE of one.")
    with inputs.hardware(config) as device:
        encoder = load_model(inputs.path(config, "run"), device)
        query = features_of(config, "query", encoder) if config["query"] else None
        gallery = gallery_of(config, encoder)
        if query is None:
            return
        require(len(query) and len(gallery), "No query or no gallery image is readable.")
        sets = [query, gallery]
        sets += [features_of(config, "calibration", encoder)] if config["calibration"] else []
        if typed(bool, config["marks"], "marks"):
            sets = with_marks(sets, *inputs.marking(config))
        query, gallery, *labelled = sets
        threshold, basis, missed = rule_of(config, encoder, gallery, *labelled)
        found = best_matches(query, gallery, top, choose_backend(config["backend"], device), device)

    upright = inputs.marking(config)[1] if config["marks"] else None
    new = write_matches(out, query, gallery, found, threshold, basis, upright)
    counts = {"queries": len(query), "gallery": len(gallery), "new": new}
    write_json(
        out / "search.json",
        {**counts, "threshold": threshold, "basis": basis, "miss_share": missed},
    )
    log.info(basis if threshold is None else f"{basis} {new:,} of {len(query):,} queries are new.")
    log.info(f"Wrote matches.csv and matches.html to {out}")


if __name__ == "__main__":
    launch("search", main)
