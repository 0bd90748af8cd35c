import pytest

from spatialmodel.cli import main


@pytest.fixture(scope="session")
def command():
    """Run the command line in this process, and return its exit status."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return stop.value.code

    return run
