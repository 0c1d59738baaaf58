"""The offline page's fold, refusals, words and search, held to Python's on the same cases."""

import json
import random

from reid.catalogue import admission, events, log
from reid.catalogue.database import Database
from reid.catalogue.events import Edit, Refused, Undo, new_id
from reid.catalogue.names import fault_of_name
from reid.catalogue.record import Catalogue
from reid.web.listing import Lister, Query
from reid.web.name_rule import name_rule
from reid.web.offline import catalogue_data
from tests.catalogue.making import answer, name, put, share_a_frame

NAMES = [None, None, None, "", "Bo", "bo", "Straße", "STRASSE", "NA", "a\tb", "x" * 201]
_REPLAY = """async (text) => {
    const [data, cases, queries] = JSON.parse(text);
    const { LocalCatalogue } = await import("./static/local_catalogue.js");
    const catalogue = new LocalCatalogue(data);
    const results = [];
    for (const event of cases) {
        const words = await catalogue.submit(event).catch((error) => `Refused: ${error.message}`);
        const { photos, groups, numbers } = catalogue.now;
        const decided = [...photos.values()].filter((photo) => photo.decided);
        const named = [...groups.values()].filter((group) => group.name);
        results.push({
            words,
            places: decided.map((photo) => [photo.id, numbers.get(photo.group) ?? -1]),
            names: named.map((group) => [group.number, group.name]),
        });
    }
    const lists = queries.map((query) => catalogue.groups({ ...query, unfolded: new Map() }));
    return JSON.stringify([results, await Promise.all(lists)]);
}"""


def replayed(tab, data, cases, queries):
    """As JSON text, since Playwright is slow to pass a large structure."""
    return json.loads(tab.page.evaluate(_REPLAY, json.dumps([data, cases, queries])))


def random_event(catalogue, rng):
    offered = log.to_redo(catalogue) or log.to_undo(catalogue)
    if offered and offered.event.id.startswith("page") and rng.random() < 0.25:
        return Undo(id=new_id(), event=offered.event.id, redo=bool(offered.lapsed))
    groups = rng.sample(catalogue.groups(), rng.choice([0, 0, 1, 1, 1, 2]))
    photos = rng.sample(catalogue.photos(), rng.randint(1, 3))
    target = groups[0].id if groups else rng.choice([None, new_id(), new_id()])
    return Edit(
        id=f"page{new_id()}",
        group=target,
        photos=[photo.seen() for photo in photos],
        absorbs=[group.id for group in groups[1:]],
        name=rng.choice(NAMES) if target else None,
        apart=[[photos[0].id, (photos[0].id + 1) % 25]] if rng.random() < 0.3 else [],
        groups=[group.seen() for group in groups],
    )


def recorded(catalogue, event):
    try:
        words = admission.submit(catalogue, event)
    except Refused as refusal:
        words = f"Refused: {refusal}"
    numbers = catalogue.numbers()
    return {
        "words": words,
        "places": {p.id: numbers[p.group_id] for p in catalogue.photos() if p.decided},
        "names": {group.number: group.name for group in catalogue.groups() if group.name},
    }


def test_both_folds_give_the_same(open_tab, server, host, tmp_path):
    """From a catalogue with chains of "same", a name, and two tracks that share a frame.

    Python also moves proposals to obey edits, which the page leaves to it. A case ends there.
    """
    tab, said = open_tab(server.address("conflicts")), []
    for a, b in [(0, 5), (5, 10), (1, 6), (2, 7), (7, 22), (3, 8)]:
        answer(host.catalogue, a, b, "same")
    name(host.catalogue, 1, "Bo")
    share_a_frame(host.catalogue, 14, 13)
    host.catalogue.database.save_as(start := tmp_path / "start.sqlite")
    for seed in range(16):
        rng, catalogue = random.Random(seed), Catalogue(Database.copy_of(start))
        data, cases, expected = catalogue_data(catalogue), [], []
        proposed = [photo.proposed for photo in catalogue.photos()]
        for _ in range(14):
            event = random_event(catalogue, rng)
            result = recorded(catalogue, event)
            if [photo.proposed for photo in catalogue.photos()] != proposed:
                break
            cases.append(events.to_plain(event)), expected.append(result)

        results, _ = replayed(tab, data | {"key": seed}, cases, [])
        for result, wanted in zip(results, expected, strict=True):
            assert result | {key: dict(result[key]) for key in ("places", "names")} == wanted
        said += [result["words"] for result in results]
    for words in ("merge", "undo:", "redo:", "share a frame", "already", "one line", "not known"):
        assert any(words in one for one in said), words


def test_both_refuse_the_same_names(open_tab, server):
    names = ["Bo", "Nan", "NaN", "N/A", "--", "don't know", "Not_sure yet", "unknown cow", "#12"]
    names += ["Unknown_017", "Unknown ٣", "unknownä", "no idé", "Неизвестно", "不明", "ＮＡ", "#Bo"]
    names += ["#Н/Д", "#DIV/0!", "Err:502", "###", "9.85112E+14", "1e+05", "1.25E+2", "indét"]
    check = """async ([names, rule]) => {
        const { faultOfName } = await import("./static/local_names.js");
        return names.map((name) => faultOfName(name, rule));
    }"""
    faults = open_tab(server.address("conflicts")).page.evaluate(check, [names, name_rule()])
    for one, fault in zip(names, faults, strict=True):
        assert fault.replace("'", '"') == fault_of_name(one).replace("'", '"'), one


def test_both_lists_give_the_same(open_tab, server, host):
    catalogue = host.catalogue
    name(catalogue, 3, "Zoë 1"), share_a_frame(catalogue, 1, 12)
    admission.submit(catalogue, Edit(id="out", group=None, photos=[catalogue.photo(9).seen()]))
    answer(catalogue, 3, 4, "different"), put(catalogue, [6], None, apart=[[6, 1]])
    searches = ["", "zoe", "1", "Group 1", "PHOTO2", "track 1", "group 4, photo09", "nobody"]
    queries = [
        {"search": search, "order": order, "filter": shown, "count": count}
        for search in searches
        for count in (20, 2)
        for order in ("number", "name", "size")
        for shown in ("all", "waiting", "proposed", "named", "unnamed", "ungrouped")
    ]
    tab = open_tab(server.address("conflicts"))
    _, lists = replayed(tab, catalogue_data(catalogue), [], queries)

    def essence(listing):
        groups = [
            {
                "id": group["id"],
                "photos": [photo["id"] for photo in group["photos"]],
                "members": {photo["id"] for photo in group.get("members", [])},
                "found": set(group.get("found", [])),
                "toldApart": {
                    (pair["photo"]["id"], pair["other"]["id"], pair["isAnswer"])
                    for pair in group["toldApart"]
                },
            }
            for group in listing["groups"]
        ]
        return groups, listing["more"], listing["tracking"]["pieces"]

    for query, listing in zip(queries, lists, strict=True):
        assert essence(listing) == essence(Lister().listing(catalogue, Query(**query))), query
