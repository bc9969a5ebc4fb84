"""The current model format: every kind of part that a file may hold, and its fields.

The names here are the file's. If a class or an attribute is renamed, its entry keeps them and points at the
new one. Any other change needs a new `VERSION` and a migration. docs/model-file.md explains the fields.
"""

from collections.abc import Mapping
from types import UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

import numpy as np

from askless.core.arrays import Bools, Floats, Ints
from askless.core.errors import listing
from askless.core.objectives import ErrorCosts, LogLoss, Regret, SphericalLoss, SquaredError
from askless.core.sample import Sample
from askless.core.sampling import Sampling
from askless.core.schema import Column, Price, Schema
from askless.core.stakes import Stake
from askless.fitted.expectation import Expectation, Tally
from askless.fitted.model import Calibration, CandidateScore, History, Model, Plan, Terms
from askless.fitted.spending import Curve
from askless.fitted.visit_model import Outcome, Repeats, VisitModel
from askless.models.blend import Blend
from askless.models.circuits.bins import Bins
from askless.models.circuits.circuit import CircuitPredictor, Mixture
from askless.models.circuits.einsum import EinsumNetwork
from askless.models.forecast import Forecast
from askless.models.gaussians import Gaussians
from askless.models.linear import Linear
from askless.models.networks.masked_network import MaskedNetwork
from askless.models.networks.network import Encoder, Network
from askless.models.ridge import Ridge
from askless.models.scenarios import CircuitScenarios, Neighbours, Relabelled
from askless.models.specialists import Specialists
from askless.models.trees.forest import CalibratedForest, Curves, Forest
from askless.models.trees.frozen_model import FrozenModel
from askless.models.trees.masked_trees import MaskedTrees
from askless.models.trees.training import PerSubset
from askless.policies.aaco import Aaco, LocalSearch, SampledSearch, View
from askless.policies.baselines import Random, Static
from askless.policies.gains import CircuitGains
from askless.policies.information import Information
from askless.policies.learned import Imitator, Planner, StudentInputs
from askless.policies.measures import Measures
from askless.policies.precision import Precision
from askless.policies.protocols.tree import Protocol, Protocols
from askless.policies.rounds import Rounds
from askless.policies.staged import Staged
from askless.tables.long import LongLayout
from askless.tables.ranges import Range
from askless.tasks.base import Task
from askless.tasks.conformal import Conformal
from askless.tasks.decision_rule import Requirement, Rule
from askless.tasks.registry import TASKS
from askless.tasks.scales import Scale
from askless.tasks.several import Target

VERSION = 3
_ARRAY_KINDS = {Floats: "f", Ints: "iu", Bools: "b"}
_FOREST = (
    "roots outputs column threshold left right missing_left members member_starts values base blanks "
    "link classify takes_missing"
)


class Form:
    """A class and its stored fields. `renamed` has the attributes whose names differ from the file's."""

    def __init__(self, cls: type, fields: str = "", **renamed: str) -> None:
        self.cls = cls
        self.attributes = {name: renamed.get(name, name) for name in fields.split()}

    def fields_of(self, part: object) -> dict[str, Any]:
        return {name: getattr(part, attribute) for name, attribute in self.attributes.items()}

    def build(self, fields: Mapping[str, Any]) -> Any:
        """Make an instance from a file's fields, after checking their names and types."""
        if mismatched := fields.keys() ^ self.attributes.keys():
            raise TypeError(f"a part lacks, or should not have, {listing(sorted(mismatched))}")
        hints = get_type_hints(self.cls)
        for name, attribute in self.attributes.items():
            if not _conforms(fields[name], hints[attribute]):
                raise TypeError(f"the field {name!r} cannot be a {type(fields[name]).__name__}")
        return self.cls(**{attribute: fields[name] for name, attribute in self.attributes.items()})


def _conforms(value: Any, hint: Any) -> bool:
    """Whether a value that was read from a file has the type that `hint` declares."""
    origin = get_origin(hint)
    members = get_args(hint)
    if hint in _ARRAY_KINDS:
        return isinstance(value, np.ndarray) and value.dtype.kind in _ARRAY_KINDS[hint]
    if origin in (Union, UnionType):
        return any(_conforms(value, member) for member in members)
    if origin is dict:
        return isinstance(value, dict) and all(_conforms(member, members[1]) for member in value.values())
    if origin is tuple:
        if not isinstance(value, tuple):
            return False
        members = members[:1] * len(value) if members[-1] is ... else members
        return len(value) == len(members) and all(map(_conforms, value, members))
    return hint is Any or isinstance(value, int | float if hint is float else origin or hint)


def task_form(task: type[Task]) -> Form:
    return Form(task, f"target objective labels originals scoring {task.stored}")


FORMS = {
    # The model
    "model": Form(
        Model,
        "schema task plans levels winners cap_winners baseline cascade complete usual_rows curve_terms "
        "terms chosen "
        "cost_weight history conformal mean_cost mean_cap calibration rounding tie batch_worlds gaussians "
        "expectation",
        curve_terms="fit_terms",
    ),
    "plan": Form(Plan, "name policy predictor curve losses inflation least_weight"),
    "curve": Form(Curve, "weights costs cost_errors gradual"),
    "calibration": Form(Calibration, "terms plan curve"),
    "conformal": Form(Conformal, "coverage radius rows gaps wider"),
    "expectation": Form(Expectation, "tallies"),
    "tally": Form(Tally, "cuts shares cases mean"),
    "terms": Form(
        Terms,
        "prices given max_cost charge_unavailable max_rounds volunteered max_error min_items kept_out stake",
    ),
    "stake": Form(Stake, "name column mean"),
    "price": Form(Price, "feature cost columns group cost_in_group requires mandatory forbidden"),
    "history": Form(
        History, "policy rows held_out_rows folds seed scores parameters imported_trees sampled_by long"
    ),
    "candidate-score": Form(CandidateScore, "name mean_cost loss accuracy behind error score work"),
    "schema": Form(Schema, "columns set_aside inputs named target_missing"),
    "column": Form(
        Column,
        "name levels low high whole choices missing reading marks wording question choice pools_rare "
        "unit pair splits_at_spaces",
    ),
    "long-layout": Form(LongLayout, "id test value time"),
    # Visits over time
    "visit-model": Form(
        VisitModel, "layout is_dated tests given prices aim cost_weight max_cost curve notes"
    ),
    "repeats": Form(Repeats, "ranges forecasts accuracy most_risk"),
    "range": Form(Range, "low high change max_age"),
    "forecast": Form(Forecast, "knots shift spread residuals"),
    "outcome": Form(Outcome, "task predictor worths"),
    # Tasks and objectives
    **{name: task_form(task) for name, task in TASKS.items()},
    "target": Form(Target, "task weight scale centre unit"),
    "scale": Form(Scale, "columns signs mirror"),
    "rule": Form(Rule, "positive threshold requirement refer_cost mistake_cost fallback_threshold"),
    "requirement": Form(Requirement, "measure share confidence cases is_promised other_share"),
    "log-loss": Form(LogLoss, "weights smallest_probability finding"),
    "spherical-loss": Form(SphericalLoss, "weights mistake_share"),
    "squared-error": Form(SquaredError, "centre"),
    "error-costs": Form(ErrorCosts, "table ceiling"),
    "regret": Form(Regret),
    # Policies
    "static": Form(Static, "order gains spacing widely_spaced"),
    "random": Form(Random, "worth seed"),
    "staged": Form(
        Staged,
        "order stage_of billed predictor horizons worths least_worths class_weights open_leads opening",
    ),
    "information": Form(Information, "gains widths guide packed_items rounds"),
    "circuit-gains": Form(
        CircuitGains, "circuit objective keep seed panel_outcomes negligible_gain only_answers_count"
    ),
    "measures": Form(
        Measures,
        "forest circuit seed flip_risk objective components step_work fewest_components panel_outcomes "
        "flip_draws",
    ),
    "aaco": Form(Aaco, "views objective search draws columns first_draws first_work size_penalty opening"),
    "protocols": Form(Protocols, "weights protocols orders_sets"),
    "protocol": Form(Protocol, "orders column threshold members children beliefs shares errors stakes"),
    "rounds": Form(Rounds, "policy scenarios count worlds"),
    "precision": Form(Precision, "gaussians spreads members max_error min_items"),
    "view": Form(View, "scenarios predictor"),
    "local-search": Form(LocalSearch, "columns shortlist"),
    "sampled-search": Form(SampledSearch, "count seed largest"),
    "imitator": Form(Imitator, "inputs student"),
    "planner": Form(Planner, "inputs student scale opening_priority"),
    "student-inputs": Form(StudentInputs, "encoder predictor centre spread lightest heaviest typical_price"),
    # Predictors and scenarios
    "blend": Form(Blend, "experts weights offset classify floor"),
    "circuit-predictor": Form(CircuitPredictor, "circuit"),
    "linear": Form(Linear, "encoder column_of centre covariance effects base classify"),
    "gaussians": Form(Gaussians, "column_of code_of centres scales log_priors means covariances inflation"),
    "specialists": Form(Specialists, "general patterns experts had_gaps conditional"),
    "ridge": Form(Ridge, "encoder inputs landmarks width slopes classify"),
    "masked-network": Form(MaskedNetwork, "encoder network classify centre scale"),
    "masked-trees": Form(MaskedTrees, "forest"),
    "frozen-model": Form(FrozenModel, "forest circuit seed answer_draws exact_work"),
    "per-subset": Form(PerSubset, "train check settings library_version"),
    "circuit-scenarios": Form(CircuitScenarios, "circuit seed"),
    "neighbours": Form(Neighbours, "sample seed category_gap"),
    "relabelled": Form(Relabelled, "scenarios predictor"),
    # What those are made of
    "sample": Form(Sample, "values targets n_codes classify sampling"),
    "sampling": Form(Sampling, "weights"),  # no step needs the groups or the times
    "bins": Form(Bins, "starts point_starts points point_bins point_shares"),
    "mixture": Form(Mixture, "bins leaves priors means"),
    "einsum-network": Form(EinsumNetwork, "bins leaves priors means partition layers"),
    "encoder": Form(Encoder, "n_codes centres scales knots ranks clip"),
    "network": Form(Network, "first second last softness"),
    "forest": Form(Forest, _FOREST),
    "calibrated-forest": Form(CalibratedForest, f"{_FOREST} curves"),
    "curves": Form(Curves, "method of_margins knots heights"),
}
