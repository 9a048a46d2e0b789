import pytest

from fleetlog.events import linear
from fleetlog.events.linear import IssueAssignee, IssueComment, IssueDetails, IssueWorkflowState, ObservedIssueLabels
from fleetlog.events.rules.issues import issue_work, pull_requests
from fleetlog.events.rules.parsing.checkboxes import open_boxes, tick_box
from fleetlog.events.rules.parsing.control_words import ReplyControlWord, control_words_in
from fleetlog.events.settings import AgentSettings, LinearIdentitySettings
from fleetlog.events.text import Text
from tests.support.given import HOUR, NOON
from tests.support.scheduler_story import SchedulerStory, of_type

SERVED = AgentSettings(linear=LinearIdentitySettings(enabled=True, heartbeat=True))
NOTHING = Text.of("")


class IssueStory(SchedulerStory):
    def __init__(self, agents=("ada",), own=SERVED):
        super().__init__(dict.fromkeys(agents, own))

    def issue(self, column="ready", priority=0, agent="ada", blockers=(), **labels):
        name = f"OPS-{len(self.board.issues) + 1}"
        texts = dict.fromkeys(("url", "title", "description"), NOTHING)
        details = IssueDetails(
            id=name, identifier=name, team="OPS", priority=priority, created=NOON, blockers=blockers, **texts
        )
        state, assignee = IssueWorkflowState(column, column), IssueAssignee(agent)
        self(
            linear.IssueSeen(
                task=name, details=details, state=state, labels=ObservedIssueLabels(**labels), assignee=assignee
            )
        )
        return name

    def move(self, task, column, own=False):
        self(linear.IssueStateChanged(task=task, state=IssueWorkflowState(column, column), previous="", own=own))

    def flush(self):
        """Linear takes every write. Returns their kinds."""
        writes = [write for _, issue in self.board.issues for write in issue.pending]
        for write in writes:
            self(linear.IssueWriteEnded(task=write.queued.task, write=write.seq))
            if write.queued.kind == "move":
                self.move(write.queued.task, write.queued.target, own=True)
        return [write.queued.kind for write in writes]


def test_tasks_go_first_and_then_issues_by_column_and_priority():
    world, served = IssueStory(), []
    kinds = [("ready", 0), ("ready", 4), ("ready", 1), ("in_progress", 3), ("in_review", 4), ("other", 1)]
    issues = [world.issue(*kind) for kind in kinds]
    world.issue(blockers=("OPS-9",)), world.issue(blocked=True)
    task = world.add(priority="low")
    while jobs := world.serve():
        served.append(jobs[0].task)
        world.finish(*jobs, word="TASK_DONE" if served[-1] == task else "LINEAR_SHIP")
        world.flush()
    assert served == [task, *reversed(issues[:5])]


def test_no_issue_is_served_until_the_operator_says_so():
    world = IssueStory(own=AgentSettings(linear=LinearIdentitySettings(enabled=True)))
    assert (world.issue(), world.serve()) == ("OPS-1", [])


@pytest.mark.parametrize(
    ("priority", "use", "runs"), [(1, 99, True), (2, 47, True), (2, 47.1, False), (0, 45.2, False)]
)
def test_priority_picks_the_gates_tier(priority, use, runs):
    world = IssueStory()
    world.read(use)
    world.issue(priority=priority)
    assert bool(world.serve()) == runs


def test_review_and_release_checks_get_a_slot_first():
    world = IssueStory("abcde")
    for agent in "abc":
        world.add(agent)
    world.issue("in_review", agent="d"), world.issue(agent="e", qa=True)
    assert [job.agent for job in world.serve()] == list("dea")


def test_an_agent_has_two_issues_in_progress_and_each_rests_until_it_is_called():
    world = IssueStory()
    first, *_ = (world.issue() for _ in range(3))
    for _ in range(2):
        world.finish(*world.serve(), word="LINEAR_SKIP")
        assert world.flush() == ["move", "comment"]
    assert world.serve() == []
    world(linear.IssueCommented(task=first, comment=IssueComment("1", NOTHING), calls_agent=True, own=True))
    world(linear.IssueCommented(task=first, comment=IssueComment("2", NOTHING)))
    assert world.serve() == []
    world(linear.IssueCommented(task=first, comment=IssueComment("3", NOTHING), calls_agent=True))
    assert ([job.task for job in world.serve()], world.flush()) == ([first], [])


@pytest.mark.parametrize("word", ["LINEAR_SKIP", None, "LINEAR_SHIP"])
def test_an_issue_that_goes_nowhere_is_parked_until_a_person_moves_it(word):
    world, events = IssueStory(), []
    issue = world.issue()
    for _ in range(100):
        for job in world.serve():
            events += world.finish(job, word, usd=1)
            world.flush()
            if word == "LINEAR_SHIP":
                events += world(*issue_work.judge_done(world.transition(issue), {issue: ["A box"]}))
                world.flush()
        world.now += HOUR
    assert [(parked.runs, parked.cost_usd) for parked in of_type(events, "task.parked")] == [(3, 3)]
    world.move(issue, "ready")
    assert [event.type for event in world.tick()][:3] == ["alert.cleared", "budget.verdict", "task.claimed"]


@pytest.mark.parametrize(
    ("reply", "signals"),
    [
        ("**LINEAR_SHIP OPS-7**", [ReplyControlWord("LINEAR_SHIP")]),
        (
            "LINEAR_NOTE ops-7 needs `x`\nLINEAR_SKIP OPS-7",
            [ReplyControlWord("LINEAR_NOTE", "needs `x`"), ReplyControlWord("LINEAR_SKIP")],
        ),
        ("LINEAR_BLOCKED Which colour?", [ReplyControlWord("LINEAR_BLOCKED", "Which colour?")]),
        ("LINEAR_BLOCKED_BY OPS-9 its API", [ReplyControlWord("LINEAR_BLOCKED_BY", "its API", "OPS-9")]),
        ("I won't say LINEAR_SHIP OPS-7", []),
        ("```\nLINEAR_SHIP OPS-7\n```", []),
        ("LINEAR_SHIP OPS-8\nLINEAR_SHIP OPS-70\nLINEAR_SHIP ops-8\nTASK_DONE OPS-7\nLINEAR_DONE OPS-7", []),
    ],
)
def test_control_words(reply, signals):
    assert control_words_in(reply, "OPS-7", "LINEAR_") == signals


@pytest.mark.parametrize(
    ("markdown", "count"),
    [
        ("- [ ] a\r\n* [ ] b\r\n1. [ ] c\r\n   - [ ] nested\r\n> - [ ] quoted\r\n- [ ]", 6),
        ("- [x] a\n- [X] b\n- [] c\n- [ ](link)\n[ ] no list\n- `[ ] code`", 0),
        ("```\n- [ ] a\n```\n\n    - [ ] b\n\n- c\n  ~~~\n  - [ ] d", 0),
        ("<details>\n- [ ] folded\n</details>", 1),
    ],
)
def test_open_boxes(markdown, count):
    assert len(open_boxes(markdown)) == count


def test_a_box_is_ticked_only_if_its_words_name_one():
    markdown = "- [ ] Tests pass\n- [ ] Tests pass on **Linux**"
    assert tick_box(markdown, "tests pass.") == "- [x] Tests pass\n- [ ] Tests pass on **Linux**"
    assert tick_box(markdown, "on Linux") == "- [ ] Tests pass\n- [x] Tests pass on **Linux**"
    assert [tick_box(markdown, words) for words in ("Tests", "Docs", "!")] == [None] * 3
    assert tick_box(tick_box(markdown, "Tests pass"), "Tests pass") is None, "a repeat ticks no second box"


@pytest.mark.parametrize(
    ("results", "colour"),
    [
        ([], "pending"),
        (["success", None], "pending"),
        (["success", "stale"], "pending"),
        (["skipped"], "pending"),
        (["success", "skipped", "neutral"], "green"),
        ([None, "failure"], "red"),
    ],
)
def test_only_checks_that_have_passed_are_green(results, colour):
    assert pull_requests.overall_status([pull_requests.GitHubCheck("a check", result) for result in results]) == colour
