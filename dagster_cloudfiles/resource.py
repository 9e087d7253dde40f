"""The resource that runs a stream for an asset."""

from collections.abc import Generator, Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import dagster as dg
from pydantic import Field

from dagster_cloudfiles import checks
from dagster_cloudfiles.declaration import declaration_of, find_declaration
from dagster_cloudfiles.keys import resolve_asset_key
from dagster_cloudfiles.metadata import materialization
from dagster_cloudfiles.news import News
from dagster_cloudfiles.replay import replay_config
from dagster_cloudfiles.specs import Key
from ingest_core import IngestError, RunResult, Stream

Report = dg.MaterializeResult[None] | dg.AssetCheckResult

_ACCESS = ("storage_options", "source_storage_options", "notification_options")
_MASK = "***"


def _access(whose: str) -> Any:
    return Field(
        default_factory=dict,
        repr=False,
        description=f"Laid over each stream's own, for {whose}. A value may be a `dg.EnvVar`.",
    )


def _plain_secrets(options: object) -> dict[str, str]:
    return {
        key: value
        for key, value in (options.items() if isinstance(options, Mapping) else ())
        if type(value) is str and Stream("-", "-", storage_options={key: value}).has_secrets
    }


class CloudFilesResource(dg.ConfigurableResource):  # type: ignore[type-arg]
    """What differs between deployments: credentials and cores."""

    storage_options: dict[str, str] = _access("every store")
    source_storage_options: dict[str, str] = _access("a source that has its own credentials")
    notification_options: dict[str, str] = _access("a queue that has its own credentials")
    workers: int | None = Field(
        default=None, description="How many processes read. Unless set, it suits the backlog."
    )
    scheduler: str | None = Field(
        default=None, description="The address of a Dask scheduler, whose workers then read."
    )

    # Dagster stores a resource's config with each job, and builds a run's resource from it. So
    # the config has a mask for each secret that is no `dg.EnvVar`, and only the object has it.
    # Dagster's own mark for secrets would not do: it is stored, and the launchpad gets a bad value.
    if not TYPE_CHECKING:  # type checkers keep the model's own signature

        def __init__(self, **data):
            secrets = {name: found for name in _ACCESS if (found := _plain_secrets(data.get(name)))}
            masked = {n: {**data[n], **dict.fromkeys(keys, _MASK)} for n, keys in secrets.items()}
            super().__init__(**data | masked)
            for name, found in secrets.items():
                getattr(self, name).update(found)

    def _with_updated_values(self, values: Mapping[str, Any] | None) -> Any:
        values = dict(values or {})
        for name in values.keys() & _ACCESS:
            own = getattr(self, name)
            values[name] = {k: own.get(k, v) if v == _MASK else v for k, v in values[name].items()}
        return super()._with_updated_values(values)

    def with_access(self, stream: Stream) -> Stream:
        """The stream with this resource's credentials."""
        return stream.with_storage_options(
            self.storage_options,
            source=self.source_storage_options,
            notifications=self.notification_options,
        )

    def run(
        self,
        context: dg.AssetExecutionContext,
        stream: Stream | None = None,
        *,
        asset_key: Key | None = None,
        replay: Mapping[str, Any] | None = None,
    ) -> Generator[Report, None, RunResult | None]:
        """Load what is there now, and yield the materialisation and the checks.

        Rows that were committed are reported even if the run fails. `yield from` gives the run's
        result, or None if the stream's asset is not selected.

        Args:
            context: That of the asset.
            stream: For an asset of your own making, which then always materialises.
            asset_key: In a `dg.multi_asset`, the stream's asset. By default it is the one whose
                `dagster/uri` is the table, or whose key ends with the table's name.
            replay: The arguments of `Stream.replay`, for an asset with config of its own.
        """
        stream = self.with_access(stream or declaration_of(context.assets_def).stream)
        declared, result = find_declaration(context.assets_def), None
        if replay is None and declared and declared.has_replay_config:
            replay = replay_config(context)
        key = resolve_asset_key(context, stream, asset_key)
        try:
            if key is None or key in context.selected_asset_keys:
                work = stream.run if replay is None else partial(stream.replay, **replay)
                log = partial(context.log.info, "%s")
                result = work(workers=self.workers, executor=self.scheduler or None, on_event=log)
                log_result = context.log.warning if result.no_match_reason else context.log.info
                log_result("%s", result)
            is_dry = replay and replay.get("dry_run")
            yield from _reports(context, key, stream, None if is_dry else result)
        except IngestError as error:
            if error.result:
                has_changed = error.result.batches and (error.result.rows or error.result.replaced)
                with suppress(IngestError):
                    yield from _reports(context, key, stream, error.result if has_changed else None)
            raise dg.Failure(
                str(error), metadata={"code": error.code}, allow_retries=error.retryable
            ) from error.__cause__
        return result


def resource_of(
    context: dg.AssetExecutionContext | dg.SensorEvaluationContext, key: str | None
) -> CloudFilesResource:
    return getattr(context.resources, key) if key else CloudFilesResource()


def _reports(
    context: dg.AssetExecutionContext,
    key: dg.AssetKey | None,
    stream: Stream,
    result: RunResult | None,
) -> Iterator[Report]:
    declared = find_declaration(context.assets_def)
    if key is None or not (result or declared):
        return
    status = stream.status()
    wanted = {check.name for check in context.selected_asset_check_keys}
    news = News(context, key, status)
    if result:
        may_skip = not result.rows and declared and declared.is_skippable
        if why := may_skip and news.why_materialize():
            context.log.info("Materializing all the same, because %s.", why)
        if why or not may_skip:
            yield materialization(key, stream, result, status, news.tags())
        else:
            context.log.info("The table has no new rows, so nothing downstream will run.")
    if declared and checks.RESCUED in wanted:
        yield checks.check_rescued(*news.newest_rows(), declared.rescue_limit)
    if declared and checks.SET_ASIDE in wanted:
        yield checks.check_set_aside(stream, status)
