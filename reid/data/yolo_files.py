"""Which image, or which frame of a video, each YOLO label file is for."""

import os
import re
from collections import defaultdict
from pathlib import Path

from reid.data.boxes import is_video
from reid.data.folder import read_paths, require_images
from reid.data.records import Listing, Reading, Record, Source
from reid.data.video import frame_times
from reid.data.walk import IMAGE_SUFFIXES, all_files, sort_files, warn_of_other_media
from reid.support.errors import UserError, require

Numbered = dict[str, dict[int, str]]  # For each video, its label files by their numbers.


def find_labels(
    root: Path, home: Path, pattern: str | None, reading: Reading, listing: Listing
) -> tuple[dict[str, Record], list[str]]:
    """The image or frame of each label file, and the paths of all images.

    `root` is the folder `home`, or one file in it.
    """
    whole_folder = root == home
    below = all_files(home)
    files = [f"{home}/{file}" for file in below]
    texts = {file for file in files if file.endswith(".txt")}
    videos = [file for file in files if is_video(file) and (whole_folder or file == str(root))]
    # A file that has an image's very name is that image's, though it may look like a frame's.
    pictures = [file for file in files if whole_folder and file.lower().endswith(IMAGE_SUFFIXES)]
    of_pictures = {file for picture in pictures for file in _label_places(picture)}
    labelled = _labelled_frames(_numbered(videos, texts - of_pictures), reading, listing)
    images = []
    if pictures or not labelled:
        names, others = sort_files(home, below)
        if labelled:  # Then the videos are not passed over.
            others = [file for file in others if not is_video(file)]
        found = Listing([])
        warn_of_other_media(home, others, found)
        require_images(home, names, found)
        read_paths(home, names, pattern, reading, found)
        listing.notes += found.notes
        listing.findings += found.findings
        listing.sightings |= found.sightings
        listing.names_are_guesses = found.names_are_guesses
        images = [record.source.path for record in found.records]
        labelled |= _labelled_images(found.records, listing)
    lone = sorted(file for file in texts - labelled.keys() if "/labels/" in file)
    if lone and whole_folder:
        listing.warn(f"{len(lone):,} label files have no image, such as {lone[0]}.", "Add them.")
    return labelled, images


def _label_places(image: str) -> list[str]:
    """Where an image's label file may be, the likeliest first."""
    stem = os.path.splitext(image)[0]
    before, images, after = stem.rpartition("/images/")
    folder, name = os.path.split(stem)
    places = [f"{stem}.txt", f"{folder}/labels/{name}.txt"]
    return [f"{before}/labels/{after}.txt", *places] if images else places


def _labelled_images(records: list[Record], listing: Listing) -> dict[str, Record]:
    labelled: dict[str, Record] = {}
    spare = []
    for record in records:
        image = record.source.path
        files = list(filter(os.path.isfile, _label_places(image)))
        if not files:
            continue
        if files[0] in labelled:
            raise _fits_both(files[0], labelled[files[0]].source.path, image)
        labelled[files[0]] = record
        spare += [(files[0], file) for file in files[1:]]
    if spare:
        listing.warn(
            f"{len(spare):,} label file(s) are passed over, since their image has another: "
            f"{spare[0][0]} is read, and not {spare[0][1]}.",
            "Keep one label file for each image.",
        )
    return labelled


def _fits_both(file: str, one: str, other: str) -> UserError:
    return UserError(
        f"{file} could hold the boxes of {one} or of {other}. Move away the one that it was not "
        "made for, or give each a name and labels of its own."
    )


def _numbered(videos: list[str], texts: set[str]) -> Numbered:
    """NAME_7.txt belongs to the video NAME in its folder, or in the nearest one above it."""
    if not videos:
        return {}
    videos_at = defaultdict(list)
    for video in videos:
        videos_at[Path(video).parent, Path(video).stem].append(video)
    numbered: Numbered = defaultdict(dict)
    for text in sorted(texts):
        match = re.fullmatch(r"(.+)_(\d{1,9})", Path(text).stem)
        if not match:
            continue
        name, number = match[1], int(match[2])
        folders = [folder for folder in Path(text).parents if (folder, name) in videos_at]
        if not folders:
            continue
        video, *others = videos_at[folders[0], name]
        if others:
            raise _fits_both(text, video, others[0])
        require(
            number, f"{text} is for frame 0, but Ultralytics counts from 1. Renumber the files."
        )
        first = numbered[video].setdefault(number, text)
        require(
            first == text,
            f"{first} and {text} are both for one frame of {video}. Keep one run of the detector.",
        )
    return numbered


def _labelled_frames(numbered: Numbered, reading: Reading, listing: Listing) -> dict[str, Record]:
    """Ultralytics and YOLOv5 count the frames that they look at, and pass over those before each.

    So with a stride of 3, NAME_7.txt is frame 21, counted from 1.
    """
    stride = reading.vid_stride or 1
    # A stride of 1 that is given is not doubted, and decoding reports the frames that are missing.
    if reading.vid_stride != 1:
        _check_stride(numbered, reading.vid_stride)
    if stride > 1 and numbered:
        listing.notes.append(f"A video's label file number n is read as its frame {stride}×n.")
    return {
        text: Record(Source(video, frame=stride * number), camera=video)
        for video, texts in sorted(numbered.items())
        for number, text in sorted(texts.items())
    }


def _check_stride(numbered: Numbered, given: int | None) -> None:
    """No file says what the stride was. Only labels past a video's middle show that it was 1."""
    largest = {}  # For each video that plays, the largest stride that its labels allow.
    for video, texts in numbered.items():
        frames, last = len(frame_times(video)), max(texts)
        if not frames:  # Decoding reports it.
            continue
        needed = last * (given or 1)
        require(
            needed <= frames + 1,  # Decoders may differ by a frame.
            f"{texts[last]} is for frame {needed:,}, but {video} has {frames:,}. Check that the "
            "two belong together, and that dataset.vid_stride is the detector's vid_stride.",
        )
        largest[video] = frames // last, frames
    if given or not largest:
        return
    video = min(largest, key=largest.__getitem__)
    stride, frames = largest[video]
    require(
        stride < 2,
        f"The labels of {video} end at number {max(numbered[video]):,} of its {frames:,} frames, "
        "so the detector may have skipped frames. Give its vid_stride, as in "
        f"dataset.vid_stride={stride}; or dataset.vid_stride=1 if it looked at every frame.",
    )
