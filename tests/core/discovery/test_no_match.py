"""A glob or filter that matches nothing is reported. An idle or cleaned stream is not."""

import logging
import threading

import pytest

from ingest_core import FiringRule
from tests.support.clock import later
from tests.support.feeds import SqsFeed
from tests.support.zones import ids

CLEANING = {"clean_source": "DELETE", "retention_duration": "0"}


@pytest.mark.parametrize("glob", ["ordrs*/", "ord*/*.csv", "{a,b}/**", "**/x*.json"])
def test_glob_without_matches_is_reported_by_run_dry_run_and_probe(local, glob):
    local.land("orders/a.json", ids(1))
    stream = local.stream(source=f"{local.source}/{glob}")
    expected = f'The glob "{glob.rstrip("/")}" matched no files in {local.source}.'

    result = stream.run()

    assert str(result).startswith(expected)
    assert result.to_dict()["no_match_reason"].startswith(expected)
    assert expected in str(stream.dry_run())
    assert expected in FiringRule().check(stream).reason


@pytest.mark.parametrize(
    "options",
    [
        {"path_glob_filter": "*.jsn"},
        {"modified_after": "2999-01-01"},
        {"modified_before": "2001-01-01"},
        {"recursive_file_lookup": False},
    ],
    ids=lambda options: next(iter(options)),
)
def test_filter_that_excludes_every_file_is_named(local, options):
    assert local.run(**options).no_match_reason is None
    local.land("orders/a.json", ids(1))

    assert next(iter(options)) in local.run(**options).no_match_reason


def test_glob_that_is_changed_to_a_typo_is_reported_on_every_run(local):
    local.land("orders/a.json", ids(1))
    local.run(source=f"{local.source}/orders*")

    results = [local.run(source=f"{local.source}/ordrs*") for _ in range(2)]

    assert all("ordrs*" in result.no_match_reason for result in results)


@pytest.mark.parametrize("options", [{}, CLEANING, {"use_incremental_listing": True}])
def test_stream_whose_files_are_loaded_or_cleaned_reports_nothing(local, options):
    local.land("orders/a.json", ids(1))
    local.land("orders/notes.txt", "text")
    stream = local.stream(source=f"{local.source}/ord*", path_glob_filter="*.json", **options)

    assert [stream.run().no_match_reason for _ in range(3)] == [None] * 3
    assert FiringRule().check(stream).reason == "No files are waiting."


def test_cleaned_stream_whose_records_have_expired_reports_nothing(local, monkeypatch):
    local.land("orders/a.json", ids(1))
    stream = local.stream(source=f"{local.source}/ord*", max_file_age="30 days", **CLEANING)
    stream.run()
    later(monkeypatch, days=40)

    assert stream.run().forgotten == 1
    assert stream.run().no_match_reason is None


def test_empty_file_counts_as_a_match(local):
    local.land("orders/a.json", "")

    assert local.run(source=f"{local.source}/ord*").no_match_reason is None


def test_given_list_is_reported_only_if_it_has_names(local):
    local.land("orders/a.json", ids(1))
    stream = local.stream(source=f"{local.source}/ordrs*")

    assert stream.run(files=[]).no_match_reason is None
    assert "ordrs*" in stream.run(files=["orders/a.json"]).no_match_reason


def test_stream_with_a_queue_reports_the_glob_after_its_first_listing(s3):
    feed = SqsFeed(s3)
    stream = feed.started(source=f"{s3.source}/ordrs*")
    feed.land("orders/a.json", ids(1))

    result = stream.run()

    assert (result.discovery, "ordrs*" in result.no_match_reason) == ("notifications", True)


def test_continuous_run_logs_one_warning(local, caplog):
    stop = threading.Event()
    threading.Timer(0.5, stop.set).start()

    with caplog.at_level(logging.WARNING, "ingest_core"):
        local.stream(source=f"{local.source}/ordrs*").run(processing_time=0.01, stop=stop)

    assert caplog.text.count("matched no files") == 1
