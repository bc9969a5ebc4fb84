"""Run each page of the manual from top to bottom, in an empty folder."""

import re
import runpy
from pathlib import Path

import pytest

from askless.training.settings import Settings
from tests.pages import BLOCK, pages_of, run_page

ROOT = Path(__file__).parents[1]
PAGES = pages_of(ROOT)


@pytest.fixture(autouse=True)
def quick_and_elsewhere(tmp_path, monkeypatch):
    check = Settings.__init__
    monkeypatch.setattr(
        Settings, "__init__", lambda *parts, **named: check(*parts, **named | {"effort": 0.05})
    )
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_the_scripts_run(script, capsys):
    runpy.run_path(str(script))
    assert capsys.readouterr().out


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda p: p.name
)
def test_the_examples_run(page):
    run_page(page)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in {
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            }
