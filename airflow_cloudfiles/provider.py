"""What `airflow providers list` shows."""

from typing import Any

_NAME = "cloudfiles-ingest"


def get_provider_info() -> dict[str, Any]:
    modules = {
        f"{kind}s": [{"integration-name": _NAME, "python-modules": [f"airflow_cloudfiles.{kind}"]}]
        for kind in ("hook", "operator", "sensor", "trigger")
    }
    return {
        "package-name": _NAME,
        "name": _NAME,
        "description": "Load files from a folder or bucket into Delta Lake exactly once.",
        "integrations": [{"integration-name": _NAME}],
        **modules,
    }
