import keras
import numpy as np
import pytest
from keras import layers, ops
from tiny import numpy, points, stack

from keras_calgan import backend
from keras_calgan.layers import (
    ConditionalBatchNormalization,
    SpectralNormalization,
    WeightNormalization,
    initialize_from_data,
)

IMAGES = points(2, 48).reshape(2, 4, 4, 3)


def sigma(kernel, axis=-1):
    matrix = np.moveaxis(kernel, axis, -1).reshape(-1, kernel.shape[axis])
    return np.linalg.svd(matrix, compute_uv=False)[0]


@pytest.mark.parametrize(
    ("make", "inputs", "axis", "tolerance"),
    [
        (lambda: layers.Dense(5, use_bias=False), points(4, 7), -1, 1e-3),
        (lambda: layers.Conv2D(5, 3, use_bias=False), IMAGES, -1, 1e-3),
        (lambda: layers.Conv2DTranspose(5, 3, use_bias=False), IMAGES, -2, 1e-3),
        (lambda: layers.Embedding(6, 5), np.arange(6), -1, 1e-3),
        (lambda: layers.Dense(5, use_bias=False, dtype="mixed_bfloat16"), points(4, 7), -1, 2e-2),
    ],
)
def test_sigma_agrees_with_an_svd_and_the_kernel_is_untouched(make, inputs, axis, tolerance):
    keras.utils.set_random_seed(0)
    wrapper = SpectralNormalization(make(), power_iterations=10)
    wrapper(inputs)
    kernel = 5 * wrapper.kernel.numpy()
    wrapper.kernel.assign(kernel)
    for _ in range(5):
        wrapper(inputs, training=True)
    vector = wrapper.singular_vector.numpy().copy()
    normalized, plain = (numpy(ops.cast(x(inputs), "float32")) for x in (wrapper, wrapper.layer))
    np.testing.assert_allclose(
        normalized, plain / sigma(kernel, axis), atol=tolerance, rtol=tolerance
    )
    assert np.array_equal(wrapper.kernel.numpy(), kernel)
    assert np.array_equal(wrapper.singular_vector.numpy(), vector)


def test_the_gradient_passes_through_sigma_and_reaches_the_bias():
    keras.utils.set_random_seed(0)
    wrapper, x = SpectralNormalization(layers.Dense(3), power_iterations=40), points(4, 5)
    wrapper(x)
    gradients, _ = backend.discriminator_gradients(
        lambda: (ops.sum(wrapper(x, training=True)), ()),
        wrapper.trainable_weights,
        wrapper.variables,
    )
    kernel = wrapper.kernel.numpy()
    left, values, right = np.linalg.svd(kernel)
    plain = np.outer(x.sum(axis=0), np.ones(3))
    expected = (
        plain - np.sum(plain * kernel) / values[0] * np.outer(left[:, 0], right[0])
    ) / values[0]
    np.testing.assert_allclose(numpy(gradients[0]), expected, atol=1e-3)
    np.testing.assert_allclose(numpy(gradients[1]), 4)


def test_a_zero_kernel_is_finite_and_recovers():
    wrapper = SpectralNormalization(layers.Dense(2, kernel_initializer="zeros"), 20)
    assert not numpy(wrapper(points(), training=True)).any()
    wrapper.kernel.assign(np.diag([4.0, 2.0]))
    np.testing.assert_allclose(
        numpy(wrapper(np.eye(2), training=True)), np.diag([1, 0.5]), atol=1e-4
    )


@pytest.mark.parametrize(
    "make",
    [
        lambda: layers.LSTM(2),
        layers.BatchNormalization,
        lambda: layers.Dense(2, activity_regularizer="l2"),
    ],
)
def test_layers_that_cannot_be_wrapped_are_refused(make):
    with pytest.raises(ValueError, match="exactly one kernel"):
        SpectralNormalization(make())(IMAGES[..., 0])


def test_weight_normalization_ignores_the_kernels_length():
    wrapper = WeightNormalization(layers.Conv2DTranspose(2, 3))
    before = numpy(wrapper(IMAGES))
    wrapper.kernel.assign(wrapper.kernel.numpy() * np.array([[3], [7]]))
    wrapper.scale.assign([2.0, 1.0])
    np.testing.assert_allclose(numpy(wrapper(IMAGES)), before * [2, 1], atol=1e-5)


def test_data_dependent_initialisation_standardises_each_layer():
    hidden = WeightNormalization(layers.Dense(6, "relu"), train_scale=False)
    network, x = stack((2,), hidden, WeightNormalization(layers.Dense(3))), 5 * points(200) + 3
    initialize_from_data(network, x)
    kernel, bias = hidden.layer.get_weights()
    before_relu = x @ (kernel / np.linalg.norm(kernel, axis=0) * hidden.scale.numpy()) + bias
    for outputs in (before_relu, numpy(network(x))):
        np.testing.assert_allclose(outputs.mean(axis=0), 0, atol=1e-4)
        np.testing.assert_allclose(outputs.std(axis=0), 1, atol=1e-4)
    assert len(network.trainable_weights) == 5


def test_conditional_batch_norm_uses_each_examples_class():
    layer, x, labels = ConditionalBatchNormalization(2), points(50, 3), np.arange(50) % 2
    layer([x, labels])
    layer.offset.assign([[0, 0, 0], [10, 10, 10]])
    expected = (x - x.mean(axis=0)) / x.std(axis=0) + 10 * labels[:, None]
    np.testing.assert_allclose(numpy(layer([x, labels], training=True)), expected, atol=1e-3)
