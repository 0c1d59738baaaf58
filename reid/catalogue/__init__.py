"""The catalogue: a log of what people did, the state that follows from it, and a model's proposals.

Read `events.py` first, then `fold.py`, which turns events into decisions. `log.py` keeps that up
to date in SQLite, and `record.py` is how everything else reads the result.
"""
