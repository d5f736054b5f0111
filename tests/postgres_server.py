"""A throwaway PostgreSQL server or PgBouncer, from the installed binaries, on a loopback port."""

import contextlib
import itertools
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path


def find_binaries():
    """The directory that holds `initdb`, or None."""
    on_path = shutil.which("initdb")
    if on_path:
        return Path(on_path).resolve().parent
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    return debian[-1].parent if debian else None


def find_pgbouncer():
    return shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")


def _wait_for(condition):
    give_up_at = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < give_up_at, "the server never became ready"
        time.sleep(0.02)


class _Service:
    def __init__(self):
        self.directory = Path(tempfile.mkdtemp(prefix="journal-postgres-"))
        self._as_user = {}
        if os.geteuid() == 0:  # The server refuses to run as root.
            import pwd

            nobody = pwd.getpwnam("nobody")
            os.chown(self.directory, nobody.pw_uid, nobody.pw_gid)
            self._as_user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]

    def url(self, database="postgres"):
        return f"postgresql://journal@127.0.0.1:{self.port}/{database}"


class PostgresServer(_Service):
    """The superuser `journal` needs no password. Any role that a test adds does.

    With `follows`, it is a standby, and that server waits for it at every commit.
    """

    def __init__(self, binaries, follows=None):
        super().__init__()
        self.binaries, self._follows = binaries, follows
        self._numbers = itertools.count()

    def __enter__(self):
        if primary := self._follows:
            self._run("pg_basebackup", "-d", primary.url(), "-R", "-c", "fast", "--no-sync")
            self.start()
            primary.ask("ALTER SYSTEM SET synchronous_standby_names = '*'")
            primary.ask("SELECT pg_reload_conf()")
            _wait_for(
                lambda: primary.ask("SELECT sync_state FROM pg_stat_replication") == [("sync",)]
            )
            return self
        self._run("initdb", "-U", "journal", "-A", "trust", "-E", "UTF8", "--no-sync")
        (self.directory / "data" / "pg_hba.conf").write_text(
            "local all journal trust\nhost all,replication journal 127.0.0.1/32 trust\n"
            "host all all 127.0.0.1/32 md5\n"
        )
        self.start()
        return self

    def __exit__(self, *_):
        if (self.directory / "data" / "postmaster.pid").exists():
            self.stop()
        shutil.rmtree(self.directory)

    def start(self):
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -k {self.directory}"
        self._run("pg_ctl", "start", "-w", "-l", str(self.directory / "log"), "-o", options)

    def stop(self, mode="immediate"):
        self._run("pg_ctl", "stop", "-w", "-m", mode)

    def restart(self, mode="immediate"):
        self.stop(mode)
        self.start()

    def promote(self):
        self._run("pg_ctl", "promote", "-w")

    def ask(self, statement):
        import psycopg

        with psycopg.connect(self.url(), autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else []

    def new_database(self, options=""):
        """The URL of a new, empty database."""
        name = f"test_{next(self._numbers)}"
        self.ask(f"CREATE DATABASE {name} {options}")
        return self.url(name)

    def _run(self, program, *arguments):
        subprocess.run(
            [self.binaries / program, "-D", self.directory / "data", *arguments],
            cwd=self.directory,
            check=True,
            stdout=subprocess.DEVNULL,
            **self._as_user,
        )


class SharedServer(PostgresServer):
    """For making and dropping a database for each test. It is never restarted."""

    def __enter__(self):
        import psycopg

        super().__enter__()
        # A new connection costs more than anything that is asked on it.
        self._connection, self._unwanted = psycopg.connect(self.url(), autocommit=True), set()
        return self

    def __exit__(self, *_):
        self._connection.close()
        super().__exit__()

    def copy_database(self, template):
        name = f"test_{next(self._numbers)}"
        has_choice = self._connection.info.server_version >= 150000
        strategy = "STRATEGY FILE_COPY" if has_choice else ""
        self._connection.execute(f"CREATE DATABASE {name} TEMPLATE {template} {strategy}")
        return self.url(name)

    def drop_database(self, url):
        """One that someone is still connected to is left for a later call."""
        import psycopg

        self._unwanted.add(url.rpartition("/")[2])
        sessions = self._connection.execute("SELECT datname FROM pg_stat_activity")
        in_use = {name for (name,) in sessions}
        for name in self._unwanted - in_use:
            with contextlib.suppress(psycopg.errors.ObjectInUse):
                self._connection.execute(f"DROP DATABASE IF EXISTS {name}")
                self._unwanted.remove(name)


class PgBouncer(_Service):
    """In transaction mode, with so few sessions that its clients keep changing places."""

    def __init__(self, server, sessions=4):
        super().__init__()
        self._settings, self._sessions = self.directory / "pgbouncer.ini", sessions
        self._configure(server)

    def _configure(self, server):
        self._settings.write_text(
            f"[databases]\n* = host=127.0.0.1 port={server.port} user=journal\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\n"
            "unix_socket_dir =\nauth_type = any\npool_mode = transaction\n"
            f"default_pool_size = {self._sessions}\nserver_round_robin = 1\n"
            "server_login_retry = 1\nlog_connections = 0\nlog_disconnections = 0\n"
        )

    def __enter__(self):
        def is_listening():
            assert self._process.poll() is None, (self.directory / "log").read_text()
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", self.port)) == 0

        with (self.directory / "log").open("w") as log:
            command = [find_pgbouncer(), self._settings]
            self._process = subprocess.Popen(command, stderr=log, **self._as_user)
        _wait_for(is_listening)
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
        shutil.rmtree(self.directory)

    def point_to(self, server):
        self._configure(server)
        self._process.send_signal(signal.SIGHUP)
