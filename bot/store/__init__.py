"""The SQLite file. This package has the only SQL in the project.

Never await inside a transaction: the connection is shared by every task, so another task's
writes would be rolled back with yours.
"""

import fcntl
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlite_utils import Database

from bot import model
from bot.store import hardware, queries, runs, signals
from bot.store.editions import Editions
from bot.store.guard import is_the_databases_fault
from bot.store.live import KeptRows, RowCache
from bot.store.migrations import migrations
from bot.store.table import Table
from bot.units import HOUR

# The wait for a lock is shorter than the three seconds in which a click must be answered.
BUSY_TIMEOUT_MS = 2000


class StoreError(Exception):
    """The database cannot be used. The message says why."""


class Store:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._cache = cache = RowCache()
        self.damage = ""
        """Why the file can no longer be trusted. Only a restart clears this."""
        try:
            self._db = db = Database(path, execute_plugins=False)
            db.execute(f"PRAGMA busy_timeout = {BUSY_TIMEOUT_MS}")
            db.execute("PRAGMA foreign_keys = ON")
            self._migrate()
        except sqlite3.Error as error:
            raise StoreError(f"cannot open {path}: {error}; check the key `database`") from error
        self.requests = queries.Requests(db, "requests", model.Request, cache)
        self.drains = queries.Drains(db, "drains", model.Drain, cache)
        self.moves = queries.Moves(db, "moves", model.Move, cache)
        self.watched_runs = runs.WatchedRuns(db, "watched_runs", model.WatchedRun, cache)
        self.failures = runs.Failures(db, "failures", model.Failure, cache)
        self.rolls = queries.Rolls(db, "rolls", model.Roll, cache)
        self.spare_slots = queries.SpareSlots(db, "seats", model.SpareSlot, cache)
        self.swaps = queries.Swaps(db, "swaps", model.Swap, cache)
        self.holds = queries.Holds(db, "holds", model.Hold, cache)
        self.log = queries.Log(db, "log", model.LogEntry, cache)
        self.signals = signals.Signals(db, "signals", model.Signal, cache)
        self.storms = signals.Storms(db, "storms", model.Storm, cache)
        self.profiles = hardware.Profiles(db, "profiles", model.Profile, cache)
        self.runs = hardware.Runs(db, "runs", model.RunRecord, cache)
        self.placements = hardware.Placements(db, "placements", model.Placement, cache)
        self.mutes = queries.Mutes(db, "mutes", model.Mute, cache)
        self.outbox = queries.Outbox(db, "outbox", model.OutboxMessage, cache)
        self.open_pages = Table(db, "open_pages", model.Page, cache)
        self.owner_questions = Table(db, "owner_questions", model.OwnerQuestion, cache)
        self.people = queries.People(db, "people", model.Person, cache)
        self.deferred_commands = Table(db, "errands", model.DeferredCommand, cache)
        self.cluster_statuses = queries.ClusterStatuses(db, "clusters", model.ClusterStatus, cache)
        self.retirements = queries.Retirements(db, "retirements", model.Retirement, cache)
        self.pauses = queries.Pauses(db, "pauses", model.Pause, cache)
        self.setbacks = queries.Setbacks(db, "setbacks", model.Setback, cache)
        self.editions = Editions(db)

    def _migrate(self) -> None:
        applied = {migration.name for migration in migrations.applied(self._db)}
        if unknown := applied - {migration.name for migration in migrations._migrations}:
            raise StoreError(
                f"{self.path} was written by a newer drainbot (format {', '.join(sorted(unknown))})"
                "; upgrade this one, or restore a backup"
            )
        if is_behind := migrations.pending(self._db):
            self._db.enable_wal()
            # SQLite makes its log of recent commits at the next read.
            migrations.applied(self._db)
        self._files = _identities(self.path)
        if is_behind:
            with self.transaction():
                migrations.apply(self._db)

    @contextmanager
    def transaction(self, kept: KeptRows | None = None) -> Iterator[None]:
        """Commit all or nothing.

        The write lock is taken at the start, because the command line writes to the file too.
        """
        try:
            self._db.execute("BEGIN IMMEDIATE")
            try:
                rows = self._cache.begin(kept.take(self._version()) if kept else {})
                yield
                self._require_same_files()
                version = kept and self._version()
                self._commit()
                if kept:
                    kept.keep(rows, version)
            except BaseException:
                self._db.rollback()
                raise
            finally:
                self._cache.end()
        except sqlite3.DatabaseError as error:
            if self.note_if_damaged(error):
                raise StoreError(self.damage) from error
            if is_the_databases_fault(error):
                raise StoreError(f"cannot write to {self.path}: {error}") from error
            raise

    def note_if_damaged(self, error: Exception) -> bool:
        """Set `damage` and return True, if the error means that the file is damaged.

        Only the base class does, since a locked or full database and a bad statement each raise a
        subclass.
        """
        if is_damage := type(error) is sqlite3.DatabaseError:
            self.damage = f"{self.path} is damaged ({error}); stop the bot, and restore a backup"
        return is_damage

    def decode_ahead(self, kept: KeptRows) -> None:
        self.drains.decode_ahead(kept.ids("drains"))
        self.holds.decode_ahead(kept.ids("holds"))

    def _version(self) -> tuple[int, int]:
        return self.rows_written, self.outside_writes()

    def _require_same_files(self) -> None:
        """SQLite goes on writing to a file that has been deleted, and all that is lost at exit."""
        if _identities(self.path) != self._files:
            self.damage = (
                f"{self.path} has been deleted or replaced under the running bot; stop the bot, "
                "and put the database or a backup in its place"
            )
            raise StoreError(self.damage)

    def find_damage(self) -> str:
        """Read every page, which takes long on a large file. Return what is wrong, or ""."""
        try:
            [(verdict,)] = self._db.execute("PRAGMA quick_check(1)").fetchall()
        except sqlite3.DatabaseError as error:
            return str(error)
        return "" if verdict == "ok" else " ".join(verdict.split())

    def _commit(self) -> None:
        self._db.commit()

    def bookmark(self, name: str) -> float | None:
        """Return the time stored under this name, or None if there is none."""
        found = self._db.execute("SELECT at FROM bookmarks WHERE name = ?", [name]).fetchall()
        return found[0][0] if found else None

    def bookmarks(self, prefix: str) -> dict[str, float]:
        """Return the times whose names start with the prefix, by the rest of the name."""
        sql = "SELECT name, at FROM bookmarks WHERE name >= ? AND name < ?"
        found = self._db.execute(sql, [prefix, f"{prefix}\U0010ffff"])
        return {name.removeprefix(prefix): at for name, at in found}

    def set_bookmark(self, name: str, at: float) -> None:
        self._db.execute("REPLACE INTO bookmarks VALUES (?, ?)", [name, at])

    def is_first_use(self, signature: str, now: float) -> bool:
        """True once for each signature. One is forgotten when it is far too old to be accepted."""
        self._db.execute("DELETE FROM signatures WHERE at < ?", [now - HOUR])
        sql = "INSERT OR IGNORE INTO signatures VALUES (?, ?)"
        return self._db.execute(sql, [signature, now]).rowcount == 1

    def take_unreadable(self) -> dict[str, Exception]:
        """Return the rows that could not be decoded since the last call."""
        found: dict[str, Exception] = {}
        for table in vars(self).values():
            if isinstance(table, Table) and table.unreadable:
                found, table.unreadable = found | table.unreadable, {}
        return found

    @property
    def rows_written(self) -> int:
        return int(self._db.conn.total_changes)

    def outside_writes(self) -> int:
        """Return a number that changes when another process commits."""
        return int(self._db.execute("PRAGMA data_version").fetchall()[0][0])

    def close(self) -> None:
        self._db.close()


def _identities(path: Path) -> list[int | None]:
    """The inodes of the database and of its log of recent commits."""
    found: list[int | None] = []
    for each in (path, Path(f"{path}-wal")):
        try:
            found.append(each.stat().st_ino)
        except FileNotFoundError:
            found.append(None)
    return found


def is_served(path: Path) -> bool:
    """True if a bot is running on this database, or its lock file cannot be opened."""
    try:
        with sole_bot(path):
            return False
    except StoreError:
        return True


@contextmanager
def sole_bot(path: Path) -> Iterator[None]:
    """Keep a second bot off this database. The kernel drops the lock however the process ends."""
    try:
        lock = Path(f"{path.resolve()}.lock").open("a")  # noqa: SIM115
    except OSError as error:
        raise StoreError(
            f"cannot open {path}: {error.strerror}; check the key `database`"
        ) from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise StoreError(
                f"another drainbot is already running on the database {path}; stop it first"
            ) from None
        yield
