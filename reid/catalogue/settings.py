"""The `dataset` settings that hold for all of a catalogue's photos, whenever those came."""

from reid.catalogue.boxes import BOXES_APART
from reid.catalogue.local_days import TIME_ZONE, keep_time_zone
from reid.catalogue.record import Catalogue
from reid.data.records import DatasetConfig


def keep_settings(catalogue: Catalogue, dataset: DatasetConfig) -> None:
    keep_time_zone(catalogue, dataset.time_zone)
    catalogue.database.set_fact(BOXES_APART, dataset.boxes_apart)


def adopt_settings(catalogue: Catalogue, other: Catalogue) -> None:
    """Take those of another copy that this one has not been given."""
    for name in (TIME_ZONE, BOXES_APART):
        if catalogue.database.fact(name) is None:
            catalogue.database.set_fact(name, other.database.fact(name))
