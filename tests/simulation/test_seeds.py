import inspect
import sys
import textwrap
from collections import Counter
from pkgutil import resolve_name

import pytest

from fleetlog.actors.agent.recheck import recheck
from fleetlog.actors.operations.replay.why import why
from fleetlog.actors.operations.runs.receipts import receipt
from fleetlog.events.log.protocol import EventFilter, scan
from tests.simulation.greedy_world import TRICKS, GreedyWorld
from tests.simulation.review_world import ReviewWorld
from tests.simulation.seeds import OWN_INVARIANTS, SeedFailed, check, lived
from tests.simulation.world import World

# What is wrong, where, the code as it is, the code as planted, and the invariant that is to catch it.
BUGS = {
    "no epoch check": (
        "events.log.file:SqliteEventLog._advance",
        "raise StaleActorError(progress.consumer)",
        "pass",
        "each_run_ends_once_and_then_says_nothing",
    ),
    "no version check": (
        "events.log.file:SqliteEventLog._append",
        "raise VersionConflict(stream)",
        "pass",
        "each_message_is_closed_once",
    ),
    "no idempotency": (
        "events.log.file:SqliteEventLog._append",
        "if append.key and records",
        "if False",
        "each_message_is_closed_once",
    ),
    "a folder does not lock its files": (
        "events.rules.tasks.claims:TaskFileLocks.against",
        "wanted.startswith(path) or ",
        "",
        "each_task_and_file_has_one_holder",
    ),
    "the gate is not asked again at the start": (
        "events.rules.scheduling.jobs:turn_down",
        "admission.verdict and admission.fallback_index == assigned.fallback_index",
        "True",
        "no_run_starts_against_a_verdict_a_cap_or_a_pause",
    ),
    "the Done gate is passed over": (
        "actors.connectors.linear.writes:LinearWriter.perform",
        "if not (boxes := self._open_boxes())",
        "if (boxes := {}) == {}",
        "no_issue_is_done_over_an_open_box",
    ),
    "a repeated post is not marked": (
        "actors.connectors.telegram.outbox_sender:OutboxSender._deliver",
        "= post.begun,",
        "= False,",
        "each_answer_is_posted_and_a_repeat_is_marked",
    ),
    "a run that a crash left open is not closed": (
        "actors.agent.agent:Agent._watch",
        "self._recover(work)",
        "pass",
        "each_message_is_closed_once",
    ),
    "a claim that ran out stays": (
        "events.rules.tasks.task_state:Task.live_claim",
        "self.lease_until and now < self.lease_until",
        "True",
        "all_work_ends_once_the_faults_stop",
    ),
    "a view takes an event in twice": (
        "projections.store:ViewStore._advance",
        "after=self.position",
        "after=max(self.position - 5, 0)",
        "rebuilt_views_equal_live_ones",
    ),
    "a steer that came too late is closed with the run": (
        "events.rules.chat.inbox:Inbox.joined_to",
        "other.joined == turn.seq",
        "other.joined == turn.seq or (other is not turn and other.message.steer and not other.attempts)",
        "what_is_answered_or_done_has_reached_the_model",
    ),
    "a task that has asked is served again": (
        "events.rules.tasks.ready:is_ready",
        "task.question or ",
        "",
        "a_task_that_has_asked_gets_no_run_until_it_is_answered",
    ),
    "a discarded change lands with the one built on it": (
        "actors.host.worktrees.merging:_has_work_beyond",
        "return bool(",
        "return False and bool(",
        "the_branch_has_the_accepted_changes_and_no_other",
    ),
    "a subagent's result begins a new origin": (
        "actors.operations.workflows.subagents:delegate",
        "work_origin=spec.work_origin",
        "work_origin=None",
        "no_origin_leads_to_more_runs_than_its_limit",
    ),
    "open runs do not see each other's charges": (
        "events.rules.budget.ledger:SpendLedger.spent",
        "at in day and each.run != but",
        "False",
        "no_cap_is_passed_by_more_than_a_request_a_run",
    ),
    "a run that a crash cut off costs nothing": (
        "actors.agent.agent:Agent._recover",
        "replace(finished, ",
        "replace(finished, usage=type(finished.usage)(), ",
        "the_total_is_the_models_bill",
    ),
}
# Only to save time: a seed that is known to catch each. The others are tried after it.
LIKELY_SEEDS = {
    "no epoch check": 6,
    "no version check": 39,
    "a view takes an event in twice": 5,
    "open runs do not see each other's charges": 5,
    "a repeated post is not marked": 16,
    "a run that a crash left open is not closed": 5,
    "a discarded change lands with the one built on it": 1,
}


def names_of(kind):
    return [invariant.__name__ for invariant in OWN_INVARIANTS[kind]]


def test_a_quick_set_of_seeds_passes_and_meets_every_fault():
    seen = sum(map(check, range(30)), Counter())
    points = ("append.before", "append.after", "runner")
    faults = {f"{kind} {point}" for kind in ("crash", "delay") for point in points}
    assert {*faults, "crash service.before", "crash service.after", "zombie", "duplicate"} <= set(+seen)
    assert {"message.seen", "task.asked", "task.heard"} <= set(+seen)


def test_seeds_whose_tasks_are_reviewed_pass_and_meet_every_verdict():
    seen = sum((check(seed, ReviewWorld) for seed in (0, 1, 2, 6)), Counter())
    assert {"change.accepted", "change.sent_back", "change.discarded", "zombie", "crash append.before"} <= set(+seen)


def test_seeds_whose_agents_multiply_work_pass_and_meet_every_bound():
    seen = sum((check(seed, GreedyWorld) for seed in range(3)), Counter())
    assert {"budget.exhausted", "suspended", "capped", "refused", "zombie", *TRICKS} <= set(+seen)


def test_a_seed_gives_the_same_run_again():
    assert check(3) == check(3)


@pytest.mark.parametrize("bug", BUGS)
def test_a_planted_bug_is_caught(bug, monkeypatch):
    place, right, wrong, invariant = BUGS[bug]
    function, planted = resolve_name(f"fleetlog.{place}"), {}
    source = textwrap.dedent(inspect.getsource(function))
    assert source.count(right) == 1
    exec(source.replace(right, wrong), vars(sys.modules[function.__module__]), planted)
    monkeypatch.setattr(function, "__code__", planted[function.__name__].__code__)

    def broken(seed):
        try:
            check(seed, next((kind for kind in (ReviewWorld, GreedyWorld) if invariant in names_of(kind)), World))
        except SeedFailed as failure:
            return failure.what if f"Seed {seed} " in str(failure) else None
        return None

    assert invariant in map(broken, (LIKELY_SEEDS.get(bug, 0), *range(60)))


@pytest.mark.parametrize("seed", range(4))
def test_every_run_of_a_stormy_fleet_replays_the_same_and_leads_back_to_a_person(seed):
    with lived(seed) as world:
        for record in scan(world.log, EventFilter(types=["run.started"])):
            assert [c for c in recheck(world.caller, receipt(world.caller, record.event.run)) if c.differs] == []
            first = why(world.caller, record.event.run).chain[0].type
            assert first in ("message.received", "task.added", "linear.seen")
