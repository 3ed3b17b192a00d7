from collections.abc import Iterator

import httpx2
import pytest

from daemon import ADMIN_TOKEN, Daemon, serve, write_test_skills


@pytest.fixture(scope="session")
def daemon(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Daemon]:
    folder = tmp_path_factory.mktemp("daemon")
    (folder / "skills").mkdir()
    write_test_skills(folder / "skills")
    with serve(
        folder,
        server={"background_after_ms": 400, "max_listed_tools": 200},
        tokens={"app": {"env": "APP_TOKEN", "skills": ["whoami"], "trusted_context": True}},
    ) as daemon:
        headers = {"Authorization": f"Bearer {ADMIN_TOKEN}", "Prefer": "wait=120"}
        with httpx2.Client(base_url=daemon.url, headers=headers, timeout=120) as rest:
            # A first call compiles, which could turn a short call into a task.
            for skill, given in (
                ("a_string", {}),
                ("word_count", {"text": ""}),
                ("json_query", {"query": "@", "data": 1}),
            ):
                reply = rest.post(f"/v1/skills/{skill}/call", json={"input": given})
                assert reply.status_code == 200, reply.text
            assert [error for error in rest.get("/v1/skills").json()["errors"] if error.get("file")] == []
        yield daemon


@pytest.fixture
def anyio_backend() -> str:
    return "asyncio"
