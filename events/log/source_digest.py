"""A checksum of source code, which tells whether a snapshot or a view was made by the code that is running."""

import os
import zlib
from types import ModuleType


def source_digest(*packages: ModuleType) -> int:
    """Checksum the name and content of every file in these packages, at any depth, except bytecode and dot files."""
    digest = 0
    for package in packages:
        root = package.__path__[0]
        for folder, folders, files in os.walk(root):
            folders[:] = sorted(name for name in folders if name != "__pycache__" and not name.startswith("."))
            for name in sorted(name for name in files if not name.startswith(".")):
                # Every command pays for this, and pathlib would double its time.
                with open(path := f"{folder}/{name}", "rb", buffering=0) as file:  # noqa: PTH123
                    digest = zlib.crc32(os.fsencode(path.removeprefix(root)) + b"\0" + file.read(), digest)
    return digest
