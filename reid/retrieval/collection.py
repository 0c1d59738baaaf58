"""A set of images with their features, and all that is known of them."""

from dataclasses import dataclass, field

from reid.data.records import Record, Sighting, Tracking
from reid.graph.assembly import Colour
from reid.knowledge.answers import Answer
from reid.knowledge.subjects import Subjects
from reid.model.encoder import Encoder
from reid.retrieval.features import Features


@dataclass
class Images:
    data: Features
    records: list[Record]  # With the cameras, tracks and identities as they are spelled.
    subjects: Subjects
    answers: list[Answer]
    tracking: Tracking
    sightings: dict[str, Sighting] = field(default_factory=dict)
    encoder: Encoder | None = None  # That of a run.
    mend: bool = False  # Whether its tracks are to be cut and linked.
    colour: Colour | None = None  # For that linking. Earlier seasons have no rows in it.
