import gc
import os
import signal

import certifi
import pytest
from hypothesis import HealthCheck, settings

from tests.support import servers
from tests.support.clouds import AzureZone, FsspecZone, GcsZone
from tests.support.tiers import mark_slow, mark_unsampled_cases
from tests.support.zones import LocalZone, S3Zone

# No client may look for credentials elsewhere, or report home.
for name in [name for name in os.environ if name.startswith(("AWS_", "AZURE_", "GOOGLE_"))]:
    del os.environ[name]
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    AWS_METADATA_ENDPOINT="http://127.0.0.1:9",  # deltalake and obstore ignore the line above
    AWS_ACCESS_KEY_ID="testkey",
    AWS_SECRET_ACCESS_KEY="testsecret123",
    AWS_DEFAULT_REGION="us-east-1",
    AWS_REGION="us-east-1",
    AZURE_MSI_ENDPOINT="http://127.0.0.1:9",
    AZURE_POD_IDENTITY_AUTHORITY_HOST="http://127.0.0.1:9",
    AZURE_AUTHORITY_HOST="https://127.0.0.1:9",
    NO_GCE_CHECK="true",
    GCE_METADATA_HOST="127.0.0.1:9",
    GCE_METADATA_IP="127.0.0.1:9",
    PUBSUB_EMULATOR_HOST="127.0.0.1:9",
    DAGSTER_DISABLE_TELEMETRY="1",
    DO_NOT_TRACK="1",
    SCARF_ANALYTICS="false",
)

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # its idle threads spin as each child starts
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each child would compile the project again
servers.share_service_models()
# A background job ignores it. Dagster would copy that to SIGTERM, and children could not be ended.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=int(os.environ.get("EXAMPLES", 60)),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.hookimpl(tryfirst=True)  # before -m selects by marker
def pytest_collection_modifyitems(items):
    mark_unsampled_cases(items)


def pytest_collection_finish():
    gc.freeze()  # the orchestrators' modules make each search for garbage slow


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("INGEST_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def one_authority(tmp_path_factory):
    first, end, _ = certifi.contents().partition("-----END CERTIFICATE-----\n")
    (path := tmp_path_factory.mktemp("trust") / "one.pem").write_text(first + end)
    return path


@pytest.fixture(autouse=True)
def trust(one_authority, monkeypatch):
    """Each new client of a store reads every authority, and does not start with none."""
    monkeypatch.setenv("SSL_CERT_FILE", str(one_authority))
    monkeypatch.delenv("SSL_CERT_DIR", raising=False)


moto = pytest.fixture(servers.moto, scope="session")
azurite = pytest.fixture(servers.azurite, scope="session")
gcs_emulator = pytest.fixture(servers.gcs_emulator, scope="session")
pubsub_emulator = pytest.fixture(servers.pubsub_emulator, scope="session")


@pytest.fixture
def local(tmp_path):
    return LocalZone(tmp_path / "zone")


@pytest.fixture
def s3(moto):
    return S3Zone(moto)


@pytest.fixture
def azure(azurite):
    return AzureZone(azurite)


@pytest.fixture
def gcs(gcs_emulator, tmp_path):
    return GcsZone(gcs_emulator, tmp_path)


@pytest.fixture
def memory(tmp_path):
    return FsspecZone(tmp_path)


@pytest.fixture(params=["local", "s3", "azure", "gcs", "memory"])
def anywhere(request):
    """A source on every kind of store in turn."""
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["local", *mark_slow("s3")])
def zone(request):
    """A source and a table, on each kind of store in turn."""
    return request.getfixturevalue(request.param)
