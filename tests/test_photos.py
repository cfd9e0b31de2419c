"""The photo recipe, on stand-in weights; mirroring, truncation, fine-tuning."""

import zipfile

import keras
import numpy as np
import pytest
import tiny
from PIL import Image
from safetensors.numpy import save_file
from tiny import fit, gan, images, points, resnet_stages, same

import keras_calgan as kc
from keras_calgan.networks import resnet18
from keras_calgan_cli.main import main


@pytest.mark.reference
def test_the_pretrained_features_are_timms(timm):
    from keras_calgan.networks.pretrained_weights import read_weights

    torch = pytest.importorskip("torch")
    arrays, network = read_weights(resnet18.REPOSITORY, None, ""), resnet_stages(50)
    resnet18.load(network, arrays)
    theirs = timm.create_model("resnet18").eval()
    theirs.load_state_dict({name: torch.tensor(value) for name, value in arrays.items()})
    pixels = images(2, (50, 50, 3)).astype("float32") / 255
    normalized = (pixels - np.float32([0.485, 0.456, 0.406])) / np.float32([0.229, 0.224, 0.225])
    with torch.no_grad():
        x = torch.tensor(normalized).permute(0, 3, 1, 2)
        expected = theirs.forward_intermediates(x, indices=[1, 2, 3], intermediates_only=True)
    ours = map(tiny.numpy, network(2 * pixels - 1))
    tiny.assert_close(ours, [x.permute(0, 2, 3, 1).numpy() for x in expected], 1e-3)


@pytest.mark.parametrize(
    ("shape", "name"),
    [
        ((32, 32, 3), "photo"),
        ((20, 64, 4), "photo"),
        ((28, 28, 3), "small_cnn"),
        ((64, 64, 1), "small_cnn"),
    ],
)
def test_colour_pictures_of_32_pixels_get_the_photo_recipe(shape, name):
    assert kc.data.codecs.for_shape(shape).default_recipe == name


@pytest.mark.parametrize("shape", [(32, 32, 3), (43, 70, 4), (64, 64, 1), (256, 200, 3)])
def test_any_size_and_channels(shape):
    codec, recipe = kc.data.codecs.for_shape(shape), kc.recipes.Photo(width=2, depth=1)
    generator, discriminator = recipe.networks(codec, kc.data.Classes(3), 1, seed=0)
    assert generator.output_shape == discriminator.input_shape[0] == (None, *shape)


def test_without_its_weights_it_stops_before_step_one_and_names_both_ways_on(tmp_path, capsys):
    np.save(tmp_path / "photos.npy", images(4, (32, 32, 3)))
    save_file({"other": np.zeros(1)}, tmp_path / "other.safetensors")
    command = f"train {tmp_path}/photos.npy --out {tmp_path}/run --steps 1 --width 2"
    for more in ("", f"--weights {tmp_path}/other.safetensors"):
        assert main(f"{command} {more}".split()) == 1
        message = capsys.readouterr().err
        assert "--weights" in message and "--architecture small_cnn" in message
        assert not (tmp_path / "run").exists()


def test_a_saved_model_samples_and_trains_on_without_the_weights_file(weights, tmp_path):
    data, labels = images(8, (32, 32, 4)), np.arange(8) % 2
    model = kc.CalibratedGAN(architecture=kc.recipes.Photo(width=2, weights=weights), num_classes=2)
    model.compile()
    fit(model, data, y=labels, batch_size=4, steps_per_epoch=1)
    model.save(tmp_path / "gan.keras")
    assert "private-folder" not in zipfile.Path(tmp_path / "gan.keras", "config.json").read_text()
    restored = keras.saving.load_model(tmp_path / "gan.keras")
    for each in (model, restored):
        assert np.isfinite(fit(each, data, y=labels, batch_size=4, steps_per_epoch=1)["loss"]).all()
    np.testing.assert_array_equal(restored.sample(2, seed=0), model.sample(2, seed=0))
    coarsest = tiny.numpy(restored.discriminator.front(model.codec.to_network(data))[2])
    np.testing.assert_allclose(coarsest.std(axis=(0, 1, 2)), 1, atol=0.01)


def test_likeness_finds_the_repeated_examples():
    rows = points(6, 500)
    rows[5] = 3 * rows[0]
    nearest = tiny.numpy(kc.layers.BatchLikeness()(rows))[:, 0]
    assert nearest[[0, 5]] == pytest.approx(1, abs=1e-4) and nearest[1:5].max() < 0.2


def test_mirroring_flips_half_of_the_training_images_however_they_are_batched():
    data = np.broadcast_to(np.arange(0, 256, 32, "uint8")[:, None], (400, 8, 8, 1))
    model = gan(tiny.image_pair(), {"codec": kc.data.Images(mirror=True)})
    model.adapt(data)
    together = model.codec.to_network(data, model.progress.position.rng(0))
    later = model.codec.to_network(data[100:], model.progress.position.rng(0, skip=data[:100].size))
    np.testing.assert_array_equal(together[100:], later)
    assert np.mean(together[:, 0, 0] > together[:, 0, -1]) == pytest.approx(0.5, abs=0.08)
    assert (np.diff(model.codec.to_network(data), axis=2) > 0).all()


def test_truncation_shrinks_the_noise_towards_its_centre():
    generator = tiny.stack((2,), keras.layers.Dense(2, kernel_initializer="identity"))
    model = gan((generator, tiny.pair()[1]), {"prior": kc.priors.Uniform(4, 6)})
    whole, truncated = (model.sample(100, seed=0, truncation=t) for t in (1, 0.25))
    np.testing.assert_allclose(truncated - 5, (whole - 5) / 4, atol=0.02)
    for arguments in ({"truncation": 0}, {"truncation": 0.5, "refine": True}):
        with pytest.raises(ValueError, match="truncation"):
            model.sample(1, **arguments)


def test_truncation_loses_no_cluster():
    model = kc.CalibratedGAN(seed=0)
    model.adapt(points(900) + 20 * (np.arange(900) % 3)[:, None])
    clusters = (model.sample(3000, seed=0, truncation=0.2)[:, 0] / 20).round().astype(int)
    np.testing.assert_allclose(np.bincount(clusters) / 3000, 1 / 3, atol=0.05)


def test_fine_tuning_starts_from_copies_and_learns_units_and_classes_anew():
    first = kc.CalibratedGAN(condition="classes", seed=0)
    first.compile(jit_compile=False)
    fit(first, y=np.arange(32) % 2)
    before = tiny.state(first)
    second = kc.CalibratedGAN(start_from=first, condition="classes")
    second.adapt(points() + 100, ["a", "b"] * 16)
    assert same(second.generator.get_weights(), first.generator.get_weights())
    assert (second.steps_done, second.class_names, second.recipe) == (0, ["a", "b"], first.recipe)
    second.compile(jit_compile=False)
    fit(second, points() + 100, y=["a", "b"] * 16)
    assert second.sample(50).mean() == pytest.approx(100, abs=2) and same(before, tiny.state(first))
    with pytest.raises(ValueError, match="conditional, with 2 classes"):
        kc.CalibratedGAN(start_from=first)


@pytest.mark.slow
def test_the_command_line_trains_fine_tunes_and_samples_photographs(
    weights, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    for folder, side in (("old", 32), ("new", 50)):
        (tmp_path / folder).mkdir()
        for index, image in enumerate(images(8, (side, side, 3))):
            Image.fromarray(image).save(f"{folder}/{index}.png")
    small = "--batch-size 4 --no-calibrate"
    for command in (
        f"train old --out first --steps 1 --width 2 --weights {weights} --mirror {small}",
        f"train new --out second --steps 1 --from first {small}",
        f"train new --out second --steps 2 --from first {small}",
        "sample second --count 2 --truncation 0.5 --out samples.npy",
    ):
        assert main(command.split()) == 0
    printed = capsys.readouterr()
    assert "Read 8 pictures at 32x32 pixels, in colour.\nRecipe: photo" in printed.out
    assert "step 2 of 2" in printed.out and "frechet_distance" in printed.out
    assert "model.keras, the latest checkpoint, at step 2" in printed.err
    assert np.load("samples.npy").shape == (2, 32, 32, 3)
    fronts = (kc.runs.load_model(run).discriminator.front for run in ("first", "second"))
    assert same(*(front.get_weights() for front in fronts))


@pytest.mark.parametrize(
    ("pictures", "name"),
    [
        (tiny.images(8, (64, 48)), "photo"),
        (tiny.images(8, (64, 64, 1)), "photo"),
        (tiny.images(8, (48, 48, 1)), "small_cnn"),
        (tiny.images(8, (64, 64)) % 3, "small_cnn"),
        (tiny.images(8, (64, 64)).astype("uint16") * 16, "small_cnn"),
    ],
)
def test_large_grey_photographs_get_the_recipe_but_masks_and_scans_do_not(pictures, name, weights):
    data = kc.data.ArraySource(pictures)
    assert type(kc.runs.Settings().recipe(data)) is type(kc.recipes.get(name))
    if pictures.shape[1:] == (64, 48):
        model = kc.runs.Settings(width=2, weights=weights).new_model(data)
        assert model.sample(2).shape == (2, 64, 48) and model.logits(pictures).shape == (8,)
