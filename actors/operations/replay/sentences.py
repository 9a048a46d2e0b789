"""Describes an event in plain words."""

import tomllib
from datetime import datetime
from pathlib import Path

from msgspec import Struct
from msgspec.structs import asdict

from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.principal import OPERATOR
from fleetlog.actors.operations.tasks.change_rows import TEST_RESULTS, describe_diffstat, describe_kept
from fleetlog.events import (
    approvals,
    budget,
    caldav,
    changes,
    control,
    linear,
    messages,
    pushes,
    runs,
    tasks,
    telegram,
    workflows,
)
from fleetlog.events.event import Event, Record
from fleetlog.events.log.protocol import read_string
from fleetlog.events.rules.budget.availability import account_in, with_model
from fleetlog.events.rules.workflows.farms import describe_score, why_disqualified
from fleetlog.events.text import Text

_QUOTED = 120
_TEMPLATES: dict[str, str] = tomllib.loads(Path(__file__).with_name("sentences.toml").read_text(encoding="utf-8"))
_AUTHORS = {OPERATOR: "The operator", caldav.TWODO: "The phone", "outside": "Another program"}


class EventDescriber(Struct, frozen=True):
    """A writer of one sentence for each event, in the caller's time zone."""

    caller: Caller
    hides_texts: bool  # texts are hidden, since the events are of a private conversation that this caller may not read

    def describe(self, record: Record) -> str:
        """Return the sentence for an event."""
        who = _who(record.by)
        event = record.event
        return (
            self._of_agent(who, event)
            or self._of_task(who, event)
            or self._of_workflow(who, event)
            or self._of_change(who, event)
            or self._of_issue(event)
            or self._of_fleet(who, event)
            or self._of_phone(event)
            or self._from_template(who, event)
        )

    def quote(self, text: Text) -> str:
        """Return the start of a text, on one line and in quotes."""
        if self.hides_texts:
            return "(private)"
        flat = " ".join(read_string(self.caller.log, text)[: _QUOTED * 20].split())
        return f"“{flat if len(flat) <= _QUOTED else flat[: _QUOTED - 1] + '…'}”"

    def format_time(self, time: datetime) -> str:
        """Format a time in the caller's zone."""
        return f"{time.astimezone(self.caller.zone):%a %Y-%m-%d %H:%M}"

    def _of_agent(self, who: str, event: Event) -> str | None:
        match event:
            case messages.MessageReceived():
                return f"{who} wrote to {event.agent}: {self.quote(event.text)}"
            case messages.MessageReplied():
                return f"{event.agent} answered: {self.quote(event.text)}"
            case messages.MessageImported():
                return f"{who} imported a message of {self.format_time(event.occurred_at)}: {self.quote(event.text)}"
            case messages.MessageFailed():
                reason = self.quote(event.reason)
                return f"Message {event.reply_to} was closed with no answer ({event.outcome}): {reason}"
            case runs.RunStarted():
                backend = f"{event.runner} {event.model or ''}".strip()
                return f"{event.agent} started run {event.run}, on {backend}."
            case runs.RunFinished():
                how = "ended well" if event.outcome == "ok" else f"ended ({event.outcome})"
                cost = "Its cost is unknown" if event.usage.cost_usd is None else f"It cost {event.usage.cost}"
                error = f": {self.quote(event.error)}" if event.error else "."
                return f"Run {event.run} {how}{error} {cost}."
            case runs.ModelTextWritten():
                return f"Run {event.run} wrote: {self.quote(event.text)}"
            case runs.ToolReturned():
                verb = "failed" if event.is_error else "returned"
                return f"A tool of run {event.run} {verb}: {self.quote(event.output)}"
            case runs.ToolCalled():
                return f"Run {event.run} called {event.name}: {self.quote(event.arguments)}"
            case tasks.JobAssigned():
                fallback = f", on fallback {event.fallback_index}" if event.fallback_index else ""
                return f"{event.task} was handed to {event.agent}{fallback}."
            case tasks.JobDropped():
                return f"{event.agent} gave the job back before it ran."
            case approvals.ApprovalRequested():
                return f"{who} asked for approval {event.approval}: {self.quote(event.text)}"
            case approvals.ApprovalAnswered():
                return f"{who} {'approved' if event.approved else 'denied'} {event.approval}."
        return None

    def _of_task(self, who: str, event: Event) -> str | None:
        match event:
            case tasks.TaskAdded(spec=spec):
                repeat = f", repeating {spec.repeat}" if spec.repeat else ""
                return f"{who} added {event.task} for {spec.list}{repeat}: {self.quote(spec.title)}"
            case tasks.TaskUpdated() | tasks.TaskRemoved() | tasks.TaskReopened():
                return f"{who} {event.type.removeprefix('task.')} {event.task}."
            case tasks.TaskClaimed():
                return f"{'A tick of the heartbeat' if event.served else who} claimed {event.task} for {event.agent}."
            case tasks.TaskCompleted():
                again = f" It is next due {self.format_time(event.next_due)}." if event.next_due else ""
                if event.agent == tasks.REMINDERS:
                    return f"The reminder {event.task} was posted.{again}"
                return f"{who if event.agent == OPERATOR else event.agent} completed {event.task}.{again}"
            case tasks.TaskFailed():
                until = self.format_time(event.retry_at)
                return f"{event.task} failed, and cools down until {until}: {self.quote(event.reason)}"
            case tasks.TaskSkipped():
                return f"{event.agent} skipped {event.task}."
            case tasks.TaskDeferred():
                return f"{event.task} was let go, to rest until {self.format_time(event.until)}."
            case tasks.TaskReleased():
                return f"{who} released {event.task}{f' ({event.outcome})' if event.outcome else ''}."
            case tasks.TaskParked():
                return f"{event.task} was parked: {self.quote(event.reason)}"
        return None

    def _of_workflow(self, who: str, event: Event) -> str | None:
        match event:
            case workflows.WorkflowBegun():
                kind = "workflow" if event.kind == "file" else event.kind
                return f"{who} began the {kind} {event.workflow}: {self.quote(event.title)}"
            case workflows.PlanGenerated():
                return f"{who} generated {event.workflow} from {event.spec}, which has {len(event.keys)} items."
            case workflows.PlanStarted():
                return f"{who} let {', '.join(event.only) or event.workflow} run, into {event.target}."
            case workflows.PlanPaused():
                return f"{event.workflow} was held until the next `fleetlog run`."
            case workflows.WorkHandedIn():
                return f"The work on {event.task} was handed in."
            case workflows.WorkMerged():
                tests = "passed the tests and was merged" if event.tested else "was merged untested"
                if event.failed_before:
                    tests = "failed only the tests that failed before it, and was merged"
                return f"{event.task} {tests} into {event.branch}, as {event.commit[:10]}."
            case workflows.BranchScored(score=score):
                return f"{event.task} was scored: {why_disqualified(score) or describe_score(score)}."
            case workflows.WorkRejected():
                return f"{event.task} rejected the work: {self.quote(event.reason)}"
            case workflows.WorkflowStuck():
                return f"{event.workflow} needs a person."
            case workflows.WorkflowEnded():
                result = read_string(self.caller.log, event.result)
                if result.startswith(f"Farm {event.workflow}: "):  # a farm's verdict is a sentence already
                    return result
                return f"{event.workflow} ended ({event.outcome}): {self.quote(event.result)}"
        return None

    def _of_change(self, who: str, event: Event) -> str | None:
        match event:
            case changes.ChangeBegun():
                others = f", with the work of {', '.join(event.built_on)}" if event.built_on else ""
                return f"{event.task} got its worktree on {event.branch}, from {event.target}{others}."
            case changes.ChangeProposed(size=size):
                files = describe_diffstat(size)
                return f"The change of {event.task} was put up for review: {files}; tests {TEST_RESULTS[event.tests]}."
            case changes.ChangeAccepted():
                along = f" along with {event.along_with}" if event.along_with else ""
                merge = f"{event.target}, as {event.commit[:10]}; tests {TEST_RESULTS[event.tests]}"
                if event.automatic:
                    return f"The change of {event.task} was merged by itself into {merge}."
                return f"{who} accepted the change of {event.task}{along} into {merge}."
            case changes.ChangeSentBack():
                sender = "A conflict" if event.conflict_with else who
                return f"{sender} sent {event.task} back: {self.quote(event.comment)}"
            case changes.LeftoverWorkKept():
                return describe_kept(self.caller.log, event) or f"Nothing of {event.task} had to be kept."
            case pushes.PushRequested():
                standing = " The project's standing approval covers it." if event.standing else ""
                return f"{who} asked to push {event.commit[:10]} to {event.branch} of {event.remote}.{standing}"
        return None

    def _of_issue(self, event: Event) -> str | None:
        match event:
            case linear.IssueSeen():
                where = f"in {event.state.name}, with {event.assignee.agent}"
                return f"{event.task} was first seen {where}: {self.quote(event.details.title)}"
            case linear.IssueStateChanged():
                who = "Linear's automation" if event.automated else "The fleet" if event.own else "A person"
                return f"{who} moved {event.task} from {event.previous} to {event.state.name}."
            case linear.IssueAssigneeChanged(assignee=assignee):
                return f"{event.task} was assigned to {assignee.agent or ('a person' if assignee.user else 'nobody')}."
            case linear.IssueLabelsChanged():
                return f"The labels of {event.task} became: {', '.join(event.labels.names) or 'none'}."
            case linear.IssueCommented():
                return f"{event.task} got a comment: {self.quote(event.comment.text)}"
            case linear.IssueWriteQueued():
                column = getattr(self.caller.settings.linear.states, event.target or "", event.target)
                what = f"a move to {column}" if event.kind == "move" else f"a write ({event.kind})"
                return f"{event.agent} queued {what} for {event.task}."
            case linear.IssueWriteEnded(refusal=Text() as refusal):
                return f"Linear refused a write to {event.task}: {self.quote(refusal)}"
            case linear.GitHubWriteBegun():
                step = {"open": "open a pull request for", "update": "update the branch at"}.get(event.step, event.step)
                return f"Fleetlog began to {step} {event.commit[:10]}."
            case linear.ShippedWorkWaited(reason=reason):
                return f"{event.task} waited for: {self.quote(reason)}" if reason else f"{event.task} waited no more."
            case linear.PullRequestChanged():
                return f"Pull request #{event.number} is {event.status}."
            case linear.IssueCheckboxesCounted():
                return f"The Done gate found {sum(event.open_boxes.values()) or 'no'} open checkboxes."
        return None

    def _of_fleet(self, who: str, event: Event) -> str | None:
        match event:
            case budget.BudgetVerdictRecorded():
                blocked = "held back" if event.enforced else "would have held back"
                verb = "let through" if event.allowed else blocked
                source, _, priority = event.tier.partition(":")
                kind = f"{'issues' if source == 'linear' else 'tasks'} of {priority.replace('unset', 'no')} priority"
                work = kind if priority else "critical work"
                return f"On {account_in(event).key}, the gate {verb} {work}: {event.reason}."
            case budget.QuotaReadingRecorded():
                return f"{event.model or event.backend}'s {event.window} window was read at {event.utilization:g}%."
            case budget.BackendParked():
                parked = with_model(account_in(event))
                return f"{parked} was parked until {self.format_time(event.until)} ({event.outcome})."
            case control.AlertRaised():
                return f"An alert was raised: {self.quote(event.text)}"
            case control.FleetPaused() | control.FleetResumed() | control.FleetRestored():
                return f"{who} {event.type.removeprefix('fleet.')} the fleet."
            case telegram.TelegramPostQueued():
                return f"A post was queued for Telegram's chat {event.place.chat}."
            case telegram.TelegramPostPartSent():
                return f"Part {event.part + 1} of that post was {'sent' if event.message else 'given up'}."
        return None

    def _of_phone(self, event: Event) -> str | None:
        match event:
            case caldav.CalDavItemSeen(problem=Text() as problem):
                return f"An item on the CalDAV server cannot be synced: {self.quote(problem)}"
            case caldav.CalDavItemSeen(todo=caldav.CalDavTaskFields() as todo):
                return f"A task in the phone's list {todo.list} is new or has changed: {self.quote(todo.title)}"
            case caldav.CalDavItemMerged(task=str(task)):
                return f"The board took the phone's changes to {task}."
            case caldav.CalDavWriteBegun():
                return f"Fleetlog began to {'write' if event.todo else 'delete'} the phone's copy of {event.task}."
            case caldav.CalDavItemConflicted(phone=None):
                return f"{event.task} was deleted on the phone, but the board keeps it and writes it there again."
            case caldav.CalDavItemConflicted(board=None):
                return f"{event.task} was removed from the board and edited on the phone, so it comes back as new."
            case caldav.CalDavItemConflicted(fields=("done",)):
                return f"{event.task} was edited on the phone as the board completed it. The edit stays on the phone."
            case caldav.CalDavItemConflicted():
                return f"Both sides edited the {' and '.join(event.fields)} of {event.task}. The phone's edit stands."
        return None

    def _from_template(self, who: str, event: Event) -> str:
        fields = {name: self.quote(each) if isinstance(each, Text) else each for name, each in asdict(event).items()}
        template = _TEMPLATES.get(event.type, "{who} appended an event of the type {type}.")
        return template.format_map(fields | {"who": who, "type": event.type})


def _who(by: str) -> str:
    kind, _, name = by.partition("/")
    named = {"agent": name, "telegram": f"Telegram user {name}", "client": f"MCP client {name}"}
    return named[kind] if name and kind in named else _AUTHORS.get(by, by.capitalize())
