import pytest

pytest.register_assert_rewrite("tests.stress.load")
