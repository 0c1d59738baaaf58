"""What cutting and linking did to a catalogue's tracks. Its page counts in the same way."""

from reid.catalogue.record import Catalogue
from reid.support.console import counted
from reid.web.pieces import tracking

KEY = "mending"  # In summary.json.


def figures(catalogue: Catalogue) -> dict[str, int]:
    """As the groups are now, with people's cuts and links."""
    pieces = tracking(catalogue)["pieces"]
    tracks = {piece["track"] for piece in pieces}
    groups = [piece["group"] for piece in pieces if piece["group"]]
    return {
        "tracks": len(tracks),
        "cuts": len(pieces) - len(tracks),
        "links": len(groups) - len(set(groups)),
        "individuals": len(set(groups)),
    }


def describe(found: dict[str, int]) -> str:
    return (
        f"{counted(found['tracks'], 'track')} became {counted(found['individuals'], 'individual')}"
        f", with {counted(found['cuts'], 'cut')} and {counted(found['links'], 'link')}."
    )
