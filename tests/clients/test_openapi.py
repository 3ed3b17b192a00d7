"""Schemathesis, against a daemon of its own: the standard skills, with no network."""

import re
from pathlib import Path

from daemon import ADMIN_TOKEN, run, serve


def test_no_request_gets_a_server_error(tmp_path: Path) -> None:
    with serve(tmp_path, approvals={"write_file": "allow"}) as daemon:
        report = run(
            "schemathesis",
            "run",
            f"{daemon.url}/openapi.json",
            f"--header=Authorization: Bearer {ADMIN_TOKEN}",
            "--checks=not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance",
            "--phases=coverage,fuzzing",
            "--max-examples=50",
            "--seed=1",
            "--generation-database=none",
            "--request-timeout=60",
            "--no-color",
            cwd=tmp_path,
        )
    assert re.search(r"Selected: (\d+)/\1\s+Tested: \1\b", report), report
