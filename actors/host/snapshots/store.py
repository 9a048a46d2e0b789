"""The snapshots of an instance's runs. Taking one writes nothing in the folder, or in its repository.

A snapshot is each repository's HEAD and a copy of each file that differs from it. So it costs one `git status`.
"""

import json
import os
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event, Thread

import msgspec
from msgspec import Struct

from fleetlog.actors.host.git import (
    LITERAL_PATHS,
    SLOW_S,
    WHOLE_INDEX,
    git,
    git_bytes,
    git_entries,
    nul_separated,
    printable,
)
from fleetlog.actors.host.locks import locked
from fleetlog.actors.host.snapshots.edits import EditManifest, FileEdits
from fleetlog.actors.host.snapshots.files import (
    MOST_FILE_BYTES,
    are_same,
    copy_file,
    delete_file,
    file_at,
    status_of,
    version_of,
)
from fleetlog.actors.host.snapshots.survey import MOST_FILES, FolderSurvey
from fleetlog.actors.host.worktrees.leftovers import delete_folder
from fleetlog.events.errors import Refused

MOST_BYTES = 200 * 2**20  # of the copies of one side
_TICK_NS = 20_000_000  # a file's times are this coarse at most, so a newer one can change again unseen
_ALIVE_EVERY_S = 2
_DYING_NS = 10 * 10**9  # how long a run's programs may outlive their actor
_PATHS_PER_CALL = 500


class FolderSnapshot(Struct):
    """A folder as it was when a run began."""

    folder: str
    checkout: str  # the operator's folder, if this one is a worktree of it
    closed: list[str]
    heads: dict[str, str | None]
    files: dict[str, str | None]  # the version of each file that differs from its HEAD; None for a deleted one
    ignored: list[str]


class SnapshotStore:
    """The folder with the snapshot of each open run, and the edits of each run that has ended."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self.edits_folder = root / "edits"

    def edits_of(self, name: str) -> FileEdits | None:
        return FileEdits.read(self.edits_folder / name)

    def _file(self, run: str) -> Path:
        return self._root / "open" / f"{run}.json"

    def _pool(self, folder: str) -> Path:
        """Return where the copies of a folder's files are, by version. The next run finds most of them there."""
        return self._root / "copies" / sha256(os.fsencode(folder)).hexdigest()[:16]

    def begin(self, run: str, folder: Path, checkout: Path, closed: Sequence[Path] = ()) -> None:
        """Take a run's snapshot of a real path. Raises Refused if the folder holds too much."""
        hidden = [str(path.relative_to(folder)) for path in closed if path.is_relative_to(folder) and path != folder]
        survey = FolderSurvey(folder, hidden, owns_index=folder != checkout)
        found = {path: status_of(folder, path) for path in survey.paths}
        files = {path: version_of(status) if status else None for path, status in found.items()}
        snapshot = FolderSnapshot(str(folder), str(checkout), hidden, survey.heads, files, survey.ignored)
        self._save(run, snapshot, {path: status for path, status in found.items() if status})

    def _save(self, run: str, snapshot: FolderSnapshot, found: dict[str, os.stat_result]) -> None:
        self._root.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._file(run).parent.mkdir(exist_ok=True)
        with locked(self._root / "lock"):
            self._fill_pool(snapshot, found)
            # The standard library's JSON keeps a path that is not UTF-8.
            self._file(run).write_text(json.dumps(msgspec.structs.asdict(snapshot)))

    def begin_at(self, run: str, worktree: Path, checkout: Path, commit: str) -> None:
        """Take the snapshot of a worktree that has just been checked out, and so need not be looked at."""
        self._save(run, FolderSnapshot(str(worktree), str(checkout), [], {"": commit}, {}, []), {})

    def _fill_pool(self, snapshot: FolderSnapshot, found: dict[str, os.stat_result]) -> None:
        pool = self._pool(snapshot.folder)
        others = (self._read(file.stem) for file in self._file("").parent.glob("*.json"))
        needed = {version for each in (snapshot, *others) if each for version in each.files.values()}
        there = {copy.name for copy in pool.glob("*")}
        for version in there - needed:
            (pool / version).unlink()
        if time.time_ns() - max((each.st_ctime_ns for each in found.values()), default=0) < _TICK_NS:
            time.sleep(_TICK_NS / 10**9)
        for path in _within_limits(found):
            if snapshot.files[path] not in there:
                with suppress(PermissionError, FileNotFoundError):
                    copy_file(Path(snapshot.folder, path), pool / str(snapshot.files[path]))

    def _read(self, run: str) -> FolderSnapshot | None:
        with suppress(OSError, ValueError):
            return msgspec.convert(json.loads(self._file(run).read_bytes()), FolderSnapshot)
        return None

    @contextmanager
    def marking_alive(self, run: str) -> Iterator[None]:
        """Keep the snapshot's time current during the block, so that after a crash it says when the run died."""
        is_over = Event()

        def touch() -> None:
            with suppress(OSError):
                while not is_over.wait(_ALIVE_EVERY_S):
                    os.utime(self._file(run))

        Thread(target=touch, daemon=True).start()
        try:
            yield
        finally:
            is_over.set()

    def compare(self, run: str, *, has_died: bool = False) -> FileEdits | None:
        """Store and return what has changed since a run's snapshot. None if it has none. Raises Refused.

        If the run `has_died`, files that changed well after that are someone else's, and are only named.
        """
        if not (snapshot := self._read(run)):
            return None
        delete_folder(self.edits_folder / run)
        edits = FileEdits(self.edits_folder / run, EditManifest(snapshot.checkout))
        died_ns = self._file(run).stat().st_mtime_ns + _DYING_NS if has_died else None
        try:
            _SnapshotComparison(snapshot, self._pool(snapshot.folder), edits).store(died_ns)
        finally:
            if not edits.manifest.paths:
                delete_folder(edits.folder)
        if not edits.is_empty:
            edits.save()
        return edits

    def end(self, run: str) -> None:
        """Drop a run's snapshot, and the copies of a worktree, which no later run is likely to want."""
        snapshot = self._read(run)
        self._file(run).unlink(missing_ok=True)
        if snapshot and snapshot.folder != snapshot.checkout:
            self.drop_idle_copies(self._pool(snapshot.folder))

    def drop_idle_copies(self, only: Path | None = None) -> None:
        """Delete the copies of the folders in which no run is open."""
        if not (self._root / "copies").exists():
            return
        with locked(self._root / "lock"):
            snapshots = (self._read(file.stem) for file in self._file("").parent.glob("*.json"))
            busy = {self._pool(each.folder) for each in snapshots if each}
            for pool in {only} if only else set((self._root / "copies").iterdir()):
                if pool not in busy:
                    delete_folder(pool)


def _within_limits(found: dict[str, os.stat_result]) -> Iterator[str]:
    """Yield the files that get a copy, the smallest first."""
    room = MOST_BYTES
    for path in sorted(found, key=lambda each: found[each].st_size):
        if (room := room - found[path].st_size) >= 0 and found[path].st_size <= MOST_FILE_BYTES:
            yield path


class _SnapshotComparison:
    """The comparison of a snapshot with its folder as that is now."""

    def __init__(self, snapshot: FolderSnapshot, pool: Path, edits: FileEdits) -> None:
        self._snapshot = snapshot
        self._folder = Path(snapshot.folder)
        self._pool = pool
        self._edits = edits
        self._now = FolderSurvey(self._folder, snapshot.closed, owns_index=snapshot.folder != snapshot.checkout)

    def store(self, died_ns: int | None) -> None:
        before, manifest = self._snapshot.files, self._edits.manifest
        found = {path: status_of(self._folder, path) for path in self._suspects()}
        found = {path: now for path, now in found.items() if before.get(path, "") != (version_of(now) if now else None)}
        if died_ns and (later := sorted(path for path, now in found.items() if now and now.st_ctime_ns > died_ns)):
            manifest.notes.append(f"Changed after the run had died: {', '.join(map(printable, later[:100]))}")
            found = {path: now for path, now in found.items() if path not in set(later)}
        if len(found) > MOST_FILES:
            raise Refused(f"It changed over {MOST_FILES:,} files.")
        no_copy = self._copy_earlier(found.keys())
        fitting = set(_within_limits({path: now for path, now in found.items() if now}))
        for path, now in sorted(found.items()):
            earlier = file_at(self._edits.before, path)
            if path in no_copy or (
                now and not (path in fitting and os.access(self._folder / path, os.R_OK, follow_symlinks=False))
            ):
                manifest.too_large.append(path)
            elif not are_same(earlier, self._folder / path if now else None):
                manifest.paths.append(path)
                if now:
                    copy_file(self._folder / path, self._edits.after / path)
                continue
            if earlier:
                delete_file(self._edits.before, path)

    def _suspects(self) -> set[str]:
        """Return the paths that may have changed: those that differ or differed from HEAD, or that HEAD moved."""
        snapshot, now = self._snapshot, self._now
        paths = now.paths | snapshot.files.keys()
        for prefix, head in now.heads.items():
            if head != (earlier := snapshot.heads.get(prefix)):
                command = (
                    ("diff-tree", "-r", "--name-only", "--no-renames")
                    if head and earlier
                    else ("ls-tree", "-r", "--name-only")
                )
                moved = git_entries(
                    self._folder / prefix, *command, *filter(None, (earlier, head)), env=now.environment(prefix)
                )
                paths.update(prefix + path for path in moved if now.is_shown(prefix + path))
        gone = [prefix for prefix in snapshot.heads if prefix not in now.heads]
        self._edits.manifest.notes += (f"The repository {printable(each) or './'} is gone." for each in gone)
        ignored = set(snapshot.ignored)

        def is_known(path: str) -> bool:
            """Whether the snapshot says what the file was like. It has nothing on one that git ignored."""
            if path in snapshot.files:
                return True
            was_ignored = path in ignored or any(f"{each}/" in ignored for each in Path(path).parents)
            return not was_ignored and self._repository_of(path) not in gone

        return set(filter(is_known, paths))

    def _repository_of(self, path: str) -> str | None:
        return max((prefix for prefix in self._snapshot.heads if path.startswith(prefix)), key=len, default=None)

    def _copy_earlier(self, paths: Collection[str]) -> set[str]:
        """Put each file as it was under `a/`, from its copy or from its commit. Return those that are too large."""
        no_copy = set[str]()
        committed: dict[str, list[str]] = {}
        for path in paths:
            if version := self._snapshot.files.get(path):
                if os.path.lexists(self._pool / version):
                    copy_file(self._pool / version, self._edits.before / path)
                else:
                    no_copy.add(path)
            elif path not in self._snapshot.files and (prefix := self._repository_of(path)) is not None:
                committed.setdefault(prefix, []).append(path.removeprefix(prefix))
        for prefix, inner in committed.items():
            if head := self._snapshot.heads[prefix]:
                no_copy.update(prefix + path for path in self._check_out(prefix, head, inner))
        return no_copy

    def _check_out(self, prefix: str, head: str, paths: list[str]) -> list[str]:
        """Write files of a commit as a checkout would have them, line ends and all. Return those that are too large."""
        top, env = self._folder / prefix, self._now.environment(prefix) | LITERAL_PATHS
        batches = (paths[start : start + _PATHS_PER_CALL] for start in range(0, len(paths), _PATHS_PER_CALL))
        listed = (
            entry for batch in batches for entry in git_entries(top, "ls-tree", "-l", head, "--", *batch, env=env)
        )
        wanted, entries, too_large = set(paths), [], []
        for details, _, path in (entry.partition("\t") for entry in listed):
            mode, kind, blob, size = details.split()
            if kind == "blob" and path in wanted:
                if int(size) > MOST_FILE_BYTES:
                    too_large.append(path)
                else:
                    entries.append(f"{mode} {blob}\t{path}")
        if entries:
            with TemporaryDirectory() as scratch:
                env |= {"GIT_INDEX_FILE": f"{scratch}/index"}
                command = ("update-index", "-z", "--index-info")
                git_bytes(top, *WHOLE_INDEX, *command, env=env, stdin=nul_separated(entries))
                place = f"--prefix={self._edits.before / prefix}/"
                git(top, *WHOLE_INDEX, "checkout-index", "--all", "--force", place, env=env, timeout_s=SLOW_S)
        return too_large
