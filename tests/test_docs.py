"""The reference pages agree with the code. Run this file to rewrite the options page."""

import dataclasses
import re
from pathlib import Path

from ingest_core import Stream
from ingest_core.options import OPTIONS
from ingest_core.options.unsupported import UNSUPPORTED

ROOT = Path(__file__).parents[1]
OPTIONS_PAGE = ROOT / "docs/options.md"
INTRODUCTION = """# Options

`Stream(...)` takes the names on the left. `Stream.from_options` and `ingest run -o` take either
name, in any letter case, with values as text. An unknown or [unsupported](auto-loader.md)
option is refused.

| Option | In Auto Loader | Default | Meaning |
|---|---|---|---|
"""


def options_page():
    rows = []
    for field in dataclasses.fields(Stream):
        option = OPTIONS[field.name]
        theirs = f"`{option.auto_loader_name}`" if option.auto_loader_name else ""
        default = f"`{field.default}`" if isinstance(field.default, bool | int | str) else ""
        meaning = re.sub(r"[\w/]*\b_\w+/?(NAME)?", r"`\g<0>`", option.help)
        rows.append(f"| `{field.name}` | {theirs} | {default} | {meaning} |\n")
    return INTRODUCTION + "".join(rows)


def test_options_page_is_current():
    assert OPTIONS_PAGE.read_text() == options_page()


def test_auto_loader_page_has_every_option_and_each_reason_for_refusing_one():
    page = (ROOT / "docs/auto-loader.md").read_text()
    names = [name for row in UNSUPPORTED for name in row.names.split()]
    names += (
        n for own, o in OPTIONS.items() if o.auto_loader_name for n in (own, o.auto_loader_name)
    )

    assert [name for name in names if f"`{name.removeprefix('cloudFiles.')}`" not in page] == []
    assert [row.reason for row in UNSUPPORTED if f"| {row.reason} |" not in page] == []


def test_documented_error_codes_are_those_of_the_code():
    def codes(paths):
        return {
            code
            for path in paths
            for code in re.findall(r"\b(?:CF|DELTA)_(?!BYTE_ARRAY)[A-Z_]+", path.read_text())
        }

    assert codes([*ROOT.glob("ingest_core/**/*.py"), *ROOT.glob("*_cloudfiles/*.py")]) == codes(
        ROOT.glob("docs/*.md")
    )


if __name__ == "__main__":
    OPTIONS_PAGE.write_text(options_page())
