"""Gemini CLI, which is run over ACP: how it is started, its session's file, and its spec."""

import json
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from msgspec.structs import replace

from fleetlog.actors.agent.logins.spec import LoginSpec
from fleetlog.actors.agent.runners.acp.output import AcpOutputParser
from fleetlog.actors.agent.runners.cli_sessions import SessionFile, host_path
from fleetlog.actors.agent.runners.output_parser import Json
from fleetlog.actors.agent.runners.probe import InstalledAgentCli
from fleetlog.actors.agent.runners.protocol import CancelToken, Report, RunRequest, RunResult
from fleetlog.actors.agent.runners.spec import CliSettingsSources, CommandLine, McpRegistration, RunnerSpec
from fleetlog.actors.host.sandbox.credentials import read_login, write_login
from fleetlog.actors.host.sandbox.home.cli_files import CliHomeFiles, json_with_comments, under
from fleetlog.actors.host.sandbox.home.places import EnvOverridablePath
from fleetlog.actors.operations.budget.prices import Tariff, tariff_at
from fleetlog.actors.operations.budget.token_counts import gemini_tokens, whole_number
from fleetlog.events.errors import Refused
from fleetlog.events.runners import RUNNER_TRAITS

_KEYS = RUNNER_TRAITS["gemini"].key_variables
_LOGIN_FILE = EnvOverridablePath(".gemini", "oauth_creds.json")
_SETTINGS_FILE = EnvOverridablePath(".gemini", "settings.json")
_PROJECTS_FILE = EnvOverridablePath(".gemini", "projects.json")
_HOW_TO_LOG_IN = (
    "Run `gemini` once and log in with Google, or put GEMINI_API_KEY in .env and run"
    " `fleetlog config set agents.NAME.env.GEMINI_API_KEY '${GEMINI_API_KEY}'`."
)
# It gives no MCP server to a folder that it does not trust, and would start a second process for a larger heap.
_VARIABLES = {"GEMINI_CLI_TRUST_WORKSPACE": "true", "GEMINI_CLI_NO_RELAUNCH": "true"}


class GeminiOutputParser(AcpOutputParser):
    """Gemini CLI's run. Its session's file is kept in the log, and has the usage of each request."""

    backend = "gemini"
    login_file = _LOGIN_FILE
    login_hint = _HOW_TO_LOG_IN

    def __init__(self, request: RunRequest, report: Report, cancel: CancelToken, cleanup: ExitStack) -> None:
        super().__init__(request, report, cancel)
        self._cleanup = cleanup
        self._file: SessionFile | None = None
        saved = [json.loads(line) for line in request.session.lines] if request.session else []
        saved = [each for each in saved if isinstance(each, dict)]
        self._earlier = {each.get("id") for each in saved}  # it writes a message again whenever that changes
        self._counted: set[str] = set()
        self._is_mid_answer = False  # and the file gets its usage only at its end
        self.session_id = str(saved[0].get("sessionId")) if saved else None

    def restore_session(self) -> None:
        """Put the file in the project's folder, which Gemini CLI has named as it started."""
        workdir = self.request.workdir.resolve()
        listed = read_login(file) if (file := host_path(self.request, _PROJECTS_FILE)) else None
        project = Path(str((listed or {}).get("projects", {}).get(str(workdir), workdir.name))).name
        chats = EnvOverridablePath(".gemini", f"tmp/{project}/chats")
        self._file = SessionFile(self.session, self.request, chats, _is_no_rewind, self._count_line)
        self._cleanup.enter_context(self._file.in_place())

    def save_session(self) -> None:
        self._save()
        if self._is_mid_answer:
            self.meter.count("cut off", self.model, None)

    def repair_session(self) -> bool:
        assert self._file
        self._file.drop_unkept_lines()
        return True

    def count_request(self) -> None:
        """Count nothing yet: the file has each request."""

    def count_turn(self, usage: Json) -> None:
        self._save()

    def on_update(self, update: Json) -> None:
        if (kind := update["sessionUpdate"]) == "agent_message_chunk":
            if not self._is_mid_answer:  # a call that it refuses by itself leaves no other trace between two answers
                self._end_block()
            self._is_mid_answer = True
        elif kind == "usage_update":  # one ends each request
            self._is_mid_answer = False
            self.counter.requests += 1
            self.meter.guess = replace(self.meter.guess, input=max(whole_number(update.get("used")), 1))
        else:
            self._save()
        super().on_update(update)

    def poll_on_loop(self) -> None:
        super().poll_on_loop()
        if self._file and self._file.pattern:
            self._file.save_if_due()

    def _save(self) -> None:
        if self._file and self.session_id:
            self._file.pattern = f"session-*-{self.session_id[:8]}.jsonl"
            self._file.save()
        for number in range(len(self._counted), self.counter.requests):  # its own commands can remove that file
            self.meter.count_unseen(number, self.model)

    def _count_line(self, line: bytes) -> None:
        with suppress(ValueError):
            match json.loads(line):
                case {"type": "gemini", "id": str(name), "tokens": dict(given)} as said if name not in self._earlier:
                    self._counted.add(name)
                    self.model = said.get("model") or self.model
                    self.meter.count(name, self.model, gemini_tokens(given))


def _is_no_rewind(line: bytes) -> bool:
    """Whether a line of the session is kept. A rewind is not: it would drop a cancelled turn's prompt and steps."""
    return not line.startswith(b'{"$rewindTo"')


def _run(request: RunRequest, report: Report, cancel: CancelToken) -> RunResult:
    return _converse(request, report, cancel, ["gemini", "--acp"])


def _converse(request: RunRequest, report: Report, cancel: CancelToken, command: Sequence[str]) -> RunResult:
    with ExitStack() as cleanup:
        (_, *options), env = _command_line(request)
        gemini = GeminiOutputParser(request, report, cancel, cleanup)
        gemini.model = request.model
        return gemini.converse([*command, *options], env)


def _command_line(request: RunRequest) -> CommandLine:
    """Build the arguments and variables that a run and a shell have in common."""
    argv = ["gemini"]
    if request.mode == "plan":
        argv.append("--approval-mode=plan")
    if request.model:
        argv.append(f"--model={request.model}")
    # Its settings may choose the login instead. If they choose nothing, it can begin a session and cannot load one.
    by_key = {"GEMINI_CLI_AUTH_OVERRIDE": "gemini-api-key"} if request.env.get("GEMINI_API_KEY") else {}
    return argv, _VARIABLES | by_key


def _tariff(request: RunRequest) -> Tariff:
    env = request.env
    if not any(map(env.get, _KEYS)) and _LOGIN_FILE.path(env).is_file():
        return Tariff("google", "subscription")
    return tariff_at("google", env.get("GOOGLE_GEMINI_BASE_URL"), request.model, has_key=True)


def _check_login(cli: InstalledAgentCli) -> str:
    if not (any(map(cli.env.get, _KEYS)) or _LOGIN_FILE.path(cli.env).is_file()):
        raise Refused(f"{cli.summary}, is not logged in. {_HOW_TO_LOG_IN}")
    return f"{cli.summary}."


@contextmanager
def _copied_login(original: Path, copy: Path) -> Iterator[None]:
    """Give a sandbox a copy of the login. Google's refresh token does not rotate, so nothing has to come back."""
    if login := read_login(original):
        write_login(copy, login)
    yield


SPEC = RunnerSpec(
    name="gemini",
    run=_run,
    over_acp=lambda request, report, cancel: _converse(request, report, cancel, request.command),
    command_line=lambda request, _folder: _command_line(request),
    login=LoginSpec(file=_LOGIN_FILE, login_command="gemini", key_variables=_KEYS, sharing=_copied_login),
    check_access=_check_login,
    tariff=_tariff,
    model_hosts=("generativelanguage.googleapis.com", "cloudcode-pa.googleapis.com", "oauth2.googleapis.com"),
    settings=CliSettingsSources(files=(_SETTINGS_FILE,)),
    mcp_registration=McpRegistration(
        file=_SETTINGS_FILE,
        table="mcpServers",
        add="mcp add --scope user NAME env --",
        remove="mcp remove --scope user NAME",
    ),
    home_files=CliHomeFiles(
        settings=under(".gemini", "settings.json"),
        instructions=(".gemini/GEMINI.md",),
        authored=under(".gemini", "agents commands hooks policies skills"),
        installed=under(".gemini", "extensions"),
        parse_json=json_with_comments,
    ),
    keeps_system_prompt=True,
)
