"""Three sandboxed runs and the operator's bare CLI start together on an expired login, again and again."""

import os
from collections import Counter
from random import Random

import pytest

from tests.support.servers.login_proxy import LoginProxy
from tests.support.servers.model_server import ModelServer
from tests.support.shared_login import is_saved, race


@pytest.mark.parametrize("runner", ["claude", "codex"])
def test_runs_that_race_for_a_rotating_login_never_lose_it(runner, bwrap, tmp_path):
    random, races = Random(int(os.environ.get("STRESS_SEED", 0))), int(os.environ.get("STRESS_RACES", 50))
    totals = Counter()
    for number in range(races):
        (home := tmp_path / str(number) / "operator").mkdir(parents=True)
        with ModelServer() as models, LoginProxy(home.parent) as proxy:
            env = proxy.log_in(runner, home, models, -60)
            proxy.delay_s = random.uniform(0, 0.5)
            answers = race(runner, home.parent, env, proxy, bare_after_s=round(random.uniform(0, 0.8), 2))
            totals.update(
                answers=answers.count("Hello."),
                renewed_once=proxy.renewals == 1,
                logins_kept=is_saved(proxy, runner, home),
                replays=proxy.replays,
            )
            print(*(f"\nRace {number}: {each}" for each in answers if each != "Hello."), end="")
    print(f"\n{runner}, {races} races: {dict(totals)}.")
    assert (totals["answers"], totals["renewed_once"], totals["logins_kept"]) == (4 * races, races, races)
    assert totals["replays"] == 0
