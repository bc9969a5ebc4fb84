"""A network trained on masked rows, so that it predicts from any subset of the features."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from askless.core.arrays import Floats, Ints
from askless.core.evidence import Evidence
from askless.core.kernels import softmax
from askless.core.objectives import LogLoss, SquaredError
from askless.core.sample import MaskSource, Sample, random_masks
from askless.models.blend import centre_and_scale
from askless.models.networks.network import Encoder, Network, Trainer

BATCH = 256
RATE = 7e-3
DECAY = 0.1
SOFTNESS = 2.0
"""A soft rectifier generalises better but learns slowly, so it hardens below full effort."""
CHECKS = 20
"""Training has this many stages, and the held-out loss is checked after each."""
PATIENCE = 4
"""Training stops after this many checks in a row without improvement."""
MOST_CHECKED = 4000


@dataclass(frozen=True, eq=False)
class MaskedNetwork:
    encoder: Encoder
    network: Network
    classify: bool
    centre: Floats
    """What an output of zero stands for: the log of the class shares, or the mean target."""
    scale: float

    @property
    def work(self) -> int:
        return self.network.work

    def predict(self, evidence: Evidence) -> Floats:
        return self.beliefs(self.network.run(self.encoder, evidence.values))

    def beliefs(self, outputs: Floats) -> Floats:
        scores = self.centre + self.scale * outputs
        return softmax(scores) if self.classify else scores


def fit_masked_network(
    sample: Sample,
    seed: int,
    effort: float = 1.0,
    masks: MaskSource | None = None,
    check: Sample | None = None,
    start: MaskedNetwork | None = None,
) -> MaskedNetwork:
    """Train on freshly masked rows, and keep the weights that do best on `check`.

    `check` holds other rows, already masked; without it, a tenth of the rows or groups is kept back.
    `start` is a network to go on from.
    """
    rng = np.random.default_rng(seed)
    masks = masks or random_masks(sample.values.shape[1])
    rows: Ints = np.arange(len(sample))
    if not check:
        count = int(np.clip(len(sample) // 10, 1, MOST_CHECKED))
        rows, held_out = sample.sampling.hold_out(sample.classes, count, rng)
        # A lone row or group leaves nothing to check on but itself.
        check = sample.masked(masks, rng, (held_out if len(held_out) else rows)[:MOST_CHECKED])
    sampling = sample.sampling[rows]
    model = start or _untrained(sample, SOFTNESS * min(effort, 1), rng)
    updates = int(effort * np.clip(0.6 * len(rows), 500, 3000 + len(rows) / 8)) // CHECKS + 1
    trainer = Trainer(model.network, DECAY, memory=2 * updates)

    best = model
    best_loss = _loss(model, check)
    waited = 0
    for stage in range(CHECKS):
        rate = RATE * (1 - stage / CHECKS) * (0.5 if start else 1)
        for _ in range(updates):
            batch = rows[sampling.resample(len(rows), min(BATCH, 2 * len(rows)), rng)]
            shown = np.where(masks(batch, rng), sample.values[batch], np.nan)
            trainer.update(model.encoder.encode(shown), _slope(model, sample.targets[batch]), rate)
        trained = replace(model, network=trainer.network())
        loss = _loss(trained, check)
        if loss < best_loss:
            best = trained
            best_loss = loss
            waited = 0
        else:
            waited += 1
        if waited == PATIENCE:
            break
    return best


def _loss(model: MaskedNetwork, check: Sample) -> float:
    objective = LogLoss() if check.classify else SquaredError()
    beliefs = model.predict(Evidence.reveal(check.values))
    return float(check.sampling.mean(objective.loss(beliefs, check.targets)))


def _slope(model: MaskedNetwork, targets: Floats) -> Callable[[Floats], Floats]:
    # Log loss after a softmax and squared error share this gradient.
    return lambda outputs: (model.beliefs(outputs) - targets) / model.scale


def _untrained(sample: Sample, softness: float, rng: np.random.Generator) -> MaskedNetwork:
    encoder = Encoder.fit(sample.values, sample.n_codes)
    width = 256 if len(sample) >= 20_000 and sample.values.shape[1] > 100 else 128
    network = replace(Network.random(encoder.size, width, sample.targets.shape[1], rng), softness=softness)
    mean, scale = centre_and_scale(sample.targets, sample.sampling)
    if sample.classify:
        return MaskedNetwork(encoder, network, True, np.log(mean + 0.1 / len(sample)), 1.0)
    return MaskedNetwork(encoder, network, False, mean, scale)
