"""A session: its history, its requests and the files that belong to it."""

import os
from collections.abc import Iterable
from pathlib import Path

import msgspec
from msgspec.structs import replace

from keepwarm.posix import sync_folder
from keepwarm.private import replace_file
from keepwarm.prompt.entries import Reply, User
from keepwarm.prompt.history import History, PrefixError, Rewrite
from keepwarm.store import catalogue
from keepwarm.store.log import Log, StoreError, contents, parse, unwritable
from keepwarm.store.records import Choice, Exchange, Header, Record
from keepwarm.store.unkept import PassingFolder


def new_id() -> str:
    return os.urandom(6).hex()


class StoredSession:
    """The file is made with the user's first message, so a session that was never used leaves nothing behind."""

    def __init__(self, path: Path, header: Header, records: Iterable[Record] = (), log: Log | None = None) -> None:
        self.path = path
        self.header = header
        self.history = History(header.head, header.setup, journal=self._write)
        self.exchanges: list[Exchange] = []
        self.choice: Choice | None = None
        self.torn = 0  # bytes of an unfinished last record
        self.kept = True  # False if it is never to have a log
        self._passing: PassingFolder | None = None
        self._log = log
        self._name_synced = log is not None
        self._records: list[Record] = [header]
        try:
            for record in records:
                self._take(record)
                self._records.append(record)
            for exchange in self.exchanges:
                if exchange.is_step and exchange.leaf and not self.history.node(exchange.leaf):
                    raise PrefixError(f"a request follows entry {exchange.leaf}, which is not there")
        except (PrefixError, LookupError, RecursionError, msgspec.DecodeError) as error:
            raise StoreError(f"{path} is inconsistent: {error}. Restore it, or start a new session.") from None

    @classmethod
    def open(cls, path: Path) -> "StoredSession":
        """Lock a stored session, to go on with it."""
        log = Log(path)
        try:
            (header, *records), torn = log.recover()
            assert isinstance(header, Header)
            session = cls(path, header, records, log)
        except BaseException:
            log.close()
            raise
        session.torn = torn
        return session

    @classmethod
    def read(cls, path: Path) -> "StoredSession":
        """Look at a stored session, even while it is in use."""
        (header, *records), _ = parse(contents(path), path)
        assert isinstance(header, Header)
        return cls(path, header, records)

    @property
    def id(self) -> str:
        return self.header.id

    @property
    def folder(self) -> Path:
        """For spilled output, checkpoints and subagents."""
        return self.path.with_suffix("")

    @property
    def stored(self) -> bool:
        return self._log is not None

    @property
    def name(self) -> str:
        """What the user has called it, if anything."""
        return catalogue.name_of(self.path)

    @property
    def title(self) -> str:
        first = next((record.text for record in self._records if isinstance(record, User)), "")
        return " ".join(first[:400].split())

    def record(self, record: Choice | Exchange) -> None:
        self._write(record)
        self._take(record)

    def new_spill(self) -> Path:
        """Where to keep a text that is too long for the context. An entry refers to it by name."""
        return self.folder / "spill" / new_id()

    def spill(self, text: str) -> str:
        path = self.new_spill()
        try:
            replace_file(path, text.encode(errors="replace"))
        except OSError as error:
            raise unwritable(path, error) from None
        return path.name

    def spilled(self, name: str) -> Path:
        """A fork finds what was spilled before it in its parent's folder."""
        folders = self.folder, *(self.path.parent / ancestor for ancestor in self.header.ancestors)
        paths = [folder / "spill" / Path(name).name for folder in folders]
        return next((path for path in paths if path.exists()), paths[0])

    def fork(self, folder: Path | None = None) -> "StoredSession":
        """A copy that goes its own way, with the same affinity. Of the requests it keeps the last, to extend it."""
        name, folder = new_id(), folder or self.path.parent
        parents = self.folder, *(self.path.parent / ancestor for ancestor in self.header.ancestors)
        ancestors = tuple(os.path.relpath(parent, folder) for parent in parents)
        header = replace(self.header, id=name, ancestors=ancestors)
        records = [record for record in self._records[1:] if not isinstance(record, Exchange)]
        answered = [one for one in self.exchanges if one.is_step and not one.interrupted]
        inherited = [replace(answered[-1], inherited=True)] if answered else []
        copy = StoredSession(folder / f"{name}.jsonl", header, [*records, *inherited])
        copy.kept = self.kept
        return copy

    def unkept(self, parent: Path) -> "StoredSession":
        """Close this session, and give a fork that leaves nothing on disk. Until it is closed it works in `parent`."""
        passing = PassingFolder(parent)
        copy = self.fork(passing.path)
        copy.kept = False
        copy._passing = passing
        self.close()
        return copy

    def save(self) -> None:
        """Make the file now, if there is none yet."""
        if self._log is None and self.kept:
            # It appears whole or not at all, so no other process ever finds a session without its header.
            log = Log(self.path.with_suffix(".new"))
            try:
                log.append(*self._records)
                log.path = log.path.replace(self.path)
            except BaseException:
                log.path.unlink()
                log.close()
                raise
            self._log = log

    def sync(self) -> None:
        """Make all that has been recorded outlast a power cut."""
        if self._log is None:
            return
        self._log.sync()
        if not self._name_synced:
            sync_folder(self.path.parent)  # or the file could be lost with its name
            self._name_synced = True

    def close(self) -> None:
        if self._log:
            self._log.close()
            self._log = None
        if self._passing:
            self._passing.remove()

    def _write(self, record: Record) -> None:
        if isinstance(record, User | Exchange):
            self.save()
        if self._log:
            self._log.append(record)
        self._records.append(record)

    def _take(self, record: Record) -> None:
        if isinstance(record, Exchange):
            self.exchanges.append(record)
        elif isinstance(record, Choice):
            self.choice = record
        elif not isinstance(record, Header):
            for entry in record.replaced if isinstance(record, Rewrite) else (record,):
                for call in entry.calls if isinstance(entry, Reply) else ():
                    msgspec.json.decode(call.arguments, type=dict)  # it goes into requests as it is
            self.history.replay(record)
