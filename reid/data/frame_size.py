"""The size of the frames that a tracker's boxes were made for, which need not be the clip's."""

import configparser
from pathlib import Path
from typing import NamedTuple

import numpy as np

from reid.data.records import Finding, Listing
from reid.data.seqinfo import find_seqinfo, read_seqinfo
from reid.support.errors import UserError, require

FrameSize = tuple[int, int]  # width, height

# All of these were chosen by hand.
_MANY = 8  # Different boxes from which a pattern is trusted.
_FEW_OUTSIDE = 0.05  # So many boxes may lie outside, as their subjects leave the frame.
_PLAINLY_OUTSIDE = 0.25  # This share of middles outside is more than leaving explains.
_CORNER = 0.7  # Boxes that keep within this share of both sides may be for smaller frames ...
_MANY_IN_THE_CORNER = 50  # ... if there are so many different ones.
_SHORT_OF_THE_EDGE = 0.9  # An edge within this share of a side is not the frame's own.
_SAME_EDGE = 1  # Pixels by which the boxes that are cut off at one edge may differ.
_CUT_BOXES = 3  # Different boxes at that edge which show that a track is cut off there.


class StatedSize(NamedTuple):
    size: FrameSize
    origin: str  # Who says so.


class Tracks(NamedTuple):
    """The different boxes of one file, but for those that it says are mostly hidden."""

    file: Path
    numbers: np.ndarray  # (boxes,): each one's track.
    boxes: np.ndarray  # (boxes, 4): left, top, width, height.

    @property
    def starts(self) -> np.ndarray:
        return self.boxes[:, :2]

    @property
    def ends(self) -> np.ndarray:
        return self.boxes[:, :2] + self.boxes[:, 2:]


def size_in_seqinfo(clip: Path, file: Path) -> StatedSize | None:
    """What a MOTChallenge sequence's seqinfo.ini says, if the clip or the file is in one."""
    path = find_seqinfo(clip, file)
    if path is None:
        return None
    try:
        keys = read_seqinfo(path)
        width, height = (round(float(keys.get(key) or 0)) for key in ("imwidth", "imheight"))
    except (configparser.Error, ValueError, OverflowError) as error:
        raise UserError(
            f"{path} does not give the frames' size ({error}). Write imWidth=1920 and "
            "imHeight=1080, with the right numbers, under [Sequence]."
        ) from error
    return StatedSize((width, height), str(path)) if min(width, height) > 1 else None


def check_size(
    tracks: Tracks, size: FrameSize, stated: StatedSize | None, listing: Listing
) -> None:
    """Refuse boxes that were plainly not made for the stated size, or else for the clip's."""
    made_for = stated.size if stated else size
    cure = (
        "Give the size of the frames that the tracker saw, as in 'dataset.frame_size=[1920,1080]'. "
        f"If the boxes fit the clip as they are, set 'dataset.frame_size=[{size[0]},{size[1]}]'."
    )
    if stated and made_for != size:
        clash = f"{stated.origin} says {_spelled(made_for)}, but the clip is {_spelled(size)}"
        require(
            made_for != size[::-1],
            f"{clash}, so the boxes of {tracks.file} may be for frames on their side. Give the "
            f"frames as the tracker saw them, or if the boxes fit the clip as it is, set "
            f"'dataset.frame_size=[{size[0]},{size[1]}]'.",
        )
        # Whoever shrank the frames may have scaled the boxes too, and left the statement as it was.
        require(
            min(np.subtract(made_for, size)) < 0 or _outside(tracks, size, 0.5) >= _FEW_OUTSIDE,
            f"{clash}, and the boxes of {tracks.file} fit both. Say which they were made for, as "
            f"in 'dataset.frame_size=[{made_for[0]},{made_for[1]}]'.",
        )
    if len(tracks.boxes) < _MANY:
        return
    frames = f"the {_spelled(made_for)} frames"
    right, bottom = tracks.ends.max(0)
    reach = f"The boxes of {tracks.file} reach to x={right:.0f} and y={bottom:.0f} in {frames}"

    middles, wholly = _outside(tracks, made_for, 0.5), _outside(tracks, made_for, 0)
    beyond = f"{reach}, and {middles:.0%} lie mostly outside them"
    require(
        middles < _PLAINLY_OUTSIDE and wholly < _FEW_OUTSIDE,
        f"{beyond}, so they were made for another size. {cure}",
    )
    farthest = (tracks.ends / made_for).max()
    require(
        farthest > _SHORT_OF_THE_EDGE or not _are_cut_off(tracks),
        f"{reach}, and are cut off there, so they were made for another size. {cure}",
    )
    if middles >= _FEW_OUTSIDE:
        listing.findings.append(Finding(f"{beyond}, so they may be for another size.", cure))
    elif farthest < _CORNER and len(tracks.boxes) >= _MANY_IN_THE_CORNER:
        listing.findings.append(Finding(f"{reach}, so they may be for a smaller size.", cure))


def refuse_middles(tracks: Tracks, size: FrameSize) -> None:
    """Refuse boxes whose x and y are their middles, as in Ultralytics' `xywh`.

    A detector cuts its boxes off at the frame's edges. Read as middles, such boxes end exactly on
    an edge, and none passes it.
    """
    half = tracks.boxes[:, 2:] / 2
    gaps = np.hstack([tracks.starts - half, size - (tracks.starts + half)]).min(1)
    at_an_edge = tracks.boxes[abs(gaps) <= _SAME_EDGE / 2]
    sizes_there = np.unique(at_an_edge[:, 2:], axis=0)  # One size may be there by chance.
    require(
        len(sizes_there) < _MANY or gaps.min() < -_SAME_EDGE,
        f"The boxes of {tracks.file} seem to start with their middles, and not with their left and "
        "top edges. Say which in a header: frame,id,cx,cy,w,h or frame,id,left,top,w,h.",
    )


def _outside(tracks: Tracks, size: FrameSize, across: float) -> float:
    """The share of boxes whose point so far `across` them lies past the right or the bottom edge.

    Subjects also leave to the left and the top, where no other size puts a box, so that share is
    taken off.
    """
    inwards = across * tracks.boxes[:, 2:]
    past = (tracks.starts + inwards >= size).any(1).sum()
    before = (tracks.ends - inwards <= 0).any(1).sum()
    return float(past - before) / max(1, len(tracks.boxes))


def _are_cut_off(tracks: Tracks) -> bool:
    """Whether several tracks move on while they end at the farthest right or bottom edge."""
    for starts, ends in zip(tracks.starts.T, tracks.ends.T, strict=True):
        there = ends >= ends.max() - _SAME_EDGE
        # A subject that stands still has the same start in each frame, but for a few pixels.
        moving = 0
        for number in np.unique(tracks.numbers[there]):
            own = np.unique(starts[there & (tracks.numbers == number)])
            moving += len(own) >= _CUT_BOXES and np.ptp(own) > (ends.max() - own[0]) / 4
        if moving > 1:
            return True
    return False


def _spelled(size: FrameSize) -> str:
    return f"{size[0]}×{size[1]}"
