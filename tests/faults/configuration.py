"""The storage and the stream options that a seed selects."""

import random
from dataclasses import dataclass

from tests.faults import functions

# The lengths are coprime, so consecutive seeds cycle through every combination.
_STORAGES = ["local", "queue", "local", "s3", "local", "local", "queue and s3"]
_STORAGES += ["local", "local", "s3"]
_FORMATS = ["json", "csv", "parquet"]
_MERGE = {"merge_keys": ["key"], "sequence_by": "sequence"}
_SINKS = [
    {},
    _MERGE,
    {"transform": functions.SELECT},
    {"foreach_batch": f"{functions.__name__}:append_batch"},
    {},
    {"transform": f"{functions.__name__}:transform_batch"},
    _MERGE | {"transform": functions.SELECT},
]


@dataclass
class Configuration:
    storage: str
    """With `queue` alone, the source is on S3 and the table is on local disk."""
    options: dict

    def list_features(self):
        """Return the names under which its rounds are counted."""
        options = self.options
        transform = options.get("transform")
        features = {
            "merge": "merge_keys" in options,
            "SELECT transform": transform == functions.SELECT,
            "Python transform": transform not in (None, functions.SELECT),
            "foreach_batch": "foreach_batch" in options,
            f"{options.get('clean_source')} cleaning": "clean_source" in options,
        }
        return [options["format"], *(name for name, is_used in features.items() if is_used)]


def choose_configuration(seed):
    rng = random.Random(seed)
    options = {
        "format": _FORMATS[seed % len(_FORMATS)],
        "schema_hints": "id BIGINT, key BIGINT, sequence BIGINT, amount INT",
        "infer_column_types": rng.random() < 0.5,
        "schema_evolution_mode": rng.choice(
            [None, None, "rescue", "addNewColumnsWithTypeWidening"]
        ),
        "partition_by": rng.choice([[], [], [], ["day"]]),
        "auto_compact": rng.random() < 0.7,
        "ignore_corrupt_files": rng.random() < 0.5,
    } | _SINKS[seed % len(_SINKS)]
    if "foreach_batch" in options:
        del options["partition_by"]
        # batch.append does not widen its target, and refuses a value that needs it.
        if options["schema_evolution_mode"] == "addNewColumnsWithTypeWidening":
            options["schema_evolution_mode"] = None
    if rng.random() < 0.35:
        options |= {"clean_source": rng.choice(["DELETE", "MOVE"]), "retention_duration": "0 s"}
    elif "merge_keys" not in options:
        rules = [None, None, "append", "ignore"]
        options["on_change"] = rng.choice(
            rules + ["replace"] * 2 * ("foreach_batch" not in options)
        )
    return Configuration(_STORAGES[seed % len(_STORAGES)], options)
