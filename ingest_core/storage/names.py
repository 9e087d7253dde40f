"""The names that producers give to what is not, or not yet, data."""

import re

_UNFINISHED = (".tmp", ".part", ".partial", ".filepart", ".crdownload", "._copying_")
_SIDECAR_SUFFIXES = (
    *(".md5", ".sha1", ".sha224", ".sha256", ".sha384", ".sha512", ".crc", ".crc32", ".sfv"),
    *(".md5sum", ".sha1sum", ".sha256sum", ".sha512sum", ".cksum", ".checksum", ".sig"),
    ".manifest",
    *(".md5.txt", ".sha1.txt", ".sha256.txt", ".sha512.txt"),
)
_SIDECAR_NAME = re.compile(
    r"(read[_-]?me|licen[cs]e|copying|(md5|sha\d+|check)sums?)(\.(txt|md|rst|html?|pdf))?"
    r"|manifest",
    re.IGNORECASE,
)


def is_skipped_file(name: str) -> bool:
    return name.startswith(("_", ".", "~$")) or name.lower().endswith(_UNFINISHED)


def is_sidecar(name: str) -> bool:
    """Return whether `name` is that of a README, a licence, a checksum or a manifest.

    A name with the extension of a data format, such as `checksums.csv`, never is.
    """
    return name.lower().endswith(_SIDECAR_SUFFIXES) or bool(_SIDECAR_NAME.fullmatch(name))


def is_skipped_folder(name: str) -> bool:
    if name.startswith("."):
        return bool(name.strip("."))  # in an object's key, `.` and `..` are ordinary names
    return (name.startswith("_") and "=" not in name) or name == "lost+found"
