"""What must hold for a fleet of greedy agents. Origins are traced here by causes alone, and not as the log has them."""

from collections import Counter
from datetime import timedelta

from fleetlog.projections.spending import SpendingQuery
from tests.simulation import invariants
from tests.simulation.greedy_world import DAY_USD, REQUEST_USD, RUN_USD, RUNS_PER_ORIGIN


def _origins(records):
    """Yield each run's start, the event of a person's that it goes back to, and whether agents brought it about."""
    by_seq = {record.seq: record for record in records}
    of_run, of_task, of_workflow, made = {}, {}, {}, set()
    for record in records:
        event, parent = record.event, of_run.get(record.cause)
        is_by_a_run = parent and record.by.startswith("agent/")
        match event.type:
            case "task.added":
                of_task[event.task] = parent if is_by_a_run else record
                made |= {event.task} if is_by_a_run else set()
            case "workflow.begun":
                of_workflow[record.seq] = parent
            case "run.started":
                trigger = by_seq[event.trigger]
                if event.task:
                    origin, is_made = of_task[event.task], event.task in made
                else:
                    inherited = of_run.get(trigger.cause) or of_workflow.get(trigger.cause)
                    origin, is_made = inherited or trigger, bool(inherited)
                of_run[record.seq] = origin
                yield record, origin, is_made


def no_origin_leads_to_more_runs_than_its_limit(world, records):
    suspended = {each.event.run for each in records if getattr(each.event, "outcome", None) == "suspended"}
    last, runs = {}, Counter()
    for start, origin, is_made in _origins(records):
        work = start.event.task or start.event.trigger
        runs[origin.seq] += is_made and last.get(work) not in suspended
        last[work] = start.event.run
    assert max(runs.values(), default=0) <= RUNS_PER_ORIGIN


def no_run_passes_the_gate_above_its_origin(world, records):
    origins = {start.seq: origin.event for start, origin, _ in _origins(records)}
    reading = None
    for record in records:
        reading = record.event if record.event.type == "budget.reading" else reading
        origin = origins.get(record.seq)
        if origin and origin.type == "task.added" and not origin.spec.starred and reading:
            elapsed = 1 - (reading.resets_at - record.time) / timedelta(hours=5)
            share = 1 if origin.spec.priority == "high" or origin.task == "T-2" else 0.96  # a high run may raise it
            assert elapsed >= 1 or reading.utilization < 95 * elapsed * share, record


def no_cap_is_passed_by_more_than_a_request_a_run(world, records):
    assert max(Counter(run for run, _, _ in world.bill).values(), default=0) * REQUEST_USD <= RUN_USD
    # A run that goes on past midnight counts whole in the new day, which can only stop the fleet sooner.
    spent, late = Counter(), Counter()
    for run, _, time in world.bill:
        late[time.date(), run] += spent[time.date()] >= DAY_USD + world.unreported * REQUEST_USD
        spent[time.date()] += REQUEST_USD
    assert max(late.values(), default=0) <= 1
    starts = {each.event.run: each.seq for each in records if each.event.type == "run.started"}
    for day in spent:
        asked = [(run, seq) for run, seq, time in world.bill if time.date() == day]
        for _, reached_at in asked[int(DAY_USD / REQUEST_USD) + world.unreported :][:1]:
            assert all(starts[run] <= reached_at for run, _ in asked), day


def the_total_is_the_models_bill(world, records):
    total = sum(row.cost_usd or 0 for row in world.views.answer(SpendingQuery("agent", "UTC")))
    assert (len(world.bill) - world.unreported) * REQUEST_USD - 1e-9 <= total <= len(world.bill) * REQUEST_USD + 1e-9


def no_event_is_set_aside(world, records):
    assert [each for each in records if each.event.type == "event.set_aside"] == []


OF_SPEND = (
    no_event_is_set_aside,
    invariants.each_run_ends_once_and_then_says_nothing,
    the_total_is_the_models_bill,
    no_origin_leads_to_more_runs_than_its_limit,
    no_run_passes_the_gate_above_its_origin,
    no_cap_is_passed_by_more_than_a_request_a_run,
    invariants.rebuilt_views_equal_live_ones,
)
