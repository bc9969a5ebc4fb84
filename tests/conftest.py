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
THOROUGH = (
    # Whole fits over repeated draws, or on real data.
    "tests/benchmarks/",
    "tests/calibration/test_outages.py",
    "tests/training/test_promises.py",
    "tests/test_weights.py",
    "tests/evaluation/test_(unasked|live_use|staged_order).py",
    "test_over_repeated_splits",
    "test_the_promise_holds_(where|at)",
    "test_real_files",
    # Other programs and libraries.
    "tests/core/test_cluster.py",
    "tests/estimators/test_sklearn_checks.py",
    "tests/models/trees/test_own_models.py",
    "tests/export/test_awkward_values.py",
    "test_whatever_the_hands_do",
    "test_a_fit_on_the_log_has_the_same",
    # Further variants of tests that `make test` runs too.
    r"test_contract.*\[(?!auto|static|staged|information|precision|protocol-classify)",
    r"test_the_export_takes_each_step\[(?!clinic)",
    r"test_the_examples_run\[(guide|treatments)",
    "test_the_scripts_run",
    "tests/estimators/test_decision.py",
    "test_a_student_learns_to_adapt",
    "(test_same_steps|test_batches_keep_the_rules|a_miss_raises_recall).*(aaco|measures|learned)",
    r"test_a_hidden_belief_reaches_only_the_log\[decide",
    r"test_each_row_holds_the_step_of_its_case\[(benefits|spreads)",
)
"""Patterns for the tests of `make test-thorough`, which would take `make test` past its ten minutes."""


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.nodeid.startswith(CORE) and not item.nodeid.startswith(SLOW):
            item.add_marker("core")
        if re.search("|".join(THOROUGH), item.nodeid) and not item.get_closest_marker("engines"):
            item.add_marker("thorough")
