"""Confirmed individuals go into a copy of a Camtrap DP package, and nothing else changes."""

import csv
import gzip
import hashlib
import io
import json
from pathlib import Path

import frictionless
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from reid.catalogue import enrolment
from reid.catalogue.opening import new_catalogue
from reid.cluster.identified import COPY, write_identified
from reid.data.camtrap_copy import _with_individuals
from reid.support.delimited import Row, Sheet
from reid.web.replaced import contents_of
from tests.catalogue.making import group_by, put
from tests.data.packages import HUMAN, LEFT, MACHINE, RIGHT, Package, found
from tests.helpers import read_csv, read_json, succeed


@pytest.fixture
def package(tmp_path):
    return Package(tmp_path / "dp")


def confirmed(package, *individuals):
    """A catalogue that proposes one group for all. Each individual is a name, then its records."""
    catalogue, records = new_catalogue(), package.read().records
    images = [enrolment.Image(str(r.source), f"h{at + 1:016x}") for at, r in enumerate(records)]
    ids = enrolment.add(catalogue, images)
    group_by(catalogue, [0] * len(ids))
    for name, *rows in individuals:
        put(catalogue, [ids[row] for row in rows], None, **({"name": name} if name else {}))
    return catalogue


def written(package, *individuals):
    """The individualID of each observation in the copy, and the warnings."""
    out = package.write().home.parent
    warnings = write_identified(confirmed(package, *individuals), package.dataset(), out)
    rows = read_csv(out / COPY / "observations.csv")
    return [row.get("individualID", "") for row in rows], " ".join(warnings)


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def assert_valid(folder):
    report = frictionless.validate(str(folder / "datapackage.json"))
    assert report.valid and len(report.tasks) == 3, report.flatten(["message"])


def test_a_photo_that_goes_by_the_path_of_its_copy_gets_its_individual(package, tmp_path):
    catalogue, (record,) = new_catalogue(), package.write().read().records
    ((_, content),) = contents_of([record.source])
    enrolment.add(catalogue, [enrolment.Image(str(tmp_path / "copy.jpg"), f"h{1:016x}")])
    enrolment.note_same_picture(catalogue, [(f"h{1:016x}", content)])
    group_by(catalogue, [0])
    put(catalogue, [0], None, name="Bo")
    assert write_identified(catalogue, package.dataset(), tmp_path) == []
    assert read_csv(tmp_path / COPY / "observations.csv")[0]["individualID"] == "Bo"


def test_only_confirmed_cells_change_and_frictionless_agrees(package):
    a, b = package.photo("a"), package.photo("b")
    package.seen(a, **LEFT, individualID="", observationComments='two\r\n"lines", é')
    package.seen(a, **RIGHT)
    package.seen(b, **LEFT)
    data = (package.write().home / "observations.csv").read_bytes()
    package.describe("observations", bytes=len(data), hash=hashlib.md5(data).hexdigest())
    before, out = files_in(package.home), package.home.parent
    assert_valid(package.home)

    catalogue = confirmed(package, ("Bo, Jr", 1), ("", 2))
    assert write_identified(catalogue, package.dataset(), out) == []
    assert_valid(out / COPY)
    after = files_in(out / COPY)
    assert files_in(package.home) == before and after.keys() == before.keys()
    new_id = f"reid-{catalogue.number_of(catalogue.photo(2).group_id)}".encode()
    assert after["observations.csv"].replace(b'"Bo, Jr"', b"").replace(new_id, b"") == data
    changed = {name for name in after if after[name] != before[name]}
    assert changed == {"observations.csv", "datapackage.json"}
    listing = package.read(root=str(out / COPY), image_folder=str(package.home))
    assert found(listing) == [("a", 0, "Bo, Jr"), ("a", 40, new_id.decode()), ("b", 0, "")]

    write_identified(confirmed(package), package.dataset(), out)  # As after an undo.
    assert files_in(out / COPY) == before


def test_a_gzipped_table_without_the_column_gets_it(package):
    home = package.write().home
    (home / "o.csv.gz").write_bytes(gzip.compress((home / "observations.csv").read_bytes()))
    package.describe("observations", path="o.csv.gz")
    write_identified(confirmed(package, ("=Bo", 0)), package.dataset(), home.parent)
    assert_valid(home.parent / COPY)
    assert gzip.decompress((home.parent / COPY / "o.csv.gz").read_bytes()).endswith(b",'=Bo\r\n")


def test_an_event_gets_an_individual_unless_its_photos_differ(package):
    a, b, c, d = map(package.photo, "abcd")
    package.event([a, b])
    package.event([c, d], **HUMAN)
    package.seen(c, **LEFT, **MACHINE)
    package.seen(d, **LEFT, **MACHINE)
    assert written(package, ("Bo", 1, 3)) == (["", "Bo", "Bo", "Bo", ""], "")
    names, warnings = written(package, ("Bo", 1, 3), ("Al", 2, 4))
    assert names == ["", "", "", "Bo", "Al"]
    assert "lacks the individual of 2 confirmed photos" in warnings
    package.observations[1] |= MACHINE
    assert written(package, ("Bo", 1))[0][1] == ""
    assert written(package, ("Bo", 1, 2))[0][1] == "Bo"


def test_only_a_name_from_a_person_replaces_one_of_the_package(package):
    for at, name in enumerate(["Bo", "Bo", "unknown", "Al", "reid-1"]):
        package.seen(package.photo(f"p{at}"), individualID=name)
    assert written(package, ("", 1, 3)) == (["", "Bo", "Bo", "Bo", "Al", "reid-1"], "")
    assert written(package, ("", 0))[0][0] == "reid-1b"
    for individuals in ([("", 0, 1, 4)], [("", 0, 1), ("", 2)]):  # Joined, and split.
        names, warnings = written(package, *individuals)
        assert names == ["", "Bo", "Bo", "unknown", "Al", "reid-1"] and "Name it" in warnings
    names, warnings = written(package, ("Cy", 1))
    assert names[1:3] == ["Cy", "Bo"]
    assert "'Cy' replaces 'Bo'" in warnings and "stay in 1 more" in warnings


def test_a_package_is_never_its_own_copy(tmp_path):
    package = Package(tmp_path / COPY).write()
    before = files_in(package.home)
    (warning,) = write_identified(confirmed(package, ("Bo", 0)), package.dataset(), tmp_path)
    assert "never changed" in warning and files_in(package.home) == before


def test_the_command_writes_the_copy(package, tmp_path):
    for at in range(7):
        package.seen(package.photo(f"p{at}"), **LEFT)
    paths = [str(record.source) for record in package.write().read().records]
    features = np.random.default_rng(0).normal(size=(8, 16))
    np.savez(tmp_path / "f.npz", features=features, paths=paths, identities=["Bo"] * 2 + [""] * 6)
    data = "+dataset=camtrap", f"dataset.root={package.home}", f"features={tmp_path / 'f.npz'}"
    succeed("cluster", *data, "labels=true", f"out={tmp_path / 'out'}")
    rows = read_csv(tmp_path / "out" / COPY / "observations.csv")
    assert [row["individualID"] for row in rows] == ["Bo"] * 2 + [""] * 6
    assert COPY not in json.dumps(read_json(tmp_path / "out/summary.json")["warnings"])


cells = st.text('a ,;"\r\né', max_size=4)


@given(st.lists(st.tuples(cells, cells, cells), max_size=3), cells, st.sampled_from(",;"))
def test_any_table_keeps_its_other_cells(rows, name, delimiter):
    header = ["before", "observationID", "individualID", "after"]
    table = [header, *([a, f"o{at}", b, c] for at, (a, b, c) in enumerate(rows))]
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(table)
    sheet = Sheet(Path(), text.getvalue(), delimiter, Row(1, header), [])
    changed = _with_individuals(text.getvalue(), sheet, {"o1": "B" + name})
    for row in table[2:3]:
        row[2] = "B" + name
    assert list(csv.reader(io.StringIO(changed, newline=""), delimiter=delimiter)) == table
