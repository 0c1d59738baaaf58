"""Cutting and linking with only the frames so far. docs/live.md says how it differs from mending.

At each frame, every piece in view is matched anew with the known individuals. So the answer for a
track can get better as its crops add up.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment

from reid.evidence.marks import joined
from reid.live.cameras import Camera
from reid.live.frames import Frame
from reid.live.individuals import Individuals
from reid.live.pieces import Piece
from reid.live.routes import Routes
from reid.live.statistics import MEMORY, RunningSum, Similarities, standardised
from reid.tracks.joining import NAT, crowd_nats, margins
from reid.tracks.likeness import LINK_THRESHOLD, unit
from reid.tracks.linking import SAME_TRACK_BONUS
from reid.tracks.motion import GAP_FRAMES, motion_bonus

# For a piece's last answer, and for its track's before a cut, so that a close call does not
# flicker. It is in deviations of strangers' similarity, and was chosen by hand.
STEADINESS_BONUS = 1.0
TRACK_PATIENCE = 2 * GAP_FRAMES  # A track's number counts for so many frames after its last crop.
_MOTION_REACH = 6 * GAP_FRAMES  # After a longer gap, the bonus for motion is nearly 0.


class Answer(NamedTuple):
    """Who one crop shows."""

    individual: int  # Numbers count from 1, and none is ever given to a second individual.
    is_new: bool  # Whether this is the first answer with that number.


@dataclass
class Matcher:
    """All that a gallery remembers. It sees features, and knows nothing of images or models."""

    colour_share: float
    individuals: Individuals
    cameras: dict[str, Camera] = field(default_factory=dict)
    moments: RunningSum = field(default_factory=lambda: RunningSum(np.zeros(1)))  # Of all cameras.
    similarities: Similarities = field(default_factory=Similarities)
    routes: Routes = field(default_factory=Routes)
    frames: int = 0  # Counted over all cameras.

    @property
    def capacity(self) -> int:
        return len(self.individuals.numbers)

    def match(self, frame: Frame, features: np.ndarray, colours: np.ndarray) -> list[Answer]:
        """An answer for each crop of a frame, from the model's features and colour descriptors."""
        if frame.camera not in self.cameras:
            self.cameras[frame.camera] = Camera.new(len(self.cameras), frame.clock, self.capacity)
            self.routes.add_camera()
        camera = self.cameras[frame.camera]
        camera.advance(frame.time)
        self.frames += 1
        self.end(camera, [p for p in camera.pieces if camera.frame - p.last_frame > TRACK_PATIENCE])
        if not frame.tracks:
            return []

        features, colours = standardised(features, colours, camera.moments, self.moments)
        both = torch.from_numpy(features), torch.from_numpy(colours)
        looks = joined(*both, self.colour_share).numpy()
        in_view = self._extend_and_cut(camera, frame, features, looks)
        highest_number = self.individuals.numbers.max()
        self._assign(in_view, self._margins(camera, in_view))

        # A lost track whose individual has come back under another number is over.
        rows = [piece.individual for piece in in_view]
        self.end(camera, [piece for piece in _lost(camera) if piece.individual in rows])
        numbers = self.individuals.numbers[np.array(rows)]
        return [Answer(int(number), bool(number > highest_number)) for number in numbers]

    def end(self, camera: Camera, pieces: list[Piece]) -> None:
        """Make these pieces part of their individuals for good."""
        for piece in pieces:
            self.individuals.take_in(piece)
            camera.note_end(piece)
        tracks = {piece.track for piece in pieces}
        camera.pieces = [piece for piece in camera.pieces if piece.track not in tracks]

    def _extend_and_cut(
        self, camera: Camera, frame: Frame, features: np.ndarray, looks: np.ndarray
    ) -> list[Piece]:
        """Add each crop to its track, and give the pieces that the crops are then in."""
        boxes = np.column_stack([np.full(len(looks), camera.frame), frame.boxes])
        piece_of = {piece.track: piece for piece in camera.pieces}
        threshold = self.similarities.cut_threshold()
        within_tracks = []
        for at, track in enumerate(frame.tracks):
            crop = features[[at]], looks[[at]], boxes[[at]]
            if track not in piece_of:
                piece_of[track] = Piece.of(track, frame.time, *crop)
                continue
            piece = piece_of[track]
            piece.extend(frame.time, *crop)
            similarity = piece.similarity_across_cut()
            if similarity is not None:
                within_tracks.append(similarity)
                if similarity < threshold:
                    piece_of[track] = piece.cut()
                    self.end(camera, [piece])
        camera.pieces = list(piece_of.values())
        self.similarities.add(features, looks, within_tracks)
        return [piece_of[track] for track in frame.tracks]

    def _margins(self, camera: Camera, in_view: list[Piece]) -> np.ndarray:
        """(pieces, rows in use): how far each link passes the threshold, or 0 if it does not."""
        if not self.similarities.knows_strangers:
            return np.zeros((len(in_view), 0))
        lost = _lost(camera)
        elsewhere = [
            p for other in self.cameras.values() if other is not camera for p in other.pieces
        ]
        looks = unit(np.stack([piece.whole.total for piece in in_view]))
        similarities, counts = self.individuals.compare(looks, lost + elsewhere)
        used = len(counts)

        last_frames, leaving = camera.last_frames[:used].copy(), camera.leaving[:used].copy()
        for piece in lost:
            last_frames[piece.individual] = piece.last_frame
            leaving[piece.individual] = piece.leaving()
        gaps = np.array([[piece.first_frame] for piece in in_view]) - last_frames

        allowed = (gaps > 0) & (counts > 0)  # Without a gap, this camera saw both at once.
        numbers = self.individuals.numbers[:used]
        for at, piece in enumerate(in_view):
            if piece.founded is not None:
                allowed[:, piece.founded] = False  # It must stay free for this piece.
                # Of two cameras' new individuals that prove to be one, the older keeps its number.
                allowed[at] &= numbers < numbers[piece.founded]
        if not allowed.any():
            return np.zeros(allowed.shape)

        likeness = self.similarities.deviations_above_strangers(similarities)
        rivals = np.full(allowed.shape, crowd_nats(counts), float)
        if len(self.cameras) > 1:
            last_times = self._times_elsewhere(camera, used)
            rivals -= self._time_nats(camera, in_view, last_times)
            self._learn_routes(camera, in_view, last_times, np.where(allowed, likeness, 0))
        # An individual is likelier to be seen again the more it has been seen, and its mean look
        # is surer. What a usual time has left over, after the crowd, makes up for few crops.
        familiarity = np.log(counts.clip(1) / MEMORY)
        familiarity = (familiarity + NAT * (-rivals).clip(0)).clip(max=0)
        passing_by = margins(likeness + familiarity, _bonuses(in_view, gaps, leaving), rivals)
        return np.where(allowed, passing_by, 0).clip(0)

    def _time_nats(self, camera: Camera, in_view: list[Piece], elsewhere: np.ndarray) -> np.ndarray:
        """(pieces, rows in use): what time says, as a mean over the cameras that have seen each."""
        used = elsewhere.shape[1]
        cameras = np.isfinite(elsewhere).sum(0) + np.isfinite(camera.latest_times()[:used])
        sums = [self.routes.nats(camera.number, piece.first_time - elsewhere) for piece in in_view]
        return np.stack(sums) / cameras.clip(1)

    def _learn_routes(
        self, camera: Camera, in_view: list[Piece], elsewhere: np.ndarray, likeness: np.ndarray
    ) -> None:
        """Anchors are chosen by looks alone, so that a usual time cannot confirm itself."""
        for piece, row in zip(in_view, likeness, strict=True):
            best = int(row.argmax())
            if piece.is_anchor or row[best] <= LINK_THRESHOLD:
                continue
            gaps = piece.first_time - elsewhere
            if np.isfinite(gaps[:, best]).any():
                self.routes.learn(camera.number, gaps, best)
                piece.is_anchor = True

    def _times_elsewhere(self, camera: Camera, used: int) -> np.ndarray:
        """(cameras, rows in use): when each other camera last saw each individual, or NaN."""
        times = np.stack([each.latest_times()[:used] for each in self.cameras.values()])
        times[camera.number] = np.nan
        return times

    def _assign(self, in_view: list[Piece], margins: np.ndarray) -> None:
        """Give the pieces different individuals: the best set of links, and else their own."""
        for piece in in_view:
            piece.individual = piece.founded
        for at, row in zip(*linear_sum_assignment(margins, maximize=True), strict=True):
            if margins[at, row] > 0:
                in_view[at].individual = int(row)
        for piece in in_view:  # First, so that none of these is forgotten to make room.
            rows = [row for row in (piece.individual, piece.founded) if row is not None]
            self.individuals.last_seen[rows] = self.frames
        for piece in in_view:
            if piece.individual is None:
                piece.individual = piece.founded = self._new_individual()

    def _new_individual(self) -> int:
        row = self.individuals.found([p for camera in self.cameras.values() for p in camera.pieces])
        self.individuals.last_seen[row] = self.frames
        for camera in self.cameras.values():
            camera.forget(row)
        return row


def _lost(camera: Camera) -> list[Piece]:
    """Its pieces that are not in the latest frame, but may go on."""
    return [piece for piece in camera.pieces if piece.last_frame < camera.frame]


def _bonuses(in_view: list[Piece], gaps: np.ndarray, leaving: np.ndarray) -> np.ndarray:
    """(pieces, rows): for motion or the tracker's number, and for the last answer."""
    bonuses = np.zeros(gaps.shape)
    entering = np.stack([piece.entering for piece in in_view])
    near, rows = np.nonzero((gaps > 0) & (gaps < _MOTION_REACH))
    for_motion = motion_bonus(leaving[rows], entering[near], gaps[near, rows])
    bonuses[near, rows] = np.nan_to_num(for_motion)  # It is NaN without boxes.
    for at, piece in enumerate(in_view):
        if piece.cut_from is not None:
            bonuses[at, piece.cut_from] = SAME_TRACK_BONUS + STEADINESS_BONUS
        if piece.individual is not None:
            bonuses[at, piece.individual] += STEADINESS_BONUS
    return bonuses
