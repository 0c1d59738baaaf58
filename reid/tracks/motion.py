"""How a box moves, and how well one that appears goes on from one that was lost."""

import numpy as np

_VELOCITY_BOXES = 8  # A velocity is measured over this many boxes. Chosen by hand.

# The last axis of a motion, in pixels and frames.
CENTRE = slice(0, 2)  # The box's x and y.
HEIGHT = 2
VELOCITY = slice(3, 5)  # Along x and y.

# The rest were chosen by hand, too. The bonus is in standard deviations of strangers' similarity.
MOTION_BONUS = 4.5  # For a piece that begins at once, and just where another was heading.
# The bonus for motion falls off as a Gaussian of the errors in position, size and time.
POSITION_TOLERANCE = 0.6  # In box heights. It grows by as much again with each GAP_FRAMES.
HEIGHT_TOLERANCE = 0.3  # In the logarithm of the ratio of the two boxes' heights.
GAP_FRAMES = 40  # The tolerance for the gap between two pieces is twice this.


def motion_at(spans: np.ndarray, track_boxes: np.ndarray) -> np.ndarray:
    """(n, 2, 5): a track's motion at both ends of n spans.

    `track_boxes` has a row for each of its frames: the frame, left, top, width and height.
    """
    frames, corners, sizes = track_boxes[:, 0], track_boxes[:, 1:3], track_boxes[:, 3:]
    centres = corners + sizes / 2
    heights = sizes[:, 1:]
    ends = np.searchsorted(frames, spans)  # (n, 2) rows of `track_boxes`
    # The velocity is measured forwards from a span's first frame, and backwards from its last.
    inwards = (ends + np.array([_VELOCITY_BOXES, -_VELOCITY_BOXES])).clip(0, len(frames) - 1)
    elapsed = (frames[inwards] - frames[ends])[..., None]
    velocities = (centres[inwards] - centres[ends]) / np.where(elapsed == 0, 1, elapsed)
    return np.concatenate([centres[ends], heights[ends], velocities], 2)


def motion_bonus(leaving: np.ndarray, entering: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """The bonus for a box that leaves, and one that enters `gaps` frames later. Each is (pairs, 5).

    Velocities are measured in the picture, so they include the camera's own movement.
    """
    travelled = gaps[:, None] * (leaving[:, VELOCITY] + entering[:, VELOCITY]) / 2
    distance = np.linalg.norm(leaving[:, CENTRE] + travelled - entering[:, CENTRE], axis=1)
    height = (leaving[:, HEIGHT] + entering[:, HEIGHT]) / 2
    position_error = distance / height / (POSITION_TOLERANCE * (1 + gaps / GAP_FRAMES))
    height_error = np.log(entering[:, HEIGHT] / leaving[:, HEIGHT]) / HEIGHT_TOLERANCE
    time_error = gaps / GAP_FRAMES / 2
    return MOTION_BONUS * np.exp(-(position_error**2 + height_error**2 + time_error**2) / 2)
