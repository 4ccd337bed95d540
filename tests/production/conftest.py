import inspect

import pytest


@pytest.fixture
def alone(run_python):
    """Runs a function of a test module in a new interpreter, and returns what it prints."""

    def run(function, *arguments, **variables):
        call = f"runpy.run_path({inspect.getfile(function)!r})[{function.__name__!r}]"
        script = f"import runpy; {call}(*{arguments!r})"
        done = run_python("-X", "faulthandler", "-c", script, **variables)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()

    return run
