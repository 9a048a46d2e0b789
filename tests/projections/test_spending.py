import pytest

from fleetlog.projections.spending import SpendRow, total_of


def row(cost_usd, billed_usd):
    return SpendRow("ada", 1, 0, None, None, cost_usd, 0, None, billed_usd, None, None)


@pytest.mark.parametrize(
    ("rows", "billed_usd", "shown"),
    [
        ([row(3, 0), row(2, None)], 2, "$5.00 ($2.00 billed)"),
        ([row(3, 0), row(None, None)], 0, "$3.00 notional"),
        ([row(3, None), row(2, None)], None, "$5.00"),
        ([], None, "unknown"),
    ],
)
def test_a_cost_that_does_not_say_how_it_was_paid_for_never_passes_for_notional(rows, billed_usd, shown):
    total = total_of(rows)
    assert (total.billed_usd, total.cost) == (billed_usd, shown)
