"""What a fit is asked to do, checked before any training."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any

from askless.core.errors import AsklessError, listing, suggest
from askless.core.protocols import Policy, Predictor, Scenarios
from askless.fitted.spending import Spending
from askless.tables.options import ReadOptions

POLICIES = ("auto", "aaco", "measures", "information", "learned", "static", "random")
PREDICTORS = ("auto", "network", "trees", "per-subset", "circuit")


def _choice(*choices: object, role: type | None = None) -> Any:
    return field(default=choices[0], metadata={"choices": choices, "role": role})


def _number(default: float | None, kind: type, low: float, high: float) -> Any:
    return field(default=default, metadata={"kind": kind, "range": (low, high)})


@dataclass(frozen=True)
class Options:
    """The finer settings of the policies. docs/policies.md describes each."""

    answer: str | Predictor = _choice(*PREDICTORS, role=Predictor)  # noqa: RUF009
    search: str = _choice("auto", "local", "sampled")
    subsets: int = _number(10_000, int, 1, 2**20)
    neighbours: int = _number(16, int, 1, 10_000)
    scenarios: str | Scenarios = _choice("neighbours", "circuit", role=Scenarios)  # noqa: RUF009
    labels: str = _choice("auto", "predicted", "drawn")
    selection: str = _choice("forward", "permutation")
    circuit: str = _choice("mixture", "einsum")
    lookahead: bool = _choice(False, True)
    flip_risk: float | None = _number(None, float, 0, 1)
    recalibrate: bool = _choice(False, True)
    training: str = _choice("auto", "cloning", "dagger", "planning")
    teacher: str = _choice("auto", "aaco", "information")
    student: str = _choice("network", "trees")

    @classmethod
    def parse(cls, given: Mapping[str, Any] | None) -> "Options":
        """Check a mapping of options. Values may be text, as they are on the command line."""
        if not isinstance(given, Mapping | None):
            raise AsklessError(f"The options are {given!r}; use a mapping, such as {{'search': 'sampled'}}.")
        rules, values = {rule.name: rule.metadata for rule in fields(cls)}, {}
        for name, value in (given or {}).items():
            rule = rules.get(key := str(name).replace("-", "_"))
            if rule is None:
                hint = suggest(key, rules) or f" The options are {listing(rules, len(rules))}."
                raise AsklessError(f"There is no policy option {name!r}.{hint}")
            values[key] = _pick(key, value, **rule) if "choices" in rule else _measure(key, value, **rule)
        return cls(**values)

    def changed(self) -> dict[str, Any]:
        """The options that differ from their defaults."""
        values = ((rule, getattr(self, rule.name)) for rule in fields(self))
        return {rule.name: value for rule, value in values if value != rule.default}


def _pick(name: str, value: Any, choices: tuple[object, ...], role: type | None) -> Any:
    if isinstance(value, type):
        raise AsklessError(f"The {name} is the class {value.__name__}; pass an instance of it.")
    if role is Predictor and hasattr(value, "get_params"):
        raise AsklessError(
            f"The {name} is a {type(value).__name__}, which cannot predict from partial evidence. "
            "Pass a tree ensemble as trees=, or wrap it in a class that follows askless.Predictor."
        )
    if role is not None and not isinstance(value, str) and isinstance(value, role):
        return value
    for choice in choices:
        if str(choice).lower() == str(value).lower():
            return choice
    own = f", or in Python an object that follows askless.{role.__name__}" if role else ""
    raise AsklessError(f"The {name} is {value!r}; use one of {listing(choices, len(choices))}{own}.")


def _measure(name: str, value: Any, kind: type, range: tuple[float, float]) -> Any:
    try:
        if range[0] <= (number := kind(value)) <= range[1] and number == float(value):
            return number
    except (TypeError, ValueError, OverflowError):
        pass
    sort = "a whole number" if kind is int else "a number"
    raise AsklessError(f"The option {name} is {value!r}; use {sort} from {range[0]} to {range[1]}.")


@dataclass(frozen=True)
class Settings:
    """Everything that the command line and the estimators can ask of a fit, apart from the rows."""

    policy: str | Policy = "auto"
    predictor: str | Predictor = "auto"
    options: Options = field(default_factory=Options)
    spending: Spending = field(default_factory=Spending)
    costs: Any = None
    error_costs: Any = None
    trees: Any = None
    given: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    charge_unavailable: bool = False
    coverage: float | None = None
    effort: float = 1.0
    seed: int = 0
    read_options: ReadOptions = field(default_factory=ReadOptions)
    """For the price list and the error costs, where those are files."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "policy", _pick("policy", self.policy, POLICIES, Policy))
        object.__setattr__(self, "predictor", _pick("predictor", self.predictor, PREDICTORS, Predictor))
        if not isinstance(self.effort, Real) or not 0.01 <= float(self.effort) <= 100:
            raise AsklessError(f"The effort is {self.effort!r}; use a number from 0.01 to 100.")
        if self.coverage is not None and not (
            isinstance(self.coverage, Real) and 0 < float(self.coverage) < 1
        ):
            raise AsklessError(
                f"The coverage is {self.coverage!r}; use a chance between 0 and 1, such as 0.9."
            )
        if not isinstance(self.seed, Integral) or not 0 <= int(self.seed) < 2**32:
            raise AsklessError(f"The seed is {self.seed!r}; use a whole number from 0 to {2**32 - 1}.")
        object.__setattr__(self, "seed", int(self.seed))
        if self.uses_frozen_model and (self.predictor, self.options.answer) != ("auto", "auto"):
            raise AsklessError(
                "A tree model gives the answers here; leave out the predictor and answer options."
            )

    @property
    def uses_frozen_model(self) -> bool:
        """Whether one tree ensemble, the user's or ours, gives every answer."""
        return self.trees is not None or self.policy == "measures"

    @property
    def policy_name(self) -> str:
        return self.policy if isinstance(self.policy, str) else f"your {type(self.policy).__name__}"

    def plain(self) -> dict[str, Any]:
        """The effort, predictor and options, as far as a model file can hold them."""
        settings = {"effort": float(self.effort), "predictor": self.predictor, **self.options.changed()}
        return {name: value for name, value in settings.items() if isinstance(value, str | int | float)}
