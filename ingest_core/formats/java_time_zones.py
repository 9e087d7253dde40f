"""Time zones by the ids that Java writes into files, some of which are not IANA names."""

import io
import re
import struct
from datetime import UTC, tzinfo
from functools import lru_cache
from importlib import resources
from zoneinfo import ZoneInfo

_SHORT_IDS = {
    "ACT": "Australia/Darwin",
    "AET": "Australia/Sydney",
    "AGT": "America/Argentina/Buenos_Aires",
    "ART": "Africa/Cairo",
    "AST": "America/Anchorage",
    "BET": "America/Sao_Paulo",
    "BST": "Asia/Dhaka",
    "CAT": "Africa/Harare",
    "CNT": "America/St_Johns",
    "CST": "America/Chicago",
    "CTT": "Asia/Shanghai",
    "EAT": "Africa/Addis_Ababa",
    "ECT": "Europe/Paris",
    "IET": "America/Indiana/Indianapolis",
    "IST": "Asia/Kolkata",
    "JST": "Asia/Tokyo",
    "MIT": "Pacific/Apia",
    "NET": "Asia/Yerevan",
    "NST": "Pacific/Auckland",
    "PLT": "Asia/Karachi",
    "PNT": "America/Phoenix",
    "PRT": "America/Puerto_Rico",
    "PST": "America/Los_Angeles",
    "SST": "Pacific/Guadalcanal",
    "VST": "Asia/Ho_Chi_Minh",
}
"""`java.time.ZoneId.SHORT_IDS`, except for the three that are also IANA names."""

_OFFSET_ID = re.compile(r"GMT([+-])([01]\d):([0-5]\d)")
_IANA_NAME = re.compile(r"[\w+-]{1,40}(/[\w+-]{1,40}){0,2}", re.ASCII)


def read_zone_file(zone_id: str) -> bytes | None:
    """Return the zone in the TZif format of RFC 8536, or None if `zone_id` is unknown."""
    if offset := _OFFSET_ID.fullmatch(zone_id):
        sign, hours, minutes = offset.groups()
        seconds = int(f"{sign}1") * (int(hours) * 3600 + int(minutes) * 60)
        # A header that counts one local time type and four bytes of names, then those.
        return struct.pack(">4s16x6llbb4s", b"TZif", 0, 0, 0, 0, 1, 4, seconds, 0, 0, b"GMT")
    name = _SHORT_IDS.get(zone_id, zone_id)
    if not _IANA_NAME.fullmatch(name):
        return None
    resource = resources.files("tzdata.zoneinfo").joinpath(name)
    content = resource.read_bytes() if resource.is_file() else b""
    return content if content.startswith(b"TZif") else None


@lru_cache(maxsize=64)
def load_zone(zone_id: str) -> tzinfo:
    """An unknown id gives UTC, as it does in `java.util.TimeZone`."""
    content = None if zone_id == "UTC" else read_zone_file(zone_id)
    return ZoneInfo.from_file(io.BytesIO(content)) if content else UTC
