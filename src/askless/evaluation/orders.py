"""Which plans keep to one order for all cases."""

from askless.core.interfaces import Policy
from askless.fitted.model import Model, Plan
from askless.policies.baselines import Static
from askless.policies.rounds import Rounds
from askless.policies.staged import Staged
from askless.tasks.metrics import FIXED, STAGED


def order_of(plan: Plan) -> Static | Staged | None:
    """The plan's fixed or staged order, also if that is bought in rounds."""
    policy: Policy = plan.policy.policy if isinstance(plan.policy, Rounds) else plan.policy
    return policy if isinstance(policy, Static | Staged) else None


def baseline_name(model: Model, plan: Plan) -> str | None:
    """The baseline that one of a model's plans itself is, if it is one."""
    order = order_of(plan)
    if isinstance(order, Staged):
        return STAGED
    # With a stake, cases go down a fixed order by different lengths.
    return FIXED if order and not model.terms.stake else None
