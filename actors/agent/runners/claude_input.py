"""What Fleetlog writes to a running Claude Code: messages, and the answers to its permission requests."""

import json
import re
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self

from fleetlog.actors.agent.runners.output_parser import Json
from fleetlog.actors.agent.runners.protocol import CancelToken, RunRequest
from fleetlog.actors.host.child import StdinWriter
from fleetlog.events.errors import Refused


class ClaudeStdinWriter:
    """Claude Code's stream-json input. Leaving the `with` block withdraws any request that still waits for a person."""

    def __init__(self, request: RunRequest) -> None:
        self.stdin = StdinWriter()
        self._request = request
        self._asker = ThreadPoolExecutor(1)  # a run has one approval open at a time
        self._open: dict[str, tuple[Future[None], CancelToken]] = {}
        self._ask_rules = ["Bash"]  # until it has listed them, any command may be under one

    def __enter__(self) -> Self:
        if self._request.is_sandboxed:
            self._send(
                {"type": "control_request", "request_id": "rules", "request": {"subtype": "list_permission_rules"}}
            )
        return self

    def __exit__(self, *_: object) -> None:
        for request_id in self._open:
            self.cancel(request_id)
        self._asker.shutdown()

    def say(self, text: str) -> bool:
        """Send a user's message. False if Claude Code takes no more."""
        content = text.encode(errors="replace").decode()
        return self._send({"type": "user", "message": {"role": "user", "content": content}})

    def answer(self, request_id: str, control: Json) -> None:
        """Answer a control request. This returns at once, so the output is still read while a person decides."""
        if control.get("subtype") == "can_use_tool":
            cancel = CancelToken()
            decision = self._asker.submit(self._decide, request_id, control, cancel)
            self._open[request_id] = decision, cancel
        else:
            self._respond(request_id, subtype="error", error="Nobody is at this terminal.")

    def note_rules(self, rules: Sequence[Json]) -> None:
        """Take in the permission rules that Claude Code was asked to list."""
        self._ask_rules = [rule["rule"] for rule in rules if rule["behavior"] == "ask"]

    def cancel(self, request_id: str) -> None:
        """Withdraw a request that Claude Code no longer needs an answer to."""
        if request_id in self._open:
            _, cancel = self._open[request_id]
            cancel("stopped", "The request was withdrawn.")

    def is_asking(self) -> bool:
        """Whether a request is still open. Raises whatever went wrong in answering one."""
        for request_id in [request_id for request_id, (answer, _) in self._open.items() if answer.done()]:
            self._open.pop(request_id)[0].result()
        return bool(self._open)

    def _decide(self, request_id: str, control: Json, cancel: CancelToken) -> None:
        if cancel.reason:
            return
        try:
            self._permit(control, cancel)
            verdict = {"behavior": "allow", "updatedInput": control["input"]}
        except Refused as refusal:
            verdict = {"behavior": "deny", "message": str(refusal)}
        self._respond(request_id, subtype="success", response=verdict)

    def _permit(self, control: Json, cancel: CancelToken) -> None:
        """Raise Refused unless the tool may be used. Claude Code never asks about what a deny rule covers."""
        request = self._request
        if request.mode == "plan":
            raise Refused("This run only reads and plans. Go on without that.")
        if request.mode == "bypass" or (request.is_sandboxed and not _needs_a_person(control, self._ask_rules)):
            return
        if not request.approver:
            raise Refused("That needs approval, and this run has nobody to ask. Go on without it.")
        request.approver.approve(_describe_request(control), None, cancel)

    def _respond(self, request_id: str, **response: object) -> None:
        self._send({"type": "control_response", "response": {"request_id": request_id, **response}})

    def _send(self, line: Json) -> bool:
        return self.stdin.write(f"{json.dumps(line)}\n".encode())


def _needs_a_person(control: Json, ask_rules: Sequence[str]) -> bool:
    """Whether a request needs approval even in a sandbox: an `ask` rule or a hook made it, or it may remove work."""
    reason = control.get("decision_reason_type")
    command = control["input"].get("command")
    if reason in ("rule", "hook") or "matched_ask_rule" in control:
        return True
    if not isinstance(command, str):
        return False
    if control.get("classifier_approvable") is False:  # as for an `rm -rf` whose target it cannot work out
        return True
    # The request for a compound command gives one part's reason, so any rule whose words are all in it counts.
    patterns = (rule.removeprefix("Bash") for rule in ask_rules if rule.partition("(")[0] == "Bash")
    return reason == "subcommandResults" and any(
        all(word in command for word in re.findall(r"\w+", pattern)) for pattern in patterns
    )


def _describe_request(control: Json) -> str:
    """Describe a request for a person: the tool, why it is asked, and every argument in full."""
    arguments = (
        f"{name}: {value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"
        for name, value in control["input"].items()
    )
    heading = f"Use {control['tool_name']}. {control.get('decision_reason') or ''}".strip()
    return "\n".join((heading, "", *arguments)).strip()
