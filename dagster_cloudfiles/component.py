"""A stream in `defs.yaml`."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal

import dagster as dg
from dagster.components.resolved.core_models import resolve_asset_spec_update_kwargs_to_mapping
from pydantic import BaseModel, Field, create_model

from dagster_cloudfiles.asset import cloudfiles_assets
from dagster_cloudfiles.automation import build_cloudfiles_schedule, build_queue_depth_sensor
from dagster_cloudfiles.resource import CloudFilesResource, resource_of
from dagster_cloudfiles.specs import CloudFilesTranslator, build_landing_zone_spec, overridden
from ingest_core import Stream

_SpecAttributes = Annotated[
    Mapping[str, Any],
    dg.Resolver(
        resolve_asset_spec_update_kwargs_to_mapping, model_field_type=dg.AssetAttributesModel
    ),
]


def _options_model() -> type[BaseModel]:
    """Every option under both of its names, so that editors and `dg check yaml` know them."""
    names = {
        name: field.metadata["option"].help
        for field in dataclasses.fields(Stream)
        for name in (field.name, field.metadata["option"].auto_loader_name)
        if name and field.name not in ("source", "table", "filesystem") and ".KEY" not in name
    }
    fields: dict[str, Any] = {
        name: (Any, Field(None, alias=name, title=name, description=help))
        for name, help in names.items()
    }
    fields["schema_"] = fields.pop("schema")  # pydantic has a method of that name
    return create_model("CloudFilesOptions", __base__=dg.Model, **fields)


def _resolve_options(context: dg.ResolutionContext, model: BaseModel) -> Any:
    return context.resolve_value(model.model_dump(by_alias=True, exclude_unset=True))


class _Automation(dg.Resolvable, dg.Model):
    default_status: Literal["RUNNING", "STOPPED"] = "STOPPED"

    def given(self) -> dict[str, Any]:
        return self.model_dump(exclude_unset=True, exclude={"default_status"})


class Sensor(_Automation):
    min_files: int | None = Field(None, description="Fire at this many files. One by default.")
    min_bytes: int | str | None = Field(None, description="Fire at this size, such as 500m.")
    max_wait: int | str | None = Field(None, description="Fire when anything has waited this long.")
    cool_down: int | str | None = Field(None, description="Fire again after this long.")
    minimum_interval_seconds: int | None = None


class Schedule(_Automation):
    cron_schedule: str
    execution_timezone: str | None = None


class ScaffoldParams(BaseModel):
    source: str = Field("s3://landing/orders", description="Where the files land.")
    table: str = Field("s3://lake/orders", description="The Delta table.")


class _Scaffolder(dg.Scaffolder[ScaffoldParams]):
    @classmethod
    def get_scaffold_params(cls) -> type[ScaffoldParams]:
        return ScaffoldParams

    def scaffold(self, request: dg.ScaffoldRequest[ScaffoldParams]) -> None:
        starters = {"options": {"infer_column_types": False}, "sensor": {"min_files": 1}}
        dg.scaffold_component(request, request.params.model_dump() | starters)


@dg.scaffold_with(_Scaffolder)
class CloudFilesComponent(dg.Component, dg.Resolvable, dg.Model):
    """Load each file that lands in a folder or bucket into a Delta table exactly once.

    It defines the table's asset and checks, the landing zone, and any sensor or schedule.
    """

    source: str = Field(description="The folder, bucket prefix or glob where files land.")
    table: str = Field(description="The path or URL of the Delta table.")
    options: Annotated[
        Mapping[str, Any] | None,
        dg.Resolver(
            _resolve_options,
            model_field_type=_options_model(),
            description="The stream's options, under their own names or Auto Loader's.",
        ),
    ] = Field(None, repr=False)
    asset: _SpecAttributes | None = Field(None, description="Amends the table's asset.")
    landing_zone: _SpecAttributes | None = Field(None, description="Amends the source's.")
    sensor: Sensor | None = Field(None, description="Start runs when files are waiting.")
    schedule: Schedule | None = Field(None, description="Start runs by the clock.")
    max_rescued_rows: int | str = Field(0, description="Allowed by the check: 10, or 2%.")
    resource_key: str | None = Field(None, description="Names a CloudFilesResource to use.")

    def get_asset_spec(self, stream: Stream) -> dg.AssetSpec:
        """Override it to change the table's asset."""
        return overridden(CloudFilesTranslator().get_asset_spec(stream), **self.asset or {})

    def execute(
        self, context: dg.AssetExecutionContext, cloudfiles: CloudFilesResource
    ) -> Iterator[Any]:
        """Override it to do more around the run."""
        yield from cloudfiles.run(context)

    def build_defs(self, context: dg.ComponentLoadContext) -> dg.Definitions:
        stream = Stream.from_options(self.source, self.table, self.options or {})
        spec = self.get_asset_spec(stream)
        beside = {"key": spec.key.with_prefix("landing"), "group_name": spec.group_name}
        landing_zone = overridden(
            build_landing_zone_spec(stream, **beside), **self.landing_zone or {}
        )

        @cloudfiles_assets(
            stream,
            translator=_Fixed(spec),
            resource_key=self.resource_key,
            required_resource_keys={self.resource_key} - {None},
            landing_zone=landing_zone,
            max_rescued_rows=self.max_rescued_rows,
        )
        def asset(context: dg.AssetExecutionContext) -> Iterator[Any]:
            yield from self.execute(context, resource_of(context, self.resource_key))

        sensors, schedules = [], []
        if self.sensor:
            status: Any = dg.DefaultSensorStatus[self.sensor.default_status]
            sensors = [
                build_queue_depth_sensor(asset, default_status=status, **self.sensor.given())
            ]
        if self.schedule:
            status = dg.DefaultScheduleStatus[self.schedule.default_status]
            given = self.schedule.given()
            schedules = [build_cloudfiles_schedule(asset, default_status=status, **given)]
        return dg.Definitions(assets=[asset, landing_zone], sensors=sensors, schedules=schedules)


@dataclasses.dataclass
class _Fixed(CloudFilesTranslator):
    spec: dg.AssetSpec

    def get_asset_spec(self, stream: Stream) -> dg.AssetSpec:
        return self.spec
