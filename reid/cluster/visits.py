"""Where each individual went: visits.csv and moves.csv."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from pathlib import Path

import numpy as np

from reid.catalogue.record import Catalogue
from reid.data.records import Tracking
from reid.support.console import counted, log
from reid.support.sheets import write_csv
from reid.tracks.visits import (
    ASSUMED_RATE,
    Clock,
    Moment,
    Move,
    Visit,
    clock_of,
    moves_of,
    visits_of,
)

VISITS, MOVES = "visits.csv", "moves.csv"
BRIEF = 0.5  # Seconds. Hardly anything crosses a view so fast. It was chosen by hand.
_HEADERS = {
    VISITS: (
        *("individual", "name", "camera", "start", "end", "time_unit", "seconds"),
        *("first_clip", "first_frame", "last_clip", "last_frame", "brief"),
    ),
    MOVES: (
        *("from_camera", "to_camera", "moves", "individuals"),
        *("median_seconds", "lower_quartile_seconds", "upper_quartile_seconds"),
    ),
}


def write_visits(
    out: Path,
    frames: Mapping[tuple[int, str], Sequence[int]],
    tracking: Tracking,
    catalogue: Catalogue,
    gap: float,
) -> None:
    """`frames` has those in which each individual is seen in each clip.

    There is a table of moves only if two cameras share a clock.
    """
    visits = visits_of(frames, tracking, gap)
    names = {group.number: group.name for group in catalogue.groups()}
    rows = (_visit_row(visit, names.get(visit.individual, ""), tracking) for visit in visits)
    write_csv(out / VISITS, _HEADERS[VISITS], rows)
    note = f"{VISITS} has {counted(len(visits), 'visit')}. A loss of over {gap:g} s ends one"
    if any(visit.clock is Clock.FRAMES for visit in visits):
        note += f", or of over {gap * ASSUMED_RATE:g} frames in a clip that has no frame rate"
    log.info(f"{note}; visit_gap= sets that.")
    _tell_of_brief(visits, tracking)

    clips = {clip for _, clip in frames}
    dated = {clip for clip in clips if clock_of(clip, tracking) is Clock.SHARED}
    if len({tracking.camera_of(clip) for clip in dated}) > 1:
        moves = list(moves_of(visits))
        write_csv(out / MOVES, _HEADERS[MOVES], _move_rows(moves))
        log.info(f"{MOVES} counts {counted(len(moves), 'move')} between cameras.")
    if len(clips) > 1 and clips != dated:
        log.info(
            f"{len(clips - dated):,} of {len(clips):,} clips are on no shared clock, so no visit "
            "or move leads into or out of them. dataset.clips= gives their cameras and starts."
        )


def _is_brief(visit: Visit, tracking: Tracking) -> bool:
    """Its last frame counts too, so one frame of a time-lapse is not brief."""
    first, second = tracking.seconds(visit.last.clip, [1, 2]) or (0, 1 / ASSUMED_RATE)
    return round(visit.last.time - visit.first.time + (second - first), 3) < BRIEF


def _tell_of_brief(visits: list[Visit], tracking: Tracking) -> None:
    lasting = [visit for visit in visits if not _is_brief(visit, tracking)]
    if len(lasting) < len(visits):
        everyone = {visit.individual for visit in visits}
        fleeting = everyone - {visit.individual for visit in lasting}
        log.info(
            f"Its column brief marks {counted(len(visits) - len(lasting), 'visit')} of under "
            f"{BRIEF:g} s, as when a tracker flickers. Such visits are all that is seen of "
            f"{len(fleeting):,} of {counted(len(everyone), 'individual')}."
        )


def earlier_tables(out: Path) -> list[str]:
    """Those of the two files that are in `out`. A user's own visits.csv has another header."""
    return [
        name
        for name, header in _HEADERS.items()
        if (out / name).is_file()
        and (out / name).read_text("utf-8-sig", "replace").startswith(",".join(header))
    ]


def _visit_row(visit: Visit, name: str, tracking: Tracking) -> list[object]:
    """Frames are counted as in the tracker's own file."""
    first, last = visit.first, visit.last

    def frame_of(moment: Moment) -> int:
        return moment.frame - tracking.shifts.get(moment.clip, 0)

    def time_of(moment: Moment) -> object:
        if visit.clock is Clock.SHARED:
            return _date(moment.time, tracking)
        return round(moment.time, 3) if visit.clock is Clock.SECONDS else frame_of(moment)

    seconds = "" if visit.clock is Clock.FRAMES else round(last.time - first.time, 3)
    return [
        *(visit.individual, name, visit.camera),
        *(time_of(first), time_of(last), visit.clock.value, seconds),
        *(tracking.short_names.get(first.clip, ""), frame_of(first)),
        *(tracking.short_names.get(last.clip, ""), frame_of(last)),
        "yes" if _is_brief(visit, tracking) else "no",
    ]


def _date(seconds: float, tracking: Tracking) -> str:
    """Always with milliseconds, since programs expect one form in a column."""
    return datetime.fromisoformat(tracking.date_of(seconds)).isoformat(timespec="milliseconds")


def _move_rows(moves: list[Move]) -> Iterable[list[object]]:
    between = defaultdict(list)
    for move in moves:
        between[move.left.camera, move.entered.camera].append(move)
    for cameras, some in sorted(between.items()):
        individuals = {move.left.individual for move in some}
        usual = np.percentile([move.seconds for move in some], [50, 25, 75]).round(3)
        yield [*cameras, len(some), len(individuals), *usual.tolist()]
