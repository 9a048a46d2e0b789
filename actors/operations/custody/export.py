"""The whole log, for other programs."""

from collections.abc import Iterator
from pathlib import Path

from fleetlog.actors.instance.atomic import replacing
from fleetlog.actors.operations.caller import Caller
from fleetlog.events.errors import Refused
from fleetlog.events.log.export import exported


def export_lines(caller: Caller) -> Iterator[bytes]:
    caller.must_be_operator("export the log")
    return exported(caller.log)


def export_to(caller: Caller, path: Path, *, as_parquet: bool) -> None:
    lines, instance = export_lines(caller), caller.instance
    is_the_fleets = path.resolve() in (instance.settings_file, instance.env_file) or path.resolve().is_relative_to(
        instance.data
    )
    if is_the_fleets or (path.exists() and not path.is_file()):
        raise Refused(f"{path} is one of the fleet's own files, or no plain file. Give --out another.")
    with replacing(path) as draft:
        if as_parquet:
            from fleetlog.projections.parquet import write_parquet

            write_parquet(caller.log, draft)
        else:
            with draft.open("wb") as file:
                file.writelines(lines)
