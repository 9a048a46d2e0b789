"""Messages and tasks that keep coming, and the check that none which was accepted is lost."""

from collections import Counter
from contextlib import contextmanager, suppress
from itertools import count, cycle
from threading import Event, Thread

import httpx2
import psutil

from fleetlog.actors.host.processes import adopt_orphans, is_alive
from fleetlog.actors.instance.process_registry import read_registry
from fleetlog.actors.instance.run_tokens import gateway_url
from fleetlog.actors.operations.chat.messages import send_message
from fleetlog.actors.operations.runs.composing import SendOptions
from fleetlog.actors.operations.tasks.drafts import TaskDraft
from fleetlog.actors.operations.tasks.editing import ClaimRef, add_task, release_task
from fleetlog.events.errors import StorageError
from fleetlog.events.log.folds import StateTracker, fold
from fleetlog.events.log.protocol import EventFilter, read_string, scan
from fleetlog.events.rules.chat.inbox import Inbox
from fleetlog.events.rules.tasks.board import Board
from tests.support.clients import bearer, key
from tests.support.live import fleet_processes, records
from tests.support.terminal import eventually

AGENTS = ("ada", "bo", "cy")
# Each run leaves a process in a session of its own, as a careless tool would.
WORKER = """
asked=$(tail -n 1)
setsid sleep 600 >/dev/null 2>&1 &
sleep 0.3
if [ -n "$FLEETLOG_TASK" ]; then echo "TASK_DONE $FLEETLOG_TASK"; else echo "answer to $asked"; fi
"""
_BACKLOG = 12


class Load:
    """Steady traffic to a fleet, and the record of what it accepted."""

    def __init__(self, fleetlog):
        self.fleetlog = fleetlog
        self.accepted = {}
        self.tasks = {}  # the id of each title, or None if adding it failed
        self.refusals = 0
        self._numbers = count()
        self._enough = Event()
        fleetlog.set("http.port", 0)
        for agent in AGENTS:
            fleetlog.command_agent(agent, "sh", "-c", WORKER)

    @contextmanager
    def flowing(self):
        self._enough.clear()
        faults = []

        def keep(sender):
            try:
                sender()
            except Exception as fault:  # noqa: BLE001 - raised again in the test's own thread
                faults.append(fault)

        threads = [Thread(target=keep, args=(each,)) for each in (self._from_a_terminal, self._over_http)]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            self._enough.set()
            for thread in threads:
                thread.join()
        if faults:
            raise faults[0]

    def _from_a_terminal(self):
        with self.fleetlog.caller() as caller:
            folds = StateTracker(caller.log)
            board, inboxes = folds.add(Board()), {agent: folds.add(Inbox(agent)) for agent in AGENTS}
            for number, agent in zip(self._numbers, cycle(AGENTS)):
                if self._enough.wait(0.1):
                    return
                folds.catch_up()
                try:
                    if len(inboxes[agent].turns) < _BACKLOG:
                        options, text = SendOptions(agent=agent, conversation=f"c{number % 2}"), f"message {number}"
                        self.accepted[send_message(caller, options, text)] = text
                    if number % 4 == 0 and sum(not task.rest_until for task in board.tasks.values()) < _BACKLOG:
                        self.tasks[title := f"Task {number}"] = None
                        self.tasks[title] = add_task(caller, TaskDraft(title=title, files=(f"file{number % 5}",)))
                except StorageError:
                    self.refusals += 1

    def _over_http(self):
        """As a careful client does, it repeats a request under one key until that is answered."""
        with httpx2.Client(headers=bearer(key(self.fleetlog)), timeout=5, trust_env=False) as client:
            number = sum(text.startswith("request") for text in list(self.accepted.values()))
            while not self._enough.wait(0.2):
                asked = {"channel": AGENTS[number % len(AGENTS)], "message": (text := f"request {number}")}
                with suppress(httpx2.TransportError):
                    if url := gateway_url(self.fleetlog.instance):
                        answer = client.post(f"{url}/api/messages", json=asked, headers={"idempotency-key": text})
                        assert answer.status_code in (200, 502, 503), answer.text
                        if answer.status_code != 503:
                            self.accepted[answer.json()["message_id"]], number = text, number + 1

    def goes_on(self, timeout=60):
        """Every agent answers, a task gets done and the gateway takes a message, all with no help."""
        with self.fleetlog.caller() as caller:
            since = EventFilter(
                after=caller.log.head_seq(), types=("message.received", "message.replied", "task.completed")
            )

            def signs():
                for event in (record.event for record in scan(caller.log, since)):
                    if event.type == "message.received":
                        yield read_string(caller.log, event.text).split()[0]
                    yield event.agent if event.type == "message.replied" else event.type

            try:
                eventually(lambda: {*AGENTS, "request", "task.completed"} <= set(signs()), timeout)
            except AssertionError as error:
                error.add_note(f"Only {set(signs())} went on.\n{self.fleetlog('status', exit=None).stdout}")
                error.add_note(self.fleetlog("task", "list", exit=None).stdout)
                raise

    def check(self, syncs_failed=False):
        """Once all work has ended. Returns what there was. An append whose sync failed may have reached the disk."""
        fleetlog = self.fleetlog
        with fleetlog.caller() as caller:

            def has_ended():
                tasks = fold(caller.log, Board()).tasks.values()
                for task in (task for task in tasks if not task.claim):
                    if task.parked or task.rest_until:  # after a failure, as when its runner was killed
                        release_task(caller, ClaimRef(task.id))
                return not tasks and not any(fold(caller.log, Inbox(agent)).work for agent in AGENTS)

            eventually(has_ended, 120)
            all_of = records(fleetlog)

            def events(*types):
                return [record.event for record in all_of if record.event.type in types]

            asked = {r.seq: read_string(caller.log, r.event.text) for r in all_of if r.event.type == "message.received"}
            replies = {reply.reply_to: read_string(caller.log, reply.text) for reply in events("message.replied")}
            added = [(read_string(caller.log, each.spec.title), each.task) for each in events("task.added")]
        in_doubt = {title for title, task in self.tasks.items() if syncs_failed and not task}
        accepted_tasks = [(title, task) for title, task in self.tasks.items() if task]
        assert [(title, task) for title, task in added if title not in in_doubt] == accepted_tasks
        assert self.accepted.items() <= asked.items()
        assert len(set(asked.values())) == len(asked)
        assert Counter(each.reply_to for each in events("message.replied", "message.failed")) == dict.fromkeys(asked, 1)
        assert replies == {seq: f"answer to {asked[seq]}" for seq in replies}
        assert Counter(each.task for each in events("task.completed")) == {task: 1 for _, task in added}
        ends = events("run.finished")
        assert Counter(end.run for end in ends) == {start.run: 1 for start in events("run.started")}
        assert events("event.set_aside") == []
        assert fleetlog.json("memory", "stats")["messages"] == len(asked) + len(replies)
        fleetlog("audit", "verify")
        eventually(lambda: not self._strays(), 10)
        fleetlog("down")
        assert fleet_processes(fleetlog) == []
        outcomes = ", ".join(f"{n:,} {outcome}" for outcome, n in Counter(end.outcome for end in ends).most_common())
        return f"{len(asked):,} messages ({len(replies):,} answered), {len(added):,} tasks; runs: {outcomes}"

    def _strays(self):
        """What a run left, and actors that the fleet no longer knows."""
        pids = read_registry(self.fleetlog.instance).pids
        with suppress(psutil.Error):
            of_runs = [process for process in fleet_processes(self.fleetlog) if "FLEETLOG_RUN" in process.environ()]
            return of_runs + [
                each for each in psutil.Process(pids["forks"]).children() if each.pid not in pids.values()
            ]
        return True


@contextmanager
def leaving_no_process():
    """Orphans come to this process, so that one shows even if it has lost the fleet's mark."""
    adopt_orphans()
    try:
        yield
        assert [each.cmdline() for each in psutil.Process().children(recursive=True) if is_alive(each)] == []
    finally:
        adopt_orphans(False)
