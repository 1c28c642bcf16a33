"""Tells our own results from a user's files, so that only those are replaced under a name that we chose.

Such a result ends in a text: `dgpst`, a format, its kind, the SHA-256 of all before it, and from format 2 on what it
was made from and what is doubtful in it. A result that has since been edited is the user's.
"""

import hashlib
import io
import re
from dataclasses import dataclass
from pathlib import Path

from PIL.PngImagePlugin import putchunk

MARK_VERSION = 2
_MARK = re.compile(rb"dgpst\0(?:1 (\w+) (\w{64})|2 (\w+) (\w{64}) (\w*) ([a-z,]*);)")
_LONGEST = 256
_FRAMES = {".png": (8, 12), ".jpg": (4, 2), ".jpeg": (4, 2)}
"""The bytes that announce a text, and those that close the file after it. In other formats it follows the end."""


@dataclass(frozen=True)
class Mark:
    recipe: str
    doubts: tuple[str, ...]


def marked(data: bytes, suffix: str, kind: str, mark: Mark) -> bytes:
    before, end = _FRAMES.get(suffix.lower(), (0, 0))
    body = memoryview(data)[: len(data) - end]
    text = f"dgpst\0{MARK_VERSION} {kind} {hashlib.sha256(body).hexdigest()} {mark.recipe} {','.join(mark.doubts)};"
    framed = io.BytesIO()
    if suffix.lower() == ".png":
        putchunk(framed, b"tEXt", text.encode())
    else:
        framed.write((b"\xff\xfe" + (len(text) + 2).to_bytes(2, "big")) * bool(before) + text.encode())
    return b"".join([body, framed.getvalue(), data[len(body) :]])


def mark_of(path: Path, kind: str) -> Mark | None:
    """None unless it is an untouched result of this kind."""
    data = path.read_bytes() if path.is_file() else b""
    if not (found := _MARK.search(data, max(0, len(data) - _LONGEST))):
        return None
    before, end = _FRAMES.get(path.suffix.lower(), (0, 0))
    its_kind, its_hash, recipe, doubts = [x.decode() for x in found.groups() if x is not None] + ["", ""] * bool(
        found[1]
    )
    checksum = 4 * (path.suffix.lower() == ".png")
    whole = hashlib.sha256(memoryview(data)[: found.start() - before]).hexdigest()
    if (its_kind, its_hash, found.end() + checksum + end) != (kind, whole, len(data)):
        return None
    return Mark(recipe, tuple(filter(None, doubts.split(","))))
