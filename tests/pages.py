"""Run the code of the manual's pages, each in an empty folder.

`python pages.py ROOT`, in an environment that has only askless, runs every page with just the packages that
the page says to install.
"""

import contextlib
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

BLOCK = re.compile(r'^```(python|console|csv title="(\S+)")\n(.*?)^```', re.MULTILINE | re.DOTALL)


def pages_of(root):
    return [root / "README.md", *sorted(root.glob("docs/*.md"))]


def run_page(page):
    from askless.cli.main import run

    names = {"__name__": "__main__"}
    for kind, file_name, code in BLOCK.findall(page.read_text()):
        if file_name:
            Path(file_name).write_text(code)
        elif kind == "python":
            exec(compile(code, str(page), "exec"), names)
        else:
            for line in code.splitlines():
                try:
                    run(shlex.split(line)[1:])
                except SystemExit as end:
                    assert end.code == 0, line


def needs(page):
    return set(" ".join(re.findall(r"needs `pip install ([\w -]+)`", page.read_text())).split())


def main(root):
    installed = set()
    for page in sorted(pages_of(root), key=lambda page: len(needs(page))):
        if not BLOCK.search(page.read_text()):
            continue
        assert installed <= needs(page), f"{page.name} needs an environment of its own"
        if new := needs(page) - installed:
            subprocess.run([sys.executable, "-m", "pip", "install", "--quiet", *new], check=True)
            installed |= new
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            subprocess.run([sys.executable, __file__, page], check=True, stdout=subprocess.DEVNULL)
        print(f"{page.name} runs")


if __name__ == "__main__":
    path = Path(sys.argv[1]).resolve()
    (main if path.is_dir() else run_page)(path)
