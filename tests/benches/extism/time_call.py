"""Prints the median time, in µs, of a call to a fresh Extism plugin: time_call.py PLUGIN TEXT

It uses Extism's C library directly, so Python adds only about a microsecond.
"""

import json
import statistics
import sys
import time
from pathlib import Path

from extism_sys import ffi, lib


def main() -> None:
    wasm, text = Path(sys.argv[1]).read_bytes(), sys.argv[2]
    data, error = json.dumps({"text": text}, ensure_ascii=False).encode(), ffi.new("char**")
    compiled = lib.extism_compiled_plugin_new(wasm, len(wasm), ffi.NULL, 0, False, error)
    times = []
    for _ in range(5000):
        start = time.perf_counter()
        plugin = lib.extism_plugin_new_from_compiled(compiled, error)
        lib.extism_plugin_call(plugin, b"word_count", data, len(data))
        output = ffi.buffer(lib.extism_plugin_output_data(plugin), lib.extism_plugin_output_length(plugin))[:]
        lib.extism_plugin_free(plugin)
        times.append(time.perf_counter() - start)
        assert json.loads(output) == {"words": len(text.split())}
    print(statistics.median(times) * 1e6)


if __name__ == "__main__":
    main()
