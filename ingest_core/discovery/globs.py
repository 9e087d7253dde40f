"""Glob patterns, matched a folder at a time so that a listing can be pruned."""

import fnmatch
import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache

from ingest_core.errors import ConfigError

MOST_ALTERNATIVES = 10_000
_MOST_NESTING = 20
_MAGIC = re.compile(r"[*?\[{\\]")
_TOKEN = re.compile(r"\\.|\[[!^]?\]?[^\]/]*\]|\*+|.", re.DOTALL)

Segment = tuple[str, ...]
"""The tokens between two slashes."""
Rest = tuple[Segment, ...]
"""What is left of one alternative."""

_ANY_DEPTH: Segment = ("**",)


def has_magic(text: str) -> bool:
    return _MAGIC.search(text) is not None


class Place:
    """How far a path has got in a pattern."""

    def __init__(self, rests: frozenset[Rest]) -> None:
        self.is_matched = () in rests
        """Whether the path is a match, which takes in all that is under it."""
        self.at_any_depth = False
        self.literals: defaultdict[str, set[Rest]] = defaultdict(set)
        """The names that are spelled out."""
        wilds: defaultdict[Segment, set[Rest]] = defaultdict(set)
        for rest in rests - {()}:
            if rest[0] == _ANY_DEPTH:
                self.at_any_depth = True
                wilds[("*",)].add(rest)
            elif any(map(_is_wild, rest[0])):
                wilds[rest[0]].add(rest[1:])
            else:
                self.literals[_head(rest[0])].add(rest[1:])
        self._wilds = [(_matcher(segment), after) for segment, after in wilds.items()]
        self.heads = {_head(segment) for segment in wilds}
        """How the other names that can match begin."""
        self.whole_heads = {
            _head(segment)
            for segment, after in wilds.items()
            if () in after and segment[-1] == "*" and not any(map(_is_wild, segment[:-1]))
        }
        """The heads under which every name is a match."""

    def step(self, name: str) -> Place | None:
        """Where a file or folder of that name leads. None if nothing under it can match."""
        rests = set(self.literals.get(name, ()))
        for matches, after in self._wilds:
            if matches(name):
                rests |= after
        return _place(frozenset(rests)) if rests else None


@lru_cache(maxsize=4096)
def _place(rests: frozenset[Rest]) -> Place:
    skipped = {rest[1:] for rest in rests if rest[:1] == (_ANY_DEPTH,)}
    return Place(rests | skipped)


def start_of(pattern: str, strict: bool = True) -> Place:
    """The place of the folder in which a pattern is matched. An empty pattern matches that."""
    alternatives = _expand(_TOKEN.findall(pattern), pattern)
    if not strict:
        alternatives = _limited((t for tokens in alternatives for t in _loosen(tokens)), pattern)
    return _place(frozenset(map(_segments, alternatives)))


def _expand(tokens: list[str], pattern: str) -> list[list[str]]:
    """Every way to take the braces."""
    # For each open brace: what came before it, and its finished choices.
    stack: list[tuple[list[list[str]], list[list[str]]]] = []
    current: list[list[str]] = [[]]
    for token in tokens:
        if token == "{":
            stack.append((current, []))
            current = [[]]
        elif token == "," and stack:
            stack[-1][1].extend(current)
            current = [[]]
        elif token == "}" and stack:
            before, choices = stack.pop()
            current = _limited((a + b for a in before for b in choices + current), pattern)
        else:
            for alternative in current:
                alternative.append(token)
        if len(stack) > _MOST_NESTING:
            raise _invalid(pattern, f"nests more than {_MOST_NESTING} braces")
    if stack:
        raise _invalid(pattern, "has a { with no }")
    return current


def _loosen(tokens: list[str]) -> Iterator[list[str]]:
    """Auto Loader's reading: a star crosses folders, and the pattern need only begin the path."""
    if not any(map(_is_wild, tokens)):
        yield tokens
        return
    while tokens[-1] == "/" or tokens[-1][0] == "*":
        if not (tokens := tokens[:-1]):
            break
    ways = [[["*"], ["*", "/", "**", "/", "*"]] if t[0] == "*" else [[t]] for t in tokens]
    for way in itertools.product(*ways):
        yield [*itertools.chain(*way), "*"]


def _limited(alternatives: Iterable[list[str]], pattern: str) -> list[list[str]]:
    found = list(itertools.islice(alternatives, MOST_ALTERNATIVES + 1))
    if len(found) > MOST_ALTERNATIVES:
        raise _invalid(pattern, f"has more than {MOST_ALTERNATIVES:,} alternatives")
    return found


def _invalid(pattern: str, fault: str) -> ConfigError:
    return ConfigError(
        "CF_INVALID_GLOB",
        f"The pattern {pattern!r:.200} {fault}. Correct it, or put a backslash before each "
        "character that is part of a name.",
    )


def _segments(tokens: list[str]) -> Rest:
    segments: list[Segment] = []
    for is_slash, group in itertools.groupby(tokens, "/".__eq__):
        if is_slash:
            continue
        segment = tuple(group)
        if segment[0].startswith("**"):  # so `**.json` is `**/*.json`
            if segments[-1:] != [_ANY_DEPTH]:
                segments.append(_ANY_DEPTH)
            if len(segment) == 1:
                continue
        segments.append(tuple("*" if token[0] == "*" else token for token in segment))
    return tuple(segments)


def _is_wild(token: str) -> bool:
    return token[0] in "*?" or (token[0] == "[" and len(token) > 2)


def _head(segment: Segment) -> str:
    plain = itertools.takewhile(lambda token: not _is_wild(token), segment)
    return "".join(token.removeprefix("\\") or token for token in plain)


def _matcher(segment: Segment) -> Callable[[str], object]:
    parts = (
        re.sub(r"^\[\^", "[!", token)
        if _is_wild(token)
        else re.sub(r"([*?[])", r"[\1]", _head((token,)))
        for token in segment
    )
    return re.compile(fnmatch.translate("".join(parts))).match
