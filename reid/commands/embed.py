"""Writing the features of some images to features.npz."""

from dataclasses import dataclass
from pathlib import Path

from reid.cli.launch import Config
from reid.cli.options import ImageOptions, read_options, reading_of
from reid.model.files import load_model
from reid.retrieval.embedding import embed_files, list_images
from reid.support.console import log


@dataclass(frozen=True, kw_only=True)
class EmbedOptions(ImageOptions):
    """conf/embed.yaml explains each."""

    images: Path


def options_of(config: Config) -> EmbedOptions:
    return read_options(EmbedOptions, config, reading=reading_of(config))


def embed(options: EmbedOptions) -> None:
    with options.hardware() as device:
        encoder = load_model(options.run, device)
        records = list_images(options.images, **options.reading)
        features = embed_files(
            encoder, records, options.batch_size, options.max_unreadable, options.out
        )
    path = options.out / "features.npz"
    features.save(path)
    log.info(f"Wrote {len(features):,} features of {encoder.dim} numbers to {path}")
