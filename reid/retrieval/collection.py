"""A set of images with their features, and all that is known of them."""

from dataclasses import dataclass, field

from reid.constraints.subjects import Subjects
from reid.data.records import DatasetConfig, Deployment, Record, Sighting, Tracking
from reid.data.splits import Splits
from reid.graph.assembly import Colour
from reid.model.encoder import Encoder
from reid.retrieval.features import Features


@dataclass
class Images:
    """What the commands that group and review images work on."""

    data: Features
    records: list[Record]  # The same images, with cameras, tracks and identities as text.
    subjects: Subjects
    tracking: Tracking
    sightings: dict[str, Sighting] = field(default_factory=dict)  # By path.
    deployments: list[Deployment] = field(default_factory=list)
    dataset: DatasetConfig | None = None  # How they were read, if not from a feature file.
    encoder: Encoder | None = None  # The run's model, if the features came from a run.
    mend: bool = False  # Whether the tracks are to be cut and linked.
    colour: Colour | None = None  # Helps to link tracks. It has no rows for earlier seasons.

    @classmethod
    def of_dataset(
        cls,
        data: Features,
        records: list[Record],
        subjects: Subjects,
        dataset: DatasetConfig,
        splits: Splits,
    ) -> "Images":
        """With all that the dataset's settings and its files say beyond the records."""
        return cls(
            data,
            records,
            subjects,
            splits.tracking,
            sightings=splits.sightings,
            deployments=splits.deployments,
            dataset=dataset,
            mend=dataset.mend,
        )
