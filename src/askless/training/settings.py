"""What a fit is asked to do, checked before any training."""

from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field, fields
from numbers import Integral, Real
from typing import Any

from askless.core.errors import AsklessError, listing, suggest
from askless.core.interfaces import Policy, Predictor, Scenarios
from askless.fitted.spending import Spending
from askless.tables.options import DETECT, ReadOptions
from askless.tasks.scoring import read_scoring

PREDICTORS = ("auto", "network", "trees", "per-subset", "circuit")
MOST_LEAVES = 1024
_COLUMN_TYPES = ("categorical", "numeric", "keep", "tick_all")


def _choice(*choices: object, role: type | None = None) -> Any:
    """A field that takes one of `choices`, the first by default, or an object with the interface `role`."""
    return field(default=choices[0], metadata={"choices": choices, "role": role})


def _number(default: float | None, kind: type, low: float, high: float) -> Any:
    """A field that takes a number of type `kind` from `low` to `high`."""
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
    lookahead: str | bool = _choice("auto", False, True)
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
        rules = {rule.name: rule.metadata for rule in fields(cls)}
        values = {}
        for name, value in (given or {}).items():
            rule = rules.get(key := str(name).replace("-", "_"))
            if rule is None:
                hint = suggest(key, rules) or f" The options are {listing(rules, len(rules))}."
                raise AsklessError(f"There is no policy option {name!r}.{hint}")
            values[key] = pick(key, value, **rule) if "choices" in rule else _measure(key, value, **rule)
        return cls(**values)

    def changed(self) -> dict[str, Any]:
        """The options that differ from their defaults."""
        values = ((rule, getattr(self, rule.name)) for rule in fields(self))
        return {rule.name: value for rule, value in values if value != rule.default}


def pick(name: str, value: Any, choices: tuple[object, ...], role: type | None) -> Any:
    """Return the choice that `value` spells in any letter case, or `value` if it has the interface `role`."""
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
    """Convert an option's value to an int or a float within `range`, or refuse it."""
    try:
        if range[0] <= (number := kind(value)) <= range[1] and number == float(value):
            return number
    except (TypeError, ValueError, OverflowError):
        pass
    sort = "a whole number" if kind is int else "a number"
    raise AsklessError(f"The option {name} is {value!r}; use {sort} from {range[0]} to {range[1]}.")


@dataclass(eq=False, repr=False)
class Parameters:
    """What every estimator takes. Its docstring describes them."""

    policy: str | Policy = "auto"
    _: KW_ONLY
    costs: Any = None
    given: Iterable[str] = ()
    max_cost: float | None = None
    mean_cost: float | None = None
    cost_weight: float | None = None
    max_leaves: int | None = None
    max_rounds: int | None = None
    volunteered: str | None = None
    time: str | None = None
    long: Iterable[str] = ()
    id: str | None = None
    predictor: str | Predictor = "auto"
    options: Mapping[str, Any] | None = None
    effort: float = 1.0
    categorical: Iterable[str] = ()
    numeric: Iterable[str] = ()
    keep: Iterable[str] = ()
    tick_all: Iterable[str] = ()
    charge_unavailable: bool = False
    as_live: bool = False
    as_recorded: bool = False
    random_state: Any = 0
    n_jobs: int | None = None


@dataclass(eq=False, repr=False, kw_only=True)
class PredictionParameters(Parameters):
    scoring: str | None = None
    trees: Any = None
    coverage: float | None = None
    scales: Any = None
    target_weights: Mapping[str, float] | None = None
    max_error: float | None = None
    min_items: int | None = None


class Settings(PredictionParameters):
    """The parameters of one fit, checked. `for_task` holds them all, with those that only its task reads."""

    options: Options  # type: ignore[assignment]
    given: tuple[str, ...]
    categorical: tuple[str, ...]
    numeric: tuple[str, ...]
    keep: tuple[str, ...]
    tick_all: tuple[str, ...]

    def __init__(self, read_options: ReadOptions = DETECT, **parameters: Any) -> None:
        super().__init__(**{own.name: parameters[own.name] for own in fields(self) if own.name in parameters})
        self.read_options = read_options
        self.for_task: dict[str, Any] = parameters | {"read_options": read_options}
        self.policy = self.policy.lower() if isinstance(self.policy, str) else self.policy
        self.predictor = pick("predictor", self.predictor, PREDICTORS, Predictor)
        self.scoring = read_scoring(self.scoring)
        self.options = Options.parse(parameters.get("options"))
        self.spending = Spending(self.max_cost, self.mean_cost, self.cost_weight)
        if self.max_error is not None and not self.spending:
            self.spending = Spending(cost_weight=0.0)
        self.seed = _as_seed(self.random_state)
        for name in ("given", *_COLUMN_TYPES):
            setattr(self, name, as_names(getattr(self, name)))
        if not isinstance(self.effort, Real) or not 0.01 <= float(self.effort) <= 100:
            raise AsklessError(f"The effort is {self.effort!r}; use a number from 0.01 to 100.")
        for name in ("max_leaves", "max_rounds"):
            if (count := getattr(self, name)) is not None:
                setattr(self, name, _measure(name, count, int, (1, MOST_LEAVES)))
        is_chance = isinstance(self.coverage, Real) and 0 < float(self.coverage) < 1
        if self.coverage is not None and not is_chance:
            raise AsklessError(
                f"The coverage is {self.coverage!r}; use a chance between 0 and 1, such as 0.9."
            )
        if self.uses_frozen_model and (self.predictor, self.options.answer) != ("auto", "auto"):
            raise AsklessError(
                "A tree model gives the answers here; leave out the predictor and answer options."
            )

    @property
    def uses_frozen_model(self) -> bool:
        """Whether one tree ensemble, the user's or ours, gives every answer."""
        return self.trees is not None or self.policy == "measures"

    @property
    def names_its_answerer(self) -> bool:
        """Whether the user has said which model gives every answer."""
        return self.uses_frozen_model or (self.predictor, self.options.answer) != ("auto", "auto")

    @property
    def stops_by_precision(self) -> bool:
        return self.max_error is not None or self.min_items is not None

    @property
    def policy_name(self) -> str:
        return self.policy if isinstance(self.policy, str) else f"your {type(self.policy).__name__}"

    def history(self) -> dict[str, Any]:
        """The parameters that a model records nowhere else, as far as a file can hold them."""
        changed = self.options.changed()
        options = {name: value for name, value in changed.items() if isinstance(value, str | Real)}
        predictor = self.predictor if isinstance(self.predictor, str) else "auto"
        columns = {name: getattr(self, name) for name in _COLUMN_TYPES}
        sizes = {"effort": float(self.effort), "max_leaves": self.max_leaves}
        gaps = {"as_live": bool(self.as_live), "as_recorded": bool(self.as_recorded)}
        # The task has the scoring in force, but a clone must know whether it was asked for.
        scoring = {"scoring": self.scoring} if self.scoring else {}
        return {**sizes, **gaps, **scoring, "predictor": predictor, "options": options or None, **columns}


def _as_seed(random_state: Any) -> int:
    if not isinstance(random_state, Integral):
        from sklearn.utils import check_random_state

        return int(check_random_state(random_state).randint(2**31))
    if not 0 <= int(random_state) < 2**32:
        raise AsklessError(f"The seed is {random_state!r}; use a whole number from 0 to {2**32 - 1}.")
    return int(random_state)


def as_names(names: Iterable[str | int] | None) -> tuple[str, ...]:
    """One name or many. The columns of a plain array are x0, x1, ..., or their positions."""
    if names is None or isinstance(names, str):
        return () if names is None else (names,)
    return tuple(f"x{name}" if isinstance(name, Integral) else str(name) for name in names)
