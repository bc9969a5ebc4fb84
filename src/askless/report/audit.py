"""What a report rests on: its data, its model, the prices and the terms."""

import hashlib
import math
from collections.abc import Mapping
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

from askless.evaluation.assessment import Assessment
from askless.fitted.model import Model
from askless.tasks.metrics import Grid, amount, counted


def conditions(assessment: Assessment, files: Mapping[str, Path]) -> list[tuple[str, str]]:
    """The facts under which a test was run, as pairs of a title and a text. Unset ones are left out."""
    model = assessment.model
    terms = assessment.model.terms
    facts = {
        **origin(files),
        "Cases": f"{len(assessment):,}, of which {assessment.metrics['n_scored']:,} are scored",
        "Policy": f"{model.plan.name}, from {counted(model.history.rows, 'row')}, seed {model.history.seed}",
        "Fitted for": model.task.scoring,
        "Prices": "1 for every feature" if terms.prices is None else "as listed below",
        "Mean cost set": model.mean_cost is not None and amount(model.mean_cost),
        "Cap per case": amount(model.cap) if math.isfinite(model.cap) else "none",
        "Rounds": terms.max_rounds and f"at most {terms.max_rounds}",
        "Known for free": ", ".join(terms.given) or "nothing",
        "At stake": terms.stake and terms.stake.name,
        "Volunteered": assessment.cases.volunteered is not None and f"as listed in {terms.volunteered}",
        "Empty results": "are paid for" if terms.charge_unavailable else "are free",
        "Ordered today": ", ".join(assessment.today.ordered(model.market)),
        "Today's threshold": assessment.today.threshold is not None and f"{assessment.today.threshold:g}",
    }
    return [(title, str(fact)) for title, fact in facts.items() if fact]


def origin(files: Mapping[str, Path]) -> dict[str, str]:
    """When and by which version a report was written, and the checksum of each of its files."""
    written = f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC, by askless {version('askless')}"
    return {"Written": written} | {title: _fingerprint(path) for title, path in files.items()}


def _fingerprint(path: Path) -> str:
    if not path.is_file():  # a pipe cannot be read again
        return path.name
    with path.open("rb") as file:
        return f"{path.name}, SHA-256 {hashlib.file_digest(file, 'sha256').hexdigest()}"


def prices(model: Model) -> Grid | None:
    """The price list, with the features of like terms in one row."""
    if model.terms.prices is None:
        return None
    market = model.market
    alike = dict[tuple[str, ...], list[str]]()
    for item, name in enumerate(market.names):
        rules = [rule for rule in ("given", "forbidden", "mandatory") if getattr(market, rule)[item]]
        rules += [
            f"after {model.schema.names[rule.column]}" for own, rule in market.prerequisites if own == item
        ]
        rules += [
            f"{market.prices[item]:,.10g} once the fee of group {number} is paid"
            for number, members in enumerate(market.groups, 1)
            if item in members
        ]
        alike.setdefault((f"{market.prices_alone[item]:,.10g}", "; ".join(rules)), []).append(name)
    return Grid(
        "Prices", ["Features", "Price", "Terms"], [[", ".join(own), *key] for key, own in alike.items()]
    )
