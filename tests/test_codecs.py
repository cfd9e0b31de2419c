import numpy as np
import pytest
import tiny
from hypothesis import given, settings
from hypothesis import strategies as st
from keras import layers
from tiny import fit, gan, images, points, stack

import keras_calgan as kc
from keras_calgan import saved_state
from keras_calgan.data import codecs
from keras_calgan.data.sources import as_source
from keras_calgan.data.survey import survey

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
    codec, store = codecs.choose(found, data_range), {}
    codec.match(found, codecs.Outputs(codec.network_shape, generator_range, standardized=True))
    saved_state.write(store, codec.get_state())
    restored = type(codec)()
    restored.set_state(saved_state.read(store))
    return restored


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
    assert mapped[:, 1].std() == pytest.approx(1, abs=0.1)
    inside = data.clip(units.low, units.high)
    assert (inside != data).sum(axis=0).max() <= 2
    np.testing.assert_allclose(
        units.from_network(mapped), inside, rtol=0, atol=1e-5 * max(scale, 30)
    )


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
    model.adapt(FORMS[first](images(40)))
    for use in (model.fit, model.logits):
        with pytest.raises(ValueError, match="range"):
            use(FORMS[later](images(40)))


def awkward(count=4000):
    """A positive column, one of 90% zeros, days of the month, halves, and a plain one."""
    rng = np.random.default_rng(0)
    paid = np.where(rng.random(count) < 0.9, 0, rng.uniform(100, 200, count))
    days, halves = rng.integers(1, 32, count), rng.choice([0.5, 1.5, 7.25], count)
    return np.column_stack([rng.lognormal(size=count), paid, days, halves, rng.normal(size=count)])


def trained(data, steps=600, **arguments):
    model = kc.CalibratedGAN(seed=0, **arguments)
    model.compile()
    model.fit(data, steps_per_epoch=steps, verbose=0)
    return model


def test_samples_stay_within_the_datas_support():
    data = awkward()
    model = trained(data)
    samples = model.sample(20_000, seed=0)
    positive, paid, days, halves, _ = samples.T
    assert (samples >= data.min(axis=0)).all() and (samples <= data.max(axis=0)).all()
    assert np.median(positive) == pytest.approx(1, abs=0.25)
    assert np.mean(paid == 0) == pytest.approx(0.9, abs=0.05) and paid[paid != 0].min() >= 100
    assert set(days) == set(range(1, 32)) and set(halves) == {0.5, 1.5, 7.25}
    noise = points(500, *model.latent_shape) * 3
    in_graph, decoded = tiny.numpy(model(noise)), model.generate(noise)
    assert np.isclose(in_graph, decoded, rtol=1e-3, atol=1e-3).mean() > 0.998


def test_ties_are_spread_over_a_normal_and_come_back_exactly():
    data = awkward()
    codec = choose(data)
    encoded = codec.to_network(data, np.random.default_rng(0))
    np.testing.assert_allclose(
        np.quantile(encoded, [0.16, 0.84], axis=0).T, [[-1, 1]] * 5, atol=0.1
    )
    np.testing.assert_array_equal(codec.from_network(encoded)[:, 2:4], data[:, 2:4])
    np.testing.assert_array_equal(codec.to_network(data), codec.to_network(data))


def test_no_sample_falls_in_the_gap_of_a_column_with_ties():
    rng = np.random.default_rng(0)
    column = rng.uniform(size=(3000, 1)) + 10 * rng.integers(2, size=(3000, 1))
    column[:300] = 0
    decoded = choose(column).from_network(points(50_000, 1))
    assert not ((decoded > 1) & (decoded < 10)).any()


def test_clusters_keep_their_distances():
    unequal = 0.1 * points(1000) + 5 * (np.arange(1000) % 4 == 0)[:, None]
    for data in (kc.data.mixture.sample(), unequal):
        encoded = choose(data).to_network(data)
        assert np.corrcoef(encoded[:, 1], data[:, 1])[0, 1] > 0.9999


@pytest.mark.parametrize("count", [2, 10, 100])
def test_sentinels_leave_the_other_rows_as_they_were(count):
    data = points(4000, 2).astype("float64")
    data[:count, 0] = -999_999
    codec = choose(data)
    encoded = codec.to_network(data, np.random.default_rng(0))
    assert encoded[count:, 0].std() == pytest.approx(1, abs=0.1) and np.abs(encoded).max() < 30
    decoded = codec.from_network(points(50_000, 2, seed=1))[:, 0]
    assert decoded[decoded != -999_999].std() == pytest.approx(1, abs=0.05)


def test_a_row_that_is_extreme_in_every_column_is_not_stored():
    data = np.exp(points(500, 6).astype("float64"))
    data[0] = 1000 + np.arange(6)
    store = {}
    saved_state.write(store, choose(data).get_state())
    assert max(np.abs(x).max() for name, x in store.items() if name != "manifest") < 100


@pytest.mark.parametrize("architecture", [None, "mlp"])
def test_series_are_learned_with_each_channel_in_its_own_units(architecture):
    series = np.random.default_rng(0).normal([20, 0.5], [2.1, 0.05], (2000, 24, 2))
    model = trained(series, architecture=architecture)
    samples = model.sample(1000, seed=0)
    assert (model.codec.plot, samples.shape) == ("series", (1000, 24, 2))
    np.testing.assert_allclose(samples.std(axis=(0, 1)), [2.1, 0.05], rtol=0.25)
    np.testing.assert_allclose(samples.mean(axis=(0, 1)), [20, 0.5], rtol=0.05)


@pytest.mark.parametrize(
    ("examples", "are_images"),
    [
        (images(20, (8, 8)) / 255, True),
        (images(20, (4, 4)), True),
        (images(20, (12, 200)).astype("float32"), True),
        (images(20, (9, 9, 5)), True),
        (images(20, (24, 2)), False),
        (images(20, (24, 2, 1)) / 255, False),
        (images(20, (100, 12)) / 255, False),
        (images(20, (24, 10)) * 10.0 ** (np.arange(10) % 3 - 2), False),
        (images(20, (24, 10)) / 255 + 20 * np.arange(10), False),
        (points(), False),
    ],
)
def test_the_kind_of_data_is_read_from_its_form(examples, are_images):
    assert codecs.look_like_images(examples) == are_images


def test_a_bounded_generator_reaches_every_channel_of_a_series():
    series = np.random.default_rng(0).uniform([0, 100], [0.1, 200], (100, 8, 2))
    encoded = choose(series, generator_range=(0.0, 1.0)).to_network(series)
    np.testing.assert_allclose(np.ptp(encoded, axis=(0, 1)), 1, atol=0.02)


@pytest.mark.parametrize("levels", [2, 5])
def test_masks_keep_their_levels(levels):
    model = gan(tiny.image_pair())
    fit(model, images() % levels)
    assert set(np.unique(model.sample(200, seed=0))) == set(range(levels))


def test_dark_pictures_ahead_of_bright_ones_are_no_masks():
    pictures = np.concatenate([np.ones((2000, 64, 64), "uint8"), images(1, (64, 64))])
    assert choose(pictures).data_range == (0, 255)


def test_a_flag_that_is_constant_in_the_first_batch_is_learned_later():
    model, batch = kc.CalibratedGAN(seed=0), points(64, 3)
    model.compile(jit_compile=False)
    batch[:, 2] = 0
    model.train_on_batch(batch)
    assert not model.sample(100)[:, 2].any()
    batch[0, 2] = 1
    assert np.isfinite(model.train_on_batch(batch)).all()
    np.testing.assert_array_equal(
        model.codec.from_network(model.codec.to_network(batch))[:, 2], batch[:, 2]
    )


def test_a_stream_widens_the_support_that_its_start_showed():
    model = gan(kc.networks.mlp(2, width=4))
    model.adapt(points(64))
    batches = iter([points(64), points(64), points(64), points(64) + 30])
    fit(model, batches)
    decoded = model.codec.from_network(model.codec.to_network(np.float32([[30, 30]])))
    np.testing.assert_allclose(decoded, 30, rtol=1e-3)
