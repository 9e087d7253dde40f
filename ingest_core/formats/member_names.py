"""Classify an archive's members by path.

Discovery leaves the files that it skips in the source, but `clean_source` deletes a skipped member
with its archive. So a member is skipped only if it cannot be data.
"""

import re

from ingest_core.storage.names import is_sidecar, is_skipped_file, is_skipped_folder

_METADATA_NAME = re.compile(
    r"\._.*|\..*\.crc|\.DS_Store|\.localized|Thumbs\.db|desktop\.ini"
    r"|\.(git)?keep|\.git(ignore|attributes)"
    r"|~\$.*|\.~lock\..*#"  # the lock files of Office and LibreOffice
    r"|_(SUCCESS|DONE|READY|(common_)?metadata|(started|committed)_(vacuum)?\d+)",
    re.IGNORECASE,
)
_INTERNAL_DIRECTORY = re.compile(
    r"_(temporary|te?mp|staging|impala_insert_staging|checkpoints?|schemas|logs"
    r"|delta_log|change_data|spark_metadata|symlink_format_manifest)([._-].*)?",
    re.IGNORECASE,
)


def is_metadata_member(path: str, skips_sidecars: bool) -> bool:
    """Return whether `path` is a job marker, operating system metadata, or a skipped sidecar."""
    *directories, name = path.split("/")
    return (
        "__MACOSX" in directories
        or bool(_METADATA_NAME.fullmatch(name))
        or (is_sidecar(name) and (skips_sidecars or is_skipped_file(name)))
    )


def is_ambiguous_member(path: str) -> bool:
    """Return whether `path` may be data, but also a log, a backup or an incomplete copy."""
    *directories, name = path.split("/")
    return is_skipped_file(name) or any(map(_is_internal_directory, directories))


def _is_internal_directory(name: str) -> bool:
    if name.startswith("_"):
        return "=" not in name and bool(_INTERNAL_DIRECTORY.fullmatch(name))
    return is_skipped_folder(name)
