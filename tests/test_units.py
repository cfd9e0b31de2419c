import json

import numpy as np
import pytest
import tiny
from hypothesis import given, settings
from hypothesis import strategies as st
from keras import layers
from tiny import fit, gan, images, points, stack

import keras_calgan as kc
from keras_calgan.data.sources import as_source
from keras_calgan.data.survey import survey
from keras_calgan.data.units import Units

FORMS = {
    "uint8": lambda x: x,
    "12 bits": lambda x: x.astype("uint16") * 16,
    "16 bits": lambda x: x.astype("uint16") * 257,
    "0..255": lambda x: x.astype("float32"),
    "0..1": lambda x: x / 255.0,
    "-1..1": lambda x: x.astype("float32") / 127.5 - 1,
}


def choose(data, data_range="auto", generator_range=None):
    found = survey(as_source(data))
    units = Units.choose(found, data_range, found.shape, generator_range, standardize=True)
    return Units.from_config(json.loads(json.dumps(units.get_config())))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("bounds", [(0.0, 1.0), (-1.0, 1.0)])
def test_images_fill_the_generators_range_and_come_back(form, bounds):
    data = FORMS[form](images())
    units = choose(data, generator_range=bounds)
    mapped = units.to_network(data)
    assert (mapped.min(), mapped.max()) == pytest.approx(bounds, abs=0.01)
    assert units.from_network(mapped).dtype == data.dtype
    np.testing.assert_allclose(units.from_network(mapped), data, atol=1e-4)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.floats(-1e9, 1e9), st.floats(1e-3, 1e6), st.sampled_from(["float64", "int64"]))
def test_vectors_are_standardised_and_come_back(offset, scale, dtype):
    data = (points(50, 3).astype("float64") * [scale, 30, 0] + [offset, 1e9, 7]).astype(dtype)
    units = choose(data)
    mapped = units.to_network(data)
    assert mapped[:, 1].std() == pytest.approx(1, abs=1e-3)
    np.testing.assert_allclose(units.from_network(mapped), data, rtol=0, atol=1e-5 * max(scale, 30))


def test_samples_have_the_datas_units():
    data = points(64, 3).astype("float64") * [1, 1e-3, 0] + [1e9, 0, 42]
    model = kc.CalibratedGAN(seed=0)
    model.compile(jit_compile=False)
    fit(model, data)
    samples = model.sample(100, seed=0)
    assert samples.dtype == "float64" and (samples[:, 2] == 42).all()
    assert np.abs(samples[:, 0] - 1e9).max() < 20 and len(set(samples[:, 0])) > 90
    assert np.abs(samples[:, 1]).max() < 0.02


def test_a_sigmoid_generator_gets_images_in_zero_to_one():
    model = gan(tiny.image_pair(activation="sigmoid"))
    fit(model, images(16, (8, 8)))
    samples = model.sample(4)
    assert (samples.shape, samples.dtype) == ((4, 8, 8), "uint8")
    expected = tiny.numpy(model.discriminator(images().astype("float32") / 255))[:, 0]
    np.testing.assert_allclose(model.logits(images()), expected, atol=1e-5)


def test_ambiguous_images_name_data_range():
    standardized = images() / 60.0 - 2
    with pytest.raises(ValueError, match="data_range"):
        choose(standardized)
    assert choose(standardized, (-2.0, 2.25)).to_network(standardized).max() == pytest.approx(1)


def test_a_stated_range_does_not_excuse_another_dtype():
    with pytest.raises(ValueError, match="fitted to uint8"):
        choose(images(), (0.0, 255.0)).to_network(images() / 255)


def test_a_bounded_generator_must_reach_the_vectors():
    networks = stack((3,), layers.Dense(2, "tanh")), tiny.pair()[1]
    with pytest.raises(ValueError, match="cannot reach"):
        fit(gan(networks), 5 * points())


@pytest.mark.parametrize(
    ("first", "later"),
    [
        ("uint8", "0..1"),
        ("0..1", "uint8"),
        ("0..255", "0..1"),
        ("0..1", "0..255"),
        ("-1..1", "0..1"),
        ("16 bits", "uint8"),
    ],
)
def test_later_input_on_another_scale_is_refused(first, later):
    model = gan(tiny.image_pair())
    fit(model, FORMS[first](images(40)), epochs=0)
    for use in (model.fit, model.logits):
        with pytest.raises(ValueError, match="range"):
            use(FORMS[later](images(40)))
