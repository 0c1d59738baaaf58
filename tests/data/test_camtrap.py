"""Camtrap DP is read as its standard has it."""

import gzip

import pytest

from reid import UserError
from reid.data.records import Deployment
from reid.data.sightings import UNREAD
from tests.data.packages import HUMAN, LEFT, MACHINE, RIGHT, Package, found

BO, AL = {"individualID": "Bo"}, {"individualID": "Al"}
BLANK = {"observationType": "blank", "scientificName": ""}
FOX = {"scientificName": "Vulpes vulpes"}
SECOND = HUMAN | {"classifiedBy": "second"}
NEARLY_LEFT = LEFT | {"bboxX": 0.025}
POINT = {"bboxX": 0.2, "bboxY": 0.3}
EARLY = {"classificationTimestamp": "2025-05-01T09:00:00+03:00"}
LATE = {"classificationTimestamp": "2025-05-01T08:00:00Z"}
E1, E2 = {"eventID": "e1"}, {"eventID": "e2"}
FEMALE, MALE = {"sex": "female"}, {"sex": "male"}
UNNAMED = {"individualID": "unknown"}

# A photo's own rows, its event's rows, the left edges and names read, and words of a warning.
OPINIONS = {
    "an event names its box": ([LEFT | E1], [BO | E1], [(0, "Bo")], ""),
    "an event without an id names its box": ([LEFT], [BO], [(0, "Bo")], ""),
    "another event names no box": ([LEFT | E2], [BO | E1], [(0, "")], "names no image"),
    "an event of two names no box": ([LEFT], [BO, MALE], [(0, "")], "names no image"),
    "an event names no two boxes": ([LEFT, RIGHT], [BO], [(0, ""), (40, "")], "names no image"),
    "an event names no other species": ([LEFT | FOX], [BO], [(0, "")], "names no image"),
    "a person's species counts": ([LEFT | FOX | MACHINE], [BO | HUMAN], [(0, "Bo")], ""),
    "a genus is its species": ([LEFT | {"scientificName": "Lynx"}], [BO], [(0, "Bo")], ""),
    "unclassified says nothing": ([{"observationType": "unclassified"}], [BO], [(None, "Bo")], ""),
    "a machine's unknown too": (
        [{"observationType": "unknown"} | MACHINE],
        [BO],
        [(None, "Bo")],
        "",
    ),
    "a blank photo of an event": ([BLANK | MACHINE], [BO | HUMAN], [], "'blank'"),
    "a female and a male": ([], [FEMALE, MALE], [], "several animals"),
    "two without a known name": ([], [UNNAMED, UNNAMED], [], "several animals"),
    "one person's two rows": ([FEMALE | EARLY, MALE | LATE], [], [], "several animals"),
    "a person counts the event": ([MACHINE], [HUMAN | {"count": 2}], [], "several animals"),
    "a person's photo of one": ([HUMAN], [HUMAN | {"count": 2}], [(None, "")], ""),
    "an event by both": ([], [MACHINE | FOX, HUMAN | BO], [(None, "Bo")], ""),
    "a box of three": ([LEFT | {"count": 3}, RIGHT], [], [(40, "")], "around several"),
    "one box for two sexes": ([LEFT | FEMALE, LEFT | MALE], [], [], "around several"),
    "a point": ([POINT | BO], [], [(None, "Bo")], ""),
    "two points": ([POINT, POINT | {"bboxX": 0.9}], [], [], "several animals"),
    "a box on an event's row": ([], [LEFT], [(None, "")], ""),
    "a person's box counts": (
        [LEFT | MACHINE | LATE | AL, NEARLY_LEFT | HUMAN | EARLY | BO],
        [],
        [(2, "Bo")],
        "",
    ),
    "the later name counts": ([LEFT | AL | EARLY, LEFT | BO | LATE], [], [(0, "Bo")], ""),
    "also without boxes": ([HUMAN | AL | EARLY, SECOND | BO | LATE], [], [(None, "Bo")], ""),
    "an empty name is no opinion": ([HUMAN | AL | EARLY, SECOND | LATE], [], [(None, "Al")], ""),
    "equal names differ": ([LEFT | HUMAN | AL, LEFT | SECOND | BO], [], [(0, "")], "names no"),
    "equal types differ": ([HUMAN, SECOND | BLANK], [], [], "equal opinions"),
    "two animals overlap": ([LEFT | MACHINE, NEARLY_LEFT | MACHINE], [], [(0, ""), (2, "")], ""),
    "a person names the only box": ([LEFT | MACHINE, HUMAN | BO], [], [(0, "Bo")], ""),
    "a second animal has no box": ([LEFT | HUMAN, HUMAN | BO], [], [(0, "")], "other boxes"),
    "a person sees none": ([LEFT | MACHINE | LATE, HUMAN | BLANK], [], [], "saw no animal"),
    "none in the event": ([LEFT | MACHINE], [HUMAN | BLANK], [], "saw no animal"),
    "a person sees one": ([MACHINE | BLANK | LATE, HUMAN | BO], [], [(None, "Bo")], ""),
    "a later blank": ([HUMAN | EARLY, HUMAN | BLANK | LATE], [], [], "'blank'"),
    "a decoy": ([LEFT | {"cameraSetupType": "calibration"}], [], [], "'calibration'"),
    "a setup": ([LEFT | MACHINE], [HUMAN | {"cameraSetupType": "setup"}], [], "'setup'"),
    "a machine's name": ([LEFT | MACHINE | BO], [], [(0, "Bo")], "a machine classified"),
    "missing values": ([dict.fromkeys([*LEFT, *BO, "count"], "NA")], [], [(None, "")], ""),
    "no observation": ([], [], [], "1 media without an observation"),
}


@pytest.fixture
def package(tmp_path):
    return Package(tmp_path)


@pytest.mark.parametrize("case", OPINIONS)
def test_opinions_give_the_same_animals_in_either_order(package, case):
    own, of_event, animals, warning = OPINIONS[case]
    photo = package.photo("a")
    for row in own:
        package.seen(photo, **row)
    for row in of_event:
        package.event([photo], **row)
    for _ in range(2):
        listing = package.write().read()
        assert sorted((left, name) for _, left, name in found(listing)) == animals
        assert warning in str(listing.findings)
        package.observations.reverse()


def test_min_score_chooses_among_boxes_and_spares_people(package):
    a, b, c = map(package.photo, "abc")
    package.seen(a, **LEFT, **MACHINE, classificationProbability=0.9)
    package.seen(a, **RIGHT, **MACHINE, classificationProbability=0.1)
    package.seen(b, **LEFT, **MACHINE, classificationProbability=0.1)
    package.seen(c, **LEFT, **HUMAN)
    package.event([a, b, c], **BO)
    assert len(found(package.write().read())) == 4
    listing = package.read(min_score=0.5)
    assert found(listing) == [("a", 0, "Bo"), ("c", 0, "Bo")]
    assert "2 box(es) with a score under 0.5" in str(listing.findings)


def test_other_media_are_counted_and_named(package):
    web = "https://example.org/assets/file"
    package.deploy("far")
    for photo in [
        package.photo("call", fileMediatype="audio/wav"),
        package.photo("film", fileMediatype="video/x-msvideo"),
        package.photo("absent", filePath=web),
        package.photo("fetched", filePath=web, fileName="fetched.png"),
        package.photo("twice", filePath=web, fileName="twice.png"),
        package.photo("again", filePath=web, fileName="twice.png", deploymentID="far"),
        package.photo("withheld", filePath="media/none.png", filePublic="false"),
        package.photo("private", filePublic="FALSE"),
    ]:
        package.seen(photo)
    (package.home / "far").mkdir()
    (package.home / "media/again.png").rename(package.home / "far/twice.png")
    listing = package.write().read()
    paths = [record.source.path for record in listing.records[1:]]
    names = "media/fetched.png", "far/twice.png", "media/private.png"
    assert paths == [str(package.home / name) for name in names]
    for words in ("in an audio", "in a video", "2 box(es) at a web", web, "not here", "1 photo(s)"):
        assert words in str(listing.findings)


def test_deployments_sides_and_details_travel(package):
    package.deploy("spring", locationID="L7", locationName="Ford")
    package.deploy("wrong", timestampIssues="true")
    photo = package.photo("a", deploymentID="spring", timestamp="2025-03-05T06:00:00+10:00")
    package.seen(photo, **LEFT, observationTags="Side: Left | collar:red | limps")
    package.event([photo], **FEMALE, lifeStage="adult")
    package.seen(package.photo("b", deploymentID="wrong"))
    listing = package.write().read()
    _, a, b = listing.records
    assert (a.camera, a.side) == ("L7", "left")
    assert dict(a.details) == {
        "scientificName": "Lynx lynx",
        "sex": "female",
        "lifeStage": "adult",
        "locationName": "Ford",
        "collar": "red",
        "observationTags": "limps",
    }
    span = "2025-02-01T00:00:00+01:00", "2025-04-01T00:00:00+00:00"
    assert listing.deployments == [Deployment(name, *span, 46.5, 8.5) for name in ("d", "L7")]
    assert listing.sightings[a.source.path].time == "2025-03-05T06:00:00+10:00"
    assert (b.time, listing.sightings[b.source.path].time) == (None, UNREAD)
    assert "timestampIssues" in str(listing.findings)


def test_tables_are_found_as_the_descriptor_says(package):
    for name in "abc":
        package.seen(package.photo(name), individualID="Zoë" if name != "c" else "void")
    home = package.write().home
    (home / "m.csv.gz").write_bytes(gzip.compress((home / "media.csv").read_bytes()))
    package.describe("media", path="m.csv.gz")
    text = (home / "observations.csv").read_text("utf-8").replace(",", "~")
    header, *rows = text.splitlines(keepends=True)
    parts = {
        "1.csv": [header, "# A note\n", *rows[:2]],
        "2.csv": [rows[2]],
        "3.csv": [header, rows[3]],
    }
    for name, lines in parts.items():
        (home / name).write_text("".join(lines), "mac-roman")
    dialect = {"delimiter": "~", "commentChar": "#", "nullSequence": "void"}
    package.describe("observations", path=list(parts), dialect=dialect, encoding="mac-roman")
    for name in ("media.csv", "observations.csv"):
        (home / name).unlink()
    assert found(package.read()) == [("a", None, "Zoë"), ("b", None, "Zoë"), ("c", None, "")]


@pytest.mark.parametrize(
    ("properties", "words"),
    [
        ({"path": "https://example.org/media.csv"}, "Nothing is downloaded"),
        ({"path": "../media.csv"}, "no file inside"),
        ({"path": "m.parquet"}, "must be CSV"),
        ({"path": "m.csv.gz"}, "Cannot read .*m.csv.gz"),
        ({"path": None}, "no path for media"),
        ({"dialect": {"quoteChar": "'"}}, "quoteChar"),
    ],
)
def test_a_table_that_is_not_read_says_why(package, properties, words):
    for name in ("m.parquet", "m.csv.gz"):
        (package.home / name).write_text("PAR1")
    package.write().describe("media", **properties)
    with pytest.raises(UserError, match=words):
        package.read()


def test_other_faults_are_named(package):
    (package.home / "dp.zip").touch()
    with pytest.raises(UserError, match="Unpack it"):
        package.read(root=str(package.home / "dp.zip"))
    package.seen(package.photo("a"), **LEFT | {"bboxWidth": 20})
    with pytest.raises(UserError, match="line 3 has a box with numbers outside 0 to 1"):
        package.write().read()
    package.photo("b", mediaID="a")
    with pytest.raises(UserError, match="line 4 has the mediaID 'a'"):
        package.write().read()
