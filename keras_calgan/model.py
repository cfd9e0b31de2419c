"""`CalibratedGAN`: the Keras surface of the library."""

import dataclasses
import functools
import random
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, Self

import keras
import numpy as np

from keras_calgan import (
    backend,
    divergences,
    exporting,
    migration,
    objectives,
    precision,
    priors,
    saved_state,
)
from keras_calgan.adaptation import Adaptation
from keras_calgan.arguments import whole_number
from keras_calgan.augmentation import Augmentation
from keras_calgan.augmentation import parse as parse_augmentation
from keras_calgan.configurable import Identifier, register
from keras_calgan.data import codecs, conditions
from keras_calgan.data.codecs import Codec, Units
from keras_calgan.data.conditions import Condition
from keras_calgan.data.schema import Name
from keras_calgan.data.sources import ArraySource, select_fields, split_off, to_numpy
from keras_calgan.data.survey import survey
from keras_calgan.density_ratio import CalibrationReport, DivergenceEstimate, views, weighting
from keras_calgan.density_ratio.calibration import Calibration
from keras_calgan.density_ratio.examples import Examples, collect
from keras_calgan.divergences import Divergence
from keras_calgan.keras_internals import portable
from keras_calgan.networks import calling
from keras_calgan.objectives import Objective
from keras_calgan.penalties import Penalties
from keras_calgan.penalties import parse as parse_penalties
from keras_calgan.priors import Prior
from keras_calgan.recipes import Recipe
from keras_calgan.sampling import Sampler
from keras_calgan.training.options import Options, Plan, refuse_misplaced
from keras_calgan.training.progress import Progress
from keras_calgan.training.trainer import Callbacks, Trainer
from keras_calgan.types import (
    Config,
    Data,
    DataRange,
    FilePath,
    Labels,
    Logs,
    Samples,
    Shape,
    Source,
    Tensor,
    TensorLike,
)


@register
class CalibratedGAN(keras.Model):
    """Cal-GAN: a maximum-likelihood discriminator, and a generator that descends an f-divergence.

    Example:
        ```python
        model = kc.CalibratedGAN()
        model.compile(divergence="rkl")
        model.fit(points, epochs=2)
        samples = model.sample(64, seed=0)
        ```

    Args:
        generator: Maps noise to examples. Leave both networks out to have them chosen.
        discriminator: Maps examples to logits, with no final activation. It may have several
            outputs, of any shape.
        seed: Seeds noise, dropout, the order of examples and the weights of chosen networks.
        num_classes: Makes the model conditional. Both networks then take `[inputs, labels]`.
        prior: `"normal"`, `"uniform"` or a `priors.Prior`.
        data_range: `"auto"`, `(low, high)`, or `None` to pass data to the networks unchanged.
        average_decay: The decay of the generator's moving average, or `None` for no average.
        architecture: The `recipes.Recipe` that makes the networks, or its name or config.
        class_names: A name for each class. By default, those of the training data.
        codec: `"images"`, `"vectors"`, `"tables"` or a `data.Codec`. By default the data decides.
        condition: `"classes"` makes the model conditional on whatever classes the data has.
        start_from: A trained model to fine-tune on other data of the same shape. This one gets
            copies of its networks, its recipe and its prior, and learns units and classes anew.
    """

    def __init__(
        self,
        generator: keras.Model | None = None,
        discriminator: keras.Model | None = None,
        *,
        seed: int | None = None,
        num_classes: int | None = None,
        prior: Identifier[Prior] = "normal",
        data_range: DataRange = "auto",
        average_decay: float | None = 0.999,
        architecture: Identifier[Recipe] | None = None,
        class_names: Sequence[str] | None = None,
        codec: Identifier[Codec] | None = None,
        condition: Identifier[Condition] | None = None,
        start_from: "CalibratedGAN | None" = None,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name, dtype="float32")
        if average_decay is not None and not 0 <= average_decay < 1:
            raise ValueError(
                f"`average_decay` must be in [0, 1) or None. Received: {average_decay}"
            )
        # `keras.utils.set_random_seed` seeds Python's generator, and so this one.
        self.seed = random.randrange(2**31) if seed is None else whole_number("seed", seed, 0)
        self.prior: Prior = priors.get(prior) if start_from is None else start_from.prior
        self.average_decay = average_decay
        self.condition = conditions.get(condition, num_classes, class_names)
        self.options: Options | None = None
        self.generator: keras.Model = None
        self.discriminator: keras.Model = None
        self.optimizer: keras.Optimizer = None
        self.progress = Progress(self.seed, self.condition)
        self._adaptation = Adaptation.request(
            codec, data_range, self.condition, architecture, self.prior, self.seed
        )
        self._sampler: Sampler | None = None
        self._trainer: Trainer | None = None
        self._calibration: Calibration | None = None
        if generator is not None or discriminator is not None:
            if architecture is not None or start_from is not None:
                raise ValueError(
                    "Pass two networks, an `architecture` or `start_from`, not several."
                )
            self._adaptation.use(generator, discriminator)
        elif start_from is not None:
            self._adaptation.inherit(start_from._adaptation)
        self._assemble()

    @property
    def codec(self) -> Codec | None:
        """The mapping between the data and the networks, once the model has adapted."""
        return self._adaptation.codec

    @property
    def recipe(self) -> Recipe | None:
        """The recipe that was asked for or chosen. Networks of your own have `recipes.Plain`."""
        return self._adaptation.recipe

    @property
    def plan(self) -> Plan | None:
        """`options` with every `"auto"` settled, once they have met the data."""
        return self._trainer.plan if self._trainer else None

    @property
    def units(self) -> Units | None:
        """The `shape`, `dtype` and `data_range` of the data, once the model has adapted."""
        return self.codec.units if self.codec else None

    @property
    def num_classes(self) -> int | None:
        """The number of classes of a conditional model."""
        return self.condition.num_classes

    @property
    def class_names(self) -> list[str] | None:
        """The name of each class, if they have names."""
        return self.condition.class_names

    @property
    def latent_shape(self) -> Shape:
        """The shape of the noise for one example."""
        return self._ready_sampler(refresh=False).players.latent_shape

    @property
    def steps_done(self) -> int:
        """The number of generator steps so far, over all calls of `fit`."""
        return self.progress.steps_done

    @property
    def metrics_names(self) -> list[str]:
        return ["loss", "generator_loss", "discriminator_loss", "divergence"]

    @property
    def average_generator(self) -> keras.Model:
        """The network behind `sample`, `predict` and `export`: the generator's moving average."""
        return self._ready_sampler().network

    @property
    def calibration_report(self) -> CalibrationReport | None:
        """What `calibrate` last returned, or `None` if the ratio is missing or out of date."""
        current = self._calibration is not None and self._calibration.step == self.steps_done
        return self._calibration.report if self._calibration and current else None

    def adapt(self, data: Data, labels: Labels | None = None) -> None:
        """Settles the codec, the condition and the recipe, as the first `fit` does by itself.

        It learns the data's units and classes, and makes and starts the networks. Later calls only
        check their data. Give it all of the data when `fit` or `train_on_batch` will see parts.

        Example:
            ```python
            model = kc.CalibratedGAN()
            model.adapt(images)
            print(model.units, model.recipe)
            ```
        """
        source = self._adaptation.source(data, labels)
        self._adapt(source)
        self._adaptation.check(source)

    def build(self, input_shape: Sequence[int | None]) -> None:
        """Makes networks for batches of this shape, without data: to load weights into, say.

        Example:
            ```python
            model.save_weights("gan.weights.h5")
            twin = kc.CalibratedGAN()
            twin.compile()
            twin.build((None, 2))
            twin.load_weights("gan.weights.h5")
            ```
        """
        shape = tuple(whole_number("input_shape", side) for side in input_shape[1:])
        self._adaptation.build(codecs.for_shape(shape), self._outputs)
        self._assemble()

    def compile(
        self,
        *,
        divergence: Identifier[Divergence] = "rkl",
        objective: Identifier[Objective] = "calibrated",
        generator_optimizer: keras.Optimizer | str | None = None,
        discriminator_optimizer: keras.Optimizer | str | None = None,
        discriminator_steps: int = 1,
        update: Literal["alternating", "simultaneous"] = "alternating",
        penalties: Penalties = "auto",
        augmentation: Identifier[Augmentation] | None = "auto",
        jit_compile: Literal["auto"] | bool = "auto",
        steps_per_execution: Literal["auto"] | int = "auto",
        run_eagerly: bool = False,
        **misplaced: object,
    ) -> None:
        """Sets how the model trains. Compiling again keeps the weights and renews the optimizers.

        Example:
            ```python
            model.compile(divergence="js", penalties=["r1"], discriminator_steps=2)
            ```

        Args:
            divergence: What the generator minimises: a name, a config or a `Divergence`.
            objective: The pair of losses: a name, a config or an `Objective`.
            generator_optimizer: A Keras optimizer. The default is the recipe's.
            discriminator_optimizer: Likewise.
            discriminator_steps: Its steps per generator step, each on fresh examples and noise.
            update: With `"alternating"` the generator's gradient passes through the updated
                discriminator; with `"simultaneous"`, through the one before the update.
            penalties: A list of `penalties.Penalty` objects or names, `None`, or `"auto"` for the
                recipe's. Networks of your own have none.
            augmentation: An `augmentation.Augmentation`, `"adaptive"`, `None` or `"auto"`.
            jit_compile: Whether TensorFlow uses XLA where it can. JAX always does, PyTorch never.
            steps_per_execution: Steps in one compiled call. `"auto"` takes many where that is
                faster, unless a callback needs to see every batch.
            run_eagerly: Runs the step uncompiled, for debugging.
        """
        refuse_misplaced(misplaced)
        options = Options(
            divergences.get(divergence),
            objectives.get(objective),
            keras.optimizers.get(generator_optimizer),
            keras.optimizers.get(discriminator_optimizer),
            discriminator_steps,
            update,
            parse_penalties(penalties),
            parse_augmentation(augmentation),
            jit_compile,
            steps_per_execution,
            run_eagerly,
        )
        self._equip(options)
        self.options, self.compiled = options, True
        self.run_eagerly, self.jit_compile = run_eagerly, False

    def train_step(self, data: Tensor | tuple[Tensor, Tensor]) -> dict[str, Tensor]:
        """Takes one step of Algorithm 2 on `x` or `(x, labels)`, in the networks' range.

        The step is in `training/step.py`; its two `GradientTape`s are in `backend/tensorflow.py`.

        Example:
            ```python
            class Watched(kc.CalibratedGAN):
                def train_step(self, data):
                    return super().train_step(data) | {"batch_mean": keras.ops.mean(data)}
            ```
        """
        executor = self._ready_trainer().executor(self._adaptation.output_codec)
        return executor.step.train(*select_fields(data))

    def test_step(self, data: Tensor | tuple[Tensor, Tensor]) -> dict[str, Tensor]:
        """Returns the logs for one batch in the networks' range, and changes nothing.

        Example:
            ```python
            logs = model.test_step(keras.ops.array(model.codec.to_network(points[:64])))
            ```
        """
        executor = self._ready_trainer().executor(self._adaptation.output_codec)
        return executor.step.test(*select_fields(data))

    def fit(
        self,
        x: Data = None,  # type: ignore[assignment]
        y: Labels | None = None,
        batch_size: int | None = None,
        epochs: int | None = None,
        verbose: int | str = "auto",
        callbacks: Callbacks = None,
        validation_split: float = 0.0,
        validation_data: Data | None = None,
        shuffle: bool = True,
        class_weight: None = None,
        sample_weight: None = None,
        initial_epoch: int = 0,
        steps_per_epoch: int | None = None,
        validation_steps: int | None = None,
        validation_batch_size: int | None = None,
        validation_freq: int | list[int] = 1,
    ) -> keras.callbacks.History:
        """Trains on an array, a DataFrame, a dataset or an iterator of batches.

        The arguments are Keras' own. `y` holds class labels, `batch_size` is the recipe's by
        default, and data starts over when `steps_per_epoch` asks for more than it has. Without
        that or `epochs`, a table gets as many steps as its recipe needs, and other data one pass.

        Example:
            ```python
            history = model.fit(points, epochs=2, validation_split=0.1)
            ```
        """
        self._check_targets(y, class_weight=class_weight, sample_weight=sample_weight)
        if steps_per_epoch is not None:
            whole_number("steps_per_epoch", steps_per_epoch)
        source = self._adaptation.source(x, y, batch_size)
        if validation_split and validation_data is None:
            source, validation_data = split_off(source, validation_split)
        self._adapt(source)
        trainer = self._ready_trainer()
        data, held_out = self._adaptation.check(source, brief=trainer.plan is not None), None
        if validation_data is not None:
            size = validation_batch_size or data.batch_size
            held_out = self._adaptation.check(self._adaptation.source(validation_data, None, size))

        def validate(epoch: int, callbacks: Callbacks) -> Logs:
            every = validation_freq
            due = (epoch + 1) % every == 0 if isinstance(every, int) else epoch + 1 in every
            logs = held_out and due and trainer.evaluate(held_out, validation_steps, callbacks, 0)
            return {f"val_{name}": value for name, value in (logs or {}).items()}

        if epochs is None and steps_per_epoch is None and self.recipe is not None:
            steps_per_epoch = self.recipe.default_steps(data.survey.size)
        schedule = range(initial_epoch, 1 if epochs is None else epochs)
        trainer.fit(data, schedule, steps_per_epoch, shuffle, callbacks, verbose, validate)
        self._ready_sampler()
        return self.history

    def evaluate(
        self,
        x: Data = None,  # type: ignore[assignment]
        y: Labels | None = None,
        batch_size: int | None = None,
        verbose: int | str = "auto",
        sample_weight: None = None,
        steps: int | None = None,
        callbacks: Callbacks = None,
        return_dict: bool = False,
    ) -> Logs | list[float]:
        """Returns the mean logs of `test_step`, in the order of `metrics_names`.

        Example:
            ```python
            print(model.evaluate(points, return_dict=True)["divergence"])
            ```
        """
        self._check_targets(y, sample_weight=sample_weight)
        data = self._adaptation.check(self._adaptation.source(x, y, batch_size), self._outputs)
        self._assemble()
        logs = self._ready_trainer().evaluate(data, steps, callbacks, verbose)
        return logs if return_dict else [logs[name] for name in self.metrics_names]

    def train_on_batch(
        self, x: Data, y: Labels | None = None, return_dict: bool = False
    ) -> Logs | list[float]:
        """Takes one step on a batch in the data's units.

        Example:
            ```python
            logs = model.train_on_batch(points[:64], return_dict=True)
            ```
        """
        steps, source = self._compiled_options().discriminator_steps, self._one_batch(x, y)
        self._adapt(source, is_all=False)
        history = self.fit(x, y, -(-source.size // steps), 1, verbose=0, shuffle=False).history
        logs = {name: values[0] for name, values in history.items()}
        return logs if return_dict else [logs[name] for name in self.metrics_names]

    def test_on_batch(
        self, x: Data, y: Labels | None = None, return_dict: bool = False
    ) -> Logs | list[float]:
        """Returns the logs for a batch in the data's units.

        Example:
            ```python
            logs = model.test_on_batch(points[:64], return_dict=True)
            ```
        """
        return self.evaluate(x, y, self._one_batch(x, y).size, verbose=0, return_dict=return_dict)

    def sample(
        self,
        count: int | None = None,
        seed: int | None = None,
        labels: Labels | None = None,
        refine: bool | int = False,
        truncation: float = 1.0,
        where: Mapping[Name, object] | None = None,
    ) -> Samples:
        """Returns generated examples, in the shape, range and dtype that `fit` was given.

        A table's are a DataFrame, with the same columns and dtypes.

        Example:
            ```python
            samples = model.sample(1000, seed=0)
            ```

        Args:
            count: How many. It may be left out when `labels` has one entry for each.
            seed: The same seed gives the same examples.
            labels: For a conditional model: one class, or one for each example, by number or by
                name. By default, classes are drawn as often as the data has them.
            refine: After `calibrate`, picks each example from this many candidates by their
                density ratio. `True` means 20. The cost grows in proportion.
            truncation: Shrinks the noise towards its centre by this factor. Below 1, samples are
                more typical and less varied.
            where: For a table: the value, or a list of the values, that some columns must have.
                Other rows are drawn and discarded, so the cost grows with their rarity.
        """
        batches = self._batches(count, seed, labels, refine, truncation, where)
        return self._decoder().present(np.concatenate(list(batches)))

    def sample_batches(
        self,
        count: int | None = None,
        seed: int | None = None,
        labels: Labels | None = None,
        refine: bool | int = False,
        truncation: float = 1.0,
        where: Mapping[Name, object] | None = None,
    ) -> Iterator[Samples]:
        """Yields what `sample` returns a batch at a time, so that memory stays flat.

        Example:
            ```python
            total = sum(batch.sum(axis=0) for batch in model.sample_batches(100_000))
            ```
        """
        batches = self._batches(count, seed, labels, refine, truncation, where)
        return map(self._decoder().present, batches)

    def generate(self, noise: TensorLike, labels: Labels | None = None) -> Samples:
        """Like `sample`, for noise of your own.

        Example:
            ```python
            typical = model.generate(np.zeros((1, *model.latent_shape)))
            ```
        """
        sampler, noise = self._ready_sampler(), to_numpy(noise).astype("float32")
        asked = self.condition.encode(None) if labels is None else self.condition.requested(labels)
        classes = None if asked is None else np.resize(asked, len(noise))
        codec = self._decoder()
        return codec.present(sampler.from_noise(codec, noise, classes))

    def logits(self, x: Data, labels: Labels | None = None) -> np.ndarray:
        """Returns the training discriminator's output for examples in the data's units.

        Several heads or positions are averaged.

        Example:
            ```python
            print(model.logits(points).mean())
            ```
        """
        score = self._ready_sampler(refresh=False).players.batched_logits(self._outputs)
        return np.concatenate([score(*batch) for batch in self._adaptation.encoded(x, labels)])

    def calibrate(
        self, data: Data, labels: Labels | None = None, steps: int | None = None, seed: int = 0
    ) -> CalibrationReport:
        """Fits the density ratio between `data` and what `sample` returns now.

        A new classifier trains on 80% of the data and is corrected on the rest, so the data
        that `fit` was given will do. Training is not affected, and more of it outdates the ratio.

        Example:
            ```python
            report = model.calibrate(points, steps=100)
            better = model.sample(100, refine=True)
            ```

        Args:
            data: Anything that `fit` takes, with at least 50 different examples.
            labels: The classes of an array's examples, for a conditional model.
            steps: The most steps that its network takes: 6,000 by default, and 1,500 on pixels.
                The rest of the work shrinks with it.
            seed: Seeds the split, the samples and the classifier.
        """
        self._ready_sampler(refresh=False)
        self._require_log_ratio()
        source = self._adaptation.labelled_source(data, labels)
        self._adapt(source)
        codec, sampler = self._decoder(), self._ready_sampler()
        may_jit = self.options is None or self.options.jit_compile is not False
        self._calibration = Calibration.fit(
            self._collect(source),
            functools.partial(sampler.examples, codec),
            self.num_classes,
            self.steps_done,
            steps,
            seed,
            images=codec.is_image and len(codec.network_shape) in (2, 3),
            jit=may_jit and backend.can_use_xla(),
            judge=self._judge(),
        )
        return self._calibration.report

    def log_density_ratio(self, x: Data, labels: Labels | None = None) -> np.ndarray:
        """Returns log p_data(x) / p_generator(x) for each example. It needs `calibrate`.

        Example:
            ```python
            too_rare = points[model.log_density_ratio(points) > 1]
            ```
        """
        ratio = self._current_calibration().log_ratio
        return np.concatenate([ratio(Examples(*b)) for b in self._adaptation.encoded(x, labels)])

    def estimate_divergence(
        self,
        data: Data,
        divergence: Identifier[Divergence] = "kl",
        labels: Labels | None = None,
        seed: int = 0,
    ) -> DivergenceEstimate:
        """Estimates a divergence of the data from the generator. It needs `calibrate`.

        It uses the fifth of the examples that `calibrate` is sure not to have trained on. To use
        all of some new data, pass it and samples to `density_ratio.estimate_divergence`.

        Example:
            ```python
            estimate = model.estimate_divergence(points, "hellinger")
            print(estimate.value, estimate.interval, estimate.reliable)
            ```
        """
        calibration, wanted = self._current_calibration(), divergences.get(divergence)
        real = self._collect(self._adaptation.labelled_source(data, labels))
        draw = functools.partial(self._ready_sampler().examples, self._decoder())
        return calibration.estimate(real, draw, wanted, seed)

    def __call__(
        self, inputs: Tensor | Sequence[Tensor], *args: object, **kwargs: object
    ) -> Tensor:
        self._ready_sampler(refresh=False)
        self._adaptation.output_codec.check_tensors()
        self._ready_sampler(refresh=not backend.is_tracing(keras.tree.flatten(inputs)[0]))
        return super().__call__(inputs, *args, **kwargs)

    def call(self, inputs: Tensor | Sequence[Tensor]) -> Tensor:
        """Maps noise, or `[noise, labels]`, to float examples in the data's units."""
        noise, labels = inputs if isinstance(inputs, Sequence) else (inputs, None)
        network = self._ready_sampler(refresh=False).network
        outputs = calling.call(network, noise, self.condition.encode_tensor(labels))
        return self._adaptation.output_codec.decode_tensor(outputs)

    def predict(self, *args: object, **kwargs: object) -> np.ndarray:
        """Maps noise, or `[noise, labels]`, to float examples in the data's units.

        Example:
            ```python
            samples = model.predict(np.random.normal(size=(100, *model.latent_shape)))
            ```
        """
        self._decoder().check_tensors()
        return super().predict(*args, **kwargs)

    def export(self, filepath: FilePath, format: str | None = None, **kwargs: object) -> None:
        """Exports the average generator alone, in the data's units, to run without this package.

        The ending chooses the format: `.tflite` is LiteRT, `.onnx` is ONNX, and anything else is a
        SavedModel folder.

        Example:
            ```python
            model.export("generator", verbose=False)
            ```
        """
        sampler = self._ready_sampler()
        self._adaptation.output_codec.check_tensors()
        specs = sampler.players.input_specs
        exporting.export(sampler.network, lambda x: self.call(x), specs, filepath, format, **kwargs)

    def get_config(self) -> Config:
        names = "generator discriminator seed prior average_decay condition name"
        config = {name: getattr(self, name) for name in names.split()} | {
            "architecture": self.recipe,
            "codec": self._adaptation.requested_codec,
            "data_range": self._adaptation.data_range,
            "format_version": saved_state.FORMAT_VERSION,
        }
        if self.generator is not None:
            networks = self.generator, self.discriminator
            config["auto_layers"] = [precision.auto_layers(network) for network in networks]
        return keras.saving.serialize_keras_object(config)

    @classmethod
    def from_config(cls, config: Config, custom_objects: Config | None = None) -> Self:
        config = keras.saving.deserialize_keras_object(
            migration.model_config(config), custom_objects
        )
        # Keras builds the networks later, just before it calls `build_from_config`.
        networks = config.pop("generator"), config.pop("discriminator")
        for network, names in zip(networks, config.pop("auto_layers", ()), strict=False):
            precision.restore(network, names)
        model = cls(**config)
        model.generator, model.discriminator = networks
        return model

    def get_build_config(self) -> Config | None:
        return None if self.generator is None else {"has_networks": True}

    def build_from_config(self, config: Config) -> None:
        self._adaptation.use(self.generator, self.discriminator)
        self._assemble()

    def get_compile_config(self) -> Config:
        options = self._trainer.options_in_use() if self._trainer else self.options
        return options.get_config() if options else {}

    def compile_from_config(self, config: Config) -> None:
        self.compile(**keras.saving.deserialize_keras_object(portable(config)))

    def save_own_variables(self, store: saved_state.Store) -> None:
        if self._sampler is not None:
            self._ready_sampler()
        # Kept with the weights, so that `save_weights` and `BackupAndRestore` carry them too.
        ratio = self.calibration_report and self._calibration and self._calibration.get_state()
        saved_state.write(store, self._adaptation.get_state() | {"calibration": ratio})

    def load_own_variables(self, store: saved_state.Store) -> None:
        state = migration.model_state(store)
        self._adaptation.set_state(state)
        ratio = state["calibration"]
        self._calibration = ratio and Calibration.from_state(ratio, self._judge())
        self.predict_function = None  # It holds the old units as constants.

    @property
    def _outputs(self) -> int:
        return self.options.objective.outputs if self.options else 1

    def _one_batch(self, x: Data, y: Labels | None) -> ArraySource:
        if not isinstance(source := self._adaptation.source(x, y), ArraySource):
            raise ValueError("Expected one batch, as an array. For a dataset, use `fit`.")
        return source

    def _batches(
        self,
        count: int | None,
        seed: int | None,
        labels: Labels | None,
        refine: bool | int,
        truncation: float,
        where: Mapping[Name, object] | None,
    ) -> Iterator[np.ndarray]:
        sampler, candidates = self._ready_sampler(), weighting.candidate_count(refine)
        if not 0 < truncation <= 1:
            raise ValueError(f"`truncation` must be above 0 and at most 1. Received: {truncation}")
        if refine and truncation < 1:
            raise ValueError("The ratio is for untruncated samples. Use `refine` or `truncation`.")
        calibration = self._current_calibration() if refine else None
        codec = self._decoder()
        return sampler.batches(
            codec, count, seed, labels, truncation, candidates, calibration, where
        )

    def _decoder(self) -> Codec:
        """The codec, once it has adjusted to the generator as it is now."""
        sampler, codec = self._ready_sampler(), self._adaptation.output_codec
        codec.follow(self.steps_done, sampler.outputs)
        return codec

    def _adapt(self, source: Source, is_all: bool = True) -> None:
        if self.codec is None:
            data = survey(source)
            data = data if is_all else dataclasses.replace(data, size=None)
            self._adaptation.adapt(source, data, self._outputs, self.progress)
            self._assemble()
            self.predict_function = None
            if self._trainer is not None:
                self._trainer.settle(self._adaptation.output_codec, data.size)

    def _assemble(self) -> None:
        """Builds what follows from networks that have just come."""
        players, recipe = self._adaptation.players, self.recipe
        if self._sampler is None and players is not None and recipe is not None:
            with self._adaptation.replicas.scope():
                sampler = Sampler(players, self.prior, self.progress, recipe, self.average_decay)
            self.generator, self.discriminator = players.generator, players.discriminator
            # Keras tracks the average through this attribute.
            self._sampled, self._sampler, self.built = sampler.network, sampler, True
            if self.options is not None:
                self._equip(self.options)

    def _equip(self, options: Options) -> None:
        """Builds what follows from options, if the networks are there."""
        if (sampler := self._sampler) is not None and self.recipe is not None:
            parts = (self.prior, self.progress, sampler.average, self._adaptation.replicas)
            self._trainer = Trainer(self, sampler.players, options, self.recipe, *parts)
            self.optimizer = self._trainer.optimizer

    def _compiled_options(self) -> Options:
        if self.options is None:
            raise ValueError('Call `model.compile()` first, for example with `divergence="rkl"`.')
        return self.options

    def _ready_trainer(self) -> Trainer:
        self._compiled_options()
        self._ready_sampler(refresh=False)
        assert self._trainer is not None
        return self._trainer

    def _ready_sampler(self, refresh: bool = True) -> Sampler:
        if self._sampler is None:
            raise ValueError("The networks are chosen from the data. Call `model.fit(data)` first.")
        if refresh and self._sampler.average is not None:
            self._sampler.average.refresh()
        return self._sampler

    def _check_targets(self, y: Labels | None, **weights: object) -> None:
        """Refuses what an ordinary model would take as targets and weights."""
        self._compiled_options()
        for name, value in weights.items():
            if value is not None:
                raise ValueError(f"`{name}` is not supported. Resample the data to weight it.")
        if y is None or self.condition.uses_labels:
            return
        if to_numpy(y).dtype.kind == "f":
            raise ValueError(
                "Received a float `y`, but a GAN has no targets: only class labels can condition "
                "the model. Leave `y` out, or pass integer labels to a model with `num_classes`."
            )
        warnings.warn(
            "`y` is ignored. To condition on it, create the model with `num_classes`.", stacklevel=3
        )

    def _collect(self, source: Source) -> Examples:
        checked = self._adaptation.check(source)
        codec = checked.codec
        return collect(
            checked.source,
            lambda x, y: (codec.to_network(x), self.condition.encode(y)),
            codec.network_shape,
        )

    def _judge(self) -> views.View | None:
        network = self.recipe and self.recipe.judge(self.discriminator)
        return views.through(network) if isinstance(network, keras.Model) else None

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
