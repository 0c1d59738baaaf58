"""Finding clips, the tracker's file of each, and their frames, as people lay them out."""

import glob
import hashlib
import re
from collections import Counter
from pathlib import Path

from reid.data.records import Listing, Track, Tracking
from reid.data.walk import VIDEO_SUFFIXES, all_files, image_files
from reid.support.errors import UserError, require

_FOLDERS = ("labels", "tracks", "mot", "gt", "results", "annotations")  # Of files named as clips.
_TEXT = (".txt", ".csv")
_INSIDE = ("gt/gt.txt", "gt.txt", "tracks.txt", "det/det.txt")  # In the folder of a single clip.


def find_clips(root: Path, mot: Path | None, listing: Listing) -> list[tuple[Path, Path]]:
    """(a video or a folder of frames, its tracker's file). `mot` is that file, or a folder."""
    require(root.exists(), f"{root} does not exist. Set dataset.root to a video or its frames.")
    clips = [root] if root.is_file() else _clips_under(root) or [root]
    if mot and not mot.is_dir():
        require(len(clips) == 1, f"{root} holds several clips. Name the one that {mot} belongs to.")
        return [(clips[0], mot)]
    beside = [*root.parent.iterdir()] if root.is_file() else clips
    videos = Counter(file.parent for file in beside if _is_video(file))
    found = [(clip, _tracks_of(clip, mot, videos[clip.parent] == 1)) for clip in clips]
    if lacking := [clip for clip, tracks in found if tracks is None]:
        problem = f"Found no MOT file for {len(lacking):,} of {len(clips):,} clips"
        problem += f", such as {lacking[0]}."
        cure = f"Put {_name(lacking[0])}.txt " + (
            f"into {mot}." if mot else "beside it, or name the file or its folder with dataset.mot."
        )
        homes = filter(None, (mot, root.parent / "labels", root / "labels"))
        if any(any(home.glob(f"{glob.escape(_name(lacking[0]))}_[0-9]*.txt")) for home in homes):
            cure = "Its labels are Ultralytics', a file for each frame. Give +dataset=yolo, with "
            cure += "the folder that holds the video and labels/ as dataset.root."
        if len(lacking) == len(clips):
            raise UserError(f"{problem} {cure}")
        listing.warn(f"{problem} They are left out.", cure)
    return [(clip, tracks) for clip, tracks in found if tracks]


def is_tracked(path: Path) -> bool:
    """Whether this is a video, or plainly a folder of clips with their trackers' files."""
    if not path.is_dir():
        return _is_video(path)
    truths = (path.glob(f"{'*/' * depth}gt/gt.txt") for depth in range(3))
    texts = [file.with_suffix("") for file in path.glob("*.txt")][:100]
    videos = (Path(f"{name}{kind}") for name in texts for kind in VIDEO_SUFFIXES)
    return any(map(any, truths)) or any(video.is_file() for video in videos)


def frames_of(folder: Path) -> dict[int, str]:
    """Frame number → file, by the last number in each name. Names may count from 0."""
    folder, numbered = folder / "img1" if (folder / "img1").is_dir() else folder, {}
    for file in image_files(folder):
        digits = re.findall(r"[0-9]{1,12}", Path(file).stem)
        require(
            digits and int(digits[-1]) not in numbered,
            f"{folder / file} has no frame number of its own. Keep one clip's frames in a folder.",
        )
        numbered[int(digits[-1])] = f"{folder}/{file}"
    shift = 0 in numbered
    return {number + shift: file for number, file in numbered.items()}


def footage_hash(files: list[str]) -> bytes:
    """The same for copies of a clip: a hash of a sample of its video, or of its frames."""
    state = hashlib.sha256(b"%d" % len(files))
    for file in map(Path, files[:: max(1, len(files) // 4)]):
        with file.open("rb") as opened:
            state.update(b"%d" % file.stat().st_size + opened.read(1 << 20))
    return state.digest()


def _clips_under(root: Path) -> list[Path]:
    files = all_files(root)
    videos = [root / file for file in files if file.lower().endswith(VIDEO_SUFFIXES)]
    folders = {root / name for name in {file.rpartition("/")[0] for file in files}}
    sequences = {folder.parent for folder in folders if folder.name == "img1" and folder != root}
    # A video inside a sequence shows the same frames, often with the boxes drawn in.
    videos = [video for video in videos if not sequences.intersection(video.parents)]
    if not videos and not sequences:
        sequences = {f for f in folders if f.name not in _FOLDERS and _tracks_of(f, None, False)}
    return sorted([*videos, *sequences])


def _tracks_of(clip: Path, folder: Path | None, alone: bool) -> Path | None:
    name, near = _name(clip), clip.parent
    homes = (
        [folder] if folder else [near, *(up / f for up in (near, near.parent) for f in _FOLDERS)]
    )
    usual = [home / f"{n}{kind}" for home in homes for n in (name, clip.name) for kind in _TEXT]
    if not folder:
        own = [near / name, *[near] * (alone and clip.is_file())]
        usual[4:4] = [home / inside for home in own for inside in _INSIDE]
        usual += [near / f"{name}_{word}{kind}" for word in _FOLDERS for kind in _TEXT]
    return next((file for file in usual if file.is_file()), None)


def _name(clip: Path) -> str:
    return clip.stem if clip.is_file() else clip.name


def _is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES and not path.name.startswith(".")


def short_name(camera: str, tracking: Tracking) -> str:
    """A clip's path below the folder that all the clips share, without a video's ending."""
    return tracking.short_names.get(camera, camera)


def describe_track(track: Track, tracking: Tracking) -> str:
    """Its clip, its number, and when it was seen."""
    camera, name = track
    words = f"{short_name(camera, tracking)} track {name}".strip()
    if track not in tracking.spans:
        return words
    first, last = tracking.spans[track]
    if times := tracking.seconds(camera, (first, last)):
        start, end = (divmod(round(time), 60) for time in times)
        return f"{words}, {start[0]}:{start[1]:02} to {end[0]}:{end[1]:02}"
    return f"{words}, frames {first} to {last}"
