import json
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleetlog.events.budget import QuotaReadingRecorded
from fleetlog.events.rules.budget.accounts import ModelAccount
from fleetlog.events.rules.budget.gate import FACTORS, judge, opens_at, pace
from fleetlog.events.rules.budget.quota import QuotaReading, QuotaState
from fleetlog.events.settings import BudgetSettings
from tests.support.given import HOUR, MINUTE, NOON, Story

USUAL = BudgetSettings()


def week(used, left=84 * HOUR):
    return QuotaReading("seven_day", used, left and NOON + left, NOON)


def verdict(tier, *readings, settings=USUAL, now=NOON, **options):
    return judge([pace(reading, settings, now) for reading in readings], tier, settings, **options)


# Half-way through a window the pace target is 47.5%, and a tier's ceiling is 95% to 100% of that.
@pytest.mark.parametrize(
    ("used", "blocked"),
    [
        (45.1, ""),
        (45.2, "linear:low"),
        (45.7, "linear:low 2do:low"),
        (46.1, "linear:low 2do:low linear:medium linear:unset"),
        (46.6, "linear:low 2do:low linear:medium linear:unset 2do:medium 2do:unset"),
        (47.1, "linear:low 2do:low linear:medium linear:unset 2do:medium 2do:unset linear:high"),
        (47.6, " ".join(FACTORS)),
    ],
)
@pytest.mark.parametrize("busy", ["five_hour", "seven_day"])
def test_tiers_close_from_the_lowest_up_as_either_window_fills(busy, used, blocked):
    readings = [
        QuotaReading(window, used if window == busy else 1, NOON + left, NOON)
        for window, left in (("five_hour", 2.5 * HOUR), ("seven_day", 84 * HOUR))
    ]
    assert {tier for tier in FACTORS if not verdict(tier, *readings).allowed} == set(blocked.split())


@pytest.mark.parametrize(("hours_left", "target"), [(168, 0), (126, 23.75), (42, 71.25), (1.68, 94.05)])
def test_the_pace_target_is_the_elapsed_share_of_the_hard_cap(hours_left, target):
    assert pace(week(10, hours_left * HOUR), USUAL, NOON).pace_target == pytest.approx(target)


def test_every_verdict_of_agentforge_is_matched(third_party):
    cases = [json.loads(line) for line in third_party("cases/budget-gate.jsonl").read_text().splitlines()]
    assert len(cases) >= 60
    for case in cases:
        readings = [
            QuotaReading(name, w["utilization"], w["resets_in_s"] and NOON + timedelta(seconds=w["resets_in_s"]), NOON)
            for name, w in case["windows"].items()
        ]
        assert {tier: verdict(tier, *readings).allowed for tier in FACTORS} == case["allowed"], case
        targets = {reading.window: pace(reading, USUAL, NOON).pace_target for reading in readings}
        assert targets == pytest.approx(case["pace_target"], abs=0.001)


def test_work_passes_only_strictly_below_its_ceiling():
    assert verdict("2do:high", week(47.49)).allowed
    assert not verdict("2do:high", week(47.5)).allowed
    assert verdict("2do:high", week(47.5), settings=BudgetSettings(tolerance_pct=1)).allowed


def test_only_critical_work_passes_the_cap_whatever_the_tolerance():
    assert verdict("critical", week(120)).allowed
    assert not verdict("2do:high", week(95, 9 * HOUR), settings=BudgetSettings(tolerance_pct=50)).allowed


def test_the_weeks_last_hours_may_use_what_is_left():
    assert not verdict("2do:low", week(94, 8 * HOUR + MINUTE)).allowed
    assert verdict("2do:low", week(94, 8 * HOUR)).draining
    assert verdict("2do:low", week(94, 8 * HOUR)).allowed


def test_a_window_with_no_known_reset_blocks_only_at_the_cap():
    assert [verdict("2do:low", week(used, None)).allowed for used in (94, 95)] == [True, False]


def test_the_verdict_names_the_window_furthest_over():
    five_hours = QuotaReading("five_hour", 90, NOON + 4 * HOUR, NOON)
    assert verdict("2do:low", week(50), five_hours).governing_window == "five_hour"


def test_only_critical_and_high_work_runs_while_usage_cannot_be_read():
    allowed = [tier for tier in ("critical", *FACTORS) if verdict(tier, unreadable=True).allowed]
    assert allowed == ["critical", "2do:high", "linear:high"]


def test_the_latest_reading_counts_until_its_window_resets():
    Story(quota := QuotaState())(
        QuotaReadingRecorded(backend="claude", window="five_hour", utilization=99, resets_at=NOON + 2 * HOUR),
        QuotaReadingRecorded(backend="claude", window="five_hour", utilization=10, resets_at=NOON + HOUR),
    )
    assert [reading.utilization for reading in quota.current(ModelAccount("claude"), NOON)] == [10]
    assert quota.current(ModelAccount("claude"), NOON + HOUR) == quota.current(ModelAccount("codex"), NOON) == []


@given(st.floats(1, 94.9), st.sampled_from(list(FACTORS)))
def test_a_block_ends_when_it_says(used, tier):
    opens = opens_at(reading := week(used, 168 * HOUR), tier, USUAL)
    assert [verdict(tier, reading, now=opens + shift).allowed for shift in (-MINUTE, MINUTE)] == [False, True]
