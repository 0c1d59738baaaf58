"""CVAT's own XML, version 1.1: shapes on images, and tracks in videos."""

import math
import os
import re
from pathlib import Path
from xml.etree.ElementTree import Element

from reid.data.annotations import MALFORMED, find_images, image_folders
from reid.data.boxes import as_box, is_video
from reid.data.heads import root_tag
from reid.data.records import Box, DatasetConfig, Listing, Record, Source
from reid.data.shapes import Shape, Shapes, add_what_paths_say, box_around
from reid.data.walk import IMAGE_SUFFIXES, tree_at
from reid.data.xml_files import read_xml, text_at
from reid.support.errors import UserError, require
from reid.support.sheets import read_text

_WITH_AREA = ("box", "polygon", "ellipse", "mask")
_FRAME_NAME = re.compile(r"frame_(\d{6,9})")  # What CVAT calls a video's frames, counted from 0.


def read_cvat(root: Path, config: DatasetConfig) -> Listing:
    """`root` is an XML file, or a folder that holds one for each task."""
    files, names = [root], tree_at(root).files
    if root.is_dir():
        files = [root / name for name in names if name.lower().endswith(".xml")]
        files = list(filter(is_cvat, files))
        require(files, f"{root} holds no XML file of CVAT's. Name its annotations.xml.")
    shapes = Shapes(config)
    for file in files:
        tree = read_xml(file)
        require(
            tree.tag == "annotations",
            f"{file} is not CVAT's XML. For Pascal VOC, give +dataset=voc and the folder.",
        )
        footage = _Footage(file, tree, config)
        try:
            _read_images(file, tree, footage, config, shapes)
            _read_tracks(file, tree, footage, shapes)
        except MALFORMED as error:
            raise UserError(
                f"{file} is not a whole CVAT file ({error!r:.200}). Export it again."
            ) from error
    shapes.count_unlabelled(root, names)
    listing = shapes.finish(root)
    if config.pattern or not any(record.track or record.source.frame for record in listing.records):
        add_what_paths_say(root if root.is_dir() else root.parent, config, listing)
    return listing


def is_cvat(file: Path) -> bool:
    return root_tag(file) == "annotations"


def count_annotated(files: list[Path], photos: list[str]) -> int:
    """About how many of a folder's `photos` its CVAT files are for. No XML is parsed for that."""
    named, has_tracks = 0, False
    for text in map(read_text, files):
        named += len(re.findall(r"<image\s", text))
        has_tracks = has_tracks or bool(re.search(r"<track\s", text))
    if has_tracks:  # They are for the exported frames, which no file names.
        named += sum(bool(_FRAME_NAME.fullmatch(Path(photo).stem)) for photo in photos)
    return named


class _Footage:
    """The frames that one file annotates: as CVAT exported them, or else in the video itself."""

    def __init__(self, file: Path, tree: Element, config: DatasetConfig) -> None:
        self._file, self._tree = file, tree
        self._folders = image_folders(file, config)
        self._frames: dict[str, dict[int, str]] = {}  # By subset and number.
        self._video = ""

    def frame(self, number: int, owner: Element) -> Record:
        """`owner` is the image or the track. In a project it names its subset and its task."""
        subset = owner.get("subset", "")
        if subset not in self._frames:
            self._frames[subset] = self._exported_frames(subset)
        if frames := self._frames[subset]:
            folder = os.path.dirname(next(iter(frames.values())))
            path = frames.get(number, os.path.join(folder, f"frame_{number:06}.PNG"))
            task = owner.get("task_id")
            return Record(Source(path), camera=f"{folder} task {task}" if task else folder)
        self._video = self._video or self._find_video()
        return Record(Source(self._video, frame=number + 1), camera=self._video)

    def _exported_frames(self, subset: str) -> dict[int, str]:
        for folder in self._folders[:2]:  # Frames further off would be those of another task.
            frames = {}
            for path in (folder / subset).glob("frame_*"):
                match = _FRAME_NAME.fullmatch(path.stem)
                if match and path.suffix.lower() in IMAGE_SUFFIXES:
                    frames[int(match[1])] = os.path.normpath(path)
            if frames:
                return frames
        return {}

    def _find_video(self) -> str:
        cure = "Export it again with “Save images”"
        require(
            len(self._tree.findall("meta/project/tasks/task")) < 2,
            f"{self._file} counts frames through several tasks, and its frames are not beside it. "
            f"{cure}, or export each task alone.",
        )
        require(
            text_at(self._tree, "meta//mode") != "annotation",
            f"{self._file} has tracks on photos, and does not name the photos. Export the task as "
            "“CVAT for images 1.1”.",
        )
        name = text_at(self._tree, "meta//source")
        if name:
            videos = [path for folder in self._folders if (path := folder / name).is_file()][:1]
        else:  # The export of a job does not name its video.
            videos = [path for path in self._folders[0].glob("*") if is_video(path.name)]
        require(
            len(videos) == 1 and is_video(videos[0].name),
            f"{self._file} is for a video. {cure}, or put {name or 'that video alone'} into "
            f"{self._folders[0]}, or name its folder with dataset.image_folder.",
        )
        return os.path.normpath(videos[0])


def _read_images(
    file: Path, tree: Element, footage: _Footage, config: DatasetConfig, shapes: Shapes
) -> None:
    images = tree.findall("image")
    photos = [image for image in images if not _FRAME_NAME.fullmatch(image.attrib["name"])]
    # A project's export has a folder for each subset, but the user's own photos need not.
    names = [f"{image.get('subset', '.')}/{image.attrib['name']}" for image in photos]
    paths = find_images(file, names, config, shapes.listing)
    if not any(map(os.path.isfile, paths)):
        names = [image.attrib["name"] for image in photos]
        paths = find_images(file, names, config, shapes.listing)
    path_of = dict(zip(photos, paths, strict=True))

    for image in images:
        name = image.attrib["name"]
        if image in path_of:
            whole = Record(Source(path_of[image]))
        else:
            whole = footage.frame(int(name.removeprefix("frame_")), image)
        place = f"{file}, image {name}"
        drawn = []
        for element in image:
            if element.tag in _WITH_AREA:
                drawn.append(_shape(element, element, place))
            elif element.tag != "tag":
                shapes.pass_over(element.tag, place)
        for tag in image.iterfind("tag"):
            if len(drawn) == 1:  # Otherwise it does not say which animal it is about.
                drawn = [drawn[0]._replace(attributes=_attributes(tag) | drawn[0].attributes)]
            else:
                shapes.pass_over("a tag of the whole image", place)
        shapes.add(whole, (image.get("width"), image.get("height")), drawn)


def _read_tracks(file: Path, tree: Element, footage: _Footage, shapes: Shapes) -> None:
    """CVAT writes a track's shape for every frame, so nothing is left to interpolate."""
    tasks = {text_at(task, "id"): task for task in tree.iterfind("meta/project/tasks/task")}
    for track in tree.iterfind("track"):
        task = tasks.get(track.get("task_id", ""), tree)
        size = text_at(task, ".//original_size/width"), text_at(task, ".//original_size/height")
        for element in track:
            place = f"{file}, track {track.attrib['id']}, frame {element.get('frame')}"
            if element.get("outside") == "1":  # This marks where the subject has left.
                continue
            if element.tag not in _WITH_AREA:
                shapes.pass_over(element.tag, place)
                continue
            frame = footage.frame(int(element.attrib["frame"]), track)
            frame = frame._replace(track=track.attrib["id"])
            shapes.add(frame, size, [_shape(element, track, place)])


def _shape(element: Element, owner: Element, place: str) -> Shape:
    """The `owner` has the label and the group. It is the element itself, or its track."""
    turn = float(element.get("rotation") or 0)
    require(math.isfinite(turn), f"{place}: the rotation is {turn}. Correct it.")
    group = owner.get("group_id", "0")
    label, attributes = owner.attrib["label"], _attributes(element)
    return Shape(place, label, _box(element), attributes, turn, "" if group == "0" else group)


def _box(element: Element) -> Box:
    def numbers(*names: str) -> list[float]:
        return [float(element.attrib[name]) for name in names]

    match element.tag:
        case "box":
            return box_around([numbers("xtl", "ytl"), numbers("xbr", "ybr")])
        case "ellipse":
            x, y, across, down = numbers("cx", "cy", "rx", "ry")
            return box_around([(x - across, y - down), (x + across, y + down)])
        case "mask":
            return as_box(numbers("left", "top", "width", "height"))
    points = element.attrib["points"].split(";")
    return box_around([float(number) for number in point.split(",")] for point in points)


def _attributes(element: Element) -> dict[str, str]:
    return {entry.attrib["name"]: entry.text or "" for entry in element.iterfind("attribute")}
