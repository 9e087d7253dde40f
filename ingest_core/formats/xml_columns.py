"""The elements and attributes of XML rows as columns, which keep their exact source text."""

import itertools
import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ingest_core.errors import TooManyColumns
from ingest_core.formats.cell_budget import CellBudget
from ingest_core.options import Options
from ingest_core.schema import json_text
from ingest_core.schema.arrow import Integers, Mask, as_mask, offsets_of
from ingest_core.schema.columns import (
    Entries,
    KeyColumn,
    Lists,
    Members,
    Objects,
    RawColumn,
    TextColumn,
)
from ingest_core.schema.parse import keep
from ingest_core.schema.types import MAX_COLUMNS, VOID, Array, Struct, Type

NIL = "!"
"""The name of a node that marks its element as null."""
_SPACE = " \t\r\n"
_EMPTY_TAG = re.compile(rb"""<(?:[^>"']|"[^"]*"|'[^']*')*(?<=/)>""")


class Nodes(NamedTuple):
    fields: list[Any]
    """The name, depth, start, end and own text of each node, with children before their parent.

    An attribute is named `@PREFIX@NAME`, and has no start. An end is where the end tag begins.
    """
    source: bytes
    base: int
    """The position at which `source` starts."""


class Tree:
    """The nodes of some blocks, numbered."""

    def __init__(self, blocks: Sequence[Nodes], options: Options) -> None:
        self.value_name = options.value_tag
        self._blocks = blocks
        fields = list(itertools.chain.from_iterable(block.fields for block in blocks))
        self._starts, self._ends = fields[2::5], fields[3::5]
        self._block_of = np.repeat(np.arange(len(blocks)), [len(b.fields) // 5 for b in blocks])
        written = pa.array(fields[0::5], pa.string()).dictionary_encode()
        names = [_column_name(name, options) for name in written.dictionary.to_pylist()]
        named = pa.array(names, pa.string()).dictionary_encode()
        self.names: pa.Array = named.dictionary
        self.codes: Integers = named.indices.take(written.indices).to_numpy()
        depths = np.array(fields[1::5], np.int32)
        self._rows = np.flatnonzero(depths == 0)
        self.budget = CellBudget()
        self.budget.is_single_record = len(self._rows) == 1
        self.parents = _parents(depths)
        marks = as_mask(pc.equal(self.names, NIL))[self.codes]
        self.is_nil = np.bincount(self.parents[marks], minlength=len(depths)) > 0
        self.parents[marks] = -1
        self.has_children = np.bincount(self.parents + 1, minlength=len(depths) + 1)[1:] > 0
        texts = pa.array(fields[4::5], pa.string())
        trimmed = pc.ascii_trim(texts, _SPACE)
        self.has_text = as_mask(pc.not_equal(trimmed, ""))
        self.is_nil &= ~self.has_text & ~self.has_children
        self.texts: pa.Array = trimmed if options.ignore_surrounding_spaces else texts
        if options.null_value is not None:
            is_null = as_mask(pc.equal(self.texts, options.null_value))
            self.has_text &= ~is_null
            self.is_nil |= is_null & ~self.has_children

    def blocks_of_rows(self) -> Integers:
        return self._block_of[self._rows]

    def members(self) -> Members:
        rows = XmlColumn(self, len(self._rows), self._rows, np.arange(len(self._rows)))
        return rows.objects.members if rows.objects else []

    def source(self, node: int) -> bytes:
        if self._starts[node] < 0:
            return str(self.texts[node].as_py()).encode()
        _, source, base = self._blocks[int(self._block_of[node])]
        start, end = self._starts[node] - base, self._ends[node] - base
        if not (source.endswith(b"/>", 0, end) and _EMPTY_TAG.fullmatch(source, start, end)):
            end = source.index(b">", end) + 1
        return source[start:end]


def _column_name(written: str, options: Options) -> str:
    prefix, _, name = written[1:].rpartition("@") if written[0] == "@" else ("", "", written)
    return prefix + (name.rpartition(":")[2] if options.ignore_namespace else name)


def _parents(depths: Integers) -> Integers:
    """A node's parent is the next node that is one level up. A row has -1."""
    parents = np.full(len(depths), -1)
    above = np.flatnonzero(depths == 0)
    for depth in range(1, depths.max() + 1):
        level = np.flatnonzero(depths == depth)
        parents[level], above = above[np.searchsorted(above, level)], level
    return parents


class XmlColumn(RawColumn):
    """Some nodes, and the row of each, in order. A row with several has a repeated element."""

    is_markup = True

    def __init__(self, tree: Tree, rows: int, nodes: Integers, owners: Integers) -> None:
        self._tree = tree
        self._nodes = nodes
        self._counts = np.bincount(owners, minlength=rows).astype(np.int32)
        self._node = np.zeros(rows, np.int32)
        self._node[owners] = nodes
        self._single = (self._counts == 1) & ~tree.is_nil[self._node]
        self._plain = self._single & ~tree.has_children[self._node]
        super().__init__(self._single | (self._counts > 1))

    @cached_property
    def filled(self) -> Mask:
        filled: Mask = self.present & (~self._plain | self._tree.has_text[self._node])
        return filled

    def first_guess(self) -> Type:
        if (self._counts > 1).any():
            return Array(VOID)
        if (self._single & ~self._plain).any():
            return Struct()
        return TextColumn(self._own_text(self.filled)).within(self.setting).first_guess()

    def _own_text(self, rows: Mask) -> pa.Array:
        return self._tree.texts.take(pa.array(self._node, mask=~rows))

    @cached_property
    def text(self) -> pa.Array:
        text, nested = self._own_text(self._plain), self.present & ~self._plain
        if not nested.any():
            return text
        sources = list(
            map(self._tree.source, self._nodes[np.repeat(nested, self._counts)].tolist())
        )
        lists = pa.ListArray.from_arrays(offsets_of(self._counts[nested]), pa.array(sources, "str"))
        return pc.replace_with_mask(text, nested, pc.binary_join(lists, ""))

    def json(self, rows: Mask) -> pa.Array:
        forms = [json_text.strings(self._own_text(rows & self._plain))]
        if (nested := rows & self._single & ~self._plain).any() and (objects := self.objects):
            members = [
                (name, column.json(nested & column.present)) for name, column in objects.members
            ]
            forms.append(keep(json_text.objects(members).fill_null("{}"), pa.array(nested)))
        if (repeated := rows & (self._counts > 1)).any() and (lists := self.lists):
            elements = lists.elements.json(np.repeat(repeated, np.diff(lists.offsets)))
            forms.append(json_text.arrays(lists.offsets, elements, repeated))
        return pc.coalesce(*forms)

    def _children(self) -> tuple[Integers, Integers]:
        """Those of the rows with one element, and the row of each."""
        row_of = np.full(len(self._tree.parents) + 1, -1)
        row_of[self._node[self._single]] = np.flatnonzero(self._single)
        rows = row_of[self._tree.parents]
        children = np.flatnonzero(rows >= 0)
        return children, rows[children]

    @cached_property
    def objects(self) -> Objects | None:
        if not self._single.any():
            return None
        tree, (children, owners) = self._tree, self._children()
        order = np.argsort(tree.codes[children], kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(tree.codes[children[order]])) + 1)
        if len(groups) > MAX_COLUMNS:
            raise TooManyColumns.of(MAX_COLUMNS)
        tree.budget.add_cells(max(len(self) * len(groups) - len(children), 0))
        members: list[tuple[str, RawColumn]] = [
            (
                tree.names[tree.codes[children[group[0]]]].as_py(),
                XmlColumn(tree, len(self), children[group], owners[group]),
            )
            for group in sorted(filter(len, groups), key=lambda group: int(group[0]))
        ]
        if (worded := self._single & tree.has_text[self._node]).any():
            members.append((tree.value_name, TextColumn(self._own_text(worded))))
        members = [(name, c.within(self.setting.for_field(name))) for name, c in members]
        return Objects(self._single, members)

    @cached_property
    def lists(self) -> Lists | None:
        nodes = self._nodes[np.repeat(self.present, self._counts)]
        offsets = offsets_of(self._counts * self.present)
        elements = XmlColumn(self._tree, len(nodes), nodes, np.arange(len(nodes)))
        return Lists(self.present, offsets, elements.within(self.setting.inside(offsets)))

    @cached_property
    def entries(self) -> Entries | None:
        """A child's name is its key. An element with text of its own is no map."""
        tree, (children, owners) = self._tree, self._children()
        pairs, entry = np.unique(
            owners * len(tree.names) + tree.codes[children], return_inverse=True
        )
        order = np.argsort(entry, kind="stable")
        rows, codes = np.divmod(pairs, len(tree.names))
        values = XmlColumn(tree, len(pairs), children[order], entry[order])
        return Entries(
            self._single & ~tree.has_text[self._node],
            offsets_of(np.bincount(rows, minlength=len(self))),
            KeyColumn(tree.names.take(codes)),
            values.within(self.setting.at(rows)),
        )
