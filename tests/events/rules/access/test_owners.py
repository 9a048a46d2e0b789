import pytest

from fleetlog.events.rules.access.owners import is_owner
from fleetlog.events.settings import Settings, TelegramSettings


@pytest.mark.parametrize(
    ("person", "owns"), [(None, True), ("telegram/42", True), ("telegram/4", False), ("client/42", False)]
)
def test_the_operator_and_the_listed_telegram_users_are_owners(person, owns):
    assert is_owner(Settings(telegram=TelegramSettings(owner_user_ids=(7, 42))), person) is owns
