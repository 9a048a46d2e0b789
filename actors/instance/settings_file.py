"""Reading fleet.toml."""

import tomllib
from pathlib import Path

import msgspec

from fleetlog.events.errors import Refused
from fleetlog.events.log.codec import dec_hook
from fleetlog.events.settings import Settings


def read_settings(path: Path) -> Settings:
    try:
        return msgspec.convert(tomllib.loads(path.read_text(encoding="utf-8-sig")), Settings, dec_hook=dec_hook)
    except (OSError, ValueError) as error:
        raise Refused(f"{path.name}: {error}") from error
