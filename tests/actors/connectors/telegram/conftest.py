import pytest

from tests.support.servers.bot_api import BotApi


@pytest.fixture
def telegram():
    with BotApi() as server:
        yield server
