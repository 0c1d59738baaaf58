"""Synthetic figures under several cameras, so that reid runs with nothing to download."""

from pathlib import Path

import numpy as np
from filelock import FileLock
from PIL import Image, ImageDraw

from reid.data import public
from reid.data.records import Listing
from reid.support.errors import UserError
from reid.support.seeds import generator

HEIGHT, WIDTH = 64, 32
CAMERAS, SHOTS = 4, 3
TRAIN_IDENTITIES, TEST_IDENTITIES = 80, 40


def read_demo(cache: Path) -> Listing:
    home = cache / "demo-1"
    try:
        home.mkdir(parents=True, exist_ok=True)
        with FileLock(home / ".lock"):
            if not (home / ".complete").exists():
                draw_dataset(home, TRAIN_IDENTITIES, TEST_IDENTITIES)
                (home / ".complete").touch()
    except OSError as error:
        raise UserError(
            f"Cannot write the demo's images to {home}: {error.strerror}. "
            "Free some space, or set dataset.cache to another folder."
        ) from error
    listing = public.market(home)
    listing.notes.append(
        "This is the demo. Its figures are synthetic, so its scores say nothing about real data."
    )
    return listing


def draw_dataset(home: Path, train: int, test: int) -> None:
    """Write `train` + `test` identities in Market-1501's layout."""
    train_folder, query_folder, gallery_folder = public.MARKET_FOLDERS
    for name in public.MARKET_FOLDERS:
        (home / name).mkdir(parents=True, exist_ok=True)
    for identity in range(1, train + test + 1):
        for camera in range(1, CAMERAS + 1):
            for shot in range(SHOTS):
                if identity <= train:
                    folder = train_folder
                else:
                    folder = query_folder if shot == 0 else gallery_folder
                name = f"{identity:04}_c{camera}s1_{shot:06}_00.png"
                draw_figure(identity, camera, shot).save(home / folder / name)


def draw_figure(identity: int, camera: int, shot: int) -> Image.Image:
    """The identity fixes the clothes, the camera the scene and the light, the shot the pose."""
    look, scene = generator(0, "identity", identity), generator(0, "camera", camera)
    pose = generator(identity, f"pose {camera}", shot)
    shirt, trousers, stripes, hair = (tuple(look.integers(20, 236, 3).tolist()) for _ in range(4))
    wall = scene.integers(40, 216, 3) + pose.integers(-25, 26, 3)
    image = Image.new("RGB", (WIDTH, HEIGHT), tuple(wall.tolist()))
    pen = ImageDraw.Draw(image)
    for _ in range(3):  # Patches on the wall.
        left, top = int(pose.integers(-8, WIDTH)), int(pose.integers(-8, HEIGHT))
        pen.rectangle(
            (left, top, left + 9, top + 14), tuple((wall + pose.integers(-40, 41, 3)).tolist())
        )

    # (x, y) is the top of the head, and `half` is half the width of the shoulders.
    x, y = WIDTH / 2 + pose.uniform(-3, 3), 4 + pose.uniform(-3, 3)
    half, waist, stride = look.uniform(6, 9), y + look.uniform(28, 34), pose.uniform(2, 6)
    for side in (-1, 1):
        pen.line((x + 3 * side, waist, x + stride * side, y + 56), trousers, width=6)
    pen.rectangle((x - half, y + 10, x + half, waist), shirt)
    for band in range(look.integers(0, 3)):
        pen.rectangle((x - half, y + 14 + 7 * band, x + half, y + 16 + 7 * band), stripes)
    pen.ellipse((x - 4, y, x + 4, y + 10), hair)

    pixels = np.asarray(image) * scene.uniform(0.75, 1.2, 3) * pose.uniform(0.9, 1.1)
    pixels += pose.normal(0, 5, pixels.shape)
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
