"""What one run or undo did to a folder: each file that it changed, as it was before and after."""

import json
import os
import re
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

import msgspec
from msgspec import Struct, field

from fleetlog.actors.host.git import git_bytes, printable
from fleetlog.actors.host.snapshots.files import copy_file, file_at
from fleetlog.actors.host.worktrees.secret_files import is_secret_file, read_start
from fleetlog.events.text import first_few

MOST_DIFF_BYTES = 2**20
_MOST_FILES_SHOWN = 2000
_PLAIN_GIT = {"GIT_DIR": os.devnull, "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}


class EditManifest(Struct):
    """The list of the files in a set of edits."""

    checkout: str
    paths: list[str] = field(default_factory=list)
    too_large: list[str] = field(default_factory=list)  # they changed, and there is no copy to show or go back to
    notes: list[str] = field(default_factory=list)


class FileEdits:
    """A folder with the changed files under `a/` as they were, and under `b/` as they became."""

    def __init__(self, folder: Path, manifest: EditManifest) -> None:
        self.folder = folder
        self.manifest = manifest
        self.before = folder / "a"
        self.after = folder / "b"

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        with suppress(OSError, ValueError):
            return cls(folder, msgspec.convert(json.loads((folder / "manifest.json").read_bytes()), EditManifest))
        return None

    def save(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / "manifest.json").write_text(json.dumps(msgspec.structs.asdict(self.manifest)))

    @property
    def is_empty(self) -> bool:
        return not (self.manifest.paths or self.manifest.too_large or self.manifest.notes)

    def diff(self) -> str:
        """Return the edits as a diff of up to 1 MiB. Secret files, and the largest past that size, are only named."""
        shown: list[str] = []
        secret: list[str] = []
        large = list(self.manifest.too_large)
        for path in self.manifest.paths:
            sides = [file for side in (self.before, self.after) if (file := file_at(side, path))]
            if any(is_secret_file(path, partial(read_start, file)) for file in sides):
                secret.append(path)
            elif len(shown) >= _MOST_FILES_SHOWN or any(file.lstat().st_size > 4 * MOST_DIFF_BYTES for file in sides):
                large.append(path)
            else:
                shown.append(path)
        patches = self._patches(shown)
        room = MOST_DIFF_BYTES
        for patch in sorted(patches, key=len):
            if (room := room - len(patch)) < 0:
                patches.remove(patch)
                large.append(patch.partition("\n")[0].rpartition(" b/")[2])
        notes = (_named("Secret, so not shown", secret), _named("Too large to show", large), *self.manifest.notes)
        return ("".join(patches) + "\n".join(filter(None, notes))).rstrip("\n")

    def _patches(self, paths: list[str]) -> list[str]:
        if not paths:
            return []
        with TemporaryDirectory(dir=self.folder) as scratch:
            for side in (self.before, self.after):
                Path(scratch, side.name).mkdir()
                for path in (path for path in paths if file_at(side, path)):
                    copy_file(side / path, Path(scratch, side.name, path))
            options = ("--no-index", "--no-prefix", "--find-renames", "--no-ext-diff", "--no-textconv", "--no-color")
            printed = git_bytes(Path(scratch), "diff", *options, "a", "b", env=_PLAIN_GIT, ok_codes=(0, 1))
        return [
            _as_in_a_repository(each)
            for each in re.split(r"(?m)^(?=diff --git )", printed.decode(errors="replace"))[1:]
        ]


def _as_in_a_repository(patch: str) -> str:
    """Correct the header of a patch between two folders, which names one folder twice for a new or a deleted file."""
    header, hunk, rest = patch.partition("\n@@ ")
    header = re.sub(r'\Adiff --git ("?)([ab])/(.*) \1\2/\3$', r"diff --git \1a/\3 \1b/\3", header, flags=re.MULTILINE)
    return re.sub(r'(?m)^(rename (?:from|to) "?)[ab]/', r"\1", header) + hunk + rest


def _named(reason: str, paths: list[str]) -> str:
    return f"{reason}: {printable(first_few(paths, 100))}" if paths else ""
