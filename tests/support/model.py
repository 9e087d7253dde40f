"""A flat store in memory, whose order and habits can be those of any real one, or worse."""

import bisect
import zlib

from ingest_core import Stream
from ingest_core.discovery.listing import Listing
from ingest_core.discovery.location import Source
from ingest_core.discovery.positions import Skips
from ingest_core.discovery.selection import Selection
from ingest_core.storage import FileInfo, Page

ORDERS = {
    "bytes": str.encode,
    "slash first": lambda key: key.split("/"),
    "utf-16": lambda key: key.encode("utf-16-be"),
    "none": lambda key: (zlib.crc32(key.encode()), key),
}


class Model:
    root = "model://"
    is_flat = can_be_sharded = True
    list_concurrency = 48

    def __init__(self, keys, order="bytes", takes_offsets=True, page_size=10):
        self.order = ORDERS[order]
        self.keys = sorted(set(keys), key=self.order)
        self.takes_offsets = takes_offsets
        self.page_size = page_size
        self.calls = []

    def pages(self, prefix, after="", deep=False, unwanted=None):
        start = 0
        if after and self.takes_offsets:
            start = bisect.bisect(self.keys, self.order(after), key=self.order)
        for first in range(start, max(len(self.keys), start + 1), self.page_size):
            self.calls.append(first)
            yield Page([FileInfo(key, 1, 1) for key in self.keys[first : first + self.page_size]])

    def address(self, key=""):
        return f"model://{key}"

    def count(self, what, number=1):
        pass

    def stat(self, key):
        return None

    def listed(self, skips=()):
        selection = Selection(Source(self), Stream("in", "table"), [])
        return [file for page in Listing(selection, Skips(skips)).pages() for file in page]
