"""Applies a write-ahead log to a copy of its database, as this build of SQLite can't read one.

The format is described at https://www.sqlite.org/fileformat2.html#walformat
"""

import sqlite3
import struct
from typing import BinaryIO

HEADER = struct.Struct(">IIII8sII")
_FRAME = struct.Struct(">II8sII")
# The magic number gives the byte order of the checksums.
_WORD_PAIRS = {0x377F0682: struct.Struct("<II"), 0x377F0683: struct.Struct(">II")}
_VERSION = 3007000
# Checksums cost about 0.1 s a MiB, and have to leave CPU time for the query.
_MAX_BYTES = 32 << 20


def _checksum(pairs: struct.Struct, data: bytes, start: tuple[int, int]) -> tuple[int, int]:
    first, second = start
    for even, odd in pairs.iter_unpack(data):
        first = (first + even + second) & 0xFFFFFFFF
        second = (second + odd + first) & 0xFFFFFFFF
    return first, second


def replay(log: BinaryIO, database: BinaryIO) -> None:
    """Writes the pages of every committed transaction. As in SQLite, the log ends where it is invalid."""
    header = log.read(HEADER.size)
    if len(header) < HEADER.size:
        return
    magic, version, page_size, _, salt, *expected = HEADER.unpack(header)
    pairs = _WORD_PAIRS.get(magic)
    if pairs is None or (running := _checksum(pairs, header[:24], (0, 0))) != tuple(expected):
        return
    if version != _VERSION or page_size not in [1 << power for power in range(9, 17)]:
        raise sqlite3.DatabaseError("the -wal file has an unknown format")
    uncommitted = {}
    while len(frame := log.read(_FRAME.size + page_size)) == _FRAME.size + page_size:
        number, pages_after_commit, frame_salt, *expected = _FRAME.unpack_from(frame)
        page = frame[_FRAME.size :]
        if frame_salt != salt or number == 0:
            return
        if (running := _checksum(pairs, frame[:8] + page, running)) != tuple(expected):
            return
        if log.tell() > _MAX_BYTES:
            raise sqlite3.OperationalError(
                "the -wal file holds over 32 MiB of changes; run `PRAGMA wal_checkpoint(TRUNCATE)` "
                "on the database with sqlite3, then try again"
            )
        uncommitted[number] = page
        if pages_after_commit:
            for number, page in uncommitted.items():
                database.seek((number - 1) * page_size)
                database.write(page)
            database.truncate(pages_after_commit * page_size)
            uncommitted.clear()
