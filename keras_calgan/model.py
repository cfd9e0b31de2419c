"""`CalibratedGAN`: the Keras surface of the library."""

import json
import random
from collections.abc import Iterator, Sequence
from typing import Any

import keras
import numpy as np

from keras_calgan import backend, divergences, exporting, priors
from keras_calgan.arguments import whole_number
from keras_calgan.batching import BatchedFunction
from keras_calgan.configurable import register
from keras_calgan.data.sources import Source, head, select_fields, to_numpy
from keras_calgan.data.survey import Survey
from keras_calgan.data.units import Units
from keras_calgan.density_ratio import CalibrationReport, DivergenceEstimate, refinement
from keras_calgan.density_ratio.calibration import Calibration
from keras_calgan.density_ratio.examples import Examples, collect
from keras_calgan.networks import anchors, calling
from keras_calgan.sampling import Sampler
from keras_calgan.training import defaults, inputs
from keras_calgan.training.averaging import Average
from keras_calgan.training.intake import Intake
from keras_calgan.training.loop import Loop
from keras_calgan.training.optimizers import PlayerOptimizers, Updater
from keras_calgan.training.options import Options, refuse_misplaced
from keras_calgan.training.players import Players
from keras_calgan.training.progress import Progress
from keras_calgan.training.step import Step

FORMAT_VERSION = 1


@register
class CalibratedGAN(keras.Model):
    """Cal-GAN: a maximum-likelihood discriminator, and a generator that descends an f-divergence.

    Example:
        ```python
        model = keras_calgan.CalibratedGAN()
        model.compile(divergence="rkl")
        model.fit(images, epochs=10)
        samples = model.sample(64, seed=0)
        ```

    Args:
        generator: Maps noise to examples. Leave both networks out to have them chosen at the first
            `fit`.
        discriminator: Maps examples to logits, with no final activation.
        seed: Seeds noise, dropout, the order of examples and the weights of chosen networks.
        num_classes: Makes the model conditional. Both networks then take `[inputs, labels]`.
        prior: `"normal"`, `"uniform"` or a `priors.Prior`.
        data_range: `"auto"`, `(low, high)`, or `None` to pass data to the networks unchanged.
        average_decay: The decay of the generator's moving average, or `None` for no average.
        architecture: Which function of `networks` builds the networks, if you give none.
        class_names: A name for each class. By default, those of the training data.
    """

    def __init__(
        self,
        generator: keras.Model | None = None,
        discriminator: keras.Model | None = None,
        *,
        seed: int | None = None,
        num_classes: int | None = None,
        prior: Any = "normal",
        data_range: Any = "auto",
        average_decay: float | None = 0.999,
        architecture: str | None = None,
        class_names: Sequence[str] | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name, dtype="float32")
        if average_decay is not None and not 0 <= average_decay < 1:
            raise ValueError(
                f"`average_decay` must be in [0, 1) or None. Received: {average_decay}"
            )
        # `keras.utils.set_random_seed` seeds Python's generator, and so this one.
        self.seed = random.randrange(2**31) if seed is None else whole_number("seed", seed, 0)
        self.num_classes = None if num_classes is None else whole_number("num_classes", num_classes)
        self.prior = priors.get(prior)
        self.average_decay = average_decay
        self.architecture = defaults.check_architecture(architecture, generator)
        self.options: Options | None = None
        self.generator: Any = None
        self.discriminator: Any = None
        self.optimizer: Any = None
        self.progress = Progress(self.seed, self.num_classes)
        self._intake = Intake(data_range, self.num_classes, class_names)
        self._replicas = backend.Replicas()
        self._loop: Loop | None = None
        self._average: Average | None = None
        self._calibration: Calibration | None = None
        if generator is not None or discriminator is not None:
            self._attach(generator, discriminator)

    def _attach(self, generator: Any, discriminator: Any) -> None:
        self._players = self._intake.players = Players(generator, discriminator, self.num_classes)
        self.generator, self.discriminator = generator, discriminator
        if self.average_decay is not None:
            self._average = Average(self._players, self.average_decay, self.prior, self.progress)
        self._sampled = self._average.network if self._average else generator
        self._sampler = Sampler(
            self._sampled, self._players, self.prior, self.progress, self._intake
        )
        self._score = BatchedFunction(
            lambda x, y: calling.score(discriminator, x, y), discriminator
        )
        self.built = True

    @property
    def units(self) -> Units | None:
        """The shape, dtype and range of the data, once the model has seen some."""
        return self._intake.units

    @property
    def class_names(self) -> list[str] | None:
        """The name of each class, if they have names."""
        return self._intake.class_names

    @property
    def latent_shape(self) -> tuple[int, ...]:
        """The shape of the noise for one example."""
        self._require_networks()
        return self._players.latent_shape

    @property
    def steps_done(self) -> int:
        """The number of generator steps so far, over all calls of `fit`."""
        return self.progress.steps_done

    def build(self, input_shape: Sequence[int | None]) -> None:
        """Chooses networks for batches of data of this shape. `fit` does that by itself."""
        if self.generator is not None:
            return
        shape: Any = tuple(input_shape[1:]) or (1,)
        self.architecture = self.architecture or defaults.architecture_for(shape)
        outputs = self.options.objective.outputs if self.options else 1
        with self._replicas.scope():
            builder = defaults.ARCHITECTURES[self.architecture]
            self._attach(
                *builder(shape, num_classes=self.num_classes, outputs=outputs, seed=self.seed)
            )
        if self.options is not None:
            self._build_optimizers(self.options)

    def compile(
        self,
        *,
        divergence: Any = "rkl",
        objective: Any = "calibrated",
        generator_optimizer: Any = None,
        discriminator_optimizer: Any = None,
        discriminator_steps: int = 1,
        update: str = "alternating",
        penalties: Any = "auto",
        augmentation: Any = "auto",
        jit_compile: bool | str = "auto",
        steps_per_execution: int | str = "auto",
        run_eagerly: bool = False,
        **misplaced: Any,
    ) -> None:
        """Sets how the model trains. Compiling again keeps the weights and renews the optimizers.

        Args:
            divergence: What the generator minimises: a name, a config or a `Divergence`.
            objective: The pair of losses: a name, a config or an `Objective`.
            generator_optimizer: A Keras optimizer. The default is an Adam that suits the networks.
            discriminator_optimizer: Likewise.
            discriminator_steps: Its steps per generator step, each on fresh examples and noise.
            update: With `"alternating"` the generator's gradient passes through the updated
                discriminator; with `"simultaneous"`, through the one before the update.
            penalties: A list of `penalties.Penalty` objects or names, `None` or `"auto"`.
            augmentation: An `augmentation.Augmentation`, `"adaptive"`, `None` or `"auto"`. Auto
                regularises only networks that the model chose itself, on small sets of images.
            jit_compile: Whether TensorFlow uses XLA. JAX always does, and PyTorch never.
            steps_per_execution: Steps in one compiled call. `"auto"` takes many where that is
                faster, unless a callback needs to see every batch.
            run_eagerly: Runs the step uncompiled, for debugging.
        """
        refuse_misplaced(misplaced)
        options = Options(
            divergence, objective, generator_optimizer, discriminator_optimizer,
            discriminator_steps, update, penalties, augmentation,
            jit_compile, steps_per_execution, run_eagerly,
        )  # fmt: skip
        if self.generator is not None:
            self._build_optimizers(options)
        self.options, self._loop, self.compiled = options, None, True
        self.run_eagerly, self.jit_compile = run_eagerly, False

    def _build_optimizers(self, options: Options) -> None:
        self._players.check_objective(options.objective)
        with self._replicas.scope():
            generator, discriminator = defaults.adams(self.architecture)
            self._updaters = Updater.pair(
                self._players,
                options.generator_optimizer or generator,
                options.discriminator_optimizer or discriminator,
            )
            self.optimizer = PlayerOptimizers(*(updater.optimizer for updater in self._updaters))
        options.generator_optimizer, options.discriminator_optimizer = self.optimizer.optimizers

    def train_step(self, data: Any) -> dict[str, Any]:
        """Takes one step of Algorithm 2 on `x` or `(x, labels)`, in the networks' range.

        The step is in `training/step.py`; its two `GradientTape`s are in `backend/tensorflow.py`.
        """
        return self._current_loop().step.train(*select_fields(data))

    def test_step(self, data: Any) -> dict[str, Any]:
        """Returns the logs for one batch in the networks' range, and changes nothing."""
        return self._current_loop().step.test(*select_fields(data))

    def fit(
        self,
        x: Any = None,
        y: Any = None,
        batch_size: int | None = None,
        epochs: int = 1,
        verbose: Any = "auto",
        callbacks: Any = None,
        validation_split: float = 0.0,
        validation_data: Any = None,
        shuffle: bool = True,
        class_weight: Any = None,
        sample_weight: Any = None,
        initial_epoch: int = 0,
        steps_per_epoch: int | None = None,
        validation_steps: int | None = None,
        validation_batch_size: int | None = None,
        validation_freq: int | list[int] = 1,
    ) -> keras.callbacks.History:
        """Trains on an array, a `tf.data.Dataset`, a `PyDataset` or an iterator of batches.

        The arguments are Keras' own. `y` holds class labels, `batch_size` is 32 images or 64
        vectors by default, and data starts over when `steps_per_epoch` asks for more than it has.
        """
        inputs.check_targets(
            y, self.num_classes, class_weight=class_weight, sample_weight=sample_weight
        )
        if steps_per_epoch is not None:
            whole_number("steps_per_epoch", steps_per_epoch)
        source = self._intake.source(x, y, batch_size)
        if validation_split and validation_data is None:
            source, validation_data = inputs.split_off_validation(source, validation_split)
        data = self._adopt(source)
        self._players.check_batch_size(data.batch_size)
        if validation_data is not None:
            held_out = self._intake.source(
                validation_data, None, validation_batch_size or data.batch_size
            )
            held_out_batch = self._intake.inspect(held_out).batch_size
        loop = self._current_loop()

        def validate(epoch: int, callbacks: Any) -> dict[str, float]:
            if validation_data is None or not inputs.is_due(epoch, validation_freq):
                return {}
            logs = loop.evaluate(held_out, held_out_batch, validation_steps, callbacks, 0)
            return {f"val_{name}": value for name, value in logs.items()}

        history = loop.fit(
            source, data.batch_size, epochs, initial_epoch, steps_per_epoch, shuffle,
            callbacks, verbose, validate,
        )  # fmt: skip
        self._refresh_average()
        return history

    def evaluate(
        self,
        x: Any = None,
        y: Any = None,
        batch_size: int | None = None,
        verbose: Any = "auto",
        sample_weight: Any = None,
        steps: int | None = None,
        callbacks: Any = None,
        return_dict: bool = False,
    ) -> Any:
        """Returns the mean logs of `test_step`, in the order of `metrics_names`."""
        inputs.check_targets(y, self.num_classes, sample_weight=sample_weight)
        source = self._intake.source(x, y, batch_size)
        batch_size = self._adopt(source).batch_size
        logs = self._current_loop().evaluate(source, batch_size, steps, callbacks, verbose)
        return logs if return_dict else [logs[name] for name in self.metrics_names]

    def train_on_batch(self, x: Any, y: Any = None, return_dict: bool = False) -> Any:
        """Takes one step on a batch in the data's units."""
        size = -(-len(x) // self._compiled_options().discriminator_steps)
        history = self.fit(x, y, size, verbose=0, shuffle=False).history
        logs = {name: values[0] for name, values in history.items()}
        return logs if return_dict else [logs[name] for name in self.metrics_names]

    def test_on_batch(self, x: Any, y: Any = None, return_dict: bool = False) -> Any:
        """Returns the logs for a batch in the data's units."""
        return self.evaluate(x, y, len(x), verbose=0, return_dict=return_dict)

    @property
    def metrics_names(self) -> list[str]:
        return ["loss", "generator_loss", "discriminator_loss", "divergence"]

    def _adopt(self, source: Source) -> Survey:
        """Settles, on first sight of the data, all that was left to be chosen from it."""
        options = self._compiled_options()
        data = self._intake.inspect(source, brief=self.units is not None and options.is_settled)
        is_new = self.generator is None
        if is_new:
            self.build((None, *data.shape))
        self._intake.learn(source, data)
        if is_new and self.architecture == "mlp":
            batch = self._intake.to_network(*head(source, 4096))
            anchors.place_anchors(self.generator, *batch, self.num_classes, self.progress.rng(2))
        shape = self._players.example_shape
        self.options = defaults.regularized(options, self.architecture, shape, data.size)
        if self.options is not options:
            self._loop = None
        for updater in self._updaters:
            updater.check_current()
        return data

    def _compiled_options(self) -> Options:
        if self.options is None:
            raise ValueError('Call `model.compile()` first, for example with `divergence="rkl"`.')
        return self.options

    def _current_loop(self) -> Loop:
        if self._loop is None:
            self._require_networks()
            shape = self._players.example_shape
            options = defaults.regularized(self._compiled_options(), None, shape, None)
            parts = (self._updaters, self.prior, self.progress, self._average, self._replicas)
            with self._replicas.scope():
                self._loop = Loop(
                    self, Step(self._players, options, *parts), self._intake.to_network
                )
        return self._loop

    def _require_networks(self) -> None:
        if self.generator is None:
            raise ValueError("The networks are chosen from the data. Call `model.fit(data)` first.")

    def _refresh_average(self) -> None:
        self._require_networks()
        if self._average is not None:
            self._average.refresh()

    @property
    def average_generator(self) -> keras.Model:
        """The network behind `sample`, `predict` and `export`: the generator's moving average."""
        self._refresh_average()
        return self._sampled

    def sample(
        self,
        count: int | None = None,
        seed: int | None = None,
        labels: Any = None,
        refine: bool | int = False,
    ) -> np.ndarray:
        """Returns generated examples, in the shape, range and dtype that `fit` was given.

        Args:
            count: How many. It may be left out when `labels` has one entry for each.
            seed: The same seed gives the same examples.
            labels: For a conditional model: one class, or one for each example, by index or by
                name. By default, classes are drawn as often as training saw them.
            refine: After `calibrate`, picks each example from this many candidates by their
                density ratio. `True` means 20. The cost grows in proportion.
        """
        return np.concatenate(list(self.sample_batches(count, seed, labels, refine)))

    def sample_batches(
        self,
        count: int | None = None,
        seed: int | None = None,
        labels: Any = None,
        refine: bool | int = False,
    ) -> Iterator[np.ndarray]:
        """Yields what `sample` returns a batch at a time, so that memory stays flat."""
        self._refresh_average()
        candidates = refinement.candidate_count(refine)
        calibration = self._current_calibration() if refine else None
        return self._sampler.batches(count, seed, labels, candidates, calibration)

    def generate(self, noise: Any, labels: Any = None) -> np.ndarray:
        """Like `sample`, for noise of your own."""
        self._refresh_average()
        if labels is not None or self.num_classes:
            labels = np.resize(self._intake.class_indices(labels), len(noise))
        return self._sampler.from_noise(to_numpy(noise).astype("float32"), labels)

    def logits(self, x: Any, labels: Any = None) -> np.ndarray:
        """Returns the raw discriminator's output for examples in the data's units."""
        self._require_networks()
        return np.concatenate([self._score(*batch) for batch in self._intake.batches(x, labels)])

    def calibrate(
        self, data: Any, labels: Any = None, steps: int | None = None, seed: int = 0
    ) -> CalibrationReport:
        """Fits the density ratio between `data` and what `sample` returns now.

        A new discriminator trains on 80% of the data and is corrected on the rest, so the data
        that `fit` was given will do. Training is not affected, and more of it outdates the ratio.

        Args:
            data: Anything that `fit` takes, with at least 50 different examples.
            labels: The classes of an array's examples, for a conditional model.
            steps: The most steps that the new discriminator takes.
            seed: Seeds the split, the samples and the new discriminator.
        """
        self._refresh_average()
        self._require_log_ratio()
        if self.units is None:
            source = self._intake.source(data, labels)
            self._intake.learn(source, self._intake.inspect(source, brief=False))
        self._calibration = Calibration.fit(
            self._collect(data, labels),
            self._sampler.examples,
            self.num_classes,
            self.steps_done,
            steps,
            seed,
        )
        return self._calibration.report

    @property
    def calibration_report(self) -> CalibrationReport | None:
        """What `calibrate` last returned, or `None` if the ratio is missing or out of date."""
        current = self._calibration is not None and self._calibration.step == self.steps_done
        return self._calibration.report if self._calibration and current else None

    def log_density_ratio(self, x: Any, labels: Any = None) -> np.ndarray:
        """Returns log p_data(x) / p_generator(x) for each example. It needs `calibrate`."""
        ratio = self._current_calibration().log_ratio
        return np.concatenate(
            [ratio(Examples(*batch)) for batch in self._intake.batches(x, labels)]
        )

    def estimate_divergence(
        self, data: Any, divergence: Any = "kl", labels: Any = None, seed: int = 0
    ) -> DivergenceEstimate:
        """Estimates a divergence of the data from the generator. It needs `calibrate`.

        Examples that `calibrate` trained on are left out.
        """
        calibration, divergence = self._current_calibration(), divergences.get(divergence)
        return calibration.estimate(
            self._collect(data, labels), self._sampler.examples, divergence, seed
        )

    def _collect(self, data: Any, labels: Any) -> Examples:
        source = self._intake.checked_source(data, labels)
        return collect(source, self._intake.to_network, self._players.example_shape)

    def _require_log_ratio(self) -> None:
        if self.options is not None and not self.options.objective.is_log_ratio:
            raise ValueError(
                f"The discriminator of {self.options.objective!r} outputs a score, not a log "
                'density ratio. Train with `objective="calibrated"` to use the ratio.'
            )

    def _current_calibration(self) -> Calibration:
        self._require_log_ratio()
        if self._calibration is None or self.calibration_report is None:
            raise ValueError(
                "The density ratio has not been fitted since the model last trained. "
                "Call `model.calibrate(data)` first."
            )
        return self._calibration

    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        self._require_networks()
        if not backend.is_tracing(keras.tree.flatten(inputs)[0]):
            self._refresh_average()
        return super().__call__(inputs, *args, **kwargs)

    def call(self, inputs: Any) -> Any:
        """Maps noise, or `[noise, labels]`, to float examples in the data's units."""
        noise, labels = inputs if isinstance(inputs, list | tuple) else (inputs, None)
        outputs = calling.call(self._sampled, noise, labels)
        return self._intake.output_units.from_network_tensor(outputs)

    def predict(self, *args: Any, **kwargs: Any) -> Any:
        """Maps noise, or `[noise, labels]`, to float examples in the data's units."""
        self._refresh_average()
        return super().predict(*args, **kwargs)

    def export(self, filepath: Any, format: str | None = None, **kwargs: Any) -> None:
        """Exports the average generator alone, in the data's units, to run without this package."""
        network = self.average_generator
        specs = [keras.InputSpec("float32", (None, *self.latent_shape), name="noise")]
        if self.num_classes:
            specs.append(keras.InputSpec("int32", (None,), name="labels"))
        exporting.export(network, lambda x: self.call(x), specs, filepath, format, **kwargs)

    def get_config(self) -> dict[str, Any]:
        names = "generator discriminator seed num_classes prior average_decay architecture name"
        config = {name: getattr(self, name) for name in names.split()}
        config |= {"data_range": self._intake.data_range, "format_version": FORMAT_VERSION}
        return keras.saving.serialize_keras_object(config)

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> "CalibratedGAN":
        config = dict(config)
        if (version := config.pop("format_version")) > FORMAT_VERSION:
            raise ValueError(f"The model has format {version}. Upgrade keras_calgan to open it.")
        config = keras.saving.deserialize_keras_object(config, custom_objects)
        # Keras builds the networks later, just before it calls `build_from_config`.
        model = cls(**(config | {"generator": None, "discriminator": None}))
        model.generator, model.discriminator = config["generator"], config["discriminator"]
        return model

    def get_build_config(self) -> dict[str, Any] | None:
        return None if self.generator is None else {"has_networks": True}

    def build_from_config(self, config: dict[str, Any]) -> None:
        self._attach(self.generator, self.discriminator)

    def get_compile_config(self) -> dict[str, Any]:
        return {} if self.options is None else self.options.get_config()

    def compile_from_config(self, config: dict[str, Any]) -> None:
        self.compile(**keras.saving.deserialize_keras_object(config))

    def save_own_variables(self, store: Any) -> None:
        if self.generator is not None:
            self._refresh_average()
        # Kept with the weights, so that `save_weights` and `BackupAndRestore` carry them too.
        store["intake"] = np.frombuffer(json.dumps(self._intake.get_state()).encode(), "uint8")
        ratio = (
            self._calibration.to_bytes() if self._calibration and self.calibration_report else b""
        )
        store["calibration"] = np.frombuffer(ratio, "uint8")

    def load_own_variables(self, store: Any) -> None:
        self._intake.set_state(json.loads(np.array(store["intake"]).tobytes()))
        ratio = np.array(store["calibration"]).tobytes()
        self._calibration = Calibration.from_bytes(ratio) if ratio else None
        self.predict_function = None  # It holds the old units as constants.
