"""How a risk is told to people. Every output takes its words from here."""

import numpy as np

from askless.core.arrays import Floats
from askless.tasks.base import Task

RISK = "risk"
"""The name of the risk's column in files, queries and forms."""
MOST_CLASSES = 3
_BARE_LABELS = ("yes", "no", "true", "false", "positive", "negative")


def risk_text(task: Task, belief: Floats) -> str:
    """One case's risk, such as "Risk of ill: 12%". It is empty if the model reports no risks."""
    if not task.gives_risk:
        return ""
    if (risk := task.risks(belief)) is not None:
        text = f"Risk of {risk_subject(task)}: {percent(float(risk))}"
    else:
        likeliest = np.argsort(-belief, kind="stable")[:MOST_CLASSES]
        text = "Chances: " + ", ".join(f"{task.labels[own]} {percent(belief[own])}" for own in likeliest)
    # A referral calls for an action, which the risk alone would not tell.
    choice = int(task.choices(belief[None])[0])
    return text if choice < len(task.labels) else f"{text}; {task.answer_labels[choice]}"


def risk_subject(task: Task) -> str:
    """What the risk is of."""
    return classes_text(task, task.risk_classes)


def classes_text(task: Task, classes: tuple[int, ...]) -> str:
    """Name some classes. A label such as "1" or "yes" gets the target's name in front: "ill = yes"."""
    labels = [task.labels[own] for own in classes]
    is_bare = any(sum(map(str.isalpha, label)) < 2 or label.lower() in _BARE_LABELS for label in labels)
    return (f"{task.target} = " if is_bare else "") + " or ".join(labels)


def product_text(task: Task) -> str:
    """A sentence that says which risk the model gives each case."""
    if task.risk_classes:
        return f"Each case gets its risk of {risk_subject(task)}."
    return "Each case gets its chance of every class."


def percent(chance: float) -> str:
    """Write a probability. Small ones get a decimal, since 0.6% and 1.4% may call for different actions."""
    if chance < 0.001:
        return "under 0.1%"
    if chance > 0.99:
        return "over 99%"
    return f"{chance:.1%}" if chance < 0.0995 else f"{chance:.0%}"


def rounded(risks: Floats) -> Floats:
    """Risks as worklists, queries and forms hold them."""
    return np.array([float(f"{risk:.4g}") for risk in risks.tolist()])
