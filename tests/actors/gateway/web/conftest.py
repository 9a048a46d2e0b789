import pytest


@pytest.fixture
def fleet(loop_fleet):
    return loop_fleet.terminal


@pytest.fixture
def models(loop_fleet):
    return loop_fleet.models
