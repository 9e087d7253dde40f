"""XML, streamed through expat. No entity is expanded, and nothing outside the file is read."""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any, NoReturn
from xml.parsers import expat

from ingest_core.errors import unreadable
from ingest_core.formats.base import Block, RawRows, Reader
from ingest_core.formats.source_file import SourceFile
from ingest_core.formats.text import Text
from ingest_core.formats.xml_columns import NIL, Nodes, Tree
from ingest_core.options import Options

MAX_DEPTH = 100
MAX_ROW_NODES = 1_000_000
_GROWTH_FACTOR = 1.1
"""Low, because `cut` resumes where it stopped."""
_DECLARATION = re.compile(rb"\s*<\?xml\s[^>]*\?>")
_DECLARED_ENCODING = re.compile(rb"""\s*<\?xml\s[^>]*encoding\s*=\s*["']((?!utf)[\w.-]+)""", re.I)
_ENTITY_IN_TAG = re.compile(rb"<[^<>!?&]*(?:&(?:#|amp;|lt;|gt;|quot;|apos;)[^<>&]*)*+&(\w+);")
_DOCTYPE = re.compile(rb"(?:\s|<!--(?:[^-]|-(?!->))*+-->|<\?[^>]*>)*+<!DOCTYPE")
_PLAIN_TYPE = ("xs:", "xsd:")
_OUTER = b"<_>"


class XmlReader(Reader[Nodes]):
    def blocks(self, file: SourceFile) -> Iterator[Block[Nodes]]:
        text = Text.of(file, self.options.encoding, _DECLARED_ENCODING)
        scanner = _Scanner(self.options, text)
        with closing(scanner):
            for nodes in text.blocks(scanner.cut, _GROWTH_FACTOR):
                if nodes.fields:
                    yield Block(nodes, len(nodes.source))
        scanner.require_rows()

    def parse(self, blocks: Sequence[Block[Nodes]]) -> Iterator[RawRows]:
        tree = Tree([block.content for block in blocks], self.options)
        yield RawRows(tree.members(), tree.blocks_of_rows())

    def halves(self, block: Block[Nodes]) -> list[Block[Nodes]]:
        fields = block.content.fields
        row_ends = [5 * (index + 1) for index, depth in enumerate(fields[1::5]) if not depth]
        middle = row_ends[(len(row_ends) - 1) // 2]
        halves = filter(None, [fields[:middle], fields[middle:]])
        return [Block(block.content._replace(fields=half), block.size // 2) for half in halves]


class _Scanner:
    """Turns one file into the nodes of its rows."""

    def __init__(self, options: Options, text: Text) -> None:
        self._options = options
        self._lines_skipped = 0
        if declaration := _DECLARATION.match(text.head):
            self._lines_skipped = declaration[0].count(b"\n")
            text.skip(declaration.end())
        self._parser = parser = expat.ParserCreate("utf-8")
        parser.buffer_text = parser.specified_attributes = True
        parser.EntityDeclHandler = parser.SkippedEntityHandler = _refuse_entity
        # Rows often follow one another with no root, so one is put around them.
        self._has_doctype = _DOCTYPE.match(text.head) is not None
        self._base = 0 if self._has_doctype else len(_OUTER)
        """The parser's position at the start of the text that is still held."""
        self._fed = self._needed_from = self._base
        self._fields: list[Any] = []
        self._whole = 0
        """How many of the fields are of rows that have ended."""
        self._has_rows = self._has_content = False
        self._other_tags: dict[str, None] = {}
        parser.Parse(_OUTER[: self._base])
        self._listen()

    def _listen(self) -> None:
        """Closures, because these are called for every element."""
        parser, fields, options = self._parser, self._fields, self._options
        row_tag, prefix = str(options.row_tag), options.attribute_prefix
        opened: list[tuple[int, int]] = []
        pieces: list[str] = []

        def outside(name: str, attributes: dict[str, str]) -> None:
            self._needed_from = parser.CurrentByteIndex
            if name == row_tag or name.endswith(f":{row_tag}"):
                parser.StartElementHandler, parser.EndElementHandler = start, end
                parser.CharacterDataHandler = pieces.append
                self._has_rows = True
                start(name, attributes)
            elif not self._has_rows and len(self._other_tags) < 10:
                self._has_content |= bool(self._other_tags) or name.lower() == row_tag.lower()
                self._other_tags[name] = None

        def start(name: str, attributes: dict[str, str]) -> None:
            opened.append((parser.CurrentByteIndex, len(pieces)))
            if attributes:
                for key, value in attributes.items():
                    if key.endswith(":nil"):
                        if value in ("true", "1"):
                            fields.extend((NIL, len(opened), -1, -1, ""))
                    elif not (options.exclude_attribute or _is_markup(key, value)):
                        fields.extend((f"@{prefix}@{key}", len(opened), -1, -1, value))

        def end(name: str) -> None:
            begun, mark = opened.pop()
            fields.extend(
                (name, len(opened), begun, parser.CurrentByteIndex, "".join(pieces[mark:]))
            )
            del pieces[mark:]
            if not opened:
                self._whole, self._needed_from = len(fields), parser.CurrentByteIndex
                parser.StartElementHandler = outside
                parser.EndElementHandler = parser.CharacterDataHandler = None

        def loose_text(text: str) -> None:
            self._has_content |= not text.isspace()

        def free_parser() -> None:
            nonlocal parser
            del parser

        parser.StartElementHandler, parser.CharacterDataHandler = outside, loose_text
        self._opened, self._free_parser = opened, free_parser

    def cut(self, text: bytes, last: bool) -> tuple[Nodes, bytes]:
        self._feed(text[self._fed - self._base :], last)
        self._fed = self._base + len(text)
        nodes = Nodes(self._fields[: self._whole], text, self._base)
        del self._fields[: self._whole]
        self._whole = 0
        if max(len(self._opened), max(nodes.fields[1::5], default=0)) > MAX_DEPTH:
            raise unreadable(f"A row is nested more than {MAX_DEPTH} levels deep")
        if len(self._fields) > 5 * MAX_ROW_NODES:
            raise unreadable(
                f"A row has more than {MAX_ROW_NODES:,} elements and attributes",
                "Set row_tag to an element inside it.",
            )
        # expat drops these from attributes, taking them to be declared outside the file.
        if self._has_doctype and (entity := _ENTITY_IN_TAG.search(text)):
            _refuse_entity(entity[1].decode())
        rest = text[self._needed_from - self._base :]
        self._base = self._needed_from
        return nodes, rest

    def _feed(self, text: bytes, last: bool) -> None:
        ending = False
        try:
            self._parser.Parse(text)
            if ending := last:
                self._parser.Parse(b"" if self._has_doctype else b"</_>", True)
        except expat.ExpatError as error:
            fault = (
                "it ends with an element still open" if ending else expat.ErrorString(error.code)
            )
            line = error.lineno + self._lines_skipped
            raise unreadable(f"It is not well-formed XML: {fault}, at line {line}") from None

    def close(self) -> None:
        """Free expat's buffers now. The handlers refer to the parser and to one another."""
        parser = self._parser
        parser.StartElementHandler = parser.EndElementHandler = parser.CharacterDataHandler = None
        self._free_parser()
        del self._parser

    def require_rows(self) -> None:
        """A root with nothing in it is a delivery of no rows."""
        if not self._has_rows and (self._has_content or not self._other_tags):
            found = " ".join(f"<{name}>" for name in self._other_tags) or "no XML at all"
            raise unreadable(
                f"It has no <{self._options.row_tag}> element, but {found}",
                "Check row_tag and its letter case, or move the file out of the source.",
            )


def _is_markup(key: str, value: str) -> bool:
    """Whether an attribute only declares a namespace, or one of XML Schema's own types."""
    return key.partition(":")[0] == "xmlns" or (
        key.endswith(":type") and value.startswith(_PLAIN_TYPE)
    )


def _refuse_entity(name: str, *_: object) -> NoReturn:
    excerpt = repr(name[:60])
    raise unreadable(
        f"It declares or uses the entity {excerpt}, and entities are never expanded",
        "Write the text in its place.",
        excerpt,
    )
