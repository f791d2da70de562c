"""Helpers that the tests share. Only `training` imports torch."""

import pytest

pytest.register_assert_rewrite("tests.support.checkers", "tests.support.processes", "tests.support.training")
