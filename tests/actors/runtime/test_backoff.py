from fleetlog.actors.runtime.backoff import Backoff, doubling_pause_s


def test_a_pause_doubles_up_to_its_limit_however_many_failures_there_are():
    pauses = [doubling_pause_s(failures, first_s=0.5, longest_s=3) for failures in (1, 2, 3, 4, 10**6)]
    assert pauses == [0.5, 1, 2, 3, 3]


def test_restarts_slow_down_while_lives_stay_short():
    backoff = Backoff()
    assert [backoff.next_pause_s() for _ in range(8)] == [0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 5, 5]
