"""How each policy is built from a workshop's parts, and which of them enter a race."""

from collections.abc import Callable

import numpy as np

from askless.core.errors import listing, warn
from askless.core.objectives import ErrorCosts, LogLoss, Objective, Regret
from askless.core.parallel import thread_map
from askless.core.protocols import Policy, Scenarios, work_of
from askless.models.scenarios import CircuitScenarios, Neighbours, Relabelled
from askless.policies.aaco import Aaco, View
from askless.policies.information import Information
from askless.policies.learned import Senses
from askless.policies.lookahead import Lookahead
from askless.policies.measures import Measures
from askless.policies.random import Random
from askless.policies.spherical import SphericalLoss
from askless.policies.static import Static, falling_rates
from askless.policies.subsets import LocalSearch, SampledSearch
from askless.policies.teaching import School
from askless.training.workshop import Brief, Workshop

BASELINE = "static"
MOST_NEIGHBOURS = 20_000
MOST_SEARCHED = 64
FEW_ITEMS = 7
"""Up to here, trying every subset is no dearer than a local search."""
MOST_PLANNED = 200
TEACHER_WORK = 2e11


def entrants(brief: Brief) -> list[str]:
    """The recipes to race, simplest first."""
    settings, options = brief.settings, brief.settings.options
    if settings.policy == "auto" and settings.trees is not None:
        return ["measures"]
    planning = ["learned"] if len(brief.market) <= MOST_PLANNED else []
    if settings.policy == "auto":
        if isinstance(brief.objective, Regret):
            return [BASELINE, *(planning or ["aaco"])]
        return [BASELINE, "information", "lookahead", *planning]
    if settings.policy == "learned" and options.student == "trees":
        return ["dagger" if options.training == "dagger" else "cloning"]
    if settings.policy == "learned":
        return {"auto": ["dagger", *planning], "planning": ["learned"]}.get(
            options.training, [options.training]
        )
    if settings.policy == "information" and options.lookahead:
        return ["lookahead"]
    return [settings.policy_name]


def warn_of_idle_options(brief: Brief) -> None:
    """Name the options that were set, but that nothing in this fit reads."""
    settings, recipes = brief.settings, set(entrants(brief))
    imitates = bool(recipes & {"cloning", "dagger"})
    searches = "aaco" in recipes or (imitates and _teacher(brief) == "aaco")
    is_read = dict.fromkeys(("search", "subsets", "neighbours", "scenarios", "labels"), searches) | {
        "training": settings.policy == "learned",
        "student": settings.policy == "learned",
        "teacher": imitates,
        "lookahead": settings.policy == "information",
        "flip_risk": "measures" in recipes,
        "recalibrate": settings.uses_frozen_model,
    }
    if idle := [name for name in settings.options.changed() if not is_read.get(name, True)]:
        warn(f"The policy {settings.policy_name} does not use {listing(idle)} here, so that has no effect.")


def build(name: str, shop: Workshop) -> Policy:
    """The policy of a recipe, or the user's own."""
    own = shop.brief.settings.policy
    if not isinstance(own, str) and name != BASELINE:
        return own
    return shop.once(f"{name} policy", lambda: RECIPES[name](shop))


def _static(shop: Workshop) -> Static:
    def select() -> Static:
        if shop.brief.settings.options.selection == "permutation":
            return shop.selector().by_importance(shop.seed)
        return shop.selector().forward_selection(shop.brief.max_cost)

    return shop.once("order", select)


def _worth(shop: Workshop) -> float:
    """The loss that features remove: the natural scale of gains and cost weights."""
    return max(float(np.cumsum(_static(shop).items(shop.brief.market)[1]).max(initial=0)), 1e-9)


def _aaco(shop: Workshop) -> Aaco:
    settings, market = shop.brief.settings, shop.brief.market
    options, own_predictor = settings.options, not isinstance(settings.predictor, str)
    own_scenarios = not isinstance(options.scenarios, str)
    predicted = options.labels == "predicted" or (options.labels == "auto" and not own_scenarios)

    def scenarios(source: Workshop) -> Scenarios:
        if not isinstance(options.scenarios, str):
            return options.scenarios
        if options.scenarios == "circuit":
            return CircuitScenarios(source.circuit(), shop.seed)
        return Neighbours(source.train[:MOST_NEIGHBOURS], shop.seed)

    if predicted or own_predictor or options.scenarios != "neighbours":
        predictor = shop.predictor(settings.predictor)
        views = [View(Relabelled(scenarios(shop), predictor) if predicted else scenarios(shop), predictor)]
    else:
        # A predictor is overconfident on its own training rows, so each half judges the other's labels.
        halves = shop.halves()
        predictors = thread_map(lambda half: half.predictor(settings.predictor), halves)
        views = [View(scenarios(half), other) for half, other in zip(halves, predictors[::-1], strict=True)]

    search: SampledSearch | LocalSearch = SampledSearch(options.subsets, shop.seed)
    if options.search == "local" or (options.search == "auto" and len(market) > FEW_ITEMS):
        search = LocalSearch(_searched_columns(shop))
    return Aaco(tuple(views), shop.brief.objective, search, options.neighbours, len(market))


def _searched_columns(shop: Workshop) -> np.ndarray:
    """On a wide table: the best fixed subset, and what the full model leans on, which finds pairs."""
    market = shop.brief.market
    searched = np.ones(len(market), dtype=bool)
    if len(market) > MOST_SEARCHED:
        places = np.argsort(np.argsort(-shop.selector().permutation_importance(shop.seed), kind="stable"))
        places[_static(shop).items(market)[0][: MOST_SEARCHED // 2]] = -1
        searched[np.argsort(places, kind="stable")[MOST_SEARCHED:]] = False
    return market.columns_of(searched)


def _school(shop: Workshop) -> School:
    brief, market = shop.brief, shop.brief.market
    predictor = shop.quick_predictor()
    _, gains, prices = _static(shop).items(market)
    paid, worth = prices > 0, _worth(shop)
    typical = float(prices[paid].mean()) if paid.any() else 1.0
    heaviest = max(1.5 * falling_rates(gains[paid], prices[paid]).max(initial=0), worth / typical / 3)
    lightest = min(heaviest / 60, worth / max(market.full_price, typical) / 5)
    weight = brief.settings.spending.cost_weight or (
        1.0 if isinstance(brief.objective, ErrorCosts) else lightest
    )
    targets = shop.train.targets
    spread = 0.5 if shop.train.classify else float((targets - targets.mean(axis=0)).std()) or 1.0
    weights = (min(lightest, weight), max(heaviest, weight))
    senses = Senses(shop.network().encoder, predictor, targets.mean(axis=0), spread, *weights, typical)
    return School(shop.practice(), market, senses, brief.max_cost, shop.seed)


def _states(shop: Workshop) -> int:
    """How many states a student learns from."""
    return int(shop.effort * np.clip(50 * len(shop.train), 24_000, 240_000))


def _teacher(brief: Brief) -> str:
    # A student's states share no searches, which makes looking ahead too dear on a wide table.
    by_circuit = "lookahead" if len(brief.market) <= MOST_PLANNED else "information"
    usual = "aaco" if isinstance(brief.objective, Regret) else by_circuit
    return usual if brief.settings.options.teacher == "auto" else brief.settings.options.teacher


def _clone(shop: Workshop, rounds: int) -> Policy:
    teacher = build(_teacher(shop.brief), shop)
    states = int(max(200, min(_states(shop) / 3, shop.effort * TEACHER_WORK / work_of(teacher))))
    return _school(shop).clone(teacher, states, rounds, shop.brief.settings.options.student == "trees")


def _for_accuracy(objective: Objective) -> Objective:
    """Log loss pays for firming up answers that are already clear; its stand-in does so far less."""
    return SphericalLoss(objective.weights) if isinstance(objective, LogLoss) else objective


def _planner(shop: Workshop) -> Policy:
    return _school(shop).plan(_for_accuracy(shop.brief.objective), _worth(shop), _states(shop))


def _lookahead(shop: Workshop) -> Policy:
    return Lookahead(shop.circuit(), _for_accuracy(shop.brief.objective.smoothed()), seed=shop.seed)


def _measures(shop: Workshop) -> Policy:
    flip_risk = shop.brief.settings.options.flip_risk
    return Measures(shop.forest(), shop.circuit(), shop.seed, flip_risk, objective=shop.brief.objective)


RECIPES: dict[str, Callable[[Workshop], Policy]] = {
    "static": _static,
    "random": lambda shop: Random(_worth(shop), shop.seed),
    "aaco": _aaco,
    "information": lambda shop: Information(shop.circuit(), shop.brief.objective.smoothed(), seed=shop.seed),
    "lookahead": _lookahead,
    "measures": _measures,
    "cloning": lambda shop: _clone(shop, rounds=1),
    "dagger": lambda shop: _clone(shop, rounds=4),
    "learned": _planner,
}
