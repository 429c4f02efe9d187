"""Text as people's editors and shells save it."""

from __future__ import annotations

import codecs
import os
from pathlib import Path
from typing import TypeAlias

from gradwire._errors import invalid

#: The graph language, or the path of a file of it. A string is always the text itself.
Text: TypeAlias = str | os.PathLike[str]

# UTF-32's little-endian mark starts with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "UTF-32"),
    (codecs.BOM_UTF32_BE, "UTF-32"),
    (codecs.BOM_UTF16_LE, "UTF-16"),
    (codecs.BOM_UTF16_BE, "UTF-16"),
)


def decode_text(content: bytes) -> str:
    """Raises a ValueError that says where the text goes wrong."""
    encoding = _encoding_of(content)
    try:
        return content.decode(encoding).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        line = content[: error.start].decode(encoding, "replace").count("\n") + 1
        raise ValueError(
            f"line {line} is not {encoding} text ({error.reason}): save the file as UTF-8"
        ) from None


def graph_text(source: Text) -> str:
    if isinstance(source, str):
        return source
    if not isinstance(source, os.PathLike):
        raise invalid(f"expected a graph's text or a Path, but found {type(source).__name__}")
    try:
        return decode_text(Path(source).read_bytes())
    except ValueError as error:
        raise invalid(f"can't read {os.fspath(source)}: {error}") from None


def _encoding_of(content: bytes) -> str:
    for mark, encoding in _MARKS:
        if content.startswith(mark):
            return encoding
    # With no mark, UTF-16 shows in the zero half of each ASCII character.
    even, odd = content[0::2].count(0), content[1::2].count(0)
    if max(even, odd) > len(content) // 8:
        return "UTF-16-BE" if even > odd else "UTF-16-LE"
    return "UTF-8"
