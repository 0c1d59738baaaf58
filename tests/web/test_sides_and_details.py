"""Sides, the user's own columns and twins, in the app and on the offline page."""

import json

import pytest
from playwright.sync_api import expect

from reid.catalogue import boxes
from reid.web.offline import write_catalogue_page
from tests.web.hosting import app_of

MARKUP = "<img src=x> & <b>Ann</b>"


def describe(catalogue):
    """Individuals 0 and 2 show the left, and the others the right. Photos 0 and 1 are twins."""
    for photo in catalogue.photos():
        side = "left" if photo.id % 5 in (0, 2) else "right"
        details = {"sex": "male" if photo.id == 5 else "female", "observer": MARKUP, "age": ""}
        sql = "UPDATE photos SET side = ?, details_json = ? WHERE id = ?"
        catalogue.database.run(sql, side, json.dumps(details), photo.id)
    path = catalogue.photo(0).path
    for id in (0, 1):
        sql = "UPDATE photos SET path = ?, content = '' WHERE id = ?"
        catalogue.database.run(sql, f"{path}#xywh={24 * id},0,24,32", id)


@pytest.mark.parametrize("is_offline", [False, True])
def test_joining_two_sides(open_tab, server, host, tmp_path, is_offline):
    describe(host.catalogue)
    address = server.address("catalogue")
    if is_offline:
        write_catalogue_page(tmp_path, host.catalogue, {}, None)
        address = (tmp_path / "catalogue.html").as_uri()
    tab = open_tab(address)
    page = tab.page
    assert "5 groups (perhaps only 3 once their sides are joined)" in tab.text("#totals")
    assert len(tab.search("side right").groups()) == 3
    (found,) = tab.search("male").groups()
    assert [tile.photo for tile in found.tiles] == [5] and "side: left only" in found.tally
    assert tab.text(".tile .flank") == "left"

    page.get_by_text("Details and matches").click()
    expect(page.locator("#details td")).to_have_text(
        ["Its photos differ:female (4 photos)male (1 photo)", f"{MARKUP} (5 photos)"]
    )
    expect(page.locator(".duplicate h3")).to_have_text(["Group 2"])
    page.get_by_text("Join another side…").click()
    expect(page.locator(".choice strong")).to_have_text(["Group 1", "Group 3", "Group 4"])
    page.locator(".choice").first.click()
    expect(page.locator("#notice")).to_contain_text("merge Group 1 into Group 0")
    expect(page.locator("#notice")).to_contain_text("lie apart in one photo")
    if is_offline:
        page.get_by_text("Details and matches").click()
    else:
        assert boxes.caution_about(host.catalogue, host.catalogue.photos())
    expect(page.locator("p.caution")).to_contain_text("mirror")
    expect(page.locator(".lead").last).to_contain_text("sides: left, right")
    assert tab.fits()


def test_an_upload_is_compared_with_the_side_that_it_shows(host):
    describe(host.catalogue)
    client = app_of(host).test_client()
    assert client.get("/secret/api/who").json["sides"] == ["left", "right"]
    address = f"/secret/api/who/{client.post('/secret/api/who', data=b'photo').json['token']}"
    candidates = client.get(f"{address}?side=left").json["candidates"]
    assert [one["group"]["sides"] for one in candidates] == [["left"]] * 2
    edit = {"kind": "edit", "id": "a" * 20, "group": "b" * 20, "photos": []}
    assert client.post(f"{address}?side=up", json=edit).status_code == 400
    assert client.post(f"{address}?side=left", json=edit).status_code == 200
    assert host.catalogue.photo(25).side == "left"
    assert client.post(f"{address}/side?side=right").status_code == 200
    assert host.catalogue.photo(25).side == "right"

    client.post(f"{address}/side")
    again = edit | {"id": "c" * 20, "group": "d" * 20}
    assert client.post(f"{address}?side=left", json=again).status_code == 409
    assert host.catalogue.photo(25).side == ""
