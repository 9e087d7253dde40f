import base64
import time
from datetime import UTC, datetime, timedelta
from html.parser import HTMLParser

import pytest
from msgspec.structs import replace

from ingest_core import BatchProgress, ConfigError, FilesSetAsideError, Rates
from ingest_core.engine import history
from tests.support.clock import later
from tests.support.feeds import SqsFeed
from tests.support.proxy import proxy
from tests.support.zones import ids


def findings(stream):
    return {finding.name: finding for finding in stream.doctor().findings}


def test_healthy_stream_has_no_finding(zone):
    assert zone.stream().doctor().estimate is None
    zone.land("a.json", [{"id": 1, "zip": "01234"}])
    zone.run(infer_column_types=True)

    diagnosis = zone.stream().doctor()

    assert (diagnosis.findings, diagnosis.not_checked) == ([], [])
    assert sum(diagnosis.shares.values()) == pytest.approx(1, abs=0.01)


@pytest.mark.slow
def test_listing_that_dominates_and_grows_over_dated_names(local):
    def land(first, last):
        for number in range(first, last):
            hour = datetime(2020, 1, 1) + timedelta(hours=number)
            local.land(f"{hour:%Y-%m-%dT%H}.json", ids(f"x{number}"))

    for bounds in ((0, 1_000), (1_000, 6_000), *[(0, 0)] * 4):
        land(*bounds)
        local.run()

    found = findings(local.stream())

    assert found.keys() == {"listing_dominates", "listing_grows", "fit_for_incremental_listing"}
    assert "1,000 files to 6,000" in found["listing_grows"].what
    assert findings(local.stream(use_incremental_listing=True)) == {}


def test_slow_transform_is_the_bottleneck(local):
    local.land("a.json", ids(1))
    local.run(transform=lambda rows: time.sleep(1.5) or rows)

    assert local.stream().doctor().bottleneck.name == "transforming"


def test_numbers_kept_as_strings_and_their_remedy(local):
    local.land("a.json", [{"id": 1, "price": 1.5, "zip": "007", "name": "x"}])
    local.run()

    hints = (
        findings(local.stream())["numbers_as_strings"].remedy.partition(": ")[2].partition(".")[0]
    )
    local.stream(schema_hints=hints).replay(glob="*", retype=True)

    assert local.rows() == [{"id": 1, "price": 1.5, "zip": "007", "name": "x"}]
    assert findings(local.stream()) == {}


def test_column_that_keeps_being_rescued(local):
    for number in range(3):
        local.land(f"{number}.json", [{"id": "x", "once": number} if number else {"id": "x"}])
    local.run(schema="id INT", max_files_per_trigger=1)

    [finding] = local.stream(schema="id INT").doctor().findings

    assert finding.what.startswith("id was rescued in 3 of the last 3")


def test_lifecycle_rule_over_the_checkpoint(s3):
    expire = {"Status": "Enabled", "Expiration": {"Days": 30}}
    freeze = {"Status": "Enabled", "Transitions": [{"Days": 30, "StorageClass": "GLACIER"}]}
    rules = {
        "all": expire | {"Filter": {}},
        "cold": freeze | {"Filter": {"Prefix": "table/_checkpoints/default/rec"}},
        "landing": expire | {"Filter": {"Prefix": "in/"}},
        "off": expire | {"Filter": {}, "Status": "Disabled"},
        "tagged": expire | {"Filter": {"Tag": {"Key": "a", "Value": "b"}}},
    }
    s3.client.put_bucket_lifecycle_configuration(
        Bucket=s3.bucket,
        LifecycleConfiguration={"Rules": [r | {"ID": n} for n, r in rules.items()]},
    )

    assert [finding.what.split()[4] for finding in s3.stream().doctor().findings] == ["all", "cold"]


@pytest.mark.slow
def test_schedule_near_the_queues_retention(s3, monkeypatch):
    feed = SqsFeed(s3)
    stream = feed.started()
    feed.land("a.json", ids("x"))
    stream.run()
    assert (findings(stream), stream.history()[-1].approximate_queue_size) == ({}, 1)

    later(monkeypatch, days=10)

    assert findings(stream).keys() == {"schedule_near_retention"}


def test_wait_for_an_empty_queue_is_no_reason_for_more_threads(s3):
    stream = s3.stream(use_notifications=True)
    entry = BatchProgress(
        timestamp="2027-01-01T00:00:00+00:00", run_id="a", discovery="notifications"
    )

    for discovery, remedy in ((1_200, "no mending"), (60_000, "fetch_parallelism")):
        measured = replace(entry, duration_ms={"opening": 10, "discovery": discovery})
        history.add(stream.open_state(stream.checkpoint_location), [measured])
        assert remedy in stream.doctor().bottleneck.remedy


def test_lifecycle_rules_of_gcs(gcs):
    """The emulator keeps no rules, so the bucket's answer is made up."""
    conditions = [
        {},
        {"matchesPrefix": ["z/"]},
        {"numNewerVersions": 2},
        {"matchesSuffix": [".csv"]},
    ]
    conditions.append({"matchesPrefix": ["in/"], "matchesSuffix": [".json"]})
    rules = [{"action": {"type": "Delete"}, "condition": {"age": 1} | c} for c in conditions]
    answer = "answer", lambda body: {"lifecycle": {"rule": rules}}

    with proxy(gcs.stream().source_storage_options["endpoint"], lambda *_: answer) as options:
        stream = gcs.stream(source_storage_options=options)
        assert stream.open_source(gcs.source).expiry_rules() == ["number 1", "number 5"]


def test_cost_follows_the_formula(s3):
    stream = s3.stream()
    for hour in range(5):
        entry = BatchProgress(
            timestamp=datetime(2027, 1, 1, hour, tzinfo=UTC).isoformat(),
            run_id=str(hour),
            batch_id=hour + 1,
            num_input_files=100,
            num_list_requests=1_000,
            num_get_requests=100,
            duration_ms={"opening": 1_000, "discovery": 59_000, "reading": 10_000},
        )
        history.add(stream.open_state(stream.checkpoint_location), [entry])

    estimate = stream.doctor(Rates(compute_per_hour=3.6)).estimate

    listing, queue = estimate.costs
    assert (estimate.batches_per_day, estimate.files_per_batch) == pytest.approx((24, 100))
    assert listing.compute == pytest.approx((60 + 0.1 * 100) * 24 * 0.001)
    assert listing.requests == pytest.approx(24 * 0.005 + 2.4 * 0.0004)
    assert (queue.discovery, queue.is_measured) == ("notifications", False)
    assert queue.compute == pytest.approx((23 * 2 + 60 + 240) * 0.001)
    with pytest.raises(ConfigError):
        Rates(compute_per_hour=-1)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_report_stands_alone_and_names_stay_text(local):
    name = "<script>alert(1)<script>{{7*7}}$x$"
    assert "No batch has been measured" in local.stream().report()
    local.land("a.json", [{"id": 1, name: 1}])
    local.run(infer_column_types=True)
    local.land("b.json", [{"id": 2, name: "x"}])
    local.land(f"{name}.json.gz", b"\x1f\x8b")
    with pytest.raises(FilesSetAsideError):
        local.run()

    page = Page(local.stream().report())

    assert ("script" in page.tags, page.text.count(name)) == (False, 3)
    assert [b"<svg" in base64.b64decode(link.partition("base64,")[2]) for link in page.links] == [
        True
    ] * 4
