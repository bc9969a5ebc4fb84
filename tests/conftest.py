import os
import re
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

# Tests run in parallel processes, where OpenMP's busy waiting would starve the others.
os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data sets, which is not part of the repository."""
    folder = Path(os.environ.get("ASKLESS_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        if os.environ.get("CI"):
            pytest.fail(f"CI needs the real data sets in {folder}")
        pytest.skip("the real data sets are absent; set ASKLESS_DATA to their folder")
    return folder


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("the browser tests need chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu", "--disable-quic"])


CORE = (
    "tests/core/",
    "tests/evaluation/",
    "tests/fitted/test_storage.py::test_a_form",
    "tests/released/",
    "tests/tables/",
    "tests/tasks/test_new_task.py",
)
SLOW = (
    "tests/core/test_cluster.py",
    "tests/tables/test_real_files.py",
    "tests/tables/test_any_input.py",
    "tests/tables/test_exports.py",
    "tests/evaluation/test_live_use.py",
    "tests/evaluation/test_unasked.py",
)
THOROUGH = re.compile(
    r"test_contract.*(aaco-circuit|permutation|dagger|measures-regress|aaco-regress)"
    r"|test_same_steps.*aaco|a_miss_raises_recall\[aaco|test_the_(accuracy_table|speed_benchmark)"
    r"|test_teaching_on_the_cluster|test_the_scripts_run.laboratory|a_miss_raises_recall\[measures"
    r"|test_real_files_run_as_they_are.(physionet|big5)|test_batches_keep_the_rules.*aaco"
    r"|test_the_export_takes_each_step.rounds-(sqlite|duckdb|page)|a_student_learns_to_adapt.*dagger"
    r"|test_a_case_control_sample.*2600|test_gaps_hide_a_part|test_the_reproduction_runs"
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.nodeid.startswith(CORE) and not item.nodeid.startswith(SLOW):
            item.add_marker("core")
        if THOROUGH.search(item.nodeid):
            item.add_marker("thorough")
