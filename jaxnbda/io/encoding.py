"""Decoding the bytes of a text file, without replacing or reinterpreting any of them."""

from __future__ import annotations

import math
import re

from jaxnbda.errors import InputError

_WINDOWS_1252 = "cp1252"
# A Latin, Greek or Cyrillic letter in UTF-8, or any longer sequence. The other two-byte sequences occur in real
# Windows-1252 text, as in a capital E with an acute accent before a no-break space.
_UTF8_SEQUENCE = re.compile(rb"[\xc2-\xc5\xce-\xd1][\x80-\xbf]|[\xe0-\xf4][\x80-\xbf]{2}")
_MAX_EXCERPT_LENGTH = 40
_R_FILE = "an R file. Give its name the ending .rds or .RData"
_COMPRESSED = "{} file, as R's files are. If R saved it, give its name the ending .rds or .RData; otherwise unpack it"
_SIGNATURES = {
    b"\x1f\x8b": _COMPRESSED.format("a gzip"),
    b"BZh91AY": _COMPRESSED.format("a bzip2"),
    b"\xfd7zXZ": _COMPRESSED.format("an xz"),
    **dict.fromkeys((b"RDX2\n", b"RDX3\n", b"RDA2\n", b"RDA3\n", b"X\n\0\0\0"), _R_FILE),
    b"PK\x03\x04": "a zip archive or a workbook. If Excel saved it, give its name the ending .xlsx; or else unpack it",
    b"\xd0\xcf\x11\xe0": "an old or encrypted Excel workbook. Save it as .xlsx or .csv",
    b"%PDF-": "a PDF document. Save the table as .csv",
    **dict.fromkeys(
        (b"<?xml", b"<graphml"),
        "XML. GraphML is read as a study's network, if its name has the ending .graphml. Export other tables as .csv",
    ),
}


def decode_text(data: bytes, file_name: str) -> str:
    """Decode UTF-8, UTF-16 with a byte order mark, or Windows-1252. `file_name` identifies the file in messages."""
    from charset_normalizer import from_bytes

    for signature, description in _SIGNATURES.items():
        if data.startswith(signature):
            raise InputError(f"{file_name} is not text but {description}.")
    # steps, chunk_size and threshold disable the statistics for prose, which a table of ids and numbers would fail.
    # What remains is a strict decoding of all of `data`.
    match = from_bytes(
        data,
        cp_isolation=["utf_8", "utf_16", _WINDOWS_1252],
        steps=1,
        chunk_size=1,
        threshold=math.inf,
        preemptive_behaviour=False,
        enable_fallback=False,
    ).best()
    text = str(match or "")
    if "\0" in text or (match is None and b"\0" in data):
        raise InputError(f"{file_name} is not text that can be read. Save it as CSV UTF-8.")
    # Windows-1252 accepts most UTF-8 sequences, and would then give one id two spellings.
    if match is None or (match.encoding == _WINDOWS_1252 and _UTF8_SEQUENCE.search(data)):
        raise InputError(_describe_invalid_row(data, file_name))
    return text


def _describe_invalid_row(data: bytes, file_name: str) -> str:
    rows = enumerate(data.splitlines(), start=1)
    row_number, row = next((index, row) for index, row in rows if row.decode(errors="ignore").encode() != row)
    excerpt = row.decode(errors="replace")[:_MAX_EXCERPT_LENGTH]
    return (
        f"{file_name}, row {row_number}: {excerpt!a} is not UTF-8, and the file is not all Windows-1252 either. "
        "Save it as CSV UTF-8 from the program that wrote it. If it was joined from several files, "
        "save each of those as CSV UTF-8 and join them again."
    )
