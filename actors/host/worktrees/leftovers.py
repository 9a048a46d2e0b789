"""The files in a worktree that no commit has. They go to the trash, unless they can be made again."""

import json
import os
import re
import shutil
import stat
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import msgspec
from msgspec import Struct, field

from fleetlog.actors.host.git import git_bytes, git_entries, nul_separated
from fleetlog.actors.host.sandbox.path_policy import is_direct

# What running a project leaves behind, even where no .gitignore says so. An agent can still commit these itself.
BYPRODUCT_FOLDERS = ("__pycache__", ".*_cache", "node_modules", ".venv", ".fleetlog")
NOT_WORK = tuple(f":(exclude,glob)**/{name}/**" for name in BYPRODUCT_FOLDERS)
_INSTALLED = re.compile(r"(^|/)(node_modules|\.venv)/")


class RefsBeforeRun(Struct, frozen=True):
    """The commits of a worktree's HEAD, of the operator's branches and of their stashes, as an agent's turn began."""

    head: str
    tips: dict[str, str]
    stashes: dict[str, str]  # each with its message, the latest first


class SetupRecord(Struct):
    """What Fleetlog itself has put in a worktree. It lies beside the worktree, where no agent can write."""

    is_filled: bool = False  # its submodules and copied files are in place
    awaits_agent: bool = False  # it is new, and no agent has been asked to work in it yet
    copied: list[str] = field(default_factory=list)
    digest: str = ""  # of the last set-up that succeeded
    entries: list[str] = field(default_factory=list)  # the files and folders that set-up and tests made
    spans: list[tuple[int, int]] = field(default_factory=list)  # when those ran, by the file system's clock
    refs: RefsBeforeRun | None = None  # until what the agent did to them is put right


class WorktreeLeftovers:
    """The untracked and ignored files of one worktree, with the record of where they came from."""

    def __init__(self, folder: Path, trash: Path) -> None:
        self._folder = folder
        self._trash = trash
        self._file = folder.with_name(f".{folder.name}.json")

    def record(self) -> SetupRecord:
        with suppress(OSError, ValueError):
            # The standard library's JSON keeps a path that is not UTF-8.
            return msgspec.convert(json.loads(self._file.read_bytes()), SetupRecord)
        return SetupRecord()

    @contextmanager
    def editing_record(self) -> Iterator[SetupRecord]:
        yield (record := self.record())
        (draft := self._file.with_suffix(".draft")).write_text(json.dumps(msgspec.to_builtins(record)))
        draft.replace(self._file)

    def has_record(self) -> bool:
        return self._file.exists()

    def forget(self) -> None:
        self._file.unlink(missing_ok=True)

    @contextmanager
    def installing(self, *, deletes_litter: bool = False) -> Iterator[None]:
        """Note the files that appear during the block as Fleetlog's own, which need not be kept.

        `deletes_litter` deletes those that git does not ignore at once, or an agent's `git add -A` would take them.
        """
        before = self.entries()
        began = self._tick()
        try:
            yield
        finally:
            with self.editing_record() as record:
                record.spans.append((began, self._tick()))
                for entry, is_ignored in self.entries().items():
                    if entry in before:
                        continue
                    if deletes_litter and not (is_ignored or entry.endswith("/") or _INSTALLED.search(entry)):
                        (self._folder / entry).unlink()
                    else:
                        record.entries.append(entry)

    def _tick(self) -> int:
        """Return a time that every file written so far is older than, and no file written from now on."""
        clock = self._file.with_suffix(".clock")
        clock.touch()
        first = clock.stat().st_mtime_ns
        while (now := clock.stat().st_mtime_ns) == first:
            clock.touch()
        clock.unlink()
        return now

    def entries(self) -> dict[str, bool]:
        """List what git does not track, with whether it is ignored.

        An ignored folder, or a repository, is one entry with a slash at its end.
        """
        options = ("--untracked-files=all", "--ignored=matching", "--ignore-submodules", "--no-renames")
        listed = git_entries(self._folder, "status", *options)
        return {entry[3:]: entry[:2] == "!!" for entry in listed if entry[:2] in ("??", "!!")}

    def has_own_files(self) -> bool:
        """Whether anything would go to the trash."""
        return any(self._worth_keeping(self.entries(), ()))

    def installed_among(self, paths: Iterable[str]) -> set[str]:
        """Return those of the paths that set-up or tests made, and that nobody has changed since."""
        record = self.record()
        entries = set(record.entries)
        return {path for path in paths if path in entries and self._is_untouched(path, record)}

    def move_to_trash(self, entries: Iterable[str], declared: Collection[str] = ()) -> None:
        """Move entries to the trash, but for caches and what set-up made. A `declared` path is moved in any case."""
        for path in self._worth_keeping(entries, declared):
            move_into(self._trash, path, self._folder / path)

    def _worth_keeping(self, entries: Iterable[str], declared: Collection[str]) -> Iterator[str]:
        record = self.record()
        installed = set(record.entries)
        for entry in (each for each in entries if is_direct(self._folder, each)):
            for path in self._files_in(entry.rstrip("/"), declared):
                if not (entry in installed and self._is_untouched(path, record)):
                    yield path

    def _files_in(self, path: str, declared: Collection[str]) -> Iterator[str]:
        """Yield the files at or below a path, without those of caches. A repository is yielded whole."""
        place = self._folder / path
        if any(is_cache(each) for each in (place, *place.parents[: path.count("/")])):
            inside = (each for each in declared if f"{each}/".startswith(f"{path}/") or path.startswith(f"{each}/"))
            wanted = (max(path, each, key=len) for each in inside)
            yield from (
                each for each in wanted if os.path.lexists(self._folder / each) and is_direct(self._folder, each)
            )
        elif place.is_symlink() or not place.is_dir() or os.path.lexists(place / ".git"):
            yield from [path] if os.path.lexists(place) else []
        else:
            place.chmod(place.stat().st_mode | stat.S_IRWXU)
            for inner in sorted(place.iterdir()):
                yield from self._files_in(f"{path}/{inner.name}", declared)

    def _is_untouched(self, path: str, record: SetupRecord) -> bool:
        found = (self._folder / path).lstat()

        def during_setup(time: int) -> bool:
            return any(began <= time < ended for began, ended in record.spans)

        # An installer can give a file its archive's time, or link it from a cache.
        is_older = bool(record.spans) and found.st_mtime_ns < record.spans[0][0]
        is_from_a_package = is_older and (during_setup(found.st_ctime_ns) or found.st_nlink > 1)
        return not stat.S_ISDIR(found.st_mode) and (during_setup(found.st_mtime_ns) or is_from_a_package)


def reveal_edits(folder: Path) -> None:
    """Clear the index flags by which git overlooks edits. A sparse checkout's missing files keep theirs.

    Each entry is written anew, without its size and times. Git would trust those, and miss an edit of the same size
    that was made within the second of the checkout.
    """
    flagged = [entry[2:] for entry in git_entries(folder, "ls-files", "-v", "--stage") if entry[0] in "hsS"]
    if there := [entry for entry in flagged if os.path.lexists(folder / entry.partition("\t")[2])]:
        command = ("update-index", "-z", "--index-info")
        git_bytes(folder, "-c", "core.ignoreStat=false", *command, stdin=nul_separated(there))


def move_into(trash: Path, path: str, source: Path) -> None:
    """Move a file or a folder to its path in a trash folder. A name that is taken gets a number."""
    trash.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    trash.mkdir(exist_ok=True)
    *folders, name = path.split("/")
    place = trash
    for folder in folders:
        place = next(each for each in _names(place, folder) if not each.is_symlink() and not each.is_file())
        place.mkdir(exist_ok=True)
    shutil.move(source, next(each for each in _names(place, name) if not os.path.lexists(each)))


def _names(folder: Path, name: str) -> Iterator[Path]:
    yield folder / name
    yield from (folder / f"{name[:200]}~{number}" for number in count(1))


def is_cache(folder: Path) -> bool:
    """Whether a folder says of itself that it can be made again, as those of pytest, uv and Cargo do."""
    return folder.name == "__pycache__" or os.path.isfile(folder / "CACHEDIR.TAG")  # noqa: PTH113 - it never raises


def delete_folder(folder: Path) -> None:
    """Delete a folder with all that is in it, even where its folders are read-only, as Go's modules are."""
    shutil.rmtree(folder, ignore_errors=True)
    if folder.is_dir() and not folder.is_symlink():
        folder.chmod(stat.S_IRWXU)
        for inner in folder.iterdir():
            delete_folder(inner)
        shutil.rmtree(folder)
