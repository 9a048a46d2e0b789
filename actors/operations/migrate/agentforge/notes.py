"""The vault, and the prompt files that AgentForge falls back on outside it."""

from pathlib import Path

from fleetlog.actors.operations.migrate.agentforge.folder import AgentForgeInstallation, name_for
from fleetlog.actors.operations.migrate.files import files_in
from fleetlog.actors.operations.migrate.migration import DataImport
from fleetlog.events.rules.fleet.configuration import prompt_layers
from fleetlog.events.vault import IN_VAULT, SYSTEM_STATE


def notes_of(migration: DataImport, folder: AgentForgeInstallation, agents: list[str]) -> dict[str, Path]:
    """Return each file to copy, by its path in this instance."""
    files: dict[str, Path] = {}
    for file in files_in(migration, folder.vault):
        parts = list(file.relative_to(folder.vault).parts)
        if len(parts) > 2 and parts[0] == "Agents" and parts[1] != "_team" and name_for(parts[1]) in agents:
            parts[1] = name_for(parts[1])
        path = IN_VAULT + "/".join(parts)
        if files.setdefault(path, file) != file:
            migration.leave_out(f"{file} would take the place of {files[path]}. Merge them in an editor.")
    if stale := files.pop(SYSTEM_STATE, None):
        migration.leave_out(f"{stale} describes AgentForge. `fleetlog agent sync-system-state` writes a new one.")
    for first, *others in prompt_layers("")[:3]:
        if found := next(filter(Path.is_file, (folder.root / path for path in others or [first])), None):
            files.setdefault(first, found)
    for agent, home in folder.agents.items():
        for file in (home / "soul.md", home / "memory.md", *files_in(migration, home / "daily")):
            if file.is_file():
                files.setdefault(f"{IN_VAULT}Agents/{agent}/{file.relative_to(home).as_posix()}", file)
    return files
