import multiprocessing

import pytest

from fleetlog.actors.instance.folder import Instance
from fleetlog.actors.operations.caller import open_caller
from fleetlog.actors.operations.tasks.drafts import TaskDraft
from fleetlog.actors.operations.tasks.editing import add_task, claim_task
from fleetlog.events.errors import Refused

RACERS, ROUNDS = 20, 50


def race(root, number, rounds, barrier, results):
    with open_caller(Instance(root)) as caller:
        for index, tasks in enumerate(rounds):
            barrier.wait(60)
            try:
                results.put((index, claim_task(caller, tasks[number % len(tasks)], f"a{number}").claim))
            except Refused as refusal:
                results.put((index, str(refusal)))


@pytest.mark.parametrize(("spellings", "refusal"), [(["{}/a.py"], "is held by"), (["./{}/b/../a.py", "{}/"], " by ")])
@pytest.mark.filterwarnings("ignore:.*fork")
def test_twenty_processes_always_have_one_winner(fleetlog, spellings, refusal):
    fleetlog.instance.settings_file.write_text("".join(f"[agents.a{number}]\n" for number in range(RACERS)))
    with fleetlog.caller() as caller:
        rounds = [
            [add_task(caller, TaskDraft(title="Race", files=(file.format(index),))) for file in spellings]
            for index in range(ROUNDS)
        ]
    context = multiprocessing.get_context("fork")
    barrier, results = context.Barrier(RACERS), context.Queue()
    racers = [context.Process(target=race, args=(fleetlog.root, n, rounds, barrier, results)) for n in range(RACERS)]
    for racer in racers:
        racer.start()
    outcomes = [results.get(timeout=60) for _ in range(RACERS * ROUNDS)]
    for racer in racers:
        racer.join()
    assert sorted(index for index, said in outcomes if refusal not in said) == list(range(ROUNDS))
    assert len(fleetlog.events("--type", "task.claimed")) == ROUNDS
