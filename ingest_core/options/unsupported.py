"""Auto Loader's options that have no counterpart here, and why."""

from typing import NamedTuple


class Unsupported(NamedTuple):
    names: str
    accepted: str | None
    """The value, if there is one, that asks for what is always done."""
    reason: str


UNSUPPORTED = (
    Unsupported(
        "mergeSchema",
        "true",
        "The table gains the stream's new columns. To prevent that, set "
        "cloudFiles.schemaEvolutionMode",
    ),
    Unsupported("cloudFiles.validateOptions", "true", "A misspelt option must not pass unseen"),
    Unsupported("inferSchema", "false", "Use cloudFiles.inferColumnTypes"),
    Unsupported(
        "inferTimestamp prefersDecimal primitivesAsString dropFieldIfAllNull",
        "false",
        "Inference picks a type that keeps every value. Use cloudFiles.schemaHints for another",
    ),
    Unsupported("preferDate", "true", "Dates are inferred as DATE. Use cloudFiles.schemaHints"),
    Unsupported("samplingRatio", "1.0", "Every row of the sample is read"),
    Unsupported(
        "allowSingleQuotes allowNonNumericNumbers", "true", "These are always understood in JSON"
    ),
    Unsupported(
        "allowComments allowUnquotedFieldNames allowNumericLeadingZeros allowUnquotedControlChars "
        "allowBackslashEscapingAnyCharacter",
        "false",
        "Such a record is not JSON. It is kept as a broken record",
    ),
    Unsupported(
        "enforceSchema",
        "false",
        "CSV columns go by their header, so a moved column is not mixed up",
    ),
    Unsupported(
        "failOnUnknownFields failOnWidenedFields",
        "false",
        "Use cloudFiles.schemaEvolutionMode=failOnNewColumns. A wider value is rescued",
    ),
    Unsupported("parserCaseSensitive", "false", "Use readerCaseSensitive"),
    Unsupported(
        "unescapedQuoteHandling charToEscapeQuoteEscaping",
        None,
        "CSV follows RFC 4180 and the option escape, and no value is cut at a stray quote",
    ),
    Unsupported(
        "emptyValue nanValue positiveInf negativeInf",
        None,
        "The usual spellings are understood, and others are rescued. Map them in a transform",
    ),
    Unsupported("timeFormat", None, "Delta has no type for a time of day, so it stays text"),
    Unsupported(
        "enableDateTimeParsingFallback", "false", "A time that misses its pattern is rescued"
    ),
    Unsupported(
        "maxColumns maxCharsPerColumn maxNestingDepth maxNumLen maxStringLen inputBufferSize",
        None,
        "The parsers have fixed limits",
    ),
    Unsupported("upgradeExceptionAsBadRecord", None, "A value that does not fit is rescued"),
    Unsupported("avroSchema", None, "Each file is read by its own schema. Use schema or hints"),
    Unsupported("rowValidationXSDPath", None, "XML is not validated. Check rows in a transform"),
    Unsupported(
        "singleVariantColumn alternateVariantEncoding",
        None,
        "VARIANT is not written. Nested values are kept as JSON text, or use the format text",
    ),
    Unsupported("operation", "readSheet", "Only a workbook's cells are read"),
    Unsupported("ignoreMissingSheet", "false", "A workbook without the sheet is set aside"),
    Unsupported("includePhoneticRuns", "false", "A cell's own text is read"),
    Unsupported(
        "extension ignoredPathSegmentRegex",
        None,
        "Choose files with pathGlobFilter. A hidden name is loaded if the source spells it out",
    ),
    Unsupported(
        "cloudFiles.cleanSource.waitForCompletion", "true", "A run cleans before it returns"
    ),
    Unsupported("cloudFiles.pathRewrites", None, "There are no mounts. Give each bucket a stream"),
    Unsupported(
        "cloudFiles.restrictNotificationSetupToSameAWSAccountId",
        "false",
        "The queue takes events only from the stream's own topic or rule",
    ),
    Unsupported(
        "databricks.serviceCredential",
        None,
        "There is no Unity Catalog. Give credentials in storage_options or the environment",
    ),
    Unsupported(
        "spark.databricks.cloudFiles.schemaInference.sampleSize.numFiles "
        "spark.databricks.cloudFiles.schemaInference.sampleSize.numBytes",
        None,
        "The sample is the first 1,000 files or 50 GB",
    ),
)
