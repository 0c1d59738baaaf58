"""When and where a photo was taken, by its tags."""

import struct

from PIL import ExifTags, Image
from PIL.TiffImagePlugin import IFDRational

from reid.data.capture_tags import read_capture_tags

TAG = ExifTags.Base
TAKEN, ISO, EDITED = "2025:03:14 08:30:05", "2025-03-14T08:30:05", "2025:11:20 21:00:00"
FIX = {1: "S", 2: (25, 30, 0), 3: "E", 4: (31, 0, 0)}


def tagged(path, exif=None, gps=None, xmp=b""):
    """A photo that was last changed at `EDITED`."""
    tags = Image.Exif()
    tags[TAG.DateTime] = EDITED
    tags.get_ifd(ExifTags.IFD.Exif).update(exif or {})
    tags.get_ifd(ExifTags.IFD.GPSInfo).update(gps or {})
    Image.new("L", (8, 8)).save(path, exif=tags.tobytes(), xmp=xmp)
    return str(path)


def taken(tmp_path, *tags, **more):
    return read_capture_tags(tagged(tmp_path / "a.jpg", *tags, **more)).taken


def test_exif_gives_the_capture_and_never_the_last_change(tmp_path):
    for exif, expected in [
        ({}, ""),
        ({TAG.DateTimeOriginal: "    :  :     :  :  "}, ""),
        ({TAG.DateTimeOriginal: "1970:01:01 00:00:00"}, ""),
        ({TAG.DateTimeOriginal: "0000:00:00 00:00:00", TAG.DateTimeDigitized: TAKEN}, ISO),
        ({TAG.DateTimeOriginal: TAKEN, TAG.DateTimeDigitized: EDITED}, ISO),
        ({TAG.DateTimeOriginal: TAKEN, TAG.OffsetTimeOriginal: "-03:00"}, f"{ISO}-03:00"),
        ({TAG.DateTimeDigitized: TAKEN, TAG.OffsetTimeDigitized: "+10:00"}, f"{ISO}+10:00"),
        ({TAG.DateTimeOriginal: TAKEN, TAG.OffsetTimeOriginal: "   :  "}, ISO),
        ({TAG.DateTimeOriginal: TAKEN, TAG.OffsetTime: "+01:00"}, ISO),
    ]:
        assert taken(tmp_path, exif).time == expected, exif


def test_reconyx_notes(tmp_path):
    hyperfire = b"\x01\xf1\x03\x00".ljust(22, b"\0")
    for note, expected in [
        (hyperfire + struct.pack("<6H", 5, 30, 8, 3, 14, 2025), ISO),
        (hyperfire + struct.pack(">6H", 5, 30, 8, 3, 14, 2025), ISO),
        (b"RECONYXH2".ljust(0x3E, b"\0") + struct.pack("<6H", 5, 30, 8, 14, 3, 2025), ISO),
        (b"RECONYXUF".ljust(0x3B, b"\0") + struct.pack("<5BH", 5, 30, 8, 14, 3, 2025), ISO),
        (hyperfire, ""),
        (hyperfire + bytes(12), ""),
    ]:
        assert taken(tmp_path, {TAG.MakerNote: note}).time == expected, note


def test_xmp(tmp_path):
    start = (
        '<?xpacket begin="\ufeff"?><x:xmpmeta xmlns:x="adobe:ns:meta/">'
        '<r:RDF xmlns:r="http://www.w3.org/1999/02/22-rdf-syntax-ns#"><r:Description '
        'xmlns:e="http://ns.adobe.com/exif/1.0/" xmlns:b="http://ns.adobe.com/xap/1.0/" '
        'xmlns:p="http://ns.adobe.com/photoshop/1.0/" '
    )
    for properties, expected in [
        (f'e:DateTimeOriginal="{ISO}+03:00">', f"{ISO}+03:00"),
        (f"><p:DateCreated>{ISO}</p:DateCreated>", ISO),
        (f'b:CreateDate="{ISO}">', ISO),
        (f'b:CreateDate="{ISO}" b:ModifyDate="{ISO}">', ""),
        ('p:DateCreated="2025">', ""),
        ("><broken>", ""),
    ]:
        packet = f"{start}{properties}</r:Description></r:RDF></x:xmpmeta>".encode()
        assert taken(tmp_path, xmp=packet).time == expected, properties


def test_a_void_fix_is_no_place(tmp_path):
    assert taken(tmp_path, gps=FIX | {9: "A"}) == ("", -25.5, 31)
    zeros, unset = (0, 0, 0), (IFDRational(0, 0),) * 3
    for change in ({9: "V"}, {2: zeros, 4: zeros}, {2: unset}, {2: (95, 0, 0)}, {3: ""}):
        assert taken(tmp_path, gps=FIX | change) == ("", None, None), change
