"""An output stream that keeps the start of what is written to it."""

import codecs
import io
from typing import Any

MAX_BYTES = 1 << 20


class Capture(io.BufferedIOBase):
    name = "<captured>"

    def __init__(self) -> None:
        self._kept = bytearray()
        self._written = 0
        self.stream = io.TextIOWrapper(self, "utf-8", "backslashreplace", write_through=True)

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        piece = bytes(memoryview(data))
        self._kept += piece[: MAX_BYTES - len(self._kept)]
        self._written += len(piece)
        return len(piece)

    def text(self) -> str:
        is_whole = self._written == len(self._kept)
        # Told that more may follow, the decoder leaves out a character that the cut has split.
        text, used = codecs.utf_8_decode(self._kept, "replace", is_whole)
        return text if is_whole else f"{text}\n[output cut: {self._written - used} more bytes]"
