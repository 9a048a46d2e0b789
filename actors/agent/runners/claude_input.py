"""What Fleetlog writes to a running Claude Code: messages, and the answers to its permission requests."""

import json
import re
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self

from fleetlog.actors.agent.runners.protocol import CancelToken, RunRequest
from fleetlog.actors.agent.runners.transcript import Json
from fleetlog.actors.host.child import StdinWriter
from fleetlog.events.errors import Refused


class ClaudeInput:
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
        for number in self._open:
            self.cancel(number)
        self._asker.shutdown()

    def say(self, text: str) -> bool:
        """Send a user's message. False if Claude Code takes no more."""
        content = text.encode(errors="replace").decode()
        return self._send({"type": "user", "message": {"role": "user", "content": content}})

    def answer(self, number: str, asked: Json) -> None:
        """Answer a control request. This returns at once, so the output is still read while a person decides."""
        if asked.get("subtype") == "can_use_tool":
            cancelled = CancelToken()
            self._open[number] = self._asker.submit(self._decide, number, asked, cancelled), cancelled
        else:
            self._respond(number, subtype="error", error="Nobody is at this terminal.")

    def note_rules(self, rules: Sequence[Json]) -> None:
        """Take in the permission rules that Claude Code was asked to list."""
        self._ask_rules = [rule["rule"] for rule in rules if rule["behavior"] == "ask"]

    def cancel(self, number: str) -> None:
        """Withdraw a request that Claude Code no longer needs an answer to."""
        if number in self._open:
            self._open[number][1]("stopped", "The request was withdrawn.")

    def is_asking(self) -> bool:
        """Whether a request is still open. Raises whatever went wrong in answering one."""
        for number in [number for number, (answer, _) in self._open.items() if answer.done()]:
            self._open.pop(number)[0].result()
        return bool(self._open)

    def _decide(self, number: str, asked: Json, cancelled: CancelToken) -> None:
        if cancelled.reason:
            return
        try:
            self._permit(asked, cancelled)
            verdict = {"behavior": "allow", "updatedInput": asked["input"]}
        except Refused as refusal:
            verdict = {"behavior": "deny", "message": str(refusal)}
        self._respond(number, subtype="success", response=verdict)

    def _permit(self, asked: Json, cancelled: CancelToken) -> None:
        """Raises Refused unless the tool may be used. What a deny rule covers is never asked."""
        request = self._request
        if request.mode == "plan":
            raise Refused("This run only reads and plans. Go on without that.")
        if request.mode == "bypass" or (request.is_sandboxed and not _needs_a_person(asked, self._ask_rules)):
            return
        if not request.owner:
            raise Refused("That needs approval, and this run has nobody to ask. Go on without it.")
        request.owner.approve(_described(asked), None, cancelled)

    def _respond(self, number: str, **response: object) -> None:
        self._send({"type": "control_response", "response": {"request_id": number, **response}})

    def _send(self, line: Json) -> bool:
        return self.stdin.write(f"{json.dumps(line)}\n".encode())


def _needs_a_person(asked: Json, ask_rules: Sequence[str]) -> bool:
    """Whether a sandbox does not settle the request: an `ask` rule or a hook made it, or it may remove the work."""
    reason, command = asked.get("decision_reason_type"), asked["input"].get("command")
    if reason in ("rule", "hook") or "matched_ask_rule" in asked:
        return True
    if not isinstance(command, str):
        return False
    if asked.get("classifier_approvable") is False:  # as for an `rm -rf` whose target it cannot work out
        return True
    # The request for a compound command gives one part's reason, so any rule whose words are all in it counts.
    patterns = (rule.removeprefix("Bash") for rule in ask_rules if rule.partition("(")[0] == "Bash")
    return reason == "subcommandResults" and any(
        all(word in command for word in re.findall(r"\w+", pattern)) for pattern in patterns
    )


def _described(asked: Json) -> str:
    """The request as a person reads it: the tool, why it is asked, and every argument in full."""
    arguments = (
        f"{name}: {value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"
        for name, value in asked["input"].items()
    )
    heading = f"Use {asked['tool_name']}. {asked.get('decision_reason') or ''}".strip()
    return "\n".join((heading, "", *arguments)).strip()
