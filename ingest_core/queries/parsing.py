"""From the text of one statement to its tree. No error repeats the text, which may hold a key."""

import logging
import re
from collections.abc import Callable
from itertools import pairwise

from sqlglot import Dialect, ParseError, TokenError, exp
from sqlglot.tokenizer_core import Token, TokenType

from ingest_core.errors import ConfigError
from ingest_core.options.variables import check_no_variable

DATABRICKS = Dialect.get_or_raise("databricks")
MOST_CHARACTERS = 1_000_000
_TAKES_UNIT = ("timestampadd", "timestampdiff", "dateadd", "date_add", "datediff", "date_diff")
# sqlglot takes an unknown `array(...)[0]` for the literal `ARRAY[0]`.
_UNMARKED = {"ARRAY", "COLLECT_LIST", "COLLECT_SET"} | {
    name for name, node in exp.FUNCTION_BY_NAME.items() if issubclass(node, exp.AggFunc)
}


class QueryFailed(Exception):
    """On the tables that it was given. The caller says which."""

    def __init__(self, message: str, is_value_free: bool = True) -> None:
        super().__init__(message)
        self.is_value_free = is_value_free
        """False if the message may quote an input value, as DuckDB's own do."""


def invalid(message: str) -> ConfigError:
    return ConfigError("CF_INVALID_SQL", message)


def unsupported(what: str, step: str) -> ConfigError:
    return ConfigError("CF_UNSUPPORTED_SQL", f"{what} is not supported. {step}.")


def parse(text: str, prepare: Callable[[list[Token]], list[Token]] = list) -> exp.Expr:
    """`prepare` may take out what sqlglot has no grammar for."""
    if len(text) > MOST_CHARACTERS:
        raise invalid(f"The statement has more than {MOST_CHARACTERS:,} characters. Shorten it.")
    log = logging.getLogger("sqlglot")
    log.addFilter(_is_heard)
    try:
        tokens = DATABRICKS.tokenize(text)
        # Spark substitutes variables before it parses, even in a string or a quoted name.
        check_no_variable("The statement", "".join(token.text for token in tokens))
        found = DATABRICKS.parser().parse(_mark_calls(prepare(_join_strings(tokens, text))), text)
    except TokenError:
        raise invalid("A quote or a comment in the statement is not closed. Close it.") from None
    except ParseError as error:
        fault = error.errors[0] if error.errors else {}
        cause = re.split(r" but got| for <|<Token", fault.get("description") or "Bad syntax")[0]
        place = f" at line {fault['line']}, column {fault['col']}" if fault.get("line") else ""
        raise invalid(f"The statement cannot be read{place}: {cause}. Correct it there.") from None
    finally:
        log.removeFilter(_is_heard)
    statements = [one for one in found if one and not isinstance(one, exp.Semicolon)]
    if len(statements) != 1:
        raise invalid(f"There are {len(statements)} statements. Give one at a time.")
    for node in list(statements[0].walk()):
        _normalize(node)
    return statements[0]


def _join_strings(tokens: list[Token], text: str) -> list[Token]:
    """Spark 4.3 reads a doubled quote as a quote, where sqlglot sees two strings."""
    joined: list[Token] = []
    for token in tokens:
        last = joined[-1] if joined else token
        is_adjacent = last.end + 1 == token.start and text[last.end] == text[token.start]
        if is_adjacent and last.token_type is token.token_type is TokenType.STRING:
            last.text, last.end = last.text + text[token.start] + token.text, token.end
        else:
            joined.append(token)
    return joined


def _mark_calls(tokens: list[Token]) -> list[Token]:
    """Make sqlglot keep each call as written, as `exp.Anonymous`. Its own nodes merge functions
    that differ in Spark and rewrite their arguments. Aggregates keep theirs, to be recognized."""
    names: list[str] = []
    for previous, token in pairwise(tokens):
        if token.token_type is TokenType.L_PAREN:
            names.append(previous.text.upper())
        elif token.token_type is TokenType.R_PAREN and names:
            token.comments = [] if names.pop() in _UNMARKED else [exp.SQLGLOT_ANONYMOUS]
    return tokens


def _normalize(node: exp.Expr) -> None:
    node.comments = None
    match node:
        case exp.Placeholder() | exp.Parameter():
            raise unsupported("A parameter", "Write its value in the statement")
        case exp.Anonymous(expressions=[exp.Column() as unit, _, _]):
            if node.name.lower() in _TAKES_UNIT:
                unit.replace(exp.Literal.string(unit.name))
        # sqlglot reads `d - INTERVAL 1 DAY 2 HOURS` as a sum, and writes it with no parentheses.
        case exp.Add(left=exp.Interval(), right=exp.Interval() | exp.Add(), parent=exp.Binary()):
            parentheses = exp.Paren()
            node.replace(parentheses)
            parentheses.set("this", node)


def _is_heard(record: logging.LogRecord) -> bool:
    """sqlglot logs a statement that it cannot read. The caller refuses it."""
    return "unsupported syntax" not in str(record.msg)
