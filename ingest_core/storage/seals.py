"""A checksum within a JSON document, for damage can leave one that still parses.

It is one more member of the document's last object, which readers that know of none pass over.
"""

import re

import xxhash

_SEAL = re.compile(rb',"xxh3":"([0-9a-f]{16})"(\}\]?)')
_LONGEST = 28


def sealed(content: bytes) -> bytes:
    """An object that has members, or a list of such."""
    start, brace, end = content.rpartition(b"}")
    digest = xxhash.xxh3_64_hexdigest(content).encode()
    return b'%s,"xxh3":"%s"}%s' % (start, digest, end) if brace else content


def is_intact(content: bytes) -> bool:
    """Also true of a document with no seal, as earlier releases wrote them."""
    seal = _SEAL.search(content, len(content) - _LONGEST)
    return not seal or sealed(content[: seal.start()] + seal[2]) == content
