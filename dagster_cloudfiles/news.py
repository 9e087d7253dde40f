"""Whether downstream has anything to hear, judged by the asset's latest materialisation."""

import dagster as dg

from ingest_core import Status

_REVISION = "cloudfiles/revision"
_TOTALS = "cloudfiles/totals"
_TOTALS_BEFORE = "cloudfiles/totals_before"


def get_announced_revision(instance: dg.DagsterInstance, key: dg.AssetKey) -> str | None:
    """Return "" if the asset was never materialized, and None if the latest event has no tag."""
    event = instance.get_latest_materialization_event(key)
    if event is None or event.asset_materialization is None:
        return ""
    return (event.asset_materialization.tags or {}).get(_REVISION)


class News:
    def __init__(self, context: dg.AssetExecutionContext, key: dg.AssetKey, status: Status) -> None:
        self._context = context
        self._key = key
        self._status = status
        self._latest = context.instance.get_latest_materialization_event(key)
        told = self._latest and self._latest.asset_materialization
        tags = (told and told.tags) or {}
        self._is_new = status.revision not in (None, tags.get(_REVISION))
        before = tags.get(_TOTALS if self._is_new else _TOTALS_BEFORE, "0-0")
        self._rescued_before, self._rows_before = map(int, before.split("-"))
        if self._rescued_before > status.rescued_rows or self._rows_before > status.rows:
            self._rescued_before = self._rows_before = 0  # it is another table

    def tags(self) -> dict[str, str]:
        """What a materialisation must carry for the next to be judged by it."""
        status = self._status
        return {
            _REVISION: status.revision or "",
            _TOTALS: f"{status.rescued_rows}-{status.rows}",
            _TOTALS_BEFORE: f"{self._rescued_before}-{self._rows_before}",
        }

    def newest_rows(self) -> tuple[int, int]:
        """How many of the rows last added were rescued, and how many they are."""
        status = self._status
        return status.rescued_rows - self._rescued_before, status.rows - self._rows_before

    def why_materialize(self) -> str | None:
        """Dagster skips every step after an asset that does not, whatever else that step needs."""
        if self._is_new:
            return "the table has rows that are yet to be announced"
        if self._latest is None:
            return None
        layer = self._context.job_def.asset_layer
        graph, in_run = layer.asset_graph, layer.selected_asset_keys
        after, frontier = set[dg.AssetKey](), {self._key}
        while frontier := {c for k in frontier for c in graph.get(k).child_keys} & in_run - after:
            after |= frontier
        for key in sorted(after - {self._key}):
            if graph.get(key).parent_keys & in_run - after - {self._key}:
                return f"{key.to_user_string()} also depends on other assets in this run"
            made = self._context.instance.get_latest_materialization_event(key)
            if made is None or made.timestamp < self._latest.timestamp:
                return f"{key.to_user_string()} has not run since its last materialization"
        return None
