"""A capture history as the text files that MARK and the R package secr read."""

import math
import re
import textwrap
import unicodedata

import numpy as np

from reid.catalogue.effort import Station, middle_of
from reid.catalogue.history import History

MARK, SECR_CAPTURES, SECR_TRAPS = "captures.inp", "secr_captures.txt", "secr_traps.txt"
# The Earth as WGS 84 has it.
_RADIUS = 6_378_137  # In metres, at the equator.
_ECCENTRICITY_SQUARED = 0.00669437999014


def for_mark(history: History) -> str:
    """One history of live encounters to a line. One that is all zeros has no meaning there."""
    lines = [f"/* {_span(history)} */"]
    for (number, name), columns in history.captures.items():
        if columns:
            title = f"{number} {_word(name)}".strip()
            lines.append(f"/* {title} */ {''.join(map(str, history.row((number, name))))} 1;")
    return "\n".join(lines) + "\n"


def secr_captures(history: History) -> str:
    traps = _trap_names(history)
    call = (
        f'read.capthist("{SECR_CAPTURES}", "{SECR_TRAPS}", detector = "proximity", '
        f"noccasions = {len(history.occasions)}, binary.usage = FALSE)"
    )
    rows = sorted((who, column + 1, traps[station]) for who, column, station in history.detections)
    lines = [f"# {_span(history)}", f"# {call}", "# Session ID Occasion Detector"]
    lines += [f"survey {who} {occasion} {trap}" for who, occasion, trap in rows]
    return "\n".join(lines) + "\n"


def secr_traps(history: History) -> str:
    traps, places = _trap_names(history), _places(history)
    centre = middle_of(list(places.values()))
    about = (
        f"{_span(history)}. x and y are metres east and north of latitude {centre[0]}, longitude "
        f"{centre[1]}, on the plane that touches the Earth there. They are not UTM. Usage is the "
        "number of days of each occasion on which the camera ran."
    )
    lines = [f"# {line}" for line in (*textwrap.wrap(about, 98), "Detector x y Usage")]
    for station, place in places.items():
        x, y = metres_from(centre, place)
        usage = " ".join(map(str, history.effort.usage([station])))
        lines.append(f"{traps[station]} {x:z.1f} {y:z.1f} {usage}")
    return "\n".join(lines) + "\n"


def metres_from(centre: tuple[float, float], place: tuple[float, float]) -> tuple[float, float]:
    """East and north. Within 100 km of the centre, distances are right to about 1 in 8,000."""
    north, east = map(math.radians, centre)
    x, y, z = _in_space(*place) - _in_space(*centre)
    outwards = x * math.cos(east) + y * math.sin(east)
    return y * math.cos(east) - x * math.sin(east), z * math.cos(north) - outwards * math.sin(north)


def _in_space(latitude: float, longitude: float) -> np.ndarray:
    """(3,) metres from the Earth's centre, with z towards the North Pole."""
    north, east = math.radians(latitude), math.radians(longitude)
    radius = _RADIUS / math.sqrt(1 - _ECCENTRICITY_SQUARED * math.sin(north) ** 2)
    from_axis = radius * math.cos(north)
    z = radius * (1 - _ECCENTRICITY_SQUARED) * math.sin(north)
    return np.array([from_axis * math.cos(east), from_axis * math.sin(east), z])


def _places(history: History) -> dict[Station, tuple[float, float]]:
    """Of the stations whose place is known."""
    places = {}
    for station in history.effort.stations:
        north, east = station.place
        if north is not None and east is not None:
            places[station] = north, east
    return places


def _trap_names(history: History) -> dict[Station, str]:
    """One word for each, which no other has. A camera that was moved is several traps."""
    names, taken = {}, {"NA"}  # R reads that as a missing value.
    for station in _places(history):
        stem = name = _word(station.camera) or "camera"
        count = 1
        while name in taken:
            count += 1
            name = f"{stem}_{count}"
        names[station] = name
        taken.add(name)
    return names


def _span(history: History) -> str:
    names, unit = history.occasions.names, history.occasions.unit
    return f"Occasions 1 to {len(names)} are the {unit}s from {names[0]} to {names[-1]}"


def _word(text: str) -> str:
    """In ASCII, and without what these programs take for a gap, a quote or a comment."""
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    return re.sub(r"[^\w.-]+", "_", plain).strip("_-")
