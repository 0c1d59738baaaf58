"""`python -m reid.embed`: features for a folder or a spreadsheet of images."""

from reid.cli.launch import Config, launch


def main(config: Config) -> None:
    from reid.cli import inputs
    from reid.cli.config import typed
    from reid.model.files import load_model
    from reid.retrieval.embedding import embed_files
    from reid.support.console import log

    out, limit = inputs.out_folder(config), typed(float, config["max_unreadable"], "max_unreadable")
    with inputs.hardware(config) as device:
        encoder = load_model(inputs.path(config, "run"), device)
        records = inputs.images_of(config, "images")
        features = embed_files(encoder, records, inputs.batch_size(config), limit, out)
    features.save(out / "features.npz")
    log.info(f"Wrote {len(features):,} features of {encoder.dim} numbers to {out / 'features.npz'}")


if __name__ == "__main__":
    launch("embed", main)
