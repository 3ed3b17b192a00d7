"""A PostgreSQL server on loopback, which a test can stop and start."""

import os
import pwd
import signal
import subprocess
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import trustme

from support import LOOPBACK, PATIENCE_SECONDS, closed_port, free_ports, running, wait_for

PROGRAMS = Path(os.environ["POSTGRES_BIN"])
NOBODY = pwd.getpwnam("nobody")
# PostgreSQL refuses to run as root.
OWNER: dict[str, Any] = (
    {"user": NOBODY.pw_uid, "group": NOBODY.pw_gid, "extra_groups": []} if os.geteuid() == 0 else {}
)


class Postgres:
    """It offers TLS, with a certificate for its IP address alone. Its users are not superusers."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.authority = trustme.CA()
        self.password = uuid.uuid4().hex
        [self.port] = free_ports(1)
        self.stack = ExitStack()
        (folder / "password").write_text(self.password)
        self.authority.issue_cert(LOOPBACK).private_key_and_cert_chain_pem.write_to_path(folder / "tls.pem")
        (folder / "tls.pem").chmod(0o600)
        if OWNER:
            for path in (folder, *folder.iterdir()):
                os.chown(path, OWNER["user"], OWNER["group"])
        flags = "-D data -U postgres --pwfile password -A scram-sha-256 -E UTF8 --no-locale --no-sync"
        subprocess.run(
            [PROGRAMS / "initdb", *flags.split()], cwd=folder, check=True, stdout=subprocess.DEVNULL, **OWNER
        )

    def start(self, tls: bool = True) -> None:
        settings = {
            "listen_addresses": LOOPBACK,
            "port": self.port,
            "unix_socket_directories": "",
            "fsync": "off",
            "ssl": "on" if tls else "off",
            "ssl_cert_file": self.folder / "tls.pem",
            "ssl_key_file": self.folder / "tls.pem",
        }
        command = [
            PROGRAMS / "postgres",
            "-D",
            "data",
            *(f"--{key}={value}" for key, value in settings.items()),
        ]
        self.process = self.stack.enter_context(
            running(command, self.folder / "log", cwd=self.folder, **OWNER)
        )
        self.process.wait_for_log("ready to accept connections")

    def stop(self) -> None:
        """Ends it as a crash would: the next start recovers from the write-ahead log."""
        self.process.popen.send_signal(signal.SIGQUIT)
        self.process.popen.wait(PATIENCE_SECONDS)
        self.stack.close()

    @contextmanager
    def away(self) -> Iterator[None]:
        self.stop()
        try:
            with closed_port(self.port):
                yield
        finally:
            self.start()

    @contextmanager
    def losing_the_answer_to(self, statement: str) -> Iterator[None]:
        """Crashes after the block, once such a statement has been committed and not yet answered."""
        # A commit is written, and then waits for a standby that never comes.
        self.sql("ALTER SYSTEM SET synchronous_standby_names = 'absent'")
        self.sql("SELECT pg_reload_conf()")
        # The checkpointer passes the setting on in its own time.
        self.sql("CHECKPOINT")
        try:
            yield
            waiting = "SELECT query FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
            wait_for(lambda: statement in self.sql(waiting), f"the commit of {statement}")
        finally:
            self.sql("ALTER SYSTEM RESET synchronous_standby_names")
            self.stop()
            self.start()

    def delay(self, name: str, change: str, seconds: int) -> None:
        """Until the next restart, each `change`, such as `INSERT ON locks`, takes this long to commit."""
        started = self.sql("SELECT pg_postmaster_start_time()")
        self.sql(
            f"""CREATE FUNCTION delay() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
                PERFORM pg_sleep({seconds}) WHERE pg_postmaster_start_time() = '{started}'; RETURN NEW;
            END $$; CREATE TRIGGER delay AFTER {change} FOR EACH ROW EXECUTE FUNCTION delay()""",
            name,
        )

    def wait_for_delay(self) -> None:
        wait_for(lambda: self.sql("SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'"), "the delay")

    def url(self, name: str, sslmode: str = "disable") -> str:
        return f"postgres://{name}:{self.password}@{LOOPBACK}:{self.port}/{name}?sslmode={sslmode}"

    def sql(self, statement: str, name: str = "postgres") -> str:
        """What a statement gives the user `name`, in the database of that name."""
        command = [PROGRAMS / "psql", "--no-psqlrc", "-At", "-c", statement, self.url(name)]
        return subprocess.check_output(command, text=True, timeout=PATIENCE_SECONDS).strip()

    def create(self) -> str:
        """The name of a new database, and of the user who owns it."""
        name = f"shop_{uuid.uuid4().hex[:8]}"
        self.sql(f"CREATE USER {name} PASSWORD '{self.password}'")
        self.sql(f"CREATE DATABASE {name} OWNER {name}")
        return name


@contextmanager
def postgres_server() -> Iterator[Postgres]:
    # Another user can't enter pytest's folders.
    with tempfile.TemporaryDirectory() as folder:
        server = Postgres(Path(folder))
        try:
            server.start()
            yield server
        finally:
            server.stop()
