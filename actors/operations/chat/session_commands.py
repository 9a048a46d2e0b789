"""Slash commands in one session, as the web app, the dashboard and the REPL run them."""

from collections.abc import Mapping
from pathlib import Path

from fleetlog.actors.instance.assets.catalogue import PromptAssetCatalogue
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.changes.accepting import MergeTester
from fleetlog.actors.operations.chat.session_ids import SessionId
from fleetlog.actors.operations.chat.slash_commands import SLASH_COMMANDS
from fleetlog.actors.operations.chat.slash_context import SlashCommand, SlashCommandContext
from fleetlog.actors.operations.runs.assets import assets_of


class SessionCommandContext(SlashCommandContext):
    """A screen that shows one session. Its `own` entries are added to the shared table, or replace some of it."""

    # A project may well have command files with these names.
    replaceable = (
        "status",
        "todo",
        "todo_add",
        "mcp_enroll",
        "mcp_revoke",
        "budget",
        "changes",
        "task",
        "runs",
        "undo",
    )

    def __init__(
        self,
        caller: Caller,
        session: SessionId,
        *,
        own: Mapping[str, SlashCommand[SlashCommandContext]] | None = None,
        workdir: Path | None = None,
        key: str | None = None,
        tester: MergeTester | None = None,
    ) -> None:
        super().__init__(caller, {**SLASH_COMMANDS, **(own or {})}, key, tester)
        self._session = session
        self._workdir = workdir

    @property
    def session(self) -> SessionId:
        return self._session

    def assets(self) -> PromptAssetCatalogue:
        return assets_of(self.caller, self._session.agent, self._workdir or self.folder(self._session))
