"""The public datasets whose file names give the camera, most of them in Market-1501's folders."""

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from reid.data.records import DISTRACTOR, JUNK, PUBLIC, SPLITS, Listing, Record, Source
from reid.data.walk import image_files, nearest_folders
from reid.support.errors import UserError, require
from reid.support.sheets import read_text

MARKET_FOLDERS = ("bounding_box_train", "query", "bounding_box_test")
VERI_FOLDERS = ("image_train", "image_query", "image_test")
# The groups are the identity, the camera and the sequence, as in 0002_c1s1_000451_03.jpg.
MARKET_NAME = re.compile(r"(-1|\d{1,9})_c(\d{1,9})(s\d+)?[_.]", re.IGNORECASE | re.ASCII)
# The groups are the path, the camera in its name, and the identity after it.
_MSMT_LINE = re.compile(
    r'"?((?:[^\s"]*/)?\d+_\d+_(\d{1,9})_[^\s"/]*\.\w+)"?[\s,;]+"?(\d{1,9})"?[\s,;]*', re.ASCII
)

# The groups are the camera, the sequence and the frame.
_MARKET_TIME = re.compile(r"-?\d+_c(\d{1,9})s(\d{1,9})_(\d{6})_\d+\.", re.IGNORECASE | re.ASCII)
# The groups are the month and day, the part of the day, and the number within that recording.
_MSMT_TIME = re.compile(r"\d+_\d+_\d+_(\d{4})(morning|noon|afternoon)_(\d{1,5})_", re.ASCII)
_VERI_TIME = re.compile(r"\d+_c\d{3}_(\d{8})_\d+\.", re.ASCII)
# By camera, the last frame that Market-1501's names have in each sequence. With these fixed, an
# image has the same time whichever others are read with it.
_MARKET_SEQUENCES = {
    1: (72_681, 74_546, 74_881, 74_761, 74_891, 54_346),
    2: (163_691, 164_727, 98_102),
    3: (161_708, 161_769, 104_469),
    4: (72_707, 72_473, 74_810, 74_541, 74_935, 50_616),
    5: (161_095, 161_724, 103_487),
    6: (87_551, 131_268, 95_817, 30_952),
}
_MSMT_PARTS = ("morning", "noon", "afternoon")
_MSMT_SPACING = 100_000  # Between the starts of two recordings, whose numbers have four digits.

_PERSONX_CAMERAS = {3, 4, 8, 10, 11, 12}
_CUHK03_CAMERAS = {1, 2}


def market(root: Path, camstyle: bool = False) -> Listing:
    def wanted(folder: Path) -> bool:
        return _style(folder) == "market" and (folder == root or not _lookalike(folder))

    home = find_home(root, "Market-1501", "bounding_box_train/", wanted)
    return _warn_of_lookalike(_folders(home, MARKET_FOLDERS, camstyle), home)


def cuhk03(root: Path, variant: str, camstyle: bool = False) -> Listing:
    """CUHK03-NP, the split into 767 and 700 identities. `variant` names the kind of boxes."""
    home = find_home(
        root,
        "CUHK03-NP",
        f"{variant}/bounding_box_train/",
        lambda folder: folder.name.lower() == variant and _style(folder) is not None,
        "dataset.variant chooses detected or labeled. cuhk-03.mat and other splits are not read.",
    )
    return _without_distractors(_folders(home, MARKET_FOLDERS, camstyle))


def personx(root: Path, camstyle: bool = False) -> Listing:
    def wanted(folder: Path) -> bool:
        return _lookalike(folder) == "personx" or (folder == root and _style(folder) is not None)

    marker = "bounding_box_train/, with the cameras 3, 4, 8, 10, 11 and 12"
    home = find_home(root, "PersonX", marker, wanted)
    listing = _without_distractors(_folders(home, MARKET_FOLDERS, camstyle))
    if _lookalike(home) != "personx":
        listing.warn(
            f"{home} is not the subset of PersonX that papers use, which has {marker}.",
            "Do not compare its scores with theirs.",
        )
    return listing


def veri(root: Path, camstyle: bool = False) -> Listing:
    home = find_home(root, "VeRi", "image_train/", lambda f: (f / VERI_FOLDERS[0]).is_dir())
    return _folders(home, VERI_FOLDERS, camstyle)


def msmt(root: Path, camstyle: bool = False) -> Listing:
    def wanted(folder: Path) -> bool:
        if (folder / "list_train.txt").is_file():
            return True
        return _style(folder) == "repack" and (folder == root or not _lookalike(folder))

    home = find_home(root, "MSMT17", "list_train.txt", wanted)
    if not (home / "list_train.txt").is_file():
        return _warn_of_lookalike(_folders(home, MARKET_FOLDERS, camstyle), home)
    records = []
    for name in ("train", "val", "query", "gallery"):
        split = "train" if name == "val" else name
        part = "train" if split == "train" else "test"
        folder = next((f for f in (home / part, home / f"mask_{part}_v2") if f.is_dir()), None)
        if folder is None:
            raise UserError(
                f"{home} has list_{name}.txt but no {part}/ or mask_{part}_v2/. "
                "Unpack the images beside the lists."
            )
        records += msmt_list(home / f"list_{name}.txt", folder, split)
    return _with_copies(Listing(records), home, camstyle)


def msmt_list(path: Path, folder: Path, split: str) -> list[Record]:
    records = []
    for line_number, line in enumerate(read_text(path).split("\n"), 1):
        if not line.strip():
            continue
        match = _MSMT_LINE.fullmatch(line.strip().replace("\\", "/"))
        if not match:
            raise UserError(
                f"{path}, line {line_number}: {line[:80]!r} is not like "
                "'0000/0000_045_12_0303morning_0006_2.jpg 0'. Restore the list from the archive."
            )
        name, camera, identity = match.groups()
        source = Source(f"{folder}/{name}")
        records.append(Record(source, str(int(identity)), str(int(camera)), split=split))
    require(records, f"{path} is empty. Restore the list from the archive.")
    return records


def market_record(path: str, split: str) -> Record | None:
    """Read a name such as 0002_c1s1_000451_03.jpg, or return None."""
    match = MARKET_NAME.match(path.rpartition("/")[2])
    if not match:
        return None
    number, camera, sequence = match.groups()
    identity = str(int(number))
    if identity == "-1":
        identity = JUNK
    elif identity == "0" and sequence:  # In the MSMT17 repack, without sequences, 0 is a person.
        identity = DISTRACTOR
    return Record(Source(path), identity, str(int(camera)), split=split)


def times_in_names(paths: Sequence[str]) -> list[float | None]:
    """The time in each name, if most are like Market-1501's, MSMT17's or VeRi's; else nothing."""
    names = [os.path.basename(path) for path in paths]
    readers: dict[re.Pattern[str], Callable[..., float | None]] = {
        _MARKET_TIME: _market_time,
        _MSMT_TIME: _msmt_time,
        _VERI_TIME: float,
    }
    for pattern, read in readers.items():
        times = [read(*match.groups()) if match else None for match in map(pattern.match, names)]
        if times.count(None) < len(times) / 2:
            return times
    return []


def _market_time(camera: str, sequence: str, frame: str) -> float | None:
    """Frames since the camera's start. None for a later sequence that Market-1501 does not have."""
    lengths, earlier = _MARKET_SEQUENCES.get(int(camera), ()), max(0, int(sequence) - 1)
    if earlier and earlier >= len(lengths):
        return None
    return float(sum(lengths[:earlier]) + int(frame))


def _msmt_time(day: str, part: str, number: str) -> float:
    recording = int(day) * len(_MSMT_PARTS) + _MSMT_PARTS.index(part)
    return float(recording * _MSMT_SPACING + int(number))


def _style(folder: Path) -> str | None:
    """Tell Market-1501 from the MSMT17 repack, which borrows its folders."""
    train = folder / MARKET_FOLDERS[0]
    if not train.is_dir():
        return None
    match = next(filter(None, (MARKET_NAME.match(file.name) for file in train.iterdir())), None)
    return "repack" if match and not match[3] else "market"


def _lookalike(folder: Path) -> str | None:
    """Which dataset it is, if the cameras show that a folder in Market-1501's layout is another."""
    train = folder / MARKET_FOLDERS[0]
    if not train.is_dir():
        return None
    names = [name for name in os.listdir(train) if MARKET_NAME.match(name)]
    cameras = {int(match[2]) for match in map(MARKET_NAME.match, names) if match}
    if cameras == _PERSONX_CAMERAS:
        return "personx"
    has_cuhk03s_files = _style(folder) == "repack" and all(n.endswith(".png") for n in names)
    is_named_so = folder.name.lower() in PUBLIC["cuhk03"]
    return "cuhk03" if cameras == _CUHK03_CAMERAS and (is_named_so or has_cuhk03s_files) else None


def _warn_of_lookalike(listing: Listing, home: Path) -> Listing:
    """A folder that the user names exactly is read, whichever dataset it seems to be."""
    if other := _lookalike(home):
        listing.warn(f"{home} has the cameras of {other}.", f"If it is that, use +dataset={other}.")
    return listing


def _without_distractors(listing: Listing) -> Listing:
    """For a dataset in which identity 0 is a person like any other."""
    listing.records = [
        record._replace(identity="0") if record.identity == DISTRACTOR else record
        for record in listing.records
    ]
    return listing


def find_home(
    root: Path, title: str, marker: str, wanted: Callable[[Path], bool], hint: str = ""
) -> Path:
    """The one folder at or under `root` that is `wanted`. `marker` is what such a folder holds."""
    cure = f"Unpack {title} there, or set dataset.root (or $REID_DATA) to the folder that holds it."
    cure = f"{cure} {hint}".strip()
    require(root.is_dir(), f"{root} is not a folder, so {title} was not found. {cure}")
    found = nearest_folders(root, wanted)
    require(found, f"{root} holds no {title}: no folder in it has that dataset's {marker}. {cure}")
    require(
        len(found) == 1,
        f"{' and '.join(map(str, found))} each look like {title}. Set dataset.root to one of them.",
    )
    return found[0]


def _folders(home: Path, names: tuple[str, ...], camstyle: bool) -> Listing:
    listing = Listing([])
    for name in names:
        files = image_files(home / name, listing) if (home / name).is_dir() else []
        require(files, f"{home} has no images in {name}/. Unpack the whole archive again.")
        for file in files:
            record = market_record(f"{home / name}/{file}", SPLITS[name])
            if record is None:
                raise UserError(
                    f"{home / name / file} is not named like 0002_c1s1_000451_03.jpg. "
                    "Move it away, or use +dataset=folder for images with other names."
                )
            listing.records.append(record)
    return _with_copies(listing, home, camstyle)


def _with_copies(listing: Listing, home: Path, camstyle: bool) -> Listing:
    """Say where the dataset is, and add the CamStyle copies of its training images if asked."""
    listing.notes.insert(0, f"The dataset is read from {home}.")
    folder = home / "bounding_box_train_camstyle"
    if camstyle and not folder.is_dir():
        listing.notes.append(f"{folder} is absent, so training uses no CamStyle copies.")
    elif camstyle:
        originals = {
            Path(r.source.path).name.partition(".")[0]: r.source
            for r in listing.records
            if r.split == "train"
        }
        for file in image_files(folder):
            stem = Path(file).name.partition("_fake_")[0].partition(".")[0]
            if stem in originals:
                listing.copies.setdefault(originals[stem], []).append(Source(f"{folder}/{file}"))
        listing.notes.append(f"{len(listing.copies):,} training images have CamStyle copies.")
    return listing
