import fsspec
import pytest

from ingest_core import ConfigError, Stream


def test_round_trip_keeps_options_and_drops_secrets():
    options = {"partition_by": ["id"], "transform": "SELECT * FROM rows WHERE id < 3"}
    access = {"region": "eu-west-1"}
    secret = {"secret_access_key": "hunter2"}
    stream = Stream("s3://in/a", "s3://lake/a", storage_options=access | secret, **options)

    restored = Stream.deserialize(stream.serialize(), 0)

    assert (restored.to_dict(), restored.has_secrets) == (stream.to_dict(), False)


@pytest.mark.parametrize(
    "options", [{"transform": lambda rows: rows}, {"filesystem": fsspec.filesystem("memory")}]
)
def test_option_that_cannot_be_rebuilt_is_refused_by_name(options):
    data = Stream("in", "table", **options).serialize()

    with pytest.raises(ConfigError, match=next(iter(options))):
        Stream.deserialize(data, 0)
