"""A box's name gives its own pixels, and the six-digit names of stored catalogues still find it."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from reid.catalogue import enrolment
from reid.catalogue.opening import new_catalogue
from reid.cluster.respelling import respell_boxes
from reid.data.records import Source
from reid.web.replaced import contents_of, note_replaced

NEAR_HALVES = st.builds(lambda n, off: n + 0.5 + off, st.integers(0, 4000), st.floats(-1e-3, 1e-3))


@given(st.tuples(*[NEAR_HALVES | st.floats(0, 4000)] * 4), st.just(0) | st.floats(-180, 180))
def test_a_name_gives_the_same_cut(box, turn):
    source = Source("a.jpg", box, turn=turn)
    back = Source.parse(str(source))
    assert back.cut == source.cut and str(back) == str(source)


def test_a_name_keeps_its_six_digits_where_they_are_enough():
    assert str(Source("a.jpg", (1 / 3, 2.0, 30, 40.25))) == "a.jpg#xywh=0.333333,2,30,40.25"


def draw(path, seed):
    Image.fromarray(np.random.default_rng(seed).integers(0, 256, (40, 40, 3), np.uint8)).save(path)


@pytest.mark.parametrize("turn", [0, 31.41592653])
def test_a_stored_box_is_found_and_is_not_taken_for_replaced(tmp_path, turn):
    draw(file := tmp_path / "scene.png", 0)
    box = Source(str(file), (10.5000001, 0, 20.2, 20.5000001), turn=turn)
    (image,) = contents_of([box])
    assert contents_of([Source.parse(box.short_name)])[0].content != image.content
    catalogue = new_catalogue()
    enrolment.add(catalogue, [image._replace(path=box.short_name)])
    assert enrolment.find(catalogue, [image._replace(content="")]) == [0]

    file.rename(away := tmp_path / "away.png")
    respell_boxes(catalogue)
    away.rename(file)
    respell_boxes(catalogue)
    note_replaced(catalogue, catalogue.photos())
    assert not catalogue.photo(0).missing
    as_answered = enrolment.Image(box.short_name, "")
    assert enrolment.look_up(catalogue, [as_answered]) == {as_answered: 0}


@pytest.mark.parametrize("turn", [0, 31.41592653])
def test_a_box_on_a_replaced_picture_is_noticed(tmp_path, turn):
    draw(file := tmp_path / "scene.png", 0)
    catalogue = new_catalogue()
    enrolment.add(catalogue, contents_of([Source(str(file), (10.5000001, 0, 20, 20), turn=turn)]))
    for seed in (0, 1):
        draw(file, seed)
        note_replaced(catalogue, catalogue.photos())
        assert catalogue.photo(0).missing == seed
