"""A run that fails for want of space. The stress part `disk` fills a real disk under a fleet."""

from tests.support.cued import SteppedFleet
from tests.support.live import records


def outcomes_of(script, folder):
    with SteppedFleet(folder) as fleet:
        fleet.init()
        fleet.cued_agent("ada")
        (work := folder / "work").mkdir()
        fleet.chat(work, script)
        closed = [each.event.type for each in records(fleet, "message.replied", "message.failed")]
        return [each.event.outcome for each in records(fleet, "run.finished")], closed


def test_its_message_is_answered_once_there_is_space(tmp_path):
    script = "if mkdir tried; then /bin/echo x > /dev/full || exit 1; fi"
    assert outcomes_of(script, tmp_path) == (["interrupted", "ok"], ["message.replied"])


def test_it_is_not_tried_for_ever(tmp_path):
    outcomes, closed = outcomes_of("/bin/echo x > /dev/full || exit 1", tmp_path)
    assert (set(outcomes), closed) == ({"interrupted"}, ["message.failed"])
