"""What `adapt` settles, and what must not settle it."""

import keras
import numpy as np
import pytest
import tiny
from keras import layers
from scipy.spatial.distance import cdist
from tiny import fit, gan, images, points, same, stack

import keras_calgan as kc
from keras_calgan.networks.anchors import anchors_in

CENTERS = 4 * points(10, 20, seed=5)
CLUSTERED = np.repeat(CENTERS, 800, axis=0) + 0.3 * points(8000, 20)


def compiled(**arguments):
    model = kc.CalibratedGAN(seed=0, **arguments)
    model.compile(jit_compile=False)
    return model


def cluster_shares(model):
    return np.bincount(cdist(model.sample(5000, 0), CENTERS).argmin(axis=1), minlength=10) / 5000


class Sorted(keras.utils.PyDataset):
    def __len__(self):
        return len(CLUSTERED) // 8

    def __getitem__(self, index):
        return CLUSTERED[8 * index : 8 * index + 8]


class Skewed(kc.priors.Prior):
    def sample(self, shape, seed):
        return keras.random.uniform(shape, seed=seed) ** 3


@pytest.mark.parametrize(
    ("data", "prior"),
    [(CLUSTERED, "normal"), (Sorted(), "normal"), (CLUSTERED, "uniform"), (CLUSTERED, Skewed())],
    ids=["array", "sorted dataset", "uniform prior", "own prior"],
)
def test_every_cluster_starts_with_its_share(data, prior):
    model = compiled(prior=prior)
    model.adapt(data)
    np.testing.assert_allclose(cluster_shares(model), 0.1, atol=0.025)


def test_adapting_first_equals_fitting_at_once():
    data, direct, first = points(100) + 5, compiled(), kc.CalibratedGAN(seed=0)
    first.adapt(data)
    first.adapt(data + 1)
    first.compile(jit_compile=False)
    for model in (direct, first):
        fit(model, data)
    assert same(tiny.state(direct), tiny.state(first))


@pytest.mark.parametrize(
    "earlier",
    [
        lambda model: model.evaluate(points(64, 20), verbose=0),
        lambda model: model.build((None, 20)),
    ],
    ids=["evaluate", "build"],
)
def test_only_training_data_settles_units_and_anchors(earlier):
    direct, model = compiled(), compiled()
    earlier(model)
    assert model.units is None and model.plan is None
    for each in (direct, model):
        each.adapt(CLUSTERED)
    np.testing.assert_array_equal(model.sample(50, seed=0), direct.sample(50, seed=0))


def test_a_generators_name_means_nothing():
    generator = keras.Sequential([keras.Input((3,)), layers.Dense(2)], name="mlp_generator")
    own, ready_made = gan((generator, tiny.pair()[1])), gan(kc.networks.mlp(2))
    ready_made.generator.name = "mine"
    for model, mean in ((own, 50), (ready_made, 0)):
        model.adapt(points() + 50)
        assert model.codec.to_network(points() + 50).mean() == pytest.approx(mean, abs=0.3)


def test_a_failed_adapt_leaves_the_model_as_it_was():
    model = compiled(condition="classes")
    with pytest.raises(ValueError, match="data_range"):
        model.adapt(images() * -3.0, np.arange(16) % 4)
    assert (model.generator, model.units, model.recipe, model.num_classes) == (None,) * 4
    model.adapt(points(), np.arange(32) % 2)
    assert (model.num_classes, model.recipe) == (2, kc.recipes.MLP())


def test_an_anchor_that_the_discriminator_rejects_is_never_sampled():
    data = points(600) + np.resize([[20, 0], [-10, 17], [-10, -17]], (600, 2))
    model = kc.CalibratedGAN(seed=0, average_decay=0.0)
    model.compile(generator_optimizer=keras.optimizers.SGD(0.0))
    model.adapt(data)
    (anchors,) = anchors_in(model.generator)
    positions = tiny.numpy(anchors.positions).copy()
    positions[::64] = 0
    anchors.positions.assign(positions)

    def farthest():
        return cdist(model.sample(5000, seed=0), data).min(axis=1).max()

    before = farthest()
    model.fit(data, steps_per_epoch=600, verbose=0)
    assert farthest() < 5 < before


@pytest.mark.parametrize(
    ("labels", "asked", "names"),
    [
        ([1, 2], 2, None),
        ([-1, 1.0], 1, None),
        (["cat", "dog"], "dog", ["cat", "dog"]),
        (np.array([b"cat", b"dog"], object), "dog", ["cat", "dog"]),
        (np.eye(2), 1, None),
    ],
)
@pytest.mark.parametrize("arguments", [{"condition": "classes"}, {"num_classes": 2}])
def test_the_classes_are_the_labels_seen(labels, asked, names, arguments, tmp_path):
    second, model = np.arange(200) % 2, compiled(**arguments)
    model.adapt(points(200) + 20 * second[:, None], np.asarray(labels)[second])
    model.save(tmp_path / "gan.keras")
    model = keras.saving.load_model(tmp_path / "gan.keras")
    assert (model.num_classes, model.class_names) == (2, names)
    assert model.sample(50, 0, asked).mean() == pytest.approx(20, abs=2)
    number = 1 if names else asked
    noise = points(50, *model.latent_shape)
    in_graph = tiny.numpy(model([noise, np.full(50, number, "int32")]))
    np.testing.assert_allclose(in_graph, model.generate(noise, asked), atol=1e-3)


def test_a_class_without_examples_is_never_sampled(tmp_path):
    model = compiled(num_classes=3)
    model.adapt(images(), 1 + np.arange(16) % 2)
    kc.runs.write_samples(model, tmp_path / "out", 6)
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["1", "2"]
    with pytest.raises(ValueError, match="no example of class 0"):
        model.sample(1, labels=0)


@pytest.mark.parametrize(
    ("labels", "message"),
    [(np.arange(3000), "identifiers"), (np.linspace(0, 1, 3000), "whole"), (None, "no labels")],
)
def test_labels_that_are_no_classes_are_refused(labels, message):
    with pytest.raises(ValueError, match=message):
        compiled(condition="classes").adapt(points(3000), labels)


@keras.saving.register_keras_serializable("tests")
class Angles(kc.data.Codec):
    """Angles in any unit, as points on a circle."""

    def __init__(self, turn=2 * np.pi):
        self.turn = turn

    def learn(self, data):
        self.network_shape = (2,)
        self.start = np.floor(data.sample.min(keepdims=True) / self.turn) * self.turn

    def encode(self, examples, rng):
        radians = examples * 2 * np.pi / self.turn
        return np.column_stack([np.cos(radians), np.sin(radians)])

    def decode(self, outputs):
        return self.start + np.arctan2(outputs[:, 1], outputs[:, 0]) / (2 * np.pi) % 1 * self.turn


@keras.saving.register_keras_serializable("tests")
class Shallow(kc.recipes.Recipe):
    units: int = 8
    generator_rate = 3e-3
    discriminator_rate = 6e-3
    batch_size = 50

    def networks(self, codec, condition, outputs, seed):
        keras.utils.set_random_seed(seed)
        (size,) = codec.network_shape
        generator = stack((2,), layers.Dense(self.units, "tanh"), layers.Dense(size))
        return generator, stack((size,), layers.Dense(self.units, "tanh"), layers.Dense(outputs))

    def start(self, networks, sample, rng):
        networks[0].layers[-1].bias.assign(sample[0].mean(axis=0))


def test_a_recipe_and_a_codec_from_outside_train_save_and_refine(tmp_path):
    degrees = 720 + np.degrees(np.random.default_rng(0).vonmises(0, 8, 500)) % 360
    model = kc.CalibratedGAN(codec=Angles(360), architecture=Shallow(units=16), seed=0)
    model.compile()
    model.fit(degrees, epochs=60, verbose=0)
    model.calibrate(degrees, steps=20)
    model.save(tmp_path / "gan.keras")
    restored = keras.saving.load_model(tmp_path / "gan.keras")

    samples = restored.sample(1000, seed=0, refine=2)
    np.testing.assert_array_equal(samples, model.sample(1000, seed=0, refine=2))
    assert samples.shape == (1000,) and 720 <= samples.min() < samples.max() <= 1080
    assert np.mean((samples < 780) | (samples > 1020)) > 0.9
    assert restored.recipe == Shallow(units=16) and restored.steps_done == 600
    assert float(restored.optimizer.learning_rate) == pytest.approx(3e-3)
    with pytest.raises(ValueError, match="decode_tensor"):
        restored(points(1))


def test_a_changed_field_keeps_the_rest_of_a_recipes_tuning():
    recipe = kc.recipes.SmallCNN(width=2, discriminator_rate=0.01, precision="mixed_bfloat16")
    model = compiled(architecture=recipe)
    model.adapt(images())
    generator, discriminator = (x.get_config() for x in model.optimizer.optimizers)
    assert [x["learning_rate"] for x in (generator, discriminator)] == pytest.approx([1e-3, 0.01])
    assert generator["beta_1"] == 0 and model.plan.augmentation is not None
    first = model.discriminator.layers[1].layer
    assert (first.filters, first.compute_dtype) == (2, "bfloat16")
    assert keras.config.dtype_policy().name == "float32"


def test_compile_comes_before_the_recipe_and_the_recipe_before_the_data():
    def penalties(recipe, **options):
        model = kc.CalibratedGAN(architecture=recipe)
        model.compile(**options)
        model.adapt(points(32, 5))
        return repr(model.plan.penalties)

    config = {"class_name": "mlp", "config": {"width": 4, "penalties": ["r2"]}}
    assert penalties(kc.recipes.MLP(width=4)) == "[R1(weight=0.2)]"
    assert penalties(config) == "[R2(weight=1.0)]"
    assert penalties(config, penalties=None) == "[]"


@pytest.mark.parametrize(
    "fields", [{"width": 0}, {"generator_rate": 2}, {"precision": "half"}, {"colour": 1}]
)
def test_a_bad_field_is_named(fields):
    with pytest.raises(ValueError, match=next(iter(fields))):
        kc.recipes.MLP().replace(**fields)


def test_loaded_data_and_arrays_have_one_default_batch_size(tmp_path):
    np.save(tmp_path / "images.npy", images(128))
    for data, steps in [(images(128), 4), (kc.data.load(tmp_path / "images.npy"), 4)]:
        model = gan(tiny.image_pair())
        model.fit(data, verbose=0)
        assert model.steps_done == steps


@pytest.mark.slow
@tiny.tensorflow_only
@pytest.mark.parametrize("seed", [0, 1, 2])
def test_the_readmes_mixture_figures_hold_and_no_sample_strays(seed):
    data, model = kc.data.mixture.sample(), kc.CalibratedGAN(seed=seed)
    model.compile()
    model.fit(data, steps_per_epoch=30_000, verbose=0)
    samples = model.sample(50_000, seed=0)
    scores = kc.evaluation.mode_scores(samples)
    assert scores["covered_modes"] > 29.9 and scores["realistic_ratio"] > 0.985
    assert cdist(samples, kc.data.mixture.centers()).min(axis=1).max() < 1
