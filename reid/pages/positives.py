"""catalogue.html for a method that gives each image its positives: a sample of those sets."""

import math
from pathlib import Path

from reid.methods.groupings import Positives
from reid.pages.html import write_page
from reid.pages.pictures import pictures_of
from reid.support.console import counted

SAMPLED_SETS, SET_WIDTH = 1000, 10


def write_positives(out: Path, grouping: Positives, paths: list[str]) -> None:
    """A method without clusters has no catalogue to keep, so this shows a sample of its sets."""
    members = grouping.members()
    sample = range(0, len(members), math.ceil(len(members) / SAMPLED_SETS))
    picture = pictures_of(paths[row] for at in sample for row in members[at][:SET_WIDTH])
    strips = [
        {
            "title": f"{grouping.title} {at}: {counted(len(members[at]), 'image')}",
            "pictures": [picture[paths[row]] for row in members[at][:SET_WIDTH]],
        }
        for at in sample
    ]
    lead = (
        f"Sets of positives among {len(paths):,} images, as the model labelled them. This page "
        f"shows up to {SAMPLED_SETS:,}; clusters.csv has all. The default method gives groups."
    )
    write_page(out / "catalogue.html", "strips.html", title="Catalogue", lead=lead, strips=strips)
