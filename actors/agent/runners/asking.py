"""An agent CLI's requests for permission, and its questions, which are answered while its output is still read."""

import json
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from fleetlog.actors.agent.runners.protocol import CancelToken, RunRequest
from fleetlog.actors.operations.chat.edit_diffs import DIFF_ARGUMENTS, edit_diff
from fleetlog.events.errors import Refused


class OpenCliRequests:
    """The requests of one run that have no answer yet."""

    def __init__(self) -> None:
        self._asker = ThreadPoolExecutor(1)  # a run has one approval open at a time
        self._open: dict[object, tuple[Future[None], CancelToken]] = {}

    def answer(self, request_id: object, decide: Callable[[CancelToken], None]) -> None:
        """Have a request decided in the background."""
        cancel = CancelToken()
        self._open[request_id] = self._asker.submit(lambda: None if cancel.reason else decide(cancel)), cancel

    def cancel(self, request_id: object) -> None:
        """Withdraw a request that the CLI no longer needs an answer to."""
        if request_id in self._open:
            _, cancel = self._open[request_id]
            cancel("stopped", "The request was withdrawn.")

    def is_asking(self) -> bool:
        """Whether a request is still open. Raises whatever went wrong in answering one."""
        for request_id in [request_id for request_id, (answer, _) in self._open.items() if answer.done()]:
            self._open.pop(request_id)[0].result()
        return bool(self._open)

    def close(self) -> None:
        for request_id in self._open:
            self.cancel(request_id)
        self._asker.shutdown()


def permit(request: RunRequest, action: str, cancel: CancelToken, *, needs_a_person: bool) -> None:
    """Raise Refused unless an action may be taken. In a sandbox, a person is asked only if it `needs_a_person`."""
    if request.mode == "plan":
        raise Refused("This run only reads and plans. Go on without that.")
    if request.mode == "bypass" or (request.is_sandboxed and not needs_a_person):
        return
    ask_for_approval(request, action, None, cancel)


def ask_for_approval(request: RunRequest, action: str, folder: Path | None, cancel: CancelToken) -> None:
    """Wait for a person to approve an action, which may open `folder` for good. Raises Refused if nobody does."""
    if not request.approver:
        raise Refused("That needs approval, and this run has nobody to ask. Go on without it.")
    request.approver.approve(action, folder, cancel)


def describe_action(heading: str, tool: str, arguments: Mapping[str, Any]) -> str:
    """Describe a request for a person, with every argument in full, and an edit as a diff."""
    diff = edit_diff(tool, arguments)
    lines = (
        f"{name}: {value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"
        for name, value in arguments.items()
        if not (diff and name in DIFF_ARGUMENTS)
    )
    return "\n".join((heading.strip(), "", *lines, diff or "")).strip("\n")


def describe_questions(questions: Sequence[Mapping[str, Any]]) -> str:
    """Word a CLI's questions for a person, each with its choices."""

    def choice(option: Mapping[str, Any]) -> str:
        return f"\n- {': '.join(filter(None, (option.get('label'), option.get('description'))))}"

    return "\n\n".join(f"{each.get('question')}{''.join(map(choice, each.get('options') or ()))}" for each in questions)
