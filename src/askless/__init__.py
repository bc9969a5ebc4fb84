"""Active feature acquisition: learn, case by case, which costly feature to get next and when to stop."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from askless.core.errors import AsklessError as AsklessError
    from askless.core.errors import AsklessWarning as AsklessWarning
    from askless.core.evidence import Evidence as Evidence
    from askless.core.interfaces import Draws as Draws
    from askless.core.interfaces import Policy as Policy
    from askless.core.interfaces import Predictor as Predictor
    from askless.core.interfaces import Scenarios as Scenarios
    from askless.core.interfaces import Scores as Scores
    from askless.core.market import Offer as Offer
    from askless.core.parallel import on_cluster as on_cluster
    from askless.core.schema import Price as Price
    from askless.estimators.by_task import AcquisitionClassifier as AcquisitionClassifier
    from askless.estimators.by_task import AcquisitionDecider as AcquisitionDecider
    from askless.estimators.by_task import AcquisitionRegressor as AcquisitionRegressor
    from askless.estimators.by_task import load as load
    from askless.estimators.visit_planner import VisitPlanner as VisitPlanner
    from askless.live.case import AcquisitionInterrupted as AcquisitionInterrupted
    from askless.live.reasons import Influence as Influence
    from askless.live.steps import Alternative as Alternative
    from askless.live.steps import Ask as Ask
    from askless.live.steps import Stop as Stop
    from askless.report import plots as plots
    from askless.report.page import write_report as write_report
    from askless.report.simulation import Simulation as Simulation
    from askless.visits.decisions import Decision as Decision

__version__ = "0.2.0"

# Names are imported on first use, so that the command starts without NumPy, Numba or scikit-learn.
_NAMES = {
    "core.errors": ("AsklessError", "AsklessWarning"),
    "core.evidence": ("Evidence",),
    "core.market": ("Offer",),
    "core.parallel": ("on_cluster",),
    "core.interfaces": ("Draws", "Policy", "Predictor", "Scenarios", "Scores"),
    "core.schema": ("Price",),
    "estimators.by_task": ("AcquisitionClassifier", "AcquisitionDecider", "AcquisitionRegressor", "load"),
    "estimators.visit_planner": ("VisitPlanner",),
    "visits.decisions": ("Decision",),
    "report.simulation": ("Simulation",),
    "live.case": ("AcquisitionInterrupted",),
    "live.reasons": ("Influence",),
    "live.steps": ("Alternative", "Ask", "Stop"),
    "report.page": ("write_report",),
}
_HOMES = {name: home for home, names in _NAMES.items() for name in names}
__all__ = [*_HOMES, "plots"]


def __getattr__(name: str) -> Any:
    if name == "plots":
        return import_module("askless.report.plots")
    if name not in _HOMES:
        raise AttributeError(f"module 'askless' has no attribute {name!r}")
    return getattr(import_module(f"askless.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
