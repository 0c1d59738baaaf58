"""Who is this? The individuals that one photo is most like."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from reid.catalogue.record import Catalogue
from reid.data.decode import upright_size
from reid.data.records import Record, Source
from reid.model.encoder import Encoder
from reid.pages.pictures import pictures_of, rings_of
from reid.retrieval.embedding import embed_files
from reid.support.errors import require

CANDIDATES = 5


def candidates(
    data: bytes, catalogue: Catalogue, encoder: Encoder, upright: bool | None
) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as scratch:
        Path(path := f"{scratch}/photo").write_bytes(data)
        require(upright_size(path), "That file is no image that reid can read. Give a JPEG or PNG.")
        query = embed_files(encoder, [Record(Source(path))]).features[0]
        placed = [at for at in catalogue.features if catalogue.photos[at].individual >= 0]
        scores = np.array([catalogue.features[at] @ query for at in placed])
        best: dict[int, tuple[int, float]] = {}
        for n in np.argsort(-scores).tolist():
            if len(best) < CANDIDATES:
                best.setdefault(
                    catalogue.photos[placed[n]].individual, (placed[n], float(scores[n]))
                )
        paths = [catalogue.photos[at].path for at, _ in best.values()]
        rings = rings_of([(path, other) for other in paths], upright)
        found = [
            {"number": number, "name": catalogue.names.get(number, ""), "photo": at}
            | {"path": other, "similarity": score, "rings": ring}
            for (number, (at, score)), other, ring in zip(best.items(), paths, rings, strict=True)
        ]
        return {"picture": pictures_of([path], 600)[path]["data"], "candidates": found}
