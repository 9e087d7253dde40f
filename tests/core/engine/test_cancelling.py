"""Both orchestrators cancel by raising from a signal handler, wherever the run then is."""

import random
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from tests.support.feeds import SqsFeed
from tests.support.zones import ids


class Cancelled(BaseException):
    pass


@pytest.fixture
def cancel_after(caplog):
    # An exception that lands in `logging` can leave a handler locked for later tests' threads.
    caplog.set_level("CRITICAL", "ingest_core")

    def cancel(*_):
        raise Cancelled

    before = signal.signal(signal.SIGALRM, cancel)
    yield lambda seconds: signal.setitimer(signal.ITIMER_REAL, seconds)
    signal.signal(signal.SIGALRM, before)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_runs_cancelled_at_any_moment_lose_and_double_nothing(local, cancel_after):
    stream, chance = local.stream(max_files_per_trigger=2), random.Random(4)
    local.land("first.json", ids(0))
    stream.run()

    for number in range(1, 151):
        local.land(f"{number:03}.json", [{"id": number, f"column_{number // 30}": 1}])
        with suppress(Cancelled):
            try:
                cancel_after(chance.uniform(0.001, 0.06))
                stream.run()
            finally:
                cancel_after(0)

    stream.run()
    assert local.ids() == list(range(151))


@pytest.mark.slow
def test_cancelled_run_gives_its_messages_back_at_once(s3):
    feed = SqsFeed(s3)
    feed.sqs.set_queue_attributes(QueueUrl=feed.url, Attributes={"VisibilityTimeout": "600"})
    stream = feed.started(max_files_per_trigger=1)
    for number in range(3):
        feed.land(f"{number}.json", ids(number))

    def cancel(event):
        if hasattr(event, "rows"):
            raise Cancelled

    with pytest.raises(Cancelled):
        stream.run(on_event=cancel)

    assert (stream.run().files, s3.ids(), feed.depth()) == (2, [0, 1, 2], 0)


def test_twenty_streams_run_side_by_side_in_one_process(local):
    zones = [local.fresh() for _ in range(20)]
    for number, zone in enumerate(zones):
        for part in range(3):
            zone.land(f"{part}.json", ids(3 * number + part))

    with ThreadPoolExecutor(20) as threads:
        list(threads.map(lambda zone: zone.run(max_files_per_trigger=1), zones))

    assert [id for zone in zones for id in zone.ids()] == list(range(60))
