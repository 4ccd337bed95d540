import pytest

from mxdnn._cli import main


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Runs in a scratch folder. Gives what it printed, or if it `fails`, what it complained of."""
    monkeypatch.chdir(tmp_path)

    def command(*arguments, fails=False):
        try:
            status = main(list(map(str, arguments)))
        except SystemExit as stop:
            status = stop.code
        printed, command.complaints = capsys.readouterr()
        assert bool(status) == fails, command.complaints
        return command.complaints if fails else printed

    return command
