import pytest

import mxdnn
from mxdnn._runtime.program import Program


@pytest.fixture
def programs(monkeypatch):
    """Every graph that is planned during the test, in order."""
    made, construct = [], Program.__init__

    def record(self, *args, **kwargs):
        construct(self, *args, **kwargs)
        made.append(self)

    mxdnn.clear_caches()
    monkeypatch.setattr(Program, "__init__", record)
    return made


@pytest.fixture
def steps_of():
    """The steps of a call, once its constants are made."""

    def run(function, *arguments):
        function(*arguments)
        with mxdnn.profile() as ran:
            function(*arguments)
        return ran.steps

    return run
