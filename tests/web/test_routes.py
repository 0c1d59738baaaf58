"""The app's routes, without a browser."""

import numpy as np
import pytest

from reid.catalogue import enrolment, events, log
from reid.catalogue.opening import new_catalogue
from reid.data.records import Source
from reid.web.rendering import TITLES
from reid.web.replaced import contents_of
from tests.catalogue.making import edit, name, share_a_frame
from tests.web.hosting import app_of, propose, write_photo


@pytest.fixture
def client(host):
    return app_of(host).test_client()


def found(client, search):
    groups = client.get("/secret/api/groups", query_string={"search": search}).json["groups"]
    return {group["number"]: sorted(one["id"] for one in group["photos"]) for group in groups}


def test_a_search_finds_whole_groups_and_single_photos(client, host):
    name(host.catalogue, 2, "Zoë"), share_a_frame(host.catalogue, 1, 16)
    assert found(client, "ZOE") == found(client, "Group 2") == {2: [2, 7, 12, 17, 22]}
    assert found(client, "photo07, track 1") == {2: [7], 1: [1]}
    assert found(client, "%") == {}


@pytest.mark.parametrize("page", TITLES)
def test_no_page_allows_inline_scripts(client, page):
    response = client.get(f"/secret/{page}")
    assert "unsafe" not in response.headers["Content-Security-Policy"]
    assert response.text.count("<script") == response.text.count('<script type="module" src=') == 1


def test_a_replaced_photo_has_no_picture_until_it_is_back(client, host, tmp_path):
    first = client.get("/secret/pictures/3/small")
    assert first.mimetype == "image/jpeg"
    cached = {"If-None-Match": first.headers["ETag"]}
    assert client.get("/secret/pictures/3/small", headers=cached).status_code == 304
    write_photo(tmp_path, 99).replace(tmp_path / "photo03.png")
    assert client.get("/secret/pictures/3/small", headers=cached).status_code == 404
    assert host.catalogue.photo(3).missing
    write_photo(tmp_path, 3)
    assert client.get("/secret/pictures/3/small").data == first.data
    assert not host.catalogue.photo(3).missing
    assert client.get("/secret/pictures/99/large").status_code == 404


def test_a_box_that_its_path_rounds_is_not_taken_for_replaced(client, host, tmp_path):
    box = Source(str(tmp_path / "photo03.png"), (10.5000001, 0, 20.2, 20))
    (id,) = enrolment.add(host.catalogue, contents_of([box]))
    assert client.get(f"/secret/pictures/{id}/small").status_code == 200


@pytest.mark.parametrize(
    "address",
    ["groups?order=x", "groups?count=-1", "groups?unfolded=a", "check?at=x", "individual", "who/x"],
)
def test_a_bad_address_is_answered_in_words(client, address):
    response = client.get(f"/secret/api/{address}")
    assert response.status_code == 400 and response.json["error"]


def test_the_queue_has_the_waiting_photos_first(client, host):
    name(host.catalogue, 1, "Bo")
    order, place = [], {}
    while photo := client.get("/secret/api/check", query_string=place).json["photo"]:
        order.append(photo["id"])
        place = {"at": photo["id"], "skip": 1}
    assert order == [id for id in [*range(20, 25), *range(20)] if id % 5 != 1]


def test_an_upload_is_added_and_placed_by_one_request_or_not_at_all(client, host):
    catalogue = host.catalogue
    address = f"/secret/api/who/{client.post('/secret/api/who', data=b'photo').json['token']}"
    stale = events.to_plain(edit(catalogue, [0], beside=0))
    name(catalogue, 0, "Bella")
    assert client.post(address, json=stale).status_code == 409 and len(catalogue.photos()) == 25

    fresh = events.to_plain(edit(catalogue, [], beside=1))
    assert client.post(address, json=fresh).json == client.post(address, json=fresh).json
    assert catalogue.photo(25).seen() == events.SeenPhoto(25, fresh["group"], decided=True)
    assert len(log.entries(catalogue)) == 2
    other = events.to_plain(edit(catalogue, [], beside=2))
    assert "Somebody has placed" in client.post(address, json=other).json["error"]


def test_a_group_is_no_new_individual_once_somebody_has_confirmed_a_photo_in_it(client, host):
    group = host.catalogue.photo(0).group_id
    seen = {"groups": [{"group": group, "confirmed": 0}]}
    for photo, status in ((0, 200), (5, 409)):
        event = events.to_plain(edit(host.catalogue, [photo], beside=0)) | seen
        assert client.post("/secret/api/events", json=event).status_code == status


def test_an_edit_and_its_reads_cost_the_same_in_a_larger_catalogue(client, host):
    def instructions(size: int) -> int:
        host.catalogue = catalogue = new_catalogue()
        for part in (range(size // 2), range(size // 2, size)):
            enrolment.add(catalogue, [enrolment.Image(f"/{n}.jpg", "") for n in part])
        propose(catalogue, np.arange(size) % (size // 10))
        queries = [{"order": order} for order in ("number", "name", "size")]
        queries += [{"filter": "waiting"}, {"search": "Group 7"}, {"search": "107.jpg, Bo"}]
        client.get("/secret/api/groups?search=107.jpg")
        event, ticks = events.to_plain(edit(catalogue, [3], beside=4, name="Bo")), []
        catalogue.database._connection.set_progress_handler(lambda: ticks.append(0), 20)
        assert client.post("/secret/api/events", json=event).status_code == 200
        assert client.get("/secret/api/state").json["waiting"] == size // 2
        for query in queries:
            assert client.get("/secret/api/groups", query_string=query).json["groups"]
        return len(ticks)

    assert instructions(6000) < 1.2 * instructions(300)
