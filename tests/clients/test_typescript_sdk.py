import pytest

from daemon import NODE_DIR, Daemon, run


@pytest.mark.parametrize("revision", ["2026-07-28", "2025-06-18"])
@pytest.mark.parametrize("transport", ["http", "stdio"])
def test_typescript_sdk(daemon: Daemon, transport: str, revision: str) -> None:
    run(
        "node",
        "--test",
        "--test-reporter=spec",
        "--test-timeout=90000",
        NODE_DIR / "sdk.test.ts",
        TRANSPORT=transport,
        REVISION=revision,
        DAEMON_URL=daemon.url,
        DAEMON_FOLDER=str(daemon.folder),
    )
