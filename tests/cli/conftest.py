import pytest

from phylojax.cli import main


@pytest.fixture
def run(capsys, tmp_path):
    """Runs a command, into a scratch folder unless `out` is None: its status, output and errors."""

    def run(*arguments, out=tmp_path / "out"):
        with pytest.raises(SystemExit) as exit:
            main([*map(str, arguments), *(["--out", str(out)] if out else [])])
        return exit.value.code, *capsys.readouterr()

    return run
