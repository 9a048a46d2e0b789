"""Images for the next message: named with /image, or dropped on the terminal, which types their path."""

import os
import re
from pathlib import Path

from fleetlog.actors.host.sandbox.path_policy import resolve_path
from fleetlog.events.errors import Refused
from fleetlog.events.text import IMAGE_TYPES, MAX_ATTACHED_BYTES, Attachment

_DROPPED = re.compile(r"""'(/[^'\n]+)'|"(/[^"\n]+)"|(?<!\S)(~?/(?:\\.|[^\s\\])+)""")


def image_at(typed: str) -> Attachment:
    """Read the image at a typed path, which may be quoted or escaped."""
    file = resolve_path(Path.cwd(), re.sub(r"\\(.)", r"\1", typed.strip().strip("'\"")))
    if not _is_image(file):
        raise Refused(f"{typed[:200] or 'That'} is not an image file. Give the path of a PNG, JPEG, GIF or WebP.")
    if file.stat().st_size > MAX_ATTACHED_BYTES:
        raise Refused(f"{file.name} is over the limit of 50 MB. Make a smaller copy.")
    return Attachment.of(file.name, file.read_bytes())


def images_in(text: str) -> list[Attachment]:
    """Read each image whose path appears in a message."""
    paths = (re.sub(r"\\(.)", r"\1", "".join(groups)) for groups in _DROPPED.findall(text.replace("\0", "")))
    return [image_at(path) for path in dict.fromkeys(paths) if _is_image(resolve_path(Path.cwd(), path))]


def _is_image(file: Path) -> bool:
    return file.suffix.lower() in IMAGE_TYPES and os.path.isfile(file)  # noqa: PTH113 - a name may be too long
