"""A labelled dataset that a run learns from beside its own: a *source* of domain adaptation."""

import hashlib
from dataclasses import dataclass

import numpy as np

from reid.data.decode import Size
from reid.data.images import TrainingImages, account_for, training_images, unreadable_in
from reid.data.listing import read_listing
from reid.data.records import DISTRACTOR, DatasetConfig, codes
from reid.data.splits import divide
from reid.support.console import log
from reid.support.errors import require


@dataclass(frozen=True)
class LabelledSet:
    """Training images, all of which have an identity."""

    title: str  # What messages call it.
    images: TrainingImages
    identities: np.ndarray  # (N,) from 0

    def fingerprint(self) -> dict[str, object]:
        names = hashlib.sha256(self.identities.tobytes()).hexdigest()[:12]
        return self.images.fingerprint() | {"names": names}


def read_labelled(config: DatasetConfig, size: Size) -> LabelledSet:
    """The training split, without any images that have no identity."""
    title = f"The source {config.name} in {config.root}"
    listing = read_listing(config)
    listing.tell()  # Before it is divided, which would add notes about scores.
    splits = divide(listing, config)
    named = [record for record in splits.train if record.identity not in ("", DISTRACTOR)]
    require(
        len({record.identity for record in named}) > 1,
        f"{title} has fewer than two training identities. Name a public dataset, or a list with "
        "an identity column. A folder needs a pattern, as in "
        "'sources=[{name:folder,root:DIR,pattern:\"...\"}]'.",
    )
    if unnamed := len(splits.train) - len(named):
        log.warning(f"{title} has {unnamed:,} images without an identity. They are left out.")
    splits.train = named
    images = training_images(splits, size, config)
    account_for(unreadable_in(images.store), len(images.store.sources), config.max_unreadable, None)
    identity_of = {record.source: record.identity for record in named}
    identities = codes([identity_of[source] for source in images.sources])
    log.info(f"{title} has {len(images):,} images of {identities.max() + 1:,} identities.")
    return LabelledSet(title, images, identities)
