"""A set of images with their features, and all that is known of them."""

from dataclasses import dataclass

from reid.data.records import Record, Tracking
from reid.knowledge.answers import Answer
from reid.knowledge.subjects import Subjects
from reid.retrieval.features import Features


@dataclass
class Images:
    data: Features
    records: list[Record]  # With the cameras, tracks and identities as they are spelled.
    subjects: Subjects
    answers: list[Answer]
    tracking: Tracking
