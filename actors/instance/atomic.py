"""Writing a file so that a crash or a full disk leaves the old one whole."""

import os
import shutil
from pathlib import Path
from tempfile import NamedTemporaryFile

from fleetlog.events.errors import StorageFailed


def replace_file(path: Path, content: bytes) -> None:
    """A link is followed, and a file keeps its mode. A new file is its owner's alone."""
    target, draft = path.resolve(), None
    try:
        with NamedTemporaryFile(dir=target.parent, prefix=f".{target.name}.", delete=False) as file:
            draft = Path(file.name)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        if draft:
            draft.unlink(missing_ok=True)
        raise StorageFailed(f"Cannot write {path}: {error.strerror}. Mend that; the file is as it was.") from error
