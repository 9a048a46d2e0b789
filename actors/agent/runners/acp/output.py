"""The dialogue with an ACP agent: its session, its turns, its updates and its requests for permission.

The protocol's library is slow to import, so each function that needs it imports it.
"""

import asyncio
import json
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Any, cast

from anyio import from_thread, to_thread

from fleetlog.actors.agent.runners.acp.tool_calls import call_output, tool_and_arguments
from fleetlog.actors.agent.runners.acp.transport import AcpPipeTransport
from fleetlog.actors.agent.runners.acp.usage import AcpUsageCounter
from fleetlog.actors.agent.runners.asking import describe_action, permit
from fleetlog.actors.agent.runners.output_parser import CliOutputParser, Json
from fleetlog.actors.agent.runners.program import max_turns_message, outcome_of_status
from fleetlog.actors.agent.runners.protocol import (
    CancelToken,
    Report,
    RunRequest,
    RunResult,
    SessionUnusableError,
    Steer,
)
from fleetlog.actors.host.sandbox.home.places import EnvOverridablePath
from fleetlog.actors.operations.budget.token_counts import whole_number
from fleetlog.events.errors import Refused
from fleetlog.events.release import RELEASE
from fleetlog.events.runs import ReplyNoticeAdded
from fleetlog.events.settings import OWN_SERVER
from fleetlog.events.text import Text

if TYPE_CHECKING:
    from acp import Client, RequestError, schema
    from acp.client.connection import ClientSideConnection

_CANCEL_GRACE_S = 3  # for an agent that was told to stop to save its session and give its usage
_AUTH_REQUIRED = -32000
_STOPS = {
    "max_tokens": RunResult(outcome="capped", error="Its model ran out of tokens. Ask for less at a time."),
    "max_turn_requests": RunResult(outcome="capped", error="It stopped at its own limit of steps, or in a loop."),
    "refusal": RunResult(outcome="crash", error="Its model refused to go on. Word the request in another way."),
    "cancelled": RunResult(outcome="crash", error="It cancelled its own turn. Try again."),
}


class AcpOutputParser(CliOutputParser):
    """One run of an ACP agent: Fleetlog's requests to it, and what its updates mean.

    A thread serves the process's pipes, and hands each line to the event loop, on which all else happens.
    """

    backend = "acp"
    login_file: EnvOverridablePath | None = None
    login_hint = "Log it in with `fleetlog shell NAME`, given a `login_dir`, or give it a key in its `env`."

    def __init__(self, request: RunRequest, report: Report, cancel: CancelToken) -> None:
        super().__init__(request, report, CancelToken())  # which ends the process, once the agent has been told
        self.session_id = request.session.name if request.session else None
        self.counter = AcpUsageCounter(self.meter, self.session)
        self._stop = cancel
        self._pipes = AcpPipeTransport()
        self._interrupted_at: float | None = None
        self._steers: list[Steer] = []  # for which the turn is being cancelled
        self._given: list[Steer] = []  # that the turn began with
        self._is_in_turn = False  # what comes before is the replay of a loaded session
        self._awaits_model = True
        self._text: list[str] = []  # of the block that is being written
        self._reply = ""
        self._calls: dict[str, Json] = {}  # that are open, each as its updates have left it
        self._reported: set[str] = set()
        self._usage: Json = {}  # of the turn that ended last
        self._can_load = False
        self._asking = Lock()  # a run has one approval open at a time
        self._withdrawn = CancelToken()  # ends the wait for that approval

    def converse(self, argv: Sequence[str], env: Mapping[str, str] | None = None) -> RunResult:
        """Start the agent, have it answer, and return the run's result. Raises SessionUnusableError."""
        import acp

        self._name = Path(argv[0]).name

        async def beside_the_process() -> RunResult:
            async with acp.connect_to_agent(cast("Client", self), self._pipes) as agent:
                self._talk = asyncio.create_task(self._talk_to(agent))
                try:
                    return await to_thread.run_sync(self.follow, argv, self._pipes.stdin, env)
                finally:
                    self._withdrawn("stopped", "The run has ended.")
                    self._talk.cancel()

        return asyncio.run(beside_the_process())

    # A CLI whose files are known overrides the next five.

    def restore_session(self) -> None:
        """Make the saved session ready to be loaded."""
        if self.request.session:
            self.counter.usd_before_turn = json.loads(self.request.session.lines[-1]).get("usd") or 0

    def save_session(self) -> None:
        """Record the session's id, if the agent's own files outlast the run. Otherwise the next run has a recap."""
        sandbox = self.request.sandbox
        is_kept = not sandbox or not sandbox.home.is_relative_to(sandbox.scratch)
        if self.session_id and self._can_load and is_kept:
            self.session.add(self.session_id, [json.dumps({"usd": self.counter.session_usd}).encode()])

    def repair_session(self) -> bool:
        """Undo what the agent's session has lost by a cancelled turn. True if it must then be loaded again."""
        return False

    def count_request(self) -> None:
        """Count a request whose answer has begun to show."""
        self.counter.count_request(self.model)

    def count_turn(self, usage: Json) -> None:
        """Count the turn so far, given the usage that the agent has reported."""
        self.counter.count_turn(usage, self.model)

    async def _talk_to(self, agent: "ClientSideConnection") -> None:
        import acp
        from pydantic import ValidationError

        try:
            await self._open_session(agent)
            self.result = await self._take_turns(agent)
        except acp.RequestError as error:
            self.result = self._failure(error)
        except ValidationError:
            error_text = f"{self._name} answered with something that is not ACP. Check its command and its version."
            self.result = RunResult(outcome="crash", error=error_text)
        except Refused as refusal:
            self.result = RunResult(outcome="missing", error=str(refusal))
        if self._stop.reason and self.result.outcome != "ok":
            self.result = RunResult(outcome=self._stop.reason[0], error=self._stop.reason[1])
        self._pipes.stdin.close()

    async def _open_session(self, agent: "ClientSideConnection") -> None:
        import acp

        request, folder = self.request, str(self.request.workdir.resolve())
        fleetlog = acp.schema.Implementation(name="fleetlog", version=RELEASE)
        offered = await agent.initialize(acp.PROTOCOL_VERSION, client_info=fleetlog)
        able = offered.agent_capabilities or acp.schema.AgentCapabilities()
        self._can_load = bool(able.load_session)
        servers = self._mcp_servers = self._servers(
            takes_http=bool(able.mcp_capabilities and able.mcp_capabilities.http)
        )
        self.session.note_version(offered.agent_info.version if offered.agent_info else "")
        self.restore_session()
        if self.session_id:
            try:
                options = (await agent.load_session(folder, self.session_id, servers)).config_options
            except acp.RequestError as error:
                raise SessionUnusableError(f"{self._name} does not load it ({error})") from None
        else:
            opened = await agent.new_session(folder, mcp_servers=servers)
            self.session_id, options = opened.session_id, opened.config_options
        choice = next((each for each in options or () if each.category == "model"), None)
        if request.model and not self.model:
            if not choice:
                raise Refused(f"{self._name} offers no choice of model. Remove `model`, and name it in its command.")
            try:
                await agent.set_config_option(choice.id, self.session_id, request.model)
            except acp.RequestError as error:
                raise Refused(f"{self._name} does not take the model {request.model}: {error}.") from None
        self.model = self.model or request.model or (str(choice.current_value) if choice else None)

    def _servers(self, *, takes_http: bool) -> list[Any]:
        """Write the MCP servers in ACP's form. Their secrets go through the agent's stdin."""
        from acp import schema

        env, found = self.request.env, list[Any]()
        for server in self.request.servers:
            if not server.url:
                variables = [schema.EnvVariable(name=name, value=env.get(name, "")) for name in server.variables]
                program, *arguments = server.command
                found.append(schema.McpServerStdio(name=server.name, command=program, args=arguments, env=variables))
            elif takes_http:
                headers = [schema.HttpHeader(name=name, value=env.get(at, "")) for name, at in server.headers.items()]
                found.append(schema.HttpMcpServer(name=server.name, url=server.url, headers=headers))
            else:
                note = f"{self._name} takes no MCP server over HTTP, so it lacks the tools of {server.name}."
                self._report(ReplyNoticeAdded(run=self.request.run, text=Text.of(note)))
        return found

    async def _take_turns(self, agent: "ClientSideConnection") -> RunResult:
        """Prompt the agent. ACP cannot steer a turn, so a steer cancels it between two steps and begins the next."""
        import acp

        request = self.request
        assert self.session_id
        said = request.user if request.session else request.system + request.assets.skill_section() + request.user
        while not self._stop.reason:
            self.counter.add_to_context(said)
            self._is_in_turn = self._awaits_model = True
            self._interrupted_at = None
            prompt = acp.schema.TextContentBlock(text=said.encode(errors="replace").decode())
            answer = await agent.prompt(self.session_id, [prompt])
            self._is_in_turn = False
            self.count_turn(self._usage)
            self.counter.end_turn()
            if answer.stop_reason == "end_turn" and not (self._stop.reason and self._calls):
                self._end_block()
                return RunResult(outcome="ok", reply=self._reply)
            if answer.stop_reason != "cancelled" or not self._steers:
                return _STOPS.get(answer.stop_reason, _STOPS["cancelled"])
            self._end_block()
            if self.repair_session():
                await agent.load_session(str(request.workdir.resolve()), self.session_id, self._mcp_servers)
            self._given, self._steers = self._steers, []
            said = "\n\n".join(steer.text for steer in self._given)
        return _STOPS["cancelled"]

    def _failure(self, error: "RequestError") -> RunResult:
        """Say what an error means. Gemini CLI gives its server's HTTP status as the code."""
        outcome = "login" if error.code == _AUTH_REQUIRED else outcome_of_status(error.code)
        details = error.data.get("details") if isinstance(error.data, dict) else None
        agent = self.request.env.get("FLEETLOG_AGENT", "NAME")
        hint = f" {self.login_hint.replace('NAME', agent)}" if outcome == "login" else ""
        self.is_session_suspect = error.code in (400, 413)
        return RunResult(outcome=outcome, error=f"{self._name}: {str(details or error).rstrip('.')}.{hint}")

    def handle_line(self, line: Json) -> None:
        from_thread.run_sync(self._take, line)

    def poll(self) -> None:
        from_thread.run_sync(self.poll_on_loop)

    def conclude(self) -> None:
        from_thread.run_sync(self.save_session)

    def is_waiting(self) -> bool:
        return self._asking.locked()

    def poll_on_loop(self) -> None:
        """Raise any error of the dialogue's task, and pass a stop on to the agent. This runs on the event loop."""
        if self._talk.done():
            self._talk.result()
        elif self._stop.reason:
            self._withdrawn(*self._stop.reason)
            self._interrupt()
            if not self._interrupted_at or time.monotonic() > self._interrupted_at + _CANCEL_GRACE_S:
                self.cancel(*self._stop.reason)

    def _interrupt(self) -> None:
        if self._is_in_turn and not self._interrupted_at:
            self._interrupted_at = time.monotonic()
            # Written at once, and not by a task of the connection, to be there before the agent's next request.
            self._pipes.write({"jsonrpc": "2.0", "method": "session/cancel", "params": {"sessionId": self.session_id}})

    def _take(self, message: Json) -> None:
        """Handle an update here, in the order of the lines and with fields that the library would drop."""
        match message:
            case {"method": "session/update", "params": {"update": update}}:
                if self._is_in_turn:
                    self.on_update(update)
                return
            case {"result": {"stopReason": _} as result}:
                self._usage = result.get("usage") or {}
        self._pipes.received.put_nowait(message)

    def on_update(self, update: Json) -> None:
        """Handle one update of the turn."""
        match update:
            case {"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": str(text)}}:
                self._awaits_model |= bool(self._calls and not self._text)  # it has gone on beside an open call
                self._note_answer()
                if (update.get("_meta") or {}).get("reset"):  # Gemini CLI begins a broken answer anew
                    self._text = []
                self._text.append(text)
                self.counter.add_to_context(text)
                self.report_delta(text)
            case {"sessionUpdate": "tool_call" | "tool_call_update", "toolCallId": str(call)}:
                self._on_call(call, update)
            case {"sessionUpdate": "usage_update"}:
                self.session.context_tokens = whole_number(update.get("used"))
                if (cost := update.get("cost")) and cost["currency"] == "USD":
                    self.counter.reported_usd = float(cost["amount"])
                    self.count_turn({})

    def _note_answer(self) -> None:
        while self._given:
            self.request.mailbox.confirm(self._given.pop(0).seq)
        if self._awaits_model:
            self._awaits_model = False
            self.count_request()

    def _end_block(self) -> None:
        self._reply, self._text = "".join(self._text), []
        self.report_text(self._reply)

    def _on_call(self, name: str, update: Json, *, is_complete: bool = False) -> Json:
        """Merge an update into its call. That is reported once it has left `pending`, where it may lack arguments."""
        if name in self._reported and name not in self._calls:
            return update
        self._note_answer()
        self._end_block()
        call = self._calls.setdefault(name, {"firstTitle": update.get("title")})
        call |= {field: value for field, value in update.items() if value is not None}
        status = call.get("status", "pending")
        if name not in self._reported and (is_complete or status != "pending"):
            self._reported.add(name)
            self.report_call(name, *tool_and_arguments(call))
        if status in ("completed", "failed"):
            output = call_output(self._calls.pop(name))
            self.counter.add_to_context(output)
            self.report_result(name, output, is_error=status == "failed")
            if not self._calls:
                self._between_steps()
        return call

    def _between_steps(self) -> None:
        self._awaits_model = True
        if (most := self.request.max_turns) and self.counter.requests >= most:
            self._stop("capped", max_turns_message(most))
        self._steers += self.request.mailbox.take()
        if self._stop.reason or self._steers:
            self._interrupt()

    async def request_permission(
        self, session_id: str, tool_call: "schema.ToolCallUpdate", options: "list[schema.PermissionOption]", **_: object
    ) -> "schema.RequestPermissionResponse":
        """Answer the agent's request. Only one use is ever allowed, so that the agent saves no rule."""
        from acp import schema

        update = tool_call.model_dump(mode="json", by_alias=True, exclude_none=True)
        call = self._on_call(tool_call.tool_call_id, update, is_complete=True)
        is_allowed = await asyncio.to_thread(self._is_allowed, call)
        if not is_allowed:  # not every agent says that the call is over
            refusal = {"type": "content", "content": {"type": "text", "text": "It was not allowed."}}
            self._on_call(tool_call.tool_call_id, {"status": "failed", "content": [refusal]})
        wanted = "allow_once" if is_allowed else "reject_once"
        chosen = next((each.option_id for each in options if each.kind == wanted), None)
        if self._stop.reason or chosen is None:
            return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome())
        return schema.RequestPermissionResponse(outcome=schema.AllowedOutcome(option_id=chosen))

    def _is_allowed(self, call: Json) -> bool:
        match call:
            case {"_meta": {"gemini-cli": {"mcp": {"server_name": server}}}} if server == OWN_SERVER:
                return True  # each of the fleet's tools checks its caller
        tool, arguments = tool_and_arguments(call)
        action = describe_action(f"Use {tool}.", tool, arguments)
        with self._asking:
            try:
                permit(self.request, action, self._withdrawn, needs_a_person=False)
            except Refused:
                return False
        return True
