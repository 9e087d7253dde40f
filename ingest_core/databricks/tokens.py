"""Put the parts of Databricks' grammar that sqlglot lacks into forms that it reads."""

from sqlglot.tokenizer_core import Token, TokenType

from ingest_core.queries.parsing import DATABRICKS, unsupported

_LITERALS = (TokenType.STRING, TokenType.RAW_STRING, TokenType.IDENTIFIER)
_REFUSED = {
    "EXPECT (": ("An expectation", "Put its condition in WHERE, or in a CHECK on the table"),
    "SCHEDULE EVERY": ("SCHEDULE", "Leave it out, and run the statement from Dagster or Airflow"),
    "ENCRYPTION (": ("ENCRYPTION", "Give the key in source_storage_options"),
    "BY POSITION": ("BY POSITION", "Name the columns, as in FROM (SELECT _c0 AS id FROM '...')"),
}
_REFUSED |= dict.fromkeys(("SCHEDULE CRON", "SCHEDULE REFRESH"), _REFUSED["SCHEDULE EVERY"])


def prepare(tokens: list[Token]) -> list[Token]:
    words = ["" if t.token_type in _LITERALS else t.text.upper() for t in tokens] + [""] * 4
    kept: list[Token] = []
    credentials: list[Token] = []
    is_copy, at = words[0] == "COPY", 0
    while at < len(tokens):
        token, pair = tokens[at], " ".join(words[at : at + 2])
        at += 1
        if pair in _REFUSED and (is_copy or pair != "BY POSITION"):
            raise unsupported(*_REFUSED[pair])
        if token.token_type is TokenType.FARROW and kept:
            kept += [_joined(kept), token]
        elif is_copy and pair == "WITH (" and words[at + 1] == "CREDENTIAL":
            if words[at + 2] != "(" or ")" not in words[at:]:
                raise unsupported("A named credential", "Give its keys in source_storage_options")
            end = words.index(")", at) + 1
            if words[end] == "ENCRYPTION":
                raise unsupported(*_REFUSED["ENCRYPTION ("])
            credentials = [*DATABRICKS.tokenize("FORMAT_OPTIONS"), *tokens[at + 2 : end]]
            at = end + 1
        elif is_copy and pair.startswith("VALIDATE ") and "FILEFORMAT" in words[:at]:
            has_count = words[at + 1] == "ROWS" and words[at].isdecimal()
            kept += DATABRICKS.tokenize(f"VALIDATE = {words[at] if has_count else 50}")
            at += 2 if has_count else words[at] == "ALL"
        elif pair != "LIVE TABLE" and not (credentials and token.token_type is TokenType.SEMICOLON):
            kept.append(token)
    return kept + credentials


def _joined(before: list[Token]) -> Token:
    """Takes off the end an argument's name, which may have dots or be a keyword."""
    last = before.pop()
    name = last.text
    while len(before) > 1 and before[-1].token_type is TokenType.DOT:
        before.pop()
        name = f"{before.pop().text}.{name}"
    return Token(TokenType.IDENTIFIER, name, last.line, last.col, last.start, last.end)
