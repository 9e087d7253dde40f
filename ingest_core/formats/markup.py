"""Recognise an HTML or XML document, such as a server's error page, among other files."""

import re

from ingest_core.errors import unreadable

_MARKUP = re.compile(
    rb"\s*<(?:(?P<HTML>!doctype html|html[\s>]|head>|body[\s>]|title>|h1>)"
    rb"|(?P<XML>\?xml|!--|!doctype|[\w:]*(?:error|envelope|fault)\w*[\s>]))",
    re.IGNORECASE,
)


def reject_markup(head: bytes, expected_format: str) -> None:
    if match := _MARKUP.match(head):
        raise unreadable(
            f"It is not {expected_format}: it holds {match.lastgroup}, which may be an error page",
            "Download it again, check the format option, or move the file out of the source.",
        )
