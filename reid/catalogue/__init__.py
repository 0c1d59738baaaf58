"""The catalogue: a log of what people did, the state that follows from it, and a model's proposals.

Read `events.py` first, then `fold.py`, which turns events into decisions. `log.py` keeps that up
to date in SQLite, and `record.py` is how everything else reads the result.

Events come in from pages through `admission.py`, from files of answers through `answers.py`, from
clusters.csv through `sheet.py`, and from other copies through `merging.py`. Two words recur: a
photo is *decided* once a person has placed it, and a group's *survivor* is the group that it is
part of after all merges.
"""
