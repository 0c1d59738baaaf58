"""A catalogue.sqlite of version 2, which knew a track only by its key and its title."""

import ast

from reid.catalogue.database import TRACKS_TABLE, Database, readable, storable


def migrate(database: Database) -> None:
    """Tracks keep their ids and keys. The rest of each is filled in when its clip is read again."""
    database.require_tables(["tracks"])
    if "name" in database.column("SELECT name FROM pragma_table_info('tracks')"):
        return  # The migration from version 1 makes today's tables at once.
    old = database.run("SELECT id, key, title FROM tracks")
    in_clips = set(database.column("SELECT track FROM photos WHERE first_frame IS NOT NULL"))
    database.run("DROP TABLE tracks")
    database.run(TRACKS_TABLE)
    for id, key, title in old:
        try:
            _batch, _origin, name = ast.literal_eval(key)
        except (SyntaxError, TypeError, ValueError) as error:
            raise database.damage("its tracks are not as version 2 wrote them") from error
        seen_in = readable(title).removesuffix(f"track {name}").strip()
        clip, camera = (seen_in, "") if id in in_clips else ("", seen_in)
        database.run(
            "INSERT INTO tracks (id, key, name, clip, camera) VALUES (?, ?, ?, ?, ?)",
            *(id, key, storable(name), storable(clip), storable(camera)),
        )
