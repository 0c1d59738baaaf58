"""Which form of box the data shows, for boxes as datasets have them in a 1000×1000 image."""

import numpy as np
import pytest

from reid.data.corners import Form, form_of


def scattered(rng, count):
    size = rng.uniform(30, 400, (count, 2))
    return np.hstack([rng.random((count, 2)) * (1000 - size), size])


def portraits(rng, count):
    """Large and central, so every width exceeds its left edge, as a right edge would."""
    size = rng.uniform(550, 950, (count, 2))
    return np.hstack([rng.uniform(0.2, 0.8, (count, 2)) * (1000 - size), size])


def walker(rng, count):
    left = np.linspace(20, 850, count)[:, None]
    return left * [1, 0, 0, 0] + [0, 400, 100, 300] + rng.normal(0, 3, (count, 4))


def close_walker(rng, count):
    """Wider than its left edge, and with its feet below the image, as a tracker may give it."""
    left = np.linspace(0, 380, count)[:, None]
    return left * [1, 0, 0, 0] + [0, 250, 450, 950] + rng.normal(0, 3, (count, 4))


def form(boxes, size=(1000, 1000)):
    return form_of([tuple(box) for box in boxes], lambda _: size)


def as_corners(boxes):
    return np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])


@pytest.mark.parametrize("draw", [scattered, portraits, walker, close_walker])
@pytest.mark.parametrize("count", [1, 2, 7, 8, 30, 500])
@pytest.mark.parametrize("size", [(1000, 1000), None])
def test_sizes_are_never_doubted(draw, count, size):
    for seed in range(20):
        boxes = draw(np.random.default_rng(seed), count)
        assert form(boxes, size) in (Form.SIZES, Form.UNSUSPICIOUS)


@pytest.mark.parametrize("draw", [scattered, walker])
def test_corners_are_recognised(draw):
    for seed in range(20):
        assert form(as_corners(draw(np.random.default_rng(seed), 30))) is Form.CORNERS


@pytest.mark.parametrize(("draw", "count"), [(portraits, 30), (walker, 3)])
def test_corners_that_show_less_plainly_are_not_taken_for_sizes(draw, count):
    for seed in range(20):
        boxes = as_corners(draw(np.random.default_rng(seed), count))
        assert form(boxes) in (Form.CORNERS, Form.UNCLEAR)


def test_a_few_faulty_boxes_do_not_hide_corners():
    boxes = as_corners(scattered(np.random.default_rng(0), 100))
    boxes[:2, 2:] = 0
    assert form(boxes) is Form.CORNERS
