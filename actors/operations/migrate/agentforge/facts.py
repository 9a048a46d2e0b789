"""Reads the entries of AgentForge's structured vault as facts."""

from collections.abc import Iterator

from fleetlog.actors.operations.migrate.agentforge.folder import FACTS, name_for
from fleetlog.actors.operations.migrate.databases import open_copy
from fleetlog.actors.operations.migrate.facts import FactToImport
from fleetlog.actors.operations.migrate.migration import DataImport, digest

_OPTIONAL = ("agent", "category", "title", "tags", "source", "created_at", "is_active")


def facts_of(migration: DataImport) -> Iterator[FactToImport]:
    if not (file := migration.source / FACTS).exists():
        return
    with open_copy(file, migration.scratch) as copy:
        for number, cells in copy.rows("vault_entries", ("content",), _OPTIONAL):
            content, agent, category, title, tags, source, created, active = cells
            yield FactToImport(
                id=digest("agentforge", number, created, agent),
                place=f"{file}, entry {number}",
                content=content,
                category=category,
                created=created,
                source=f"AgentForge: {source}" if source else "AgentForge",
                title=title,
                agent=None if name_for(agent) in ("", "shared") else name_for(agent),
                tags=tags.split(","),
                holds=active != "0",
            )
