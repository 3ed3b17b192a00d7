"""Modules that are imported at build time, so that importing them costs a call nothing."""

from importlib import import_module

_COMMON = (
    *("_strptime", "argparse", "base64", "bisect", "calendar", "collections", "copy", "csv", "difflib"),
    *(
        "encodings.utf_8_sig",
        "fractions",
        "functools",
        "glob",
        "hashlib",
        "heapq",
        "html.parser",
        "itertools",
    ),
    *("math", "pprint", "shutil", "statistics", "string", "tempfile", "textwrap", "unicodedata"),
    *("xml.etree.ElementTree", "zoneinfo"),
)


def common_modules() -> None:
    for name in _COMMON:
        import_module(name)
