"""Finding clips, the tracker's file of each, and their frames, as people lay them out."""

import glob
import hashlib
import itertools
import re
from collections import Counter
from pathlib import Path

from reid.data.records import Listing
from reid.data.walk import VIDEO_SUFFIXES, all_files, image_files
from reid.support.errors import UserError, require

# The usual folders for trackers' files that are named after their clips.
_FOLDERS = ("labels", "tracks", "mot", "gt", "results", "annotations")
_TEXT = (".txt", ".csv")
_INSIDE = ("gt/gt.txt", "gt.txt", "tracks.txt", "det/det.txt")  # In the folder of a single clip.
_TEXTS_TRIED = 100  # For a video of the same name. It was chosen by hand.


def find_clips(root: Path, mot: Path | None, listing: Listing) -> list[tuple[Path, Path]]:
    """(a video or a folder of frames, its tracker's file). `mot` is that file, or a folder."""
    require(root.exists(), f"{root} does not exist. Name a video or its frames.")
    clips = [root] if root.is_file() else _clips_under(root, mot) or [root]
    if mot and not mot.is_dir():
        require(len(clips) == 1, f"{root} holds several clips. Name the one that {mot} belongs to.")
        return [(clips[0], mot)]
    beside = list(root.parent.iterdir()) if root.is_file() else clips
    videos_in = Counter(file.parent for file in beside if _is_video(file))
    found = {
        clip: _mirrored(clip, root, mot) or _tracks_of(clip, mot, videos_in[clip.parent] == 1)
        for clip in clips
    }
    if lacking := [clip for clip, file in found.items() if file is None]:
        problem = (
            f"Found no MOT file for {len(lacking):,} of {len(clips):,} clips, such as {lacking[0]}."
        )
        cure = _cure_for_no_file(_name(lacking[0]), root, mot)
        if len(lacking) == len(clips):
            raise UserError(f"{problem} {cure}")
        listing.warn(f"{problem} They are left out.", cure)
    return [(clip, file) for clip, file in found.items() if file]


def _cure_for_no_file(name: str, root: Path, mot: Path | None) -> str:
    for folder in (mot, root.parent / "labels", root / "labels"):
        if folder and any(folder.glob(f"{glob.escape(name)}_[0-9]*.txt")):
            return (
                "Its labels are Ultralytics', a file for each frame. Give +dataset=yolo, with "
                "the folder that holds the video and labels/."
            )
    if mot:
        return f"Put {name}.txt into {mot}."
    return f"Put {name}.txt beside it, or name the file or its folder with dataset.mot."


def is_tracked(path: Path) -> bool:
    """Whether this is a video, or plainly a folder of clips with their trackers' files."""
    if not path.is_dir():
        return _is_video(path)
    if any(any(path.glob(truth)) for truth in ("gt/gt.txt", "*/gt/gt.txt", "*/*/gt/gt.txt")):
        return True
    texts = itertools.islice(path.glob("*.txt"), _TEXTS_TRIED)
    return any(text.with_suffix(ending).is_file() for text in texts for ending in VIDEO_SUFFIXES)


def frames_of(folder: Path) -> dict[int, str]:
    """Frame number → file, by the last number in each name. Names may count from 0."""
    if (folder / "img1").is_dir():  # As in a MOTChallenge sequence.
        folder = folder / "img1"
    numbered = {}
    for file in image_files(folder):
        digits = re.findall(r"[0-9]{1,12}", Path(file).stem)
        require(
            digits and int(digits[-1]) not in numbered,
            f"{folder / file} has no frame number of its own. Keep one clip's frames in a folder.",
        )
        numbered[int(digits[-1])] = f"{folder}/{file}"
    shift = 1 if 0 in numbered else 0
    return {number + shift: file for number, file in numbered.items()}


def footage_hash(files: list[str]) -> bytes:
    """A hash that copies of a clip share: of the first MiB of its video, or of a few frames."""
    state = hashlib.sha256(b"%d" % len(files))
    for file in map(Path, files[:: max(1, len(files) // 4)]):
        with file.open("rb") as opened:
            state.update(b"%d" % file.stat().st_size + opened.read(1 << 20))
    return state.digest()


def _clips_under(root: Path, mot: Path | None) -> list[Path]:
    """Videos and MOTChallenge sequences; or without any, folders that have a tracker's file."""
    files = all_files(root)
    videos = [root / file for file in files if file.lower().endswith(VIDEO_SUFFIXES)]
    folders = {root / name for name in {file.rpartition("/")[0] for file in files}}
    sequences = {folder.parent for folder in folders if folder.name == "img1" and folder != root}
    # A video inside a sequence shows the same frames, often with the boxes drawn in.
    videos = [video for video in videos if not sequences.intersection(video.parents)]
    if not videos and not sequences:
        others = [folder for folder in folders if folder.name not in _FOLDERS]
        sequences = {
            folder
            for folder in others
            if _mirrored(folder, root, mot) or _tracks_of(folder, None, alone=False)
        }
        if len(sequences) > 1:  # Then clips.csv beside the folder clips is no tracker's file.
            sequences.discard(root)
    return sorted([*videos, *sequences])


def _mirrored(clip: Path, root: Path, folder: Path | None) -> Path | None:
    """A clip's MOT file in a `folder` that is laid out like `root`: gate/1.txt for gate/1.mp4."""
    if folder is None or clip == root:
        return None
    return _tracks_of(clip, folder / clip.parent.relative_to(root), alone=False)


def _tracks_of(clip: Path, folder: Path | None, alone: bool) -> Path | None:
    """A clip's MOT file, in `folder` or in a usual place. `alone`: no other video is beside it."""
    places = _named_after(clip, folder) if folder else _usual_places(clip, alone)
    return next(filter(Path.is_file, places), None)


def _usual_places(clip: Path, alone: bool) -> list[Path]:
    """Where a clip's MOT file may be, the likeliest first."""
    name, near = _name(clip), clip.parent
    places = _named_after(clip, near)
    places += [near / name / inside for inside in _INSIDE]
    if alone and clip.is_file():
        places += [near / inside for inside in _INSIDE]
    for parent in (near, near.parent):
        for folder in _FOLDERS:
            places += _named_after(clip, parent / folder)
    return places + [near / f"{name}_{word}{ending}" for word in _FOLDERS for ending in _TEXT]


def _named_after(clip: Path, folder: Path) -> list[Path]:
    """clip.mp4.txt and clip.mp4.csv, which fit no other video, then clip.txt and clip.csv."""
    return [folder / f"{name}{ending}" for name in (clip.name, _name(clip)) for ending in _TEXT]


def _name(clip: Path) -> str:
    return clip.stem if clip.is_file() else clip.name


def _is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES and not path.name.startswith(".")
