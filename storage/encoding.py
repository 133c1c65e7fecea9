"""The encoding of a text file, however Windows or a spreadsheet saved it."""

import math

import charset_normalizer

# The first that fits is right: the library's own ranking reads Greek in UTF-8 as Latin letters.
_ENCODINGS = ["utf_8", "utf_32", "utf_16", "cp1252", "latin_1"]


def encoding_of(sample: bytes) -> str | None:
    """A codec that also drops any byte-order mark, or None if the bytes are not text."""
    matches = charset_normalizer.from_bytes(sample, cp_isolation=_ENCODINGS, threshold=math.inf)
    match = min(matches, key=lambda match: _ENCODINGS.index(match.encoding), default=None)
    if match is None or str(match).count("\0") > 3:
        return None
    return match.encoding.replace("utf_8", "utf_8_sig")
