from fleetlog.actors.operations.audit.redaction import plan_for_event
from fleetlog.events.log.protocol import AppendRequest
from fleetlog.events.runs import RunFinished, Usage
from fleetlog.events.tasks import TaskCompleted
from fleetlog.events.text import Text


def test_erasing_a_reply_erases_the_summary_that_was_made_from_it(fleetlog):
    fleetlog("task", "add", "Find the PIN")
    finished = RunFinished(agent="ada", run="r1", outcome="ok", usage=Usage(), reply=Text.of("4711\nTASK_DONE T-1"))
    completed = TaskCompleted(task="T-1", agent="ada", title=Text.of("Find the PIN"), summary=Text.of("4711"))
    with fleetlog.caller() as caller:
        end, done = caller.log.append(AppendRequest([finished, completed], "operator"))
        assert plan_for_event(caller, end.seq).rows == {end.event.reply.id, done.event.summary.id}
