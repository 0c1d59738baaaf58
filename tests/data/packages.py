"""Small Camtrap DP packages, with small schemas of their own."""

import csv
import dataclasses
import functools
import json
from pathlib import Path

from PIL import Image

from reid.data.listing import read_listing
from tests.helpers import settings_of

LEFT = {"bboxX": 0, "bboxY": 0.25, "bboxWidth": 0.25, "bboxHeight": 0.5}  # 0, 10, 20, 20 pixels
RIGHT = LEFT | {"bboxX": 0.5}
HUMAN = {"classificationMethod": "human", "classifiedBy": "first"}
MACHINE = {"classificationMethod": "machine", "classifiedBy": "detector"}
_TYPES = {"count": "integer", "timestamp": "datetime", **dict.fromkeys(LEFT, "number")}


@functools.cache
def _usual_dataset():
    return settings_of("+dataset=camtrap", "dataset.root=.").dataset


class Package:
    """One deployment, and a photo `plain` of an animal, so that there is always one to read."""

    def __init__(self, home: Path):
        self.home = home
        self.deployments, self.media, self.observations = [], [], []
        self.deploy("d")
        self.seen(self.photo("plain"))

    def deploy(self, name, **more):
        row = {"deploymentID": name, "latitude": 46.5, "longitude": 8.5}
        row["deploymentStart"] = "2025-02-01T00:00:00+01:00"
        row["deploymentEnd"] = "2025-04-01T00:00:00Z"
        self.deployments.append(row | more)

    def photo(self, name, **more):
        (self.home / "media").mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (80, 40), (len(self.media), 0, 0)).save(self.home / f"media/{name}.png")
        row = {"mediaID": name, "deploymentID": "d", "filePath": f"media/{name}.png"}
        row["timestamp"] = f"2025-03-01T12:00:{len(self.media):02}Z"
        self.media.append(row | more)
        return self.media[-1]

    def seen(self, photo, **more):
        self.event([photo], **{"mediaID": photo["mediaID"], "observationLevel": "media"} | more)

    def event(self, photos, **more):
        row = {
            "observationID": f"o{len(self.observations)}",
            "deploymentID": photos[0]["deploymentID"],
            "mediaID": "",
            "eventStart": photos[0]["timestamp"],
            "eventEnd": photos[-1]["timestamp"],
            "observationLevel": "event",
            "observationType": "animal",
            "scientificName": "Lynx lynx",
        }
        self.observations.append(row | more)

    def write(self):
        resources = []
        keys = {"deployments": "deploymentID", "media": "mediaID", "observations": "observationID"}
        for name, key in keys.items():
            rows = getattr(self, name)
            header = list(dict.fromkeys(column for row in rows for column in row))
            with (self.home / f"{name}.csv").open("w", encoding="utf-8", newline="") as file:
                writer = csv.DictWriter(file, header)
                writer.writeheader()
                writer.writerows(rows)
            fields = [{"name": column, "type": _TYPES.get(column, "string")} for column in header]
            schema = {"fields": fields, "primaryKey": key}
            (self.home / f"{name}.json").write_text(json.dumps(schema))
            resources.append({"name": name, "path": f"{name}.csv", "schema": f"{name}.json"})
        (self.home / "datapackage.json").write_text(json.dumps({"resources": resources}))
        return self

    def describe(self, table, **properties):
        """Change a resource of the descriptor that is written."""
        descriptor = json.loads((self.home / "datapackage.json").read_text())
        next(r for r in descriptor["resources"] if r["name"] == table).update(properties)
        (self.home / "datapackage.json").write_text(json.dumps(descriptor))

    def dataset(self, **settings):
        return dataclasses.replace(_usual_dataset(), **{"root": str(self.home)} | settings)

    def read(self, **settings):
        return read_listing(self.dataset(**settings))


def found(listing):
    """Each record but the plain one, as its photo, its box's left edge or None, and its name."""
    return [
        (Path(record.source.path).stem, record.source.box and record.source.box[0], record.identity)
        for record in listing.records
        if not record.source.path.endswith("plain.png")
    ]
