import pytest
from click.testing import CliRunner

from pipeline.cli import main


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    """Keep the developer's turnstream.toml out."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def turnstream():
    """Run a command in this process. A traceback fails the test."""

    def run(*arguments, stdin=None, env=None):
        words = [str(argument) for argument in arguments]
        return CliRunner().invoke(main, words, input=stdin, env=env, catch_exceptions=False)

    return run
