"""From CREATE STREAMING TABLE and COPY INTO to a stream."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import batched
from typing import Any, NamedTuple

from sqlglot import exp

from ingest_core.databricks.naming import named_for_source
from ingest_core.databricks.tokens import prepare
from ingest_core.discovery.globs import has_magic
from ingest_core.options import by_own_names, values
from ingest_core.options.tables import place_of
from ingest_core.queries.batches import BATCH, refuse_across_rows
from ingest_core.queries.parsing import DATABRICKS, invalid, parse, unsupported
from ingest_core.stream import Stream

_CREDENTIALS = {
    "AWS_ACCESS_KEY": "access_key_id",
    "AWS_SECRET_KEY": "secret_access_key",
    "AWS_SESSION_TOKEN": "session_token",
    "AZURE_SAS_TOKEN": "sas_token",
}
_COPY_CLAUSES = ("FILEFORMAT", "VALIDATE", "FILES", "PATTERN", "FORMAT_OPTIONS", "COPY_OPTIONS")


class Load(NamedTuple):
    stream: Stream
    only_if_new: bool = False
    files: list[str] | None = None
    validated_rows: int | None = None


def read(statement: str) -> exp.Expr:
    return parse(statement, prepare)


def load_of(tree: exp.Expr, options: Mapping[str, Any]) -> Load | None:
    """None for a query."""
    if isinstance(tree, exp.Query):
        return None
    if isinstance(tree, exp.Copy) and tree.args.get("kind"):
        return _copy(tree, options)
    if isinstance(tree, exp.Create) and tree.find(exp.StreamingTableProperty):
        return Load(_streaming_table(tree, options), only_if_new=bool(tree.args.get("exists")))
    raise unsupported(
        "That statement, or a clause in it,",
        "Give CREATE STREAMING TABLE, COPY INTO, or a SELECT from cloud_files_state",
    )


def table_at(name: exp.Expr, options: Mapping[str, Any]) -> str:
    if not isinstance(name, exp.Table | exp.Column):
        raise unsupported("A list of the table's columns", "Name and CAST them in the SELECT")
    return place_of([part.name for part in name.parts], options.get("warehouse"))


def text_of(value: exp.Expr | None, what: str) -> str:
    if isinstance(value, exp.Boolean | exp.Neg):
        return value.sql().lower()
    if isinstance(value, exp.Literal | exp.RawString | exp.Var):
        return value.name
    raise invalid(f"{what} must be a constant, such as 'text'. Write its value there.")


def _pairs(properties: Iterable[exp.Expr]) -> Iterator[tuple[str, str]]:
    for one in properties:
        if type(one) is exp.Property or isinstance(one, exp.Kwarg):
            key = one.this.sql() if isinstance(one.this, exp.Dot) else one.name
            yield key, text_of(one.args.get("value") or one.expression, key)
        elif not isinstance(one, exp.SequenceProperties):  # as which sqlglot takes a comma
            raise invalid("An option has no name. Give it one, as in format => 'json'.")


def _streaming_table(create: exp.Create, options: Mapping[str, Any]) -> Stream:
    if create.args.get("replace"):
        raise unsupported("OR REPLACE", "Write OR REFRESH. To load everything again, replay")
    if not create.expression:
        raise invalid("The table has no query. Add AS SELECT * FROM STREAM read_files(...).")
    query = refuse_across_rows(create.expression.unnest())
    source = query.args.get("from_")
    call = source and source.find(exp.Anonymous)
    if not (source and call and (source.find(exp.Stream) or call.name.lower() == "cloud_files")):
        raise invalid("A streaming table is loaded FROM STREAM read_files(path, ...). Write that.")
    given = _reading(call) | _clauses(create.args["properties"].expressions)
    given |= {"table": table_at(create.this, options), "transform": _transform(query)}
    if given["transform"] and options.get("transform"):
        raise invalid("The SELECT is the stream's transform, so it can have no other. Drop one.")
    return Stream(**given | dict(options))


def _reading(call: exp.Anonymous) -> dict[str, Any]:
    name, (path, *rest) = call.name.lower(), call.expressions or [None]
    source = {"source": text_of(path, "The path")}
    if name == "read_files":
        return {"infer_column_types": True} | by_own_names(_pairs(rest)) | source
    if name != "cloud_files" or not rest:
        raise unsupported(f"Reading from {call.name}", "Use read_files")
    pairs = [("format", text_of(rest[0], "The format"))]
    for mapping in rest[1:]:
        if mapping.name.lower() != "map" or len(mapping.expressions) % 2:
            raise invalid("The options of cloud_files must be map(name, value, ...). Correct them.")
        entries = batched(mapping.expressions, 2, strict=True)
        pairs += ((text_of(k, "A name"), text_of(v, k.name)) for k, v in entries)
    return by_own_names(pairs) | source


def _clauses(clauses: Sequence[exp.Expr]) -> dict[str, Any]:
    options: dict[str, Any] = {}
    properties = dict(_pairs(clause for clause in clauses if type(clause) is exp.Property))
    for clause in clauses:
        if isinstance(clause, exp.PartitionedByProperty):
            options["partition_by"] = [column.name for column in clause.this.expressions]
        elif isinstance(clause, exp.SchemaCommentProperty):
            properties["comment"] = clause.name
        elif type(clause) not in (exp.Property, exp.StreamingTableProperty):
            raise unsupported(clause.sql(DATABRICKS)[:40] or "A clause", "Leave it out")
    return options | ({"table_properties": properties} if properties else {})


def _transform(query: exp.Select) -> str:
    """Empty if the query changes nothing, so that the workers write the rows themselves."""
    alias = query.args["from_"].find(exp.TableAlias)
    text = query.from_(BATCH).sql(DATABRICKS, comments=False)
    if text == f"SELECT * FROM {BATCH}":
        return ""
    table = exp.Table(this=exp.to_identifier(BATCH), alias=alias and alias.copy())
    return query.from_(table).sql(DATABRICKS, comments=False)


def _copy(copy: exp.Copy, options: Mapping[str, Any]) -> Load:
    clauses: dict[str, list[exp.Expr]] = {}
    for clause in copy.args.get("params") or ():
        if clause.name.upper() not in _COPY_CLAUSES:
            raise invalid(
                f"A clause of COPY INTO is none of {', '.join(_COPY_CLAUSES)}. Correct it."
            )
        parts = clause.expressions or filter(None, [clause.expression])
        clauses.setdefault(clause.name.upper(), []).extend(parts)
    single = {name: parts[0] for name, parts in clauses.items() if parts}
    if "FILEFORMAT" not in single or {"FILES", "PATTERN"} <= single.keys():
        raise invalid("COPY INTO takes a FILEFORMAT, and at most one of FILES and PATTERN.")
    files = None
    if named := single.get("FILES"):
        files = [text_of(one, "A file's name") for one in named.expressions or [named.unnest()]]
    given, is_fixed = _copy_source(copy.args["files"], single.get("PATTERN"))
    given["table"] = table_at(copy.this, options)
    given["format"] = format = text_of(single["FILEFORMAT"], "FILEFORMAT").lower()
    defaults: dict[str, Any] = {
        "header": False if format == "csv" else None,
        "infer_column_types": format != "csv",
        "ignore_missing_files": True,
        "recursive_file_lookup": files is not None,
    }
    if not (_merges_schema(clauses.get("COPY_OPTIONS", ())) or is_fixed):
        defaults["schema_evolution_mode"] = "failOnNewColumns"
    stream = Stream(**defaults | _format_options(clauses, options) | given | dict(options))
    if not options.keys() & {"name", "checkpoint"}:
        stream = named_for_source(stream)
    rows = int(single["VALIDATE"].name) if "VALIDATE" in single else None
    return Load(stream, files=files, validated_rows=rows)


def _copy_source(
    sources: Sequence[exp.Expr], pattern: exp.Expr | None
) -> tuple[dict[str, Any], bool]:
    """The options, and whether they fix the table's columns."""
    if len(sources) != 1:
        raise invalid("COPY INTO has one source. Choose among its files with FILES or PATTERN.")
    options, is_fixed, path = {}, False, sources[0]
    if isinstance(path, exp.Subquery):
        query = refuse_across_rows(path.unnest())
        table = query.find(exp.Table)
        path = exp.Literal.string(table.name) if table and not table.db else exp.Null()
        options["transform"], is_fixed = table and _transform(query), not query.is_star
    options["source"] = text_of(path, "The source")
    if pattern:
        # Written as a glob, even a plain name leaves the folder as the stream's source.
        first, slash, rest = text_of(pattern, "PATTERN").strip("/").partition("/")
        first = first if has_magic(first) else f"{{{first}}}"
        options["source"] = f"{str(options['source']).rstrip('/')}/{first}{slash}{rest}"
    return options, is_fixed


def _format_options(
    clauses: Mapping[str, Sequence[exp.Expr]], options: Mapping[str, Any]
) -> dict[str, Any]:
    pairs = dict(_pairs(clauses.get("FORMAT_OPTIONS", ())))
    keys = {_CREDENTIALS[k.upper()]: pairs.pop(k) for k in list(pairs) if k.upper() in _CREDENTIALS}
    # The files' columns are always merged. Whether the table's are is up to COPY_OPTIONS.
    own = by_own_names(
        ("infer_column_types" if key.lower() == "inferschema" else key, value)
        for key, value in pairs.items()
        if key.lower() != "mergeschema"
    )
    if keys:
        shared = values.storage_options(options.get("storage_options", {})).public()
        own["source_storage_options"] = {k: v for k, v in shared.items() if "role" not in k} | keys
    return own


def _merges_schema(properties: Iterable[exp.Expr]) -> bool:
    flags = {key.lower(): value.lower() for key, value in _pairs(properties)}
    if flags.keys() - {"force", "mergeschema"} or set(flags.values()) - {"true", "false"}:
        raise invalid("COPY_OPTIONS are mergeSchema and force, each true or false. Correct them.")
    if flags.get("force") == "true":
        raise unsupported("force, which doubles rows,", "`ingest replay` loads files again")
    return flags.get("mergeschema") == "true"
