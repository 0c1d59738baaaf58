"""What the headers of trackers' files call their columns."""

import re

from reid.data.boxes import numbered_sides

# What headers call each field, without case and punctuation. The first that a header has is taken,
# since MOTChallenge's own has bb_left for the box, and also x for the place in the world.
# Numbered corners, such as x1, stand where {} is.
_NAMES = {
    "frame": "frame frameid frameindex frameidx framenumber framenum frameno framenr framecount fn",
    "id": "trackid trackerid trackingid trackletid targetid objectid objid track tid id identity "
    "identitynumber personid pedestrianid pid vehicleid carid animalid individualid instanceid",
    "left": "left xmin minx {} xtl tlx topleftx xleft x",
    "top": "top ymin miny {} ytl tly toplefty ytop y",
    "width": "w width",
    "height": "h height",
    "right": "right xmax maxx {} xbr brx bottomrightx xright",
    "bottom": "bottom ymax maxy {} ybr bry bottomrighty ybottom",
    "middle x": "cx xc xcenter centerx xcentre centrex xmid midx",
    "middle y": "cy yc ycenter centery ycentre centrey ymid midy",
    "frame width": "framewidth imagewidth imgwidth imwidth videowidth framew imagew imgw",
    "frame height": "frameheight imageheight imgheight imheight videoheight frameh imageh imgh",
    "clip": "video videoname videoid videofile videopath clip clipname clipid sequence seq seqname "
    "camera cameraid cam camid",
    "score": "score conf confidence confidencescore detectionconfidence detectionscore detconf "
    "detconfidence detscore trackconf trackscore prob probability flag notignored active",
    "class": "classid class cls clsid categoryid category objectcategory label",
    "name": "classname clsname categoryname labelname species label class category",
    "visibility": "visibility vis visibilityratio",
}
WORLD = ("x", "y", "z")  # The last three columns of MOTChallenge's own header.
MIDDLE = ("middle x", "middle y")
_BOX = ("left", "top", "width", "height", "right", "bottom", *MIDDLE)
_PREFIX = re.compile("boundingbox|bbox|box|bb|rect")  # Any of these may precede a box's column.


def plain(name: str) -> str:
    return re.sub(r"\(.*\)|[\W_]", "", name).casefold()


def columns_named(header: list[str]) -> dict[str, int]:
    """The column of each field that a header names. A box has its edges or its middle, not both."""
    names = list(map(plain, header))
    # The box's own columns come first, since a plain width beside box_width is the frame's.
    prefixed = [name[found.end() :] if (found := _PREFIX.match(name)) else "" for name in names]
    if "xmin" in names:  # Beside that, a bbox_x is some other point.
        prefixed = ["" if name in WORLD else name for name in prefixed]
    columns = {}
    for field in _NAMES:
        for spelled in (prefixed, names) if field in _BOX else (names,):
            accepted = _NAMES[field].format(numbered_sides(spelled).get(field, "")).split()
            if present := [name for name in accepted if name in spelled]:
                columns[field] = spelled.index(present[0])
                break

    has_middle = "middle x" in columns and "middle y" in columns
    has_edges = "left" in columns and "top" in columns
    if has_edges and names[columns["left"]] == "x" and "z" in names:
        has_edges = False  # Those may be the place in the world.
    unused = ("left", "top", "right", "bottom") if has_middle and not has_edges else MIDDLE
    return {field: at for field, at in columns.items() if field not in unused}
