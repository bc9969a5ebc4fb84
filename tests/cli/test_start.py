import signal
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

PROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
INTERRUPTED_IMPORT = """
import pkgutil, runpy, signal, sys

class Interrupter:
    def find_spec(self, name, *_):
        if name == {module!r}:
            try:
                signal.raise_signal(signal.SIGINT)
            except KeyboardInterrupt:
                raise {error}

signal.signal(signal.SIGINT, signal.default_int_handler)
sys.meta_path.insert(0, Interrupter())
sys.argv = ["askless", "info", "model.askless"]
{start}
"""
STARTS = {
    "script": f"pkgutil.resolve_name({PROJECT['scripts']['askless']!r})()",
    "module": "runpy.run_module('askless', run_name='__main__')",
}


@pytest.mark.parametrize("start", STARTS)
@pytest.mark.parametrize(
    ("module", "error", "status"),
    # A compiled extension reports an interrupted import as its own failure.
    [("typer", "KeyboardInterrupt", -signal.SIGINT), ("numpy", "ImportError", 1)],
)
def test_ctrl_c_while_starting_shows_no_traceback(start, module, error, status):
    code = INTERRUPTED_IMPORT.format(module=module, error=error, start=STARTS[start])
    ended = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (ended.returncode, ended.stderr) == (status, "")
