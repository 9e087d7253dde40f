"""Every code block of the README and the manual runs as it is written, with moto as S3.

A page's blocks run in order, in an empty folder. A page that needs more has a function here, which
gives it names and files, runs some blocks, and checks what they did. The rest run after it.
"""

import gzip
import os
import re
import shutil
import textwrap
import urllib.request
from pathlib import Path

import boto3
import dagster as dg
import pyarrow as pa
import pytest
import yaml
from deltalake import DeltaTable, write_deltalake

from ingest_core import FilesSetAsideError, IngestError, Stream
from tests.support.clouds import ACCOUNT, KEY
from tests.support.pages import Page, blocks_of, call, run_dags
from tests.support.tiers import mark_slow
from tests.support.zones import encode

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# Most samples on other pages start an orchestrator or many subprocesses.
QUICK_PAGES = [path for path in PAGES if path.stem in ("cleaning", "schemas", "shaping", "sql")]
# By how a line of shell begins, or any other block.
EXEMPT = {
    "pip install": "It changes the environment. `make installs` does it in empty ones.",
    "make demo": "It installs first. test_example.py runs its script.",
    "make dagster": "It serves until it is stopped. test_daemon.py runs its script.",
    "make faults": "It takes minutes. test_campaign.py runs a short form.",
    "make test": "It is what runs this.",
}
DRIVERS = {}


def driving(name):
    return lambda function: DRIVERS.setdefault(name, function)


def land(url, *records):
    if url.startswith("s3://"):
        bucket, _, key = url.removeprefix("s3://").partition("/")
        boto3.client("s3").put_object(Bucket=bucket, Key=key, Body=encode(list(records)))
    else:
        Path(url).parent.mkdir(parents=True, exist_ok=True)
        Path(url).write_bytes(encode(list(records)))


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)
    return name


def column(table, name="id"):
    rows = DeltaTable(table).to_pyarrow_table(engine="datafusion").to_pylist()
    return [row[name] for row in sorted(rows, key=lambda row: row["id"])]


def materialize(defs, **options):
    return defs.resolve_implicit_global_asset_job_def().execute_in_process(**options)


@pytest.fixture
def buckets(moto, monkeypatch):
    """The samples name their buckets, so no two pages can share moto's."""
    monkeypatch.setenv("AWS_ENDPOINT_URL", moto)
    monkeypatch.setenv("AWS_ALLOW_HTTP", "true")
    made = [boto3.resource("s3").Bucket(n) for n in ("landing", "lake", "partner", "new-landing")]
    for bucket in made:
        bucket.create()
    yield
    for bucket in made:
        bucket.objects.delete()
        bucket.delete()


@pytest.mark.parametrize(
    "path",
    [*QUICK_PAGES, *mark_slow(*(path for path in PAGES if path not in QUICK_PAGES))],
    ids=lambda path: path.name,
)
def test_samples_run(path, buckets, request, tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    page = Page(path, EXEMPT)
    page.names |= {"Stream": Stream, "source": "landing", "table": "lake/orders"}
    page.fixture = request.getfixturevalue

    DRIVERS.get(path.name, lambda page: None)(page)
    page.run_the_rest()


def test_each_exemption_and_each_driver_is_used():
    texts = "\n" + "".join(block.text for path in PAGES for block in blocks_of(path))

    assert [start for start in EXEMPT if f"\n{start}" not in texts] == []
    assert DRIVERS.keys() <= {path.name for path in PAGES}


@pytest.mark.parametrize("block", ["sql\nSELECT 1", "\nid", "sh\nfalse\ntrue", "python\nassert 0"])
def test_block_that_fails_or_that_nothing_runs_is_caught(tmp_path, block):
    (tmp_path / "page.md").write_text(f"```{block}\n```\n")

    with pytest.raises(AssertionError):
        Page(tmp_path / "page.md", EXEMPT).run_the_rest()


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(path):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", path.read_text()):
        target = path.parent / name if name else path
        assert target.exists()
        if anchor:
            titles = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]


@driving("README.md")
def readme(page):
    land("landing/a.json", {"id": 1})
    page.run("ingest run")
    land("s3://landing/orders/a.json", {"id": 1})
    stream = page.take("orders = Stream(")
    page.runners["python"](stream)
    assert column("s3://lake/orders") == [1]

    land("s3://landing/orders/b.json", {"id": 2})
    page.run("dg.Definitions")
    materialize(page.names["defs"])
    assert column("s3://lake/orders") == [1, 2]

    for number in range(3, 103):
        land(f"s3://landing/orders/{number}.json", {"id": number})
    task = textwrap.indent(page.take("CloudFilesIngestOperator("), "    ")
    stream = stream.partition("print(")[0]
    dag = f"from airflow.sdk import DAG\n{stream}with DAG('readme'):\n{task}"
    assert run_dags(write("airflow/dags/readme.py", dag), "readme") == {"readme.load": "success"}
    assert column("s3://lake/orders") == list(range(1, 103))


@driving("quickstart.md")
def quickstart(page):
    assert "Nothing new" in page.run("mkdir")
    page.run_the_rest()
    assert column("lake/orders", "coupon") == [None, "SPRING"]
    assert "a dozen" in column("lake/orders", "_rescued_data")[1]


@driving("airflow.md")
def airflow(page):
    page.fixture("monkeypatch").setenv("AIRFLOW_CONN_AWS_DEFAULT", "aws://")
    land("s3://landing/orders/2027/01/31/a.json", {"id": 1})
    land("s3://landing/returns/a.json", {"id": 2})
    names = ("load_orders", "replay_orders", "wait_for_orders", "load_feeds")
    samples = [page.take(name) for name in names]
    file = write("airflow/dags/orders.py", "\n".join(samples))

    states = run_dags(file, "wait_for_orders", "load_orders", "replay_orders", "load_feeds")

    assert states == {
        "wait_for_orders.wait": "success",
        "wait_for_orders.load": "success",
        "load_orders.load": "skipped",
        "replay_orders.replay": "success",
        "load_feeds.list_streams": "success",
        "load_feeds.load": "success",
    }
    assert column("s3://lake/returns") == ["2"]
    assert column("s3://lake/orders") == ["1"]


@driving("dagster.md")
def dagster(page):
    for name in ("LAKE_KEY", "LAKE_SECRET"):
        page.fixture("monkeypatch").setenv(name, "example")
    land(first := "s3://landing/orders/2027/01/31/a.json", {"id": 1})
    page.run("dg.Definitions")
    materialize(defs := page.names["defs"])
    land(first, {"id": 2})
    materialize(defs, run_config=yaml.safe_load(page.take("replay:")))
    assert column("s3://lake/orders") == ["2"]

    page.run("@cloudfiles_assets")
    assert dg.materialize([page.names["bronze_orders"]], resources=defs.resources).success

    land("s3://landing/returns/a.json", {"id": 9})
    page.run("@dg.multi_asset")
    assert dg.materialize([page.names["bronze"]], resources=defs.resources).success
    assert column("s3://lake/returns") == ["9"]

    project = '[tool.dg]\ndirectory_type = "project"\nproject.root_module = "shop"\n'
    write("pyproject.toml", f'[project]\nname = "shop"\nversion = "0"\n{project}')
    for package in ("shop", "shop/defs"):
        write(f"src/{package}/__init__.py", "")
    loading = "dg.load_from_defs_folder(path_within_project=Path(__file__).parent)"
    imports = "import dagster as dg\nfrom pathlib import Path"
    write("src/shop/definitions.py", f"{imports}\ndefs = {loading}")
    page.fixture("monkeypatch").setenv("PYTHONPATH", "src")
    page.run("dg scaffold")
    [scaffolded] = Path("src").rglob("orders/defs.yaml")
    write(scaffolded, page.take("attributes:"))
    land("s3://landing/orders/b.json", {"id": 3})
    call("dg", "launch", "--assets", "bronze/orders")
    assert column("s3://lake/orders") == ["2", "3"]


@driving("cleaning.md")
def cleaning(page):
    land("landing/a.json", {"id": 1})
    page.names["archive"] = "archive"
    stream = page.run("clean_source")
    assert (stream.run().cleaned, os.listdir("landing")) == (0, ["a.json"])
    stream.with_options({"retention_duration": "0"}).run()
    assert os.listdir("archive") == ["a.json"]


@driving("databricks.md")
def databricks(page):
    page.fixture("monkeypatch").setenv("INGEST_WAREHOUSE", "s3://lake")
    land("s3://landing/orders/a.json", {"id": 1, "status": "paid"})
    page.run("read_stream")
    assert column("s3://lake/main/shop/orders") == [1]

    write_deltalake("s3://lake/returns", pa.table({"id": [1]}))
    for number in (1, 2):
        land(f"s3://landing/returns/{number}.json", {"id": number})
    write("state.csv", "path,commit_time\ns3://landing/returns/1.json,2025-01-31T08:00:00Z\n")
    page.run("ingest takeover")
    assert column("s3://lake/returns") == [1, 2]


@driving("discovery.md")
def discovery(page):
    land("landing/old.json", {"id": 1})
    land("landing/day/new.json", {"id": 2})
    os.utime("landing/old.json", (1, 1))
    os.utime(write("last-night", ""), (2, 2))
    page.run("--files-from")
    assert column("lake/orders") == ["2"]


@driving("notifications.md")
def notifications(page):
    queue = re.search(r"cloudfiles-ingest-[\w-]+", page.run("notifications setup"))[0]
    assert "QueueUrls" not in boto3.client("sqs").list_queues(QueueNamePrefix=queue)


@driving("orchestrators.md")
def orchestrators(page):
    for number in range(100):
        land(f"landing/{number}.json", {"id": number})
    page.names |= {"orders": Stream("landing", "lake/orders"), "memory": None}
    page.run("FiringRule")
    assert len(column("lake/orders")) == 100


@driving("permissions.md")
def permissions(page):
    """moto is made to enforce the page's policy."""
    assert "sqs:ReceiveMessage" in page.run("--permissions")
    land("s3://landing/orders/a.json", {"id": 1})
    iam, user = boto3.client("iam"), {"UserName": "loader"}
    iam.create_user(**user)
    iam.put_user_policy(**user, PolicyName="page", PolicyDocument=page.take("Statement"))
    key = iam.create_access_key(**user)["AccessKey"]
    keys = {"access_key_id": key["AccessKeyId"], "secret_access_key": key["SecretAccessKey"]}
    stream = Stream("s3://landing/orders", "s3://lake/orders", storage_options=keys)

    def enforce_after(requests):
        url, kind = f"{page.fixture('moto')}/moto-api/reset-auth", {"Content-Type": "text/plain"}
        urllib.request.urlopen(urllib.request.Request(url, requests, kind)).close()

    enforce_after(b"0")
    try:
        assert [stream.run().rows, stream.replay(glob="**").rows] == [1, 1]
        with pytest.raises(IngestError, match="403"):
            stream.with_options({"table": "s3://partner/orders"}).run()
    finally:
        enforce_after(b"inf")


@driving("runbooks.md")
def runbooks(page):
    table, day = "lake/orders", "landing/2027/01/31/a.json"
    land(day, {"id": 1, "qty": 1})
    Stream("landing", table, schema_evolution_mode="rescue", infer_column_types=True).run()
    land(day, {"id": 2, "qty": 1.5, "coupon": "X"})
    page.run("--glob '2027/01/31/**'")
    assert column(table) == [2]
    page.run("schemaHints=")
    assert (column(table, "coupon"), column(table, "qty")) == (["X"], [1.5])

    stream = Stream("landing", table, format="json", ignore_corrupt_files=True)
    land("landing/a.json", {"id": 3})
    stream.run()
    land("landing/a.json", {"id": 4})
    for name in ("junk/b.json.gz", "c.json.gz"):
        Path(write(f"landing/{name}", "")).write_bytes(b"\x1f\x8b\x08 is damaged")
    with pytest.raises(FilesSetAsideError):
        stream.run()
    Path("landing/c.json.gz").write_bytes(gzip.compress(b'{"id": 5}'))
    land("landing/2027/01/31/b.json", {"id": 6})
    page.run("ingest retry")
    assert (column(table), stream.status().dismissed) == ([2, 4, 5], 2)
    assert "loaded" in page.run("ingest files")

    shutil.rmtree("landing/junk")
    shutil.rmtree(f"{table}/_checkpoints")
    assert "Rebuilt" in page.run("ingest recover")
    boto3.client("s3").upload_file(day, "new-landing", "orders/2027/01/31/a.json")
    page.run("ingest relocate")
    assert Stream.from_table(table).source == "s3://new-landing/orders"


@driving("schemas.md")
def schemas(page):
    land("landing/a.json", {"id": 1, "unit price": 2.5, "lines": [{"qty": 3}], "attrs": {"a": "b"}})
    result = Stream("landing", "lake/orders", schema_hints=page.take("unit price")).run()
    assert (result.rescued_rows, column("lake/orders", "lines")) == (0, [[{"qty": 3}]])


@driving("shaping.md")
def shaping(page):
    rows = [{"id": n, "order_id": 7, "updated_at": n} for n in (1, 2)]
    rows = [rows[0] | {"status": "paid"}, rows[1] | {"status": "open"}]
    land("landing/a.json", *rows)
    page.run("transform=paid").run()
    page.names["table"] = "lake/merged"
    page.run("merge_keys").run()
    assert (column("lake/orders"), column("lake/merged")) == (["1"], ["2"])

    told = []
    page.names["notify"] = lambda *news: told.append(news)
    page.run("foreach_batch=publish").run()
    assert (column("s3://lake/paid"), told) == (["1"], [(1, 2)])

    write_deltalake("s3://lake/totals", pa.table({"id": ["1"], "status": ["new"]}))
    page.run("batch.is_in")
    Stream("landing", "lake/upserts", foreach_batch=page.names["upsert"]).run()
    assert column("s3://lake/totals", "status") == ["paid", "open"]


@driving("sql.md")
def sql(page):
    land("s3://landing/orders/a.json", {"id": 1, "status": "paid"}, {"id": 2, "status": "open"})
    page.run_the_rest()
    assert column("s3://lake/main/shop/paid", "file") == ["a.json"]
    assert (page.names["files"].num_rows, page.names["orders"].run().rows) == (1, 2)


@driving("stores.md")
def stores(page):
    from azure.storage.blob import ContainerClient, generate_container_sas

    endpoint = f"{page.fixture('azurite')[0]}/{ACCOUNT}"
    ContainerClient(
        endpoint, "lake", {"account_name": ACCOUNT, "account_key": KEY}
    ).create_container()
    sas = generate_container_sas(ACCOUNT, "lake", KEY, permission="racwdl", expiry="2099-01-01")
    land("s3://partner/orders/a.json", {"id": 1})
    stream = page.run("role_arn").with_storage_options({"endpoint": endpoint, "sas_token": sas})
    assert stream.run().rows == 1

    land("s3://landing/orders/a.json", {"id": 2})
    page.run("ingest run")
    assert column("s3://lake/orders") == ["2"]
