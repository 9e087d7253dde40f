"""What an asset was built from, kept where its body, its sensor and its schedule can find it."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import dagster as dg

from dagster_cloudfiles.checks import RescueLimit
from ingest_core import Stream


@dataclass(frozen=True)
class Declaration:
    stream: Stream
    resource_key: str | None
    rescue_limit: RescueLimit
    landing_zone: dg.AssetKey | None
    is_skippable: bool
    """The spec cannot say, since Dagster makes all that can be subset skippable."""
    has_replay_config: bool

    def attached_to(self, body: Callable[..., Any]) -> Callable[..., Any]:
        """Unlike metadata, the function is never stored, and outlasts changes to the spec."""
        declared = functools.update_wrapper(functools.partial(body), body)
        vars(declared)["cloudfiles"] = self
        return declared


def find_declaration(asset: dg.AssetsDefinition) -> Declaration | None:
    compute = isinstance(asset, dg.AssetsDefinition) and asset.is_executable and asset.op.compute_fn
    return getattr(getattr(compute, "decorated_fn", None), "cloudfiles", None)


def declaration_of(asset: dg.AssetsDefinition) -> Declaration:
    if (declaration := find_declaration(asset)) is None:
        raise dg.DagsterInvalidDefinitionError(
            "This needs an asset made by build_cloudfiles_asset or @cloudfiles_assets."
        )
    return declaration
