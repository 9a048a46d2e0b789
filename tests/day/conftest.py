import pytest

pytest.register_assert_rewrite(*(f"tests.day.{name}" for name in ("day", "morning", "afternoon", "evening")))
