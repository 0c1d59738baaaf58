import threading
import traceback

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reid import Refresher, Schedule, UserError


def workers():
    return [thread for thread in threading.enumerate() if thread.name.startswith("reid-")]


@given(
    data=st.data(),
    steps=st.integers(0, 30),
    every=st.integers(1, 8),
    warmup=st.integers(0, 2),
    mode=st.sampled_from(["async", "blocking"]),
)
def test_requests_and_installs_fall_on_their_steps(data, steps, every, warmup, mode):
    lag, events = data.draw(st.integers(0, every)), []

    def snapshot(generation):
        events.append(("request", generation, step))
        return generation

    schedule = Schedule(steps, every, lag, mode, warmup)
    with Refresher(
        schedule, snapshot, lambda n, check: n, lambda n: events.append(("install", n, step))
    ) as refresher:
        for step in range(steps):
            refresher.advance(step)
    expected = []
    for n, due in enumerate(range(0, steps, every)):
        expected += [("request", n, due - lag * (n > warmup)), ("install", n, due)]
    assert events == expected
    assert not workers()


@pytest.mark.parametrize("lag", [-1, 5])
def test_an_impossible_lag_is_refused(lag):
    with pytest.raises(UserError, match="from 0 to 4"):
        Schedule(8, 4, lag)


def test_blocking_waits_at_the_request():
    built = []
    with Refresher(
        Schedule(8, 4, 2, "blocking"), int, lambda n, check: built.append(n), id
    ) as refresher:
        for step in range(3):
            refresher.advance(step)
        assert built == [0, 1] and refresher.installed == 1


def test_a_workers_error_arrives_with_its_traceback():
    def doomed(request, check):
        raise ZeroDivisionError("from the worker")

    with (
        pytest.raises(ZeroDivisionError, match="from the worker") as caught,
        Refresher(Schedule(4, 4, 0), int, doomed, id) as refresher,
    ):
        refresher.advance(0)
    assert "in doomed" in "".join(traceback.format_exception(caught.value))
    assert not workers()


def test_leaving_cancels_a_build_and_ends_the_thread():
    started = threading.Event()

    def endless(generation, check):
        while generation:
            started.set()
            check()

    with Refresher(Schedule(8, 4, 4), int, endless, id) as refresher:
        refresher.advance(0)
        assert started.wait(60) and workers()
    assert not workers()
