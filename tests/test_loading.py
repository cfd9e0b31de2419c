import struct
import zlib

import numpy as np
import pytest
import tiny
from PIL import Image

import keras_calgan as kc
from keras_calgan.data import images, load


def everything(source, **options):
    data = load(source, **options)
    return np.concatenate([data[index] for index in range(len(data))])


def save(path, image, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(path, **options)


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


def test_every_colour_mode_gives_the_right_pixels(tmp_path):
    red = Image.new("RGB", (4, 4), (255, 0, 0))
    files = {
        "0.png": (red, (255, 0, 0)),
        "1.png": (Image.new("L", (4, 4), 60), (60, 60, 60)),
        "2.png": (Image.new("LA", (4, 4), (0, 128)), (127, 127, 127)),
        "3.png": (red.quantize(), (255, 0, 0)),
        "4.png": (Image.new("RGBA", (4, 4), (0, 0, 255, 0)), (255, 255, 255)),
        "5.tif": (Image.new("CMYK", (4, 4), (255, 0, 0, 0)), (0, 255, 255)),
        "6.png": (np.full((4, 4), 32768, "uint16"), (128, 128, 128)),
        "7.png": (Image.new("1", (4, 4), 1), (255, 255, 255)),
    }
    for name, (image, _) in files.items():
        save(tmp_path / name, image)
    np.testing.assert_array_equal(
        everything(tmp_path)[:, 1, 1], [color for _, color in files.values()]
    )


def test_grey_folders_have_one_channel_and_scans_keep_every_level(tmp_path):
    grey = tiny.images(1, (8, 8))[0]
    save(tmp_path / "grey/a.png", grey)
    save(tmp_path / "grey/b.png", Image.fromarray(grey).convert("RGB"))
    np.testing.assert_array_equal(everything(tmp_path / "grey"), [grey[..., None]] * 2)
    scan = np.arange(4096, dtype="uint16").reshape(64, 64)
    save(tmp_path / "scans/a.png", scan)
    np.testing.assert_array_equal(everything(tmp_path / "scans")[0, ..., 0], scan)
    assert 3900 < everything(tmp_path / "scans", image_size=32).max() <= 4095


def test_only_images_are_found(tmp_path):
    for name in ("a.JPG", "b.jpeg", "c.webp", "sub/d.png", ".hidden/e.png", "run/samples.png"):
        save(tmp_path / name, tiny.images(1, (8, 8, 3))[0])
    for name in (".DS_Store", "._a.JPG", "notes.txt", "run/calgan-run.json"):
        (tmp_path / name).write_text("not an image")
    (tmp_path / "sub/loop").symlink_to(tmp_path)
    assert load(tmp_path).size == 4 and load(tmp_path).labels is None


def test_subfolders_are_classes(tmp_path):
    for name in ("dog/1.png", "cat/2.png", "cat/old/3.png"):
        save(tmp_path / name, tiny.images(1, (8, 8))[0])
    assert (load(tmp_path).class_names, load(tmp_path).labels.tolist()) == (
        ["cat", "dog"],
        [0, 0, 1],
    )


def test_phone_photos_come_upright(tmp_path):
    upright = np.zeros((32, 16), "uint8")
    upright[:16] = 255
    exif = Image.Exif()
    exif[0x0112] = 6
    save(tmp_path / "a.jpg", np.rot90(upright), exif=exif, quality=95)
    np.testing.assert_allclose(everything(tmp_path)[0, ..., 0], upright, atol=8)


def test_images_are_cropped_to_the_centre_and_antialiased(tmp_path):
    wide = np.zeros((90, 270), "uint8")
    wide[:, 60:210:2] = 255
    save(tmp_path / "a.png", wide)
    np.testing.assert_allclose(everything(tmp_path, image_size=9), 127.5, atol=6)
    assert everything(tmp_path).shape == (1, 21, 64, 1)


def test_each_file_is_decoded_once(tmp_path, monkeypatch):
    save(tmp_path / "a.png", tiny.images(1, (8, 8))[0])
    data = load(tmp_path)
    monkeypatch.setattr(images, "decode", None)
    (tmp_path / "a.png").unlink()
    np.testing.assert_array_equal(data[0], tiny.images(1))


@pytest.mark.parametrize("length", [0, 200])
def test_an_empty_or_truncated_image_is_named(tmp_path, length):
    save(tmp_path / "broken.png", tiny.images(1, (32, 32, 3))[0])
    (tmp_path / "broken.png").write_bytes((tmp_path / "broken.png").read_bytes()[:length])
    with pytest.raises(ValueError, match="broken.png"):
        load(tmp_path)


@pytest.mark.parametrize("side", [9000, 50_000])
def test_a_huge_image_is_refused_from_its_header(tmp_path, side):
    save(tmp_path / "huge.png", tiny.images(1, (8, 8))[0])
    file = bytearray((tmp_path / "huge.png").read_bytes())
    file[16:24] = struct.pack(">II", side, side)
    file[29:33] = struct.pack(">I", zlib.crc32(file[12:29]))
    (tmp_path / "huge.png").write_bytes(file)
    with pytest.raises(ValueError, match="huge.png has more than 80,000,000"):
        load(tmp_path)
