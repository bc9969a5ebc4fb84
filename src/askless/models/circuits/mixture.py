"""The flat circuit: a mixture of components within which the columns are independent."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from askless.core.arrays import Floats, Ints, Keys
from askless.core.kernels import kernel
from askless.models.circuits.circuit import Circuit


@dataclass(frozen=True, eq=False)
class Mixture(Circuit):
    """A circuit whose units are its components. `posterior(region_logs(cells))` weights them."""

    @cached_property
    def region_of(self) -> Ints:
        return np.zeros((self.bins.columns, 1), dtype=np.int64)

    @property
    def regions(self) -> int:
        return 1

    @property
    def work(self) -> int:
        return int(np.count_nonzero(self._moments[int(self._has_shares) :])) * len(self.bins)

    def upward(self, region_logs: Floats) -> Floats:
        return region_logs[:, 0]

    def downward(self, region_logs: Floats, root_flows: Floats) -> Floats:
        return root_flows[:, :, None]

    def joint(self, cells: Ints, keep: int | None = None) -> Floats:
        floor = 1 / keep if keep and keep < len(self.priors) else 0.0
        posterior = self.posterior(self.region_logs(cells))
        return _joint(posterior, floor, self.leaves, self.means, self._has_shares)

    def _descend(self, region_logs: Floats, roots: Ints, keys: Keys) -> Ints:
        return roots[..., None]

    @cached_property
    def _has_shares(self) -> bool:
        """Whether the outputs sum to 1, so that their sum gives each bin's probability for free."""
        return bool(np.abs(self.means.sum(axis=1) - 1).max() < 1e-12)


@kernel
def _joint(posterior: Floats, floor: float, leaves: Floats, means: Floats, has_shares: bool) -> Floats:
    joint = np.zeros((len(posterior), 1 + means.shape[1], leaves.shape[1]))
    for case in range(len(posterior)):
        pooled = 0.0
        for unit in range(len(leaves)):
            weight = posterior[case, unit]
            if weight < floor:
                # Light components pool their weight, and one in each floor's worth stands for the rest.
                pooled += weight
                if pooled < floor / 2:
                    continue
                weight, pooled = floor, pooled - floor
            for row in range(has_shares, joint.shape[1]):
                amount = weight * means[unit, row - 1] if row else weight
                if amount != 0:
                    for cell in range(leaves.shape[1]):
                        joint[case, row, cell] += amount * leaves[unit, cell]
        if has_shares:
            for row in range(1, joint.shape[1]):
                for cell in range(leaves.shape[1]):
                    joint[case, 0, cell] += joint[case, row, cell]
    return joint
