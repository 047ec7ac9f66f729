"""Whether a video file ends in the middle of a picture, which a decoder would paint over."""

import struct
from pathlib import Path
from typing import BinaryIO

_MP4_BOXES = b"ftyp", b"moov", b"mdat", b"wide", b"free"  # that a file may start with
_TS_PACKET, _TS_SYNC = 188, b"\x47"


def is_torn(path: Path) -> bool:
    """For MP4, MOV, AVI and MPEG-TS. FFmpeg drops Matroska's torn pictures itself."""
    size = path.stat().st_size
    with path.open("rb") as file:
        start = file.read(3 * _TS_PACKET)
        if start[:4] == b"RIFF":
            return _torn_avi(file, size)
        if start[4:8] in _MP4_BOXES:
            return _torn_mp4(file, size)
    return start[::_TS_PACKET] == _TS_SYNC * 3 and size % _TS_PACKET > 0


def _torn_avi(file: BinaryIO, size: int) -> bool:
    at = 0
    while at + 8 <= size:
        file.seek(at)
        kind, length = struct.unpack("<4sI", file.read(8))
        overruns = at + 8 + length > size
        if kind in (b"RIFF", b"LIST") and (overruns or not length):  # cut, or never closed
            at += 12
        elif overruns or not any(kind):
            return kind.endswith((b"dc", b"db"))  # a picture, rather than sound or an index
        else:
            at += 8 + length + length % 2
    return False


def _torn_mp4(file: BinaryIO, size: int) -> bool:
    at = 0
    while at + 16 <= size:
        file.seek(at)
        length, kind, long_length = struct.unpack(">I4sQ", file.read(16))
        length = long_length if length == 1 else length
        if length < 8 or at + length > size:  # a length of 0 means the rest of the file
            return bool(length and kind == b"mdat")
        at += length
    return False
