"""Active feature acquisition: learn, case by case, which costly feature to get next and when to stop."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from askless.core.cluster import on_cluster as on_cluster
    from askless.core.errors import AsklessError as AsklessError
    from askless.core.errors import AsklessWarning as AsklessWarning
    from askless.core.evidence import Evidence as Evidence
    from askless.core.market import Offer as Offer
    from askless.core.prices import Price as Price
    from askless.core.protocols import Draws as Draws
    from askless.core.protocols import Policy as Policy
    from askless.core.protocols import Predictor as Predictor
    from askless.core.protocols import Scenarios as Scenarios
    from askless.core.protocols import Scores as Scores
    from askless.estimators.decision import AcquisitionDecider as AcquisitionDecider
    from askless.estimators.loading import load as load
    from askless.estimators.prediction import AcquisitionClassifier as AcquisitionClassifier
    from askless.estimators.prediction import AcquisitionRegressor as AcquisitionRegressor
    from askless.evaluation.simulation import Simulation as Simulation
    from askless.live.acquiring import AcquisitionInterrupted as AcquisitionInterrupted
    from askless.live.steps import Alternative as Alternative
    from askless.live.steps import Ask as Ask
    from askless.live.steps import Stop as Stop
    from askless.report import plots as plots
    from askless.report.page import write_report as write_report

# Names are imported on first use, so that the command starts without NumPy, Numba or scikit-learn.
_HOMES = {
    "AcquisitionClassifier": "estimators.prediction",
    "AcquisitionDecider": "estimators.decision",
    "AcquisitionInterrupted": "live.acquiring",
    "AcquisitionRegressor": "estimators.prediction",
    "Alternative": "live.steps",
    "Ask": "live.steps",
    "AsklessError": "core.errors",
    "AsklessWarning": "core.errors",
    "Draws": "core.protocols",
    "Evidence": "core.evidence",
    "Offer": "core.market",
    "Policy": "core.protocols",
    "Predictor": "core.protocols",
    "Price": "core.prices",
    "Scenarios": "core.protocols",
    "Scores": "core.protocols",
    "Simulation": "evaluation.simulation",
    "Stop": "live.steps",
    "load": "estimators.loading",
    "on_cluster": "core.cluster",
    "write_report": "report.page",
}
__all__ = [*_HOMES, "plots"]


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("askless")
    if name == "plots":
        return import_module("askless.report.plots")
    if name not in _HOMES:
        raise AttributeError(f"module 'askless' has no attribute {name!r}")
    return getattr(import_module(f"askless.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
