from contextlib import ExitStack, closing

import pytest

import rcdm_model  # noqa: F401 - BasicSR can be imported only after the plugin's compatibility shims
from tests.rcdm_model.forking import ForkedCommand


@pytest.fixture
def fork_command():
    """A function that starts a `ForkedCommand`, which is killed if it outlives the test."""
    with ExitStack() as stack:
        yield lambda *args, **settings: stack.enter_context(closing(ForkedCommand(*args, **settings)))
