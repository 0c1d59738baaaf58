"""Decoding, the store and augmentation."""

import dataclasses
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.ndimage import gaussian_filter

from reid import UserError
from reid.data import augment, decode, store
from reid.data.images import training_images
from reid.data.records import Source
from reid.data.splits import read_splits
from reid.support.devices import CPU
from tests.helpers import settings_of

SIZE = (32, 16)
NONE = augment.AugmentConfig(flip=False, shift=0, crop=1, rotation=0, jitter=0, erase=0)


def picture():
    """Dark above and light below, in grey so that every kind of file can hold it."""
    return Image.fromarray(np.repeat(np.array([51, 204], np.uint8), 256).reshape(SIZE))


def read(path, box=None):
    (chunk,) = decode.decode([Source(str(path), box)], SIZE)
    return chunk.pixels[0], chunk.problems[0]


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [
        *(("RGB", s) for s in ("JPG", "jpeg", "bmp", "webp", "tif")),
        *((m, "png") for m in ("L", "LA", "P", "RGBA", "I;16")),
        ("CMYK", "jpg"),
        ("I;16", "tif"),
        ("F", "tif"),
    ],
)
def test_every_kind_of_image_gives_the_same_pixels(tmp_path, mode, suffix):
    deep = {
        "I;16": np.asarray(picture()).astype(np.uint16) * 257,
        "F": np.asarray(picture(), np.float32) / 255,
    }
    image = Image.fromarray(deep[mode]) if mode in deep else picture().convert(mode)
    image.save(tmp_path / f"a b.{suffix}", **({} if suffix == "tif" else {"quality": 98}))
    pixels, problem = read(tmp_path / f"a b.{suffix}")
    assert not problem
    np.testing.assert_allclose(pixels, np.asarray(picture().convert("RGB"), int), atol=4)


def test_exif_rotation_comes_before_the_box(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    picture().rotate(90, expand=True).save(tmp_path / "a.jpg", exif=exif, quality=98)
    np.testing.assert_allclose(read(tmp_path / "a.jpg", (-5, 16, 99, 99))[0], 204, atol=4)


def test_unreadable_files_give_their_cause(tmp_path, monkeypatch, market):
    whole = next(market.glob("query/*")).read_bytes()
    for name, data in {"whole.png": whole, "cut.png": whole[:900], "empty.png": b""}.items():
        (tmp_path / name).write_bytes(data)
    assert (
        "truncated" in read(tmp_path / "cut.png")[1] and "empty" in read(tmp_path / "empty.png")[1]
    )
    assert "No such file" in read(tmp_path / "gone.png")[1]
    assert "outside" in read(tmp_path / "whole.png", (500, 0, 9, 9))[1]
    monkeypatch.setattr(decode, "MAX_PIXELS", 100)
    assert "limit of 100 pixels" in read(tmp_path / "whole.png")[1]


@pytest.fixture
def sources(market, tmp_path):
    return [
        Source(str(path))
        for path in sorted(shutil.copytree(market / "query", tmp_path / "images").iterdir())
    ]


@pytest.fixture
def decodings(monkeypatch):
    calls, scan = [], store._scan
    monkeypatch.setattr(store, "_scan", lambda *arguments: calls.append(1) or scan(*arguments))
    return calls


def test_a_store_is_reused_until_a_file_changes_or_it_is_damaged(sources, tmp_path, decodings):
    first = store.open_store(sources, SIZE, tmp_path)
    assert isinstance(first.pixels, np.memmap) and np.array_equal(
        first.pixels[3], read(sources[3].path)[0]
    )
    assert (
        np.array_equal(store.open_store(sources, SIZE, tmp_path).digests, first.digests)
        and len(decodings) == 1
    )
    Image.new("RGB", (9, 9), "white").save(sources[3].path)
    assert store.open_store(sources, SIZE, tmp_path).pixels[3].min() == 255
    assert first.pixels[3].min() < 255  # A run that has the old store open keeps it.
    for pattern in ("*.uint8", "*.safetensors"):
        (file,) = (tmp_path / "stores").glob(pattern)
        file.unlink(), file.write_bytes(b"cut")
        assert store.open_store(sources, SIZE, tmp_path).pixels[3].min() == 255
    assert len(decodings) == 4


def test_runs_that_start_together_decode_once(sources, tmp_path, decodings):
    barrier = threading.Barrier(3)

    def start(_):
        barrier.wait(60)
        return store.open_store(sources, SIZE, tmp_path).pixels

    with ThreadPoolExecutor(3) as pool:
        first, *others = pool.map(start, range(3))
    assert len(decodings) == 1 and all(np.array_equal(first, other) for other in others)


@pytest.mark.parametrize("cause", ["full", "unwritable"])
def test_without_room_images_are_decoded_on_the_fly(
    sources, tmp_path, monkeypatch, messages, cause
):
    expected, rows = store.open_store(sources, SIZE, tmp_path / "roomy"), np.array([5, 0, 5])
    if cause == "full":
        monkeypatch.setattr(store, "SPARE_DISK", 1 << 60)
    else:
        (tmp_path / "stores").touch()
    found = store.open_store(sources, SIZE, tmp_path)
    assert found.pixels is None and "dataset.cache" in messages.text
    assert torch.equal(found.read(rows, CPU), expected.read(rows, CPU))
    Image.new("RGB", (1, 1)).save(sources[5].path, "ICO")
    with pytest.raises(UserError, match="became unreadable"):
        found.read(rows, CPU)


def test_the_store_is_no_larger_than_the_images_and_copies_are_drawn(market, tmp_path):
    home = shutil.copytree(market, tmp_path / "Market")
    (home / "bounding_box_train_camstyle").mkdir()
    Image.new("RGB", (32, 64), "white").save(
        home / "bounding_box_train_camstyle/0001_c1s1_000000_00_fake_1to2.png"
    )
    config = settings_of("+dataset=market", f"dataset.root={home}", "dataset.camstyle=true").dataset
    images = training_images(read_splits(config), (256, 128), config)
    assert images.store.size == (64, 32) and len(images) == 144
    image = [source.path.endswith("0001_c1s1_000000_00.png") for source in images.sources].index(
        True
    )
    assert set(images.pick_rows(np.full(30, image), np.random.default_rng(0))) == {
        images.rows[image],
        144,
    }


def augmented(pixels, seed=0, **changes):
    config = dataclasses.replace(NONE, **changes)
    draws = torch.from_numpy(augment.draw(config, SIZE, len(pixels), np.random.default_rng(seed)))
    return augment.augment(pixels, draws, config, SIZE)


@pytest.fixture(scope="module")
def copies():
    return torch.from_numpy(
        np.random.default_rng(0).integers(256, size=(1, *SIZE, 3), dtype=np.uint8)
    ).repeat(40, 1, 1, 1)


def test_without_augmentation_the_input_is_the_standardised_image(copies):
    expected = ((copies / 255 - torch.tensor(augment.MEAN)) / torch.tensor(augment.STD)).permute(
        0, 3, 1, 2
    )
    torch.testing.assert_close(augment.prepare(copies, SIZE), expected)
    torch.testing.assert_close(augmented(copies), expected, atol=1e-4, rtol=0)


def test_each_image_is_flipped_or_not(copies):
    plain, found = augmented(copies)[0], augmented(copies, flip=True)
    flipped = sum(torch.allclose(image, plain.flip(2), atol=1e-4) for image in found)
    assert (
        10 < flipped < 30
        and flipped + sum(torch.allclose(image, plain, atol=1e-4) for image in found) == 40
    )


def test_a_blur_is_gaussian_and_takes_its_share_of_the_images(copies):
    size, config = (256, 16), dataclasses.replace(NONE, blur=0.5)
    pixels = copies[:12].repeat(1, 256 // SIZE[0], 1, 1)
    draws = torch.from_numpy(augment.draw(config, size, 12, np.random.default_rng(0)))
    sigmas, found = draws[:, -1].tolist(), augment.augment(pixels, draws, config, size)
    assert 2 < sigmas.count(0) < 10 and 1 < max(sigmas) <= 2
    for image, plain, sigma in zip(found, augment.prepare(pixels, size), sigmas, strict=True):
        blurred, weights = (
            gaussian_filter(one.numpy(), (0, sigma, sigma), mode="constant")
            for one in (plain, torch.ones_like(plain))
        )
        np.testing.assert_allclose(image, blurred / weights, atol=5e-3)


def test_a_shift_moves_whole_pixels(copies):
    plain = augmented(copies)[0, :, 2:-2, 2:-2]
    for image in augmented(copies, shift=2 / 32):
        assert any(
            torch.allclose(image[:, y : y + 28, x : x + 12], plain, atol=1e-3)
            for y in range(5)
            for x in range(5)
        )


@given(
    seed=st.integers(0, 99),
    change=st.sampled_from([{"crop": 0.6}, {"rotation": 10}, {"jitter": 0.2}, {"erase": 1}]),
)
def test_each_image_has_randomness_of_its_own(copies, seed, change):
    found = augmented(copies[:6], seed, **change)
    assert len(found.flatten(1).unique(dim=0)) == 6 and found.isfinite().all()
    assert torch.equal(found, augmented(copies[:6], seed, **change))
