"""Memory and the vault, under the names of Agent AFK and AgentForge."""

from typing import Annotated, Literal

from msgspec import Meta

from fleetlog.actors.gateway.tools.arguments import Count, Search, Tags, Time, split_tags
from fleetlog.actors.instance import vault
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.endpoints import ToolOrRouteTable
from fleetlog.actors.operations.memory import knowledge, notes
from fleetlog.actors.operations.memory.knowledge import FactDraft, KnowledgeHit
from fleetlog.actors.operations.memory.notes import VaultNote
from fleetlog.actors.operations.replay import time_travel

TOOLS = ToolOrRouteTable()

Path = Annotated[str, Meta(description="From the vault's root, such as Agents/ada/daily/2027-01-31.md.")]
Author = Annotated[str, Meta(description="Not read: the author is whoever the credential names.")]
Version = Annotated[int, Meta(ge=0, description="From vault_read. Edits made since then are kept.")]


@TOOLS.reading
def memory_search(caller: Caller, query: Search, category: str | None = None, limit: Count = 10) -> list[KnowledgeHit]:
    """Search the team's facts, procedures and notes."""
    return knowledge.search_knowledge(caller, query, limit, category=category)


@TOOLS.writing
def memory_update(
    caller: Caller,
    target: Literal["fact", "hot"],
    content: str,
    category: Annotated[str, Meta(description="preference, convention, decision, learning, …")] | None = None,
    supersedes: Annotated[str | int, Meta(description="The fact that this corrects, such as F-7.")] | None = None,
    title: str | None = None,
    tags: Tags | None = None,
    agent: Annotated[str, Meta(description="Whose memory. Yours, or for a client the team's, if left out.")]
    | None = None,
    version: Version | None = None,
) -> VaultNote | dict[str, str]:
    """Store a fact, to be found by search. Or rewrite hot memory, the short memory.md that is in every prompt."""
    if target == "hot":
        whose = caller.known_agent(agent) if agent else caller.principal.agent or "_team"
        return notes.overwrite_note(caller, f"Agents/{whose}/memory.md", content, version)
    older = None if supersedes is None else str(supersedes)
    fact = FactDraft(
        content=content, title=title, agent=agent, category=category, tags=split_tags(tags), supersedes=older
    )
    written = knowledge.write_fact(caller, fact)
    return {"id": written.fact, "category": written.category}


@TOOLS.writing
def procedure_write(caller: Caller, name: str, content: str) -> dict[str, str]:
    """Save steps to follow again, as Markdown. memory_search finds them."""
    return {"path": knowledge.write_procedure(caller, name, content).path}


@TOOLS.reading
def vault_read(caller: Caller, path: Path, at: Time | None = None) -> VaultNote:
    """Read a note, as it is or as it was at a time."""
    return notes.read_note(time_travel.as_of(caller, at), path)


@TOOLS.writing
def vault_append(caller: Caller, path: Path, content: str, agent: Author | None = None) -> dict[str, object]:
    """Add lines to the end of a note, which is created if need be."""
    note = notes.append_note(caller, path, content)
    return {"path": note.path, "version": note.version}


@TOOLS.writing
def vault_overwrite(
    caller: Caller, path: Path, content: str, agent: Author | None = None, version: Version | None = None
) -> VaultNote:
    """Replace a note. The answer is the note as it now stands, with any edit that another made meanwhile."""
    return notes.overwrite_note(caller, path, content, version)


@TOOLS.reading
def vault_search(caller: Caller, query: Search, max_results: Count = 10) -> list[KnowledgeHit]:
    """Search the vault's notes and procedures, and the facts."""
    return knowledge.search_knowledge(caller, query, max_results)


@TOOLS.reading
def vault_health(caller: Caller, path: Path | None = None) -> dict[str, object]:
    """Check that the vault is there and, given a path, that it is a valid one."""
    instance = caller.instance
    exists = (instance.root / vault.note_path(instance, path)).exists() if path else None
    return {"ok": instance.vault.is_dir(), "notes": len(vault.scan(instance)), "path": path, "exists": exists}
