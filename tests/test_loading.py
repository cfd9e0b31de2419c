import numpy as np
import pytest
import tiny

import keras_calgan as kc
from keras_calgan.data import load


def everything(source, **options):
    data = load(source, **options)
    return np.concatenate([data[index] for index in range(len(data))])


def test_the_mixture_is_the_papers():
    points, centers = everything("mixture"), kc.data.mixture.centers()
    nearest = np.linalg.norm(points[:, None] - centers, axis=2).argmin(axis=1)
    assert np.bincount(nearest).tolist() == [50] * 32
    assert (points - centers[nearest]).std() == pytest.approx(0.1, rel=0.05)
    np.testing.assert_allclose(
        centers[[0, 8]], [[2, 0], [3 * np.cos(np.pi / 8), 3 * np.sin(np.pi / 8)]]
    )


def test_arrays_keep_their_units_and_labels(tmp_path):
    x, y = tiny.images(10, (6, 6)), np.arange(10)
    np.save(tmp_path / "a.npy", x)
    np.savez(tmp_path / "b.npz", x_test=x[:2], y_test=y[:2], x_train=x, y_train=y)
    for name in ("a.npy", "b.npz"):
        np.testing.assert_array_equal(everything(tmp_path / name, batch_size=4), x)
    resized = load(tmp_path / "b.npz", image_size=(3, 4))
    assert (resized[0].shape, resized[0].dtype) == ((10, 3, 4, 1), "uint8")
    np.testing.assert_array_equal(resized.labels, y)


def test_bad_files_are_named(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([{}], object))
    np.savez(tmp_path / "two.npz", a=[1], b=[2])
    (tmp_path / "empty.npy").touch()
    (tmp_path / "table.csv").touch()
    for name in ("objects.npy", "two.npz", "empty.npy", "table.csv", "missing.npz"):
        with pytest.raises((ValueError, FileNotFoundError), match=name):
            load(tmp_path / name)
    with pytest.raises(ValueError, match="applies to images"):
        load("mixture", image_size=8)


def test_a_prepared_tfds_dataset(prepared_tfds):
    import tensorflow_datasets as tfds

    x, labels = prepared_tfds
    data = load("tiny_pictures")
    np.testing.assert_array_equal(data[0], x)
    assert (data.labels.tolist(), data.class_names) == (labels.tolist(), ["a", "b"])
    model = tiny.gan(tiny.image_pair())
    tiny.fit(model, tfds.load("tiny_pictures", split="train"), batch_size=4)
    assert model.steps_done == 3


def test_batches_hold_32_images_or_64_vectors(tmp_path):
    np.save(tmp_path / "a.npy", tiny.images(100, (4, 4, 3)))
    assert len(load(tmp_path / "a.npy")[0]) == 32
    assert len(load(tmp_path / "a.npy", batch_size=7)[0]) == 7
    assert len(load("mixture")[0]) == 64


@pytest.mark.parametrize("size", [16, (3, 32)])
def test_channels_first_is_not_resized_as_if_it_were_last(tmp_path, size):
    np.save(tmp_path / "a.npy", tiny.images(4, (3, 32, 32)))
    with pytest.raises(ValueError, match="channels first"):
        load(tmp_path / "a.npy", image_size=size)


@pytest.mark.parametrize("labels", [[2, 0, 1], ["dog", "cat", "dog"]])
def test_unnamed_arrays_are_images_and_labels(tmp_path, labels):
    np.savez(tmp_path / "a.npz", tiny.images(3), labels)
    data = load(tmp_path / "a.npz")
    np.testing.assert_array_equal(data[0], tiny.images(3))
    assert data.labels.tolist() == labels


def test_a_second_set_of_images_is_not_taken_for_labels(tmp_path):
    np.savez(tmp_path / "a.npz", tiny.images(3), tiny.images(3))
    with pytest.raises(ValueError, match="cannot tell which"):
        load(tmp_path / "a.npz")


def test_frechet_statistics_are_named_for_what_they_are(tmp_path):
    np.savez(tmp_path / "a.npz", mu=np.zeros(4), sigma=np.eye(4))
    with pytest.raises(ValueError, match="a.npz.*Frechet statistics.*`real`"):
        load(tmp_path / "a.npz")
