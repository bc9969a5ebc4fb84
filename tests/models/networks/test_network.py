from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from askless.models.networks.network import Encoder, Network, Trainer

N_CODES = np.array([0, 3, 0, 0])
SOFTNESS = 0.5


def example(seed, rows=9):
    rng = np.random.default_rng(seed)
    table = np.column_stack(
        [rng.normal(size=99), rng.integers(3, size=99), rng.exponential(size=99), rng.integers(2, size=99)]
    )
    encoder = Encoder.fit(table, N_CODES)
    values = np.where(rng.random((rows, 4)) < 0.4, np.nan, table[:rows] * [3, 1, 1, 1])
    layers = Network.random(encoder.size + 2, 10 + 31 * (seed % 2), 3, rng).layers
    network = Network(
        *(layer + rng.normal(0, 0.1, layer.shape).astype(np.float32) for layer in layers), SOFTNESS
    )
    return encoder, network, values, rng.normal(size=(rows, 2))


def plain_inputs(encoder, values, extras):
    blocks = []
    for column, cells in enumerate(values.T):
        if N_CODES[column]:
            blocks.append(cells[:, None] == np.arange(N_CODES[column]))
        else:
            score = np.clip(
                (cells - encoder.centres[column]) / encoder.scales[column], -encoder.clip, encoder.clip
            )
            rank = np.interp(cells, encoder.knots[column], encoder.ranks[column])
            blocks.append(np.nan_to_num(np.column_stack([cells * 0 + 1, score, rank])))
    return np.hstack([*blocks, extras])


def plain_forward(layers, inputs):
    for layer in layers[:-1]:
        sums = inputs @ layer[:-1] + layer[-1]
        inputs = np.where(abs(sums) < SOFTNESS, (sums + SOFTNESS) ** 2 / (4 * SOFTNESS), np.maximum(sums, 0))
    return inputs @ layers[-1][:-1] + layers[-1][-1]


@given(st.integers(0, 999))
def test_the_kernels_equal_dense_algebra_in_any_batch(seed):
    encoder, network, values, extras = example(seed)
    if seed % 3 == 0:  # as a file from a version with other constants would hold it
        encoder = replace(encoder, knots=encoder.knots[:, ::4], ranks=encoder.ranks[:, ::4], clip=1.5)
    outputs = network.forward(encoder.encode(values, extras))
    np.testing.assert_allclose(
        outputs, plain_forward(network.layers, plain_inputs(encoder, values, extras)), atol=1e-5
    )
    for row in range(len(values)):
        assert np.array_equal(outputs[[row]], network.forward(encoder.encode(values[[row]], extras[[row]])))


@pytest.mark.parametrize("layer", range(3))
def test_gradients_equal_finite_differences(layer):
    encoder, network, values, extras = example(0)
    dense = plain_inputs(encoder, values, extras)
    gradient = Trainer(network).gradients(encoder.encode(values, extras), lambda outputs: outputs)[layer]

    def loss(index, nudge):
        layers = [weights.astype(float) for weights in network.layers]
        layers[layer][index] += nudge
        return (plain_forward(layers, dense) ** 2).sum(axis=1).mean() / 2

    numeric = [(loss(index, 1e-6) - loss(index, -1e-6)) / 2e-6 for index in np.ndindex(gradient.shape)]
    np.testing.assert_allclose(gradient.ravel(), numeric, atol=1e-5)


def test_the_first_update_is_adams_step_against_the_gradient():
    encoder, network, values, extras = example(1)
    trainer, inputs = Trainer(network), encoder.encode(values, extras)
    gradient = trainer.gradients(inputs, lambda outputs: outputs)[2]
    trainer.update(inputs, lambda outputs: outputs, rate=0.01)
    expected = network.last - 0.01 * gradient / (np.abs(gradient) + 1e-6)
    np.testing.assert_allclose(trainer.network().last, expected, atol=1e-6)
