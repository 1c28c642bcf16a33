"""Tells our own results from a user's files, so that only those are replaced under a name that we chose.

Such a result is a PNG whose last chunk is a text, `dgpst`, with a format, its kind, and the SHA-256 of all before it.
A result that has since been edited is the user's.
"""

import hashlib
import io
from pathlib import Path

from PIL.PngImagePlugin import putchunk

MARK_VERSION = 1
_END = 12
"""The length of a PNG's closing chunk."""


def _mark(body: bytes | memoryview, kind: str) -> bytes:
    putchunk(
        chunk := io.BytesIO(), b"tEXt", f"dgpst\0{MARK_VERSION} {kind} {hashlib.sha256(body).hexdigest()}".encode()
    )
    return chunk.getvalue()


def marked(png: bytes, kind: str) -> bytes:
    body = memoryview(png)[:-_END]
    return b"".join([body, _mark(body, kind), png[-_END:]])


def is_ours(path: Path, kind: str) -> bool:
    data, start = memoryview(path.read_bytes()), -_END - len(_mark(b"", kind))
    return data[start:-_END] == _mark(data[:start], kind)
