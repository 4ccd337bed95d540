import pytest

import mxdnn
from mxdnn._runtime.stages import Stage


@pytest.fixture
def programs(monkeypatch):
    """Every graph that is planned during the test, in order."""
    made, bind = [], Stage.bind

    def record(self, *args):
        made.append(bind(self, *args))
        return made[-1]

    mxdnn.clear_caches()
    monkeypatch.setattr(Stage, "bind", record)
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
