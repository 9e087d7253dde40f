"""What a run promises of any queue."""

import itertools
import json
import threading
import time

import pytest

from ingest_core import BatchCommitted, FilesSetAsideError, StorageError
from ingest_core.discovery.queues import inbox
from tests.support import runner
from tests.support.clock import later
from tests.support.feeds import LEASE
from tests.support.proxy import listings, proxy
from tests.support.zones import encode, ids


@pytest.mark.parametrize("feed", ["sqs_feed", "azure_feed", "gcs_feed"], indirect=True)
def test_first_run_lists_and_later_runs_read_the_queue(feed):
    feed.zone.land("old.json", ids(0))
    assert feed.stream().backlog().listing_due
    stream = feed.started()
    for n in (1, 2):
        feed.land(f"{n}.json", ids(n))
    feed.zone.land("unannounced.json", ids(3))

    result = stream.run()

    assert (result.discovery, result.messages, result.events) == ("notifications", 2, {"file": 2})
    assert (feed.zone.ids(), feed.depth(), stream.backlog().listing_due) == ([0, 1, 2], 0, False)


def test_encoded_key_that_a_listing_finds_too_is_loaded_once(feed):
    stream = feed.started()
    url = feed.land("day=07/q3 a+b.json", ids(1))

    assert [stream.run().files, feed.stream(list_on_start=True).run().files] == [1, 0]
    assert feed.zone.column("_source_file") == [url]


def test_time_of_an_event_does_not_make_a_new_version(feed):
    feed.land("a.json", ids(1))
    stream = feed.stream(allow_overwrites=True)
    stream.run()
    feed.announce("in/a.json")

    assert (stream.run().batches, feed.zone.ids(), feed.depth()) == (0, [1], 0)


def test_event_for_a_deleted_file_sets_it_aside(feed):
    stream = feed.started()
    feed.announce("in/gone.json")
    feed.land("a.json", ids(1))

    with pytest.raises(FilesSetAsideError, match=r"gone\.json"):
        stream.run()

    assert [file.code for file in stream.file_states("set_aside")] == ["CF_FILE_MISSING"]
    assert (feed.zone.ids(), feed.depth()) == ([1], 0)
    feed.land("gone.json", ids(2))
    assert stream.run().files == 1


def test_other_messages_are_counted_and_block_nothing(feed):
    stream = feed.started()
    feed.zone.write("inbox/a.json", encode(ids(9)))
    feed.land("a.json", ids(1))
    feed.land("a.json.tmp", ids(8))
    feed.announce("in/a.json")
    feed.announce("in/a.json", deleted=True)
    feed.announce("inbox/a.json")
    feed.announce("in/a.json", bucket="another")
    for body in ["hello", "[]", '{"Records": 5}', "[" * 5_000]:
        feed.send(body)

    result = stream.run()

    counts = {"file": 1, "duplicate": 1, "deleted": 1, "outside": 2, "filtered": 1, "unreadable": 4}
    assert (result.messages, result.events) == (10, counts)
    assert (feed.zone.ids(), feed.depth()) == ([1], 0)


def test_globs_and_filters_apply_to_events(feed):
    stream = feed.started(source=f"{feed.zone.source}/a*/", path_glob_filter="*.json")
    for n, name in enumerate(["a1/x.json", "a1/x.txt", "b/x.json"]):
        feed.land(name, ids(n))

    assert stream.run().events == {"file": 1, "filtered": 2}
    assert feed.zone.ids() == [0]


def test_stream_idle_for_longer_than_the_queue_remembers_lists_in_full(feed, monkeypatch):
    stream = feed.started(backfill_interval="1 year")
    feed.zone.land("its-message-expired.json", ids(1))
    later(monkeypatch, days=8)

    assert stream.backlog().listing_due
    result = stream.run()

    assert (result.files, result.discovery) == (1, "listing")
    assert "idle" in result.discovery_reason
    assert stream.run().discovery == "notifications"


def test_backfill_finds_a_file_whose_event_was_lost(sqs_feed, monkeypatch):
    stream = sqs_feed.started()
    sqs_feed.zone.land("a.json", ids(1))
    assert stream.run().files == 0
    later(monkeypatch, hours=25)

    assert "Listed in full, because a backfill is due" in str(stream.run())
    assert sqs_feed.zone.ids() == [1]


def test_run_ends_though_producers_never_pause(feed):
    stream, stop = feed.started(), threading.Event()
    for n in range(3):
        feed.land(f"{n}.json", ids(n))

    def produce():
        for n in itertools.takewhile(lambda _: not stop.is_set(), itertools.count(3)):
            feed.land(f"{n}.json", ids(n))

    producer = threading.Thread(target=produce)
    producer.start()
    try:
        assert stream.run().files >= 3
    finally:
        stop.set()
        producer.join()
    stream.run()
    assert feed.zone.ids() == list(range(len(feed.zone.keys("in/"))))


@pytest.mark.slow
def test_backlog_is_taken_in_rounds(feed, monkeypatch):
    monkeypatch.setattr(inbox, "ROUND", 5)
    stream = feed.started(fetch_parallelism=2)
    for n in range(45):
        feed.land(f"{n}.json", ids(n))

    assert stream.run().messages == 45
    assert (feed.zone.ids(), feed.depth()) == (list(range(45)), 0)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["sqs_feed", "azure_feed"])
def test_messages_stay_hidden_and_counted_until_their_commit(request, kind):
    feed = request.getfixturevalue(kind)
    stream, seen = feed.started(), []
    feed.land("a.json", ids(1))

    def dawdle(event):
        if not isinstance(event, BatchCommitted):
            time.sleep(2 * LEASE)
            seen.extend([feed.visible(), stream.backlog().files])

    assert stream.run(on_event=dawdle).messages_not_deleted == 0
    assert (seen, feed.depth()) == ([False, 1], 0)


def test_failed_run_gives_back_only_what_it_did_not_commit(feed):
    stream = feed.started(max_files_per_trigger=1)
    for n in range(3):
        feed.land(f"{n}.json", ids(n))

    def fail(event):
        if isinstance(event, BatchCommitted):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        stream.run(on_event=fail)

    assert (stream.run().messages, feed.zone.ids()) == (2, [0, 1, 2])


@pytest.mark.slow
@pytest.mark.parametrize("step", [0, 3, 5])
def test_run_killed_after_receiving_loses_nothing(sqs_feed, step):
    sqs_feed.zone.land("0.json", ids(0))
    stream = sqs_feed.started()
    sqs_feed.land("1.json", ids(1))

    assert runner.finish(runner.release(runner.start(stream, die_at=step))) is None
    assert sqs_feed.depth() == 1
    time.sleep(LEASE)
    stream.run()

    assert (sqs_feed.zone.ids(), sqs_feed.depth()) == ([0, 1], 0)


@pytest.mark.slow
def test_racing_runs_share_a_queue(sqs_feed):
    stream = sqs_feed.started(max_files_per_trigger=4, fetch_parallelism=1)
    for n in range(30):
        sqs_feed.land(f"{n}.json", ids(n))
        sqs_feed.announce(f"in/{n}.json")

    racers = [runner.start(stream) for _ in range(2)]
    results = list(map(runner.finish, list(map(runner.release, racers))))

    assert sum(result["files"] for result in results) == 30
    assert sqs_feed.zone.ids() == list(range(30))


@pytest.mark.slow
def test_message_of_a_file_that_cannot_be_opened_stays(sqs_feed):
    stream = sqs_feed.started()
    for n in (1, 2):
        sqs_feed.land(f"{n}.json", ids(n))

    def rule(method, path):
        return ("refuse", 403) if path.endswith("in/1.json") else None

    with (
        proxy(sqs_feed.zone.endpoint, rule) as options,
        pytest.raises(StorageError, match="DENIED"),
    ):
        sqs_feed.stream(storage_options=options).run()

    assert sqs_feed.depth() == 1
    assert (stream.run().files, sqs_feed.zone.ids(), sqs_feed.depth()) == (1, [1, 2], 0)


@pytest.mark.slow
def test_partly_failed_delete_is_tried_again_and_counted(sqs_feed):
    stream = sqs_feed.started(fetch_parallelism=1)
    for n in (1, 2):
        sqs_feed.land(f"{n}.json", ids(n))

    def spoil(event):
        if isinstance(event, BatchCommitted):
            for message in list(held[0]._held.values())[:1]:
                message.receipt = "stale"

    held, hold = [], inbox.Inbox._hold
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            inbox.Inbox, "_hold", lambda self, some: held.append(self) or hold(self, some)
        )
        assert stream.run(on_event=spoil).messages_not_deleted == 1
    time.sleep(LEASE + 1)

    assert (stream.run().files, sqs_feed.zone.ids(), sqs_feed.depth()) == (0, [1, 2], 0)


@pytest.mark.slow
def test_neither_a_normal_run_nor_a_probe_lists_the_source(sqs_feed, cache):
    sqs_feed.started()
    sqs_feed.land("a.json", ids(1))

    with listings(sqs_feed.zone) as (options, queries):
        stream = sqs_feed.stream(storage_options=options)
        backlog = stream.backlog()
        assert stream.run().files == 1

    assert (backlog.files, backlog.bytes, backlog.discovery, queries) == (
        1,
        None,
        "notifications",
        [],
    )


@pytest.mark.slow
def test_stream_switches_modes_on_one_checkpoint(sqs_feed):
    modes = [{}, sqs_feed.options, {"use_incremental_listing": True}, sqs_feed.options, {}]
    for n, mode in enumerate(modes):
        land = sqs_feed.land if n % 3 == 0 else sqs_feed.zone.land
        land(f"{n}.json", ids(n))
        sqs_feed.zone.run(**mode, list_on_start=n == 3)

    assert sqs_feed.zone.ids() == list(range(len(modes)))


@pytest.mark.slow
def test_existing_files_can_be_left_out(sqs_feed):
    sqs_feed.land("old.json", ids(0))
    stream = sqs_feed.started(include_existing_files=False)
    sqs_feed.land("new.json", ids(1))

    stream.run()

    assert sqs_feed.zone.ids() == [1]


def test_missing_queue_is_an_error(feed):
    name, queue = next(iter(feed.options.items()))

    with pytest.raises(StorageError, match="CF_QUEUE_ERROR"):
        feed.stream(**{name: queue + "x"}).run()


def test_azure_events_of_hierarchical_accounts(azure_feed):
    stream = azure_feed.started()
    for n, name in enumerate(
        ["opened.json", "renamed.json", "job/1.json", "job/d/2.json", "cloud.json"]
    ):
        azure_feed.zone.land(name, ids(n))
    cloud = azure_feed.event("in/cloud.json", api="FlushWithClose")
    cloud |= {"type": cloud.pop("eventType"), "source": cloud.pop("topic")}
    events = [
        azure_feed.event("in/opened.json", api="CreateFile"),
        azure_feed.event("in/renamed.json", "BlobRenamed", "RenameFile"),
        azure_feed.event("in/job", "DirectoryRenamed", "RenameDirectory"),
    ]
    for body in (events, cloud):
        azure_feed.send(json.dumps(body))

    assert stream.run().events == {"other": 1, "file": 2, "folder": 1}
    assert azure_feed.zone.ids() == [1, 2, 3, 4]


def test_pubsub_depth_is_that_of_cloud_monitoring_or_else_a_count(gcs_feed):
    gcs_feed.started()
    gcs_feed.land("a.json", ids(1))
    series = {"timeSeries": [{"points": [{"value": {"int64Value": "7"}}]}]}

    with proxy("", lambda *_: ("answer", lambda _: series)) as mock:
        access = {"monitoring_endpoint": mock["endpoint"]}
        assert gcs_feed.stream(notification_options=access).backlog().files == 7
    assert gcs_feed.stream().backlog().files == 1
