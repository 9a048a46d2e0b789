"""What passes between people and a run while it works: their messages to it, and its questions to them."""

from collections.abc import Sequence
from pathlib import Path
from threading import Lock

from fleetlog.actors.agent.attachments import write_attachments
from fleetlog.actors.agent.run_plan import WORDING, PendingSteer
from fleetlog.actors.agent.runners.protocol import Steer
from fleetlog.actors.runtime.consumer import EventConsumer
from fleetlog.events.event import Event
from fleetlog.events.log.protocol import read_strings
from fleetlog.events.messages import MessageSeen
from fleetlog.events.rules.chat.inbox import Inbox
from fleetlog.events.rules.chat.routing import default_address
from fleetlog.events.rules.tasks import remarks
from fleetlog.events.rules.tasks.board import Board
from fleetlog.events.runs import RunStarted
from fleetlog.events.sessions import RunSteered
from fleetlog.events.tasks import TaskHeard
from fleetlog.events.text import Text


class RunMailbox:
    """The `Mailbox` of one run. The agent's loop fills it, and the runner empties it from another thread."""

    def __init__(self, consumer: EventConsumer, started: RunStarted, seq: int, board: Board, inbox: Inbox) -> None:
        self._consumer = consumer
        self._started = started
        self._seq = seq
        self._board = board
        self._inbox = inbox
        self._lock = Lock()
        self._offered: dict[int, PendingSteer] = {}
        self._taken: set[int] = set()
        self._confirmed: set[int] = set()
        self.questions: list[str] = []  # of a conversation's run, which go with its reply

    def offer(self, steers: Sequence[PendingSteer]) -> None:
        """Make these the steers that wait. One that is no longer among them was stopped or erased."""
        with self._lock:
            kept = {seq: steer for seq, steer in self._offered.items() if seq in self._taken | self._confirmed}
            self._offered = kept | {steer.seq: steer for steer in steers}

    def take(self) -> list[Steer]:
        with self._lock:
            new = [steer for seq, steer in self._offered.items() if seq not in self._taken]
            self._taken.update(steer.seq for steer in new)
        log = self._consumer.log
        for steer in new:
            write_attachments(log, Path(self._started.workdir), steer.seq, steer.attachments)
        return [Steer(steer.seq, "".join(read_strings(log, steer.parts))) for steer in new]

    def hand_back(self) -> None:
        """Let every steer be taken again, since the run begins anew."""
        with self._lock:
            self._taken.clear()

    def confirm(self, seq: int) -> None:
        started = self._started
        with self._lock:
            self._confirmed.add(seq)
            step = RunSteered(run=started.run, parts=tuple(self._offered[seq].parts))

        def rule() -> list[Event]:
            if started.task:
                is_open = started.task in self._board.tasks
                return [step, TaskHeard(task=started.task, told=seq, run=started.run)] if is_open else [step]
            is_waiting = (turn := self._inbox.turns.get(seq)) and not turn.joined
            return [step, MessageSeen(agent=started.agent, message=seq, run=started.run)] if is_waiting else [step]

        self._consumer.decide(rule, self._seq)

    def ask(self, question: str) -> str:
        started = self._started
        if not started.task:
            self.questions.append(question)
            return WORDING.session["chat_asked"]

        def rule() -> list[Event]:
            place = default_address(self._consumer.settings_state.settings, started.agent)
            return remarks.ask(self._board.task(str(started.task)), started.agent, Text.of(question), place)

        self._consumer.decide(rule, self._seq)
        return WORDING.session["task_asked"]
