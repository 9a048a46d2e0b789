"""Counts OpenCode's requests, and says how each provider's are paid for.

What it prints names no model and leaves out its subagents, so its database is read too.
"""

import json
from collections.abc import Iterator
from contextlib import closing, suppress
from typing import Any

import apsw

from fleetlog.actors.agent.environment.configured_urls import TrustedSettingsFiles
from fleetlog.actors.agent.runners.cli_sessions import host_path
from fleetlog.actors.agent.runners.opencode.login import LOGIN_FILE
from fleetlog.actors.agent.runners.output_parser import Json
from fleetlog.actors.agent.runners.protocol import RunRequest
from fleetlog.actors.agent.runners.spec import CliSettingsSources
from fleetlog.actors.agent.spending.meter import UsageMeter
from fleetlog.actors.host.sandbox.credentials import read_login
from fleetlog.actors.host.sandbox.home.places import EnvOverridablePath
from fleetlog.actors.instance.assets.layers import table_in
from fleetlog.actors.instance.assets.runner_settings import merge_tables
from fleetlog.actors.operations.budget.prices import Tariff, tariff_at
from fleetlog.actors.operations.budget.token_counts import RequestTokens, opencode_tokens
from fleetlog.events.rules.runs.prompt import BYTES_PER_TOKEN
from fleetlog.events.runs import RequestStage

SETTINGS = CliSettingsSources(
    layer_file=".opencode/opencode.json",
    files=(
        EnvOverridablePath(".config", "opencode/opencode.json", moved_by="XDG_CONFIG_HOME"),
        EnvOverridablePath(".config", "opencode/opencode.jsonc", moved_by="XDG_CONFIG_HOME"),
        EnvOverridablePath(".config/opencode/config.json", "", moved_by="OPENCODE_CONFIG"),  # which names the file
    ),
    file_variable="OPENCODE_CONFIG",
    json_variable="OPENCODE_CONFIG_CONTENT",
)
_DATABASE = EnvOverridablePath(".local/share", "opencode/opencode.db", moved_by="XDG_DATA_HOME")
_OF_SUBAGENTS = """
    with recursive below(id) as (
        select id from session where parent_id = ?1
        union select session.id from session, below where parent_id = below.id
    )
    select id, data from message where session_id in below and time_created >= ?2 and data like '%"tokens"%'
"""
_LAST_FINISH = """
    select id, data from part where session_id = ? and time_created >= ? and data ->> 'type' = 'step-finish'
    order by id desc limit 1
"""
_OWN_PROMPT_TOKENS = 12_000  # about what its instructions and tools add to a first request
_MOST_QUERY_STEPS = 10**8  # an agent can write this database


def opencode_tariff(request: RunRequest, named: str | None = None) -> Tariff:
    """Return the tariff of a model, written PROVIDER/MODEL, or else of the one that the run will use."""
    config: Json = {}
    files = TrustedSettingsFiles(request.env, request.path_policy(), is_trusted=True)
    for table in (*files.settings_of(SETTINGS), request.assets.settings):
        config = merge_tables(config, table)
    logins = read_login(LOGIN_FILE.path(request.env).resolve()) or {}
    provider, _, model = str(named or request.model or config.get("model") or next(iter(logins), "")).partition("/")
    login = logins.get(provider)
    if isinstance(login, dict) and login.get("type") == "oauth":
        return Tariff(provider, "subscription")
    if model.endswith(("-free", ":free")):
        return Tariff(provider, "local")
    options = table_in(table_in(table_in(config, "provider"), provider), "options")
    url = options.get("baseURL")
    has_key = bool(login or options.get("apiKey") or options.get("headers"))
    return tariff_at(provider, str(url) if url else None, model, has_key=has_key)


class OpenCodeUsageCounter:
    """The requests of one run of OpenCode. A step's tokens come only once its tools have ended."""

    def __init__(self, request: RunRequest, meter: UsageMeter, since_ms: int) -> None:
        self.model: str | None = None  # of its latest step
        self._request = request
        self._meter = meter
        resumed = sum(map(len, request.session.lines)) // BYTES_PER_TOKEN if request.session else 0
        meter.guess = RequestTokens(input=meter.guess.input + _OWN_PROMPT_TOKENS + resumed)
        self._since_ms = since_ms
        self._steps = 0
        self._counted: set[str] = set()
        self._tariffs: dict[str | None, Tariff] = {}

    def begin(self, message: object) -> None:
        """Count a step by an estimate, which stands if the run is cut off before the step ends."""
        self._steps += 1
        for _, found in self._messages("select id, data from message where id = ?", str(message)):
            self.model = _model_of(found)
        self._count(self._steps, self.model or self._request.model, None, None, "begun")

    def finish(self, step: Json, stage: RequestStage) -> RequestTokens:
        tokens = opencode_tokens(step)
        self._count(self._steps, self.model or self._request.model, tokens, step.get("cost"), stage)
        self._steps += 1
        return tokens

    def last_finish(self, session: str, since_ms: int) -> str | None:
        """Return the id of the latest end of a step that it has stored, which it does before it prints that."""
        return next((name for name, _ in self._messages(_LAST_FINISH, session, since_ms)), None)

    def read_subagents(self, session: str) -> None:
        """Count the steps that its subagents have ended since the last call."""
        for name, message in self._messages(_OF_SUBAGENTS, session, self._since_ms):
            if name not in self._counted and message.get("finish"):
                self._counted.add(name)
                self._count(name, _model_of(message), opencode_tokens(message), message.get("cost"), "goes_on")

    def _count(
        self, key: int | str, named: str | None, tokens: RequestTokens | None, usd: object, stage: RequestStage
    ) -> None:
        if named not in self._tariffs:
            self._tariffs[named] = opencode_tariff(self._request, named)
        model = (named or "").partition("/")[2]
        self._meter.count(key, model, tokens, stage, runners_usd=usd, tariff=self._tariffs[named])

    def _messages(self, query: str, *values: str | int) -> Iterator[tuple[str, Json]]:
        rows: list[Any] = []
        if path := host_path(self._request, _DATABASE):
            flags = apsw.SQLITE_OPEN_READONLY | apsw.SQLITE_OPEN_NOFOLLOW
            with suppress(apsw.Error), closing(apsw.Connection(str(path), flags)) as database:
                database.set_progress_handler(lambda: True, _MOST_QUERY_STEPS)
                database.set_busy_timeout(200)
                rows = database.execute(query, values).fetchall()
        for name, data in rows:
            with suppress(ValueError, TypeError, RecursionError):
                if isinstance(message := json.loads(data), dict):
                    yield name, message


def _model_of(message: Json) -> str:
    return f"{message.get('providerID')}/{message.get('modelID')}"
