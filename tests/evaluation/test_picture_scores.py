"""Pictures that differ in size, channels or range, and differences that a resize would hide."""

import numpy as np
import pytest
from PIL import Image

from keras_calgan import data
from keras_calgan.evaluation import alignment, compute_statistics, evaluate


def folder(path, images):
    path.mkdir()
    for index, image in enumerate(images):
        Image.fromarray(image).save(path / f"{index:02}.png")
    return path


def distance(*sides, **options):
    return evaluate(*sides, "pixels", **options)["sliced_wasserstein"]


def test_a_fine_checkerboard_counts_in_folders_as_in_arrays(tmp_path, make_images):
    real = 60 + make_images(4, 0, (4, 4, 3), high=128).repeat(64, axis=1).repeat(64, axis=2)
    fake = (real + 80 * (np.indices((256, 256)).sum(axis=0) % 2)[..., None] - 40).astype("uint8")
    folders = folder(tmp_path / "fake", fake), folder(tmp_path / "real", real)
    assert distance(*folders) == distance(fake, real) > 0.03
    options = {"extractor": lambda x: x[:, 0, :2, 0], "scores": "frechet_distance"}
    result = evaluate(*folders, **options)
    assert result.to_dict() == evaluate(fake, real, **options).to_dict()
    assert result["frechet_distance"] == pytest.approx(2 * 40**2)
    assert result.protocol["resize"] == "none"


def test_the_protocol_names_every_resize(tmp_path, make_images, make_gan, monkeypatch):
    def protocol(*sides, **options):
        found = evaluate(*sides, np.asarray, scores="sliced_wasserstein", **options).protocol
        return found["shape"][:2], found["resize"].replace("centre crop and Lanczos, ", "")

    small = folder(tmp_path / "small", make_images(3, 0, (12, 16, 3)))
    mixed = folder(tmp_path / "mixed", [make_images(1, 0, (70, w, 3))[0] for w in (60, 80, 90)])
    assert protocol(small, mixed) == ([12, 16], "real files: 3 sizes to 12x16")
    assert protocol(mixed, mixed)[0] == [70, 70]
    assert protocol(small, small, image_size=4)[1].count("12x16 to 4x4") == 2
    model = make_gan()
    model.fit(make_images(32, 0), verbose=0)
    for generated in (model, make_images(3, 0)):
        assert protocol(generated, small, count=3) == ([8, 8], "real files: 12x16 to 8x8")
    saved = compute_statistics(small, "pixels", image_size=8)
    assert "12x16 to 8x8; block means" in evaluate(model, saved, count=3).protocol["resize"]
    monkeypatch.setattr(alignment, "LARGEST_KEPT_SIDE", 15)
    monkeypatch.setattr(alignment, "LARGEST_RESIZED_SIDE", 8)
    assert protocol(small, small)[1].count("12x16 to 6x8") == 2


def test_grey_meets_colour_and_keeps_its_difference(tmp_path, make_images):
    colour, grey = make_images(9, 0), make_images(9, 1)[..., [0, 0, 0]]
    folders = folder(tmp_path / "colour", colour), folder(tmp_path / "grey", grey)
    assert data.load(folders[1]).examples.shape[-1] == 1
    assert distance(*folders) == distance(colour, grey[..., 0]) == distance(colour, grey)
    assert distance(*folders[::-1]) == distance(grey, colour)


def test_alpha_counts_and_hidden_colours_do_not(make_images):
    opaque = make_images(9, 0)
    clear = np.concatenate([opaque, np.full((9, 8, 8, 1), 255, "uint8")], axis=-1)
    assert distance(opaque, clear) == 0
    clear[:, :4, :, 3] = 0
    assert distance(clear, opaque) > 0.1
    assert distance(clear * (clear[..., 3:] > 0), clear) == 0


@pytest.mark.parametrize("extractor", ["auto", "pixels"])
def test_channels_first_is_named(make_images, extractor):
    first, last = make_images(9, 0, (3, 32, 32)), make_images(9, 0, (32, 32, 3))
    for real in (first, last):
        with pytest.raises(ValueError, match="channels first"):
            evaluate(first, real, extractor)


def test_unsigned_sides_share_one_range(make_images, make_gan):
    def ranges(*sides, **options):
        protocol = evaluate(*sides, "pixels", **options).protocol
        return [protocol[f"{side}_range"][1] for side in ("generated", "real")]

    masks, photos = make_images(9, 0, high=2), make_images(9, 1)
    assert ranges(masks, masks) == ranges(masks * 0, masks) == [1, 1]
    assert distance(masks / 1, masks) == 0
    assert ranges(masks, photos) == ranges(photos, masks) == [255, 255]
    assert ranges(masks, photos / 255) == [255, 1]
    scans = photos.astype("uint16") * 8
    assert ranges(scans * 2, scans) == [4095, 4095]
    model = make_gan(data_range=(0, 1))
    model.fit(masks, verbose=0)
    assert ranges(model, masks, count=9) == [1, 1]
    assert ranges(model, photos, count=9) == [255, 255]


def test_an_overshoot_is_not_read_as_another_range(make_images):
    real = make_images(9, 0) / 255
    with pytest.raises(ValueError, match="generated images.*data_range"):
        distance(real * 1.05 - 0.05, real)
