import itertools

import keras
import numpy as np
import pytest
import tensorflow as tf
import tiny
from tiny import fit, gan, images, points

import keras_calgan as kc
from keras_calgan.data.sources import as_source

Dataset = tf.data.Dataset
LABELS = np.arange(20) % 2


class Batches(keras.utils.PyDataset):
    def __len__(self):
        return 3

    def __getitem__(self, index):
        return images(8, seed=index), np.zeros(8)


@pytest.fixture(scope="module")
def model():
    return gan(tiny.image_pair())


@pytest.mark.parametrize(
    "make",
    [
        lambda: images(20),
        lambda: images(20, (8, 8)),
        lambda: list(images(20)),
        lambda: Dataset.from_tensor_slices(images(20)),
        lambda: Dataset.from_tensor_slices(images(20, (8, 8))),
        lambda: Dataset.from_tensor_slices(images(20)).batch(8),
        lambda: Dataset.from_tensor_slices(images(24)).batch(8, drop_remainder=True),
        lambda: Dataset.from_tensor_slices(images(20)).filter(lambda _: True).batch(8),
        lambda: Dataset.from_tensor_slices((images(20), LABELS)).batch(8),
        lambda: Dataset.from_tensor_slices(
            {"image": images(20), "label": LABELS, "id": ["a"] * 20}
        ),
        lambda: (images(8, seed=seed) for seed in range(3)),
        Batches,
        lambda: Batches(workers=2),
    ],
)
def test_every_form_of_data_takes_three_steps(model, make):
    before = model.steps_done
    fit(model, make(), batch_size=8)
    assert model.steps_done == before + 3


@pytest.mark.parametrize(("count", "steps"), [(130, 3), (3, 1)])
def test_short_batches_train(count, steps):
    model = gan(tiny.stateful_pair())
    assert np.isfinite(fit(model, points(count), batch_size=64, shuffle=False)["loss"]).all()
    assert model.steps_done == steps


def test_shuffled_passes_see_every_example_equally_often():
    class Watched(np.ndarray):
        def __getitem__(self, rows):
            seen.extend(rows.tolist() if isinstance(rows, np.ndarray) else [])
            return np.asarray(self)[rows]

    seen = []
    forget_the_survey = keras.callbacks.LambdaCallback(on_train_begin=lambda logs: seen.clear())
    data = kc.data.ArraySource(points(10).view(Watched))
    fit(gan(), data, batch_size=4, steps_per_epoch=5, callbacks=[forget_the_survey])
    assert sorted(seen[:10]) == sorted(seen[10:]) == list(range(10))
    assert seen[:10] != seen[10:]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"x": points(0)}, "no examples"),
        (
            {"x": Dataset.from_tensor_slices(points(3)).batch(64, drop_remainder=True)},
            "drop_remainder",
        ),
        ({"x": points(8, 5)}, r"\(2,\).*\(5,\)"),
        ({"x": points(8), "y": points(8)}, "only class labels"),
        ({"x": points(8), "sample_weight": np.ones(8)}, "sample_weight"),
        ({"x": np.float32([[1, 2], [3, np.nan]])}, "column 1"),
        ({"x": np.array([["a", "b"]])}, "real numbers"),
        ({"x": "mixture"}, "data.load"),
        ({"x": Dataset.from_tensor_slices({"a": points(), "b": points()})}, "which of"),
        ({"x": Dataset.from_tensor_slices(points()), "validation_split": 0.2}, "validation_data"),
    ],
)
def test_bad_data_is_refused_before_step_one(arguments, message):
    model = gan()
    with pytest.raises(ValueError, match=message):
        model.fit(**arguments)
    assert model.steps_done == 0


def test_steps_per_epoch_starts_over_and_an_iterator_cannot():
    model = gan()
    fit(model, Dataset.from_tensor_slices(points()).batch(16), steps_per_epoch=3, epochs=2)
    fit(model, itertools.repeat(points(16)), steps_per_epoch=2)
    assert model.steps_done == 8
    with pytest.raises(ValueError, match="ran out"):
        fit(model, iter([points(16)]), epochs=2)


def test_validation_split_and_frequency():
    history = fit(gan(), points(48), validation_split=1 / 3, validation_freq=2, epochs=2)
    assert (len(history["loss"]), len(history["val_divergence"])) == (2, 1)


def test_image_dataset_from_directory_trains_a_conditional_model(tmp_path):
    for index, image in enumerate(images(8, (8, 8, 3))):
        (tmp_path / "ab"[index % 2]).mkdir(exist_ok=True)
        keras.utils.save_img(tmp_path / "ab"[index % 2] / f"{index}.png", image)
    dataset = keras.utils.image_dataset_from_directory(tmp_path, image_size=(8, 8), verbose=False)
    model = kc.CalibratedGAN(num_classes=2)
    model.compile()
    fit(model, dataset)
    samples = model.sample(labels=["b", "a", "b"], seed=0)
    assert (samples.shape, samples.dtype, model.class_names) == (
        (3, 8, 8, 3),
        "float32",
        ["a", "b"],
    )
    assert samples.min() >= 0 and samples.mean() > 100 and samples.max() <= 255


class Recording(kc.data.Vectors):
    """Keeps the first column of every row that a step trains on."""

    def encode(self, examples, rng):
        self._seen = getattr(self, "_seen", []) + (examples[:, 0].tolist() if rng else [])
        return super().encode(examples, rng)


def rows_seen(data, **arguments):
    model = gan(None, {"codec": Recording()}, steps_per_execution=10)
    model.adapt(points())
    model.codec._seen = []
    model.fit(data, verbose=0, **arguments)
    return np.array(model.codec._seen, int)


def test_an_iterator_may_refill_one_buffer():
    def refilling():
        buffer = np.zeros((8, 2))
        for start in range(0, 320, 8):
            buffer[:, 0] = np.arange(start, start + 8)
            yield buffer

    assert rows_seen(refilling()).tolist() == list(range(320))


@pytest.mark.parametrize("as_dataset", [False, True])
def test_a_last_batch_of_one_row_weighs_as_much_as_any_row(as_dataset):
    data = np.arange(33.0).repeat(2).reshape(33, 2)
    data = Dataset.from_tensor_slices(data).batch(8) if as_dataset else data
    counts = np.bincount(rows_seen(data, batch_size=8, shuffle=False, steps_per_epoch=500))
    np.testing.assert_allclose(counts, counts.mean(), rtol=0.15)


def generated(shape):
    rows = np.zeros((40, *shape), "float32")
    return Dataset.from_generator(lambda: rows, output_signature=tf.TensorSpec(shape))


@pytest.mark.parametrize(
    ("make", "batch_size", "shape"),
    [
        (lambda: Dataset.from_tensor_slices(np.zeros((40, 20, 30))), 32, (20, 30)),
        (lambda: Dataset.from_tensor_slices(np.zeros((40, 20, 30))).shuffle(9), None, (20, 30)),
        (lambda: Dataset.from_tensor_slices(np.zeros((40, 30))).batch(20, True).cache(), 32, (30,)),
        (lambda: generated((20, 30)), 32, (20, 30)),
        (lambda: generated((20, 30)), None, (30,)),
    ],
)
def test_a_fixed_first_axis_is_a_batchs_only_if_it_was_batched(make, batch_size, shape):
    assert next(as_source(make(), batch_size).batches())[0].shape[1:] == shape


@pytest.mark.parametrize("wrap", [lambda x: x, list, kc.data.ArraySource, lambda x: iter([x])])
def test_a_mask_is_never_dropped(wrap):
    with pytest.raises(ValueError, match="masked values"):
        fit(gan(), wrap(np.ma.masked_greater(points(), 1)))
    gan().adapt(wrap(np.ma.masked_greater(points(), 99)))
