"""Bring the parts of an older model file up to the current format, before any is built."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from askless.fitted.spending import Curve


@dataclass(eq=False)
class Entry:
    """A part as the file has it. Its fields hold plain values, arrays and other entries."""

    kind: str
    fields: dict[str, Any]


_RENAMED_KINDS = {"standing": "candidate-score", "senses": "student-inputs", "clone": "imitator"}
_RENAMED_FIELDS = {"stopgap": "mean_cap", "standings": "scores", "senses": "inputs"}
_CONSTANTS: dict[str, dict[str, Any]] = {
    "model": {"rounding": 1e-9, "tie": 1e-6, "batch_worlds": 9}
    | dict.fromkeys(["calibration", "gaussians", "expectation"]),
    "plan": {"inflation": None},
    "conformal": {"gaps": (0.5,), "wider": ()},
    "terms": {**dict.fromkeys(["max_rounds", "volunteered", "max_error", "min_items"]), "kept_out": ()},
    "column": {"marks": (), **dict.fromkeys(["reading", "wording", "question", "choice"], "")},
    "error-costs": {"ceiling": math.inf},
    "log-loss": {"smallest_probability": 1e-7},
    "static": {"spacing": (0.93, 0.999), "widely_spaced": 48},
    "information": {"panel_outcomes": 128, "negligible_gain": 1e-12},
    "lookahead": {"packed_items": 24, "rounds": 4},
    "measures": {
        "step_work": 4_000_000,
        "fewest_components": 16,
        "panel_outcomes": 48,
        "flip_draws": (256, 8192),
    },
    "aaco": {"first_draws": 512, "first_work": 10**6, "size_penalty": 1e-6},
    "sampled-search": {"largest": 20},
    "planner": {"opening_priority": 1e-3},
    "blend": {"floor": 1e-5},
    "frozen-model": {"exact_work": 3e7},
    "neighbours": {"category_gap": 2.0},
    "encoder": {"clip": 4.0},
    "sample": {"sampling": Entry("sampling", {"weights": None})},
}
"""Per kind of part, the fields that format 1 did not store, with the values that its code used."""
_PLAIN_RULE = {"positive": (), **dict.fromkeys(["threshold", "requirement", "refer_cost", "mistake_cost"])}


def from_format_1(entries: list[Entry]) -> None:
    """Change the entries of a format 1 file, in place, into those of format 2."""
    has_frozen_model = any(entry.kind == "frozen-model" for entry in entries)
    for entry in entries:
        kind = entry.kind
        fields = {_RENAMED_FIELDS.get(name, name): value for name, value in entry.fields.items()}
        fields |= _CONSTANTS.get(kind, {})
        if kind == "task":
            kind = fields.pop("kind")
            treatments = fields.pop("treatments").fields
            fields |= {"treatment": treatments.pop("column"), **treatments} if kind == "decide" else {}
            fields |= (
                {"rule": Entry("rule", _PLAIN_RULE | _ADDED_IN_FORMAT_3["rule"])}
                if kind == "classify"
                else {}
            )
        elif kind == "lookahead":
            greedy = {name: fields.pop(name) for name in ("circuit", "objective", "keep", "seed")}
            fields["greedy"] = Entry("information", greedy | _CONSTANTS["information"])
        elif kind == "history":
            options = fields.pop("settings")
            own = {name: options.pop(name) for name in ("effort", "predictor") if name in options}
            fields["parameters"] = own | {"options": options or None}
            # Under "measures" the trees may be askless's own, and the file does not say.
            fields["imported_trees"] = has_frozen_model and fields["policy"] != "measures"
        elif kind == "per-subset":
            fields = _per_subset(fields["sample"].fields, fields["seed"])
        elif kind == "model":
            fields["mean_cost"] = _mean_cost(fields)
            by_remark = {remark: name for name, remark in fields["schema"].fields["set_aside"].items()}
            group = by_remark.get("groups the rows")
            fields["history"].fields["sampled_by"] = {"group": group} if group else {}
        entry.kind = _RENAMED_KINDS.get(kind, kind)
        entry.fields = fields


def _mean_cost(model: dict[str, Any]) -> float | None:
    """Recover the mean cost that the user asked for, which format 1 did not store.

    The fit added that cost to 60 geometrically spaced levels, so look for the odd level out. That level
    counts only if the model's cost weight still matches it.
    """
    if model["mean_cap"] < np.inf:
        return float(model["mean_cap"])
    levels = model["levels"][1:]
    curve = Curve(**model["plans"][model["chosen"]].fields["curve"].fields)
    for place, level in enumerate(levels.tolist() if len(levels) == 61 else []):
        others = np.delete(levels, place)
        is_added = np.allclose(others, np.geomspace(others[0], others[-1], 60), rtol=1e-9, atol=0)
        if is_added and math.isclose(curve.weight_for(level), model["cost_weight"]):
            return float(level)
    return None


def _per_subset(sample: dict[str, Any], seed: int) -> dict[str, Any]:
    """The split and the booster's settings, which format 1 derived from the seed."""
    values = sample["values"]
    targets = sample["targets"]
    classify = sample["classify"]
    order = np.random.default_rng(seed).permutation(len(values))
    needed = np.zeros(len(order), dtype=bool)
    if classify:
        needed[np.unique(targets.argmax(axis=1)[order], return_index=True)[1]] = True
    spare = order[~needed]
    count = len(spare) // 10 if len(order) >= 100 else 0
    rows = {"train": np.concatenate([order[needed], spare[count:]]), "check": spare[:count]}
    outputs = 1 if classify and targets.shape[1] == 2 else targets.shape[1]
    rounds = max(5, round(min(200, 400 / outputs)))
    settings = {
        "max_iter": rounds if count else min(rounds, 40),
        "learning_rate": float(np.clip(14 / rounds, 0.1, 0.3)) if count else 0.1,
        "max_leaf_nodes": 16,
        "min_samples_leaf": int(np.clip(len(rows["train"]) // 20, 1, 20)),
        "l2_regularization": 1.0,
        "max_bins": 255,
        "early_stopping": count > 0,
        "n_iter_no_change": 10,
        "tol": 0.0,
        "random_state": seed,
    }
    samples = {
        name: Entry("sample", sample | {"values": values[own], "targets": targets[own]})
        for name, own in rows.items()
    }
    return samples | {"settings": settings, "library_version": ""}


_ADDED_IN_FORMAT_3: dict[str, dict[str, Any]] = {
    "log-loss": {"finding": None},
    "aaco": {"opening": 1.0},
    "classify": {"scoring": None, "rarest": None, "stake": None},
    "terms": {"stake": None},
    "history": {"long": None},
    "regress": {"scoring": None},
    "decide": {"scoring": None},
    "several": {"scoring": None},
    "rule": {"fallback_threshold": None},
    "model": {"cascade": None},
    "plan": {"least_weight": 0.0},
    "candidate-score": {"score": None, "work": None},
    "spherical-loss": {"mistake_share": 0.0},
    "schema": {"target_missing": {}},
    "column": {"pools_rare": False, "unit": "", "pair": "", "splits_at_spaces": False},
}
"""Per kind of part, the fields that are new in format 3, with the values that older files imply."""
_POLICY_SPELLINGS: dict[str, tuple[str, dict[str, Any]]] = {
    "lookahead": ("information", {"lookahead": True}),
    "cloning": ("learned", {"training": "cloning"}),
    "dagger": ("learned", {"training": "dagger"}),
}
"""Names by which a fit could ask for a variant, each with the policy and options that do so now."""


def from_format_2(entries: list[Entry]) -> None:
    """Change the entries of a format 2 file, in place, into those of format 3."""
    for entry in entries:
        entry.fields |= _ADDED_IN_FORMAT_3.get(entry.kind, {})
        fields = entry.fields
        if entry.kind in ("information", "lookahead", "guided"):
            entry.fields = _one_information_policy(entry)
            entry.kind = "information"
        elif entry.kind == "specialists":
            entry.fields = _specialists(fields)
        elif entry.kind == "model":
            fields["cap_winners"] = fields["winners"]
            # No usual values were stored, so the reasons for an answer leave features out instead.
            fields["usual_rows"] = np.full((2, len(fields["schema"].fields["columns"])), np.nan)
        elif entry.kind == "protocol":
            fields["stakes"] = np.ones(len(fields["shares"]))
        elif entry.kind == "history":
            del fields["dropped"]
            if fields["policy"] in _POLICY_SPELLINGS:
                fields["policy"], options = _POLICY_SPELLINGS[fields["policy"]]
                fields["parameters"]["options"] = (fields["parameters"].get("options") or {}) | options


def _one_information_policy(entry: Entry) -> dict[str, Any]:
    """Format 2 wrapped a greedy policy in a lookahead, and that in a guided one."""
    fields = entry.fields
    if entry.kind == "guided":
        return dict(fields["policy"].fields, guide=fields["predictor"])
    if entry.kind == "lookahead":
        inner = fields.pop("greedy")
        # A greedy policy that came from format 1 is no entry of the file, and so has not been migrated.
        greedy = inner.fields if "gains" in inner.fields else _one_information_policy(inner)
        return greedy | fields
    gains = Entry("circuit-gains", fields | {"only_answers_count": False})
    return {"gains": gains, "widths": (), "guide": None, "packed_items": 0, "rounds": 0}


def _specialists(fields: dict[str, Any]) -> dict[str, Any]:
    """Each forest of format 2 numbered only the columns of its own pattern."""
    patterns = fields["patterns"]
    experts = []
    for pattern, forest in zip(patterns, fields["forests"], strict=True):
        narrow = forest.fields["column"]
        column = np.where(narrow < 0, narrow, np.flatnonzero(pattern)[narrow]).astype(narrow.dtype)
        wide = forest.fields | {"column": column, "blanks": np.full(len(pattern), np.nan)}
        experts.append(Entry("masked-trees", {"forest": Entry("forest", wide)}))
    everywhere = np.ones(patterns.shape[1], dtype=bool)
    return {
        "general": fields["general"],
        "patterns": patterns,
        "experts": tuple(experts),
        "had_gaps": everywhere,
        "conditional": ~everywhere,
    }


MIGRATIONS = {1: from_format_1, 2: from_format_2}
"""Per format version, the function that upgrades its entries. A list of entries has children first."""
