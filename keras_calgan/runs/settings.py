"""What defines a run."""

import dataclasses
import functools
import hashlib
from collections.abc import Sequence

import keras
import numpy as np

from keras_calgan import recipes
from keras_calgan.configurable import Identifier
from keras_calgan.data import codecs
from keras_calgan.data.schema import Name
from keras_calgan.data.sources import ArraySource
from keras_calgan.data.survey import survey
from keras_calgan.model import CalibratedGAN
from keras_calgan.recipes import Recipe
from keras_calgan.runs.folder import load_model
from keras_calgan.types import Config, DataRange

_FIELDS = ("width", "latent_size", "generator_rate", "discriminator_rate", "precision", "weights")


@dataclasses.dataclass(frozen=True)
class Settings:
    """The choices of a run. It resumes only with the same ones, apart from `learning_rate`.

    Example:
        ```python
        settings = kc.runs.Settings(divergence="mkl", learning_rate=1e-4)
        kc.runs.train("mixture", "run", settings, steps=10, calibrate=False)
        ```

    Attributes:
        seed: Seeds everything.
        image_size: As in `data.load`.
        batch_size: Examples per batch: by default the recipe's.
        conditional: Whether to learn the data's classes.
        data_range: As in `CalibratedGAN`.
        architecture: As in `CalibratedGAN`.
        divergence: A name or a config, as in `compile`.
        objective: A name or a config, as in `compile`.
        discriminator_steps: As in `compile`.
        learning_rate: Adam's rate for both players, or `None` for the default. A resumed run
            takes a new rate, and with `None` keeps its latest.
        penalties: Names or configs, as in `compile`.
        augmentation: A name or a config, as in `compile`.
        extractor: If set, the best checkpoint is the one with the lowest Frechet distance under
            this extractor. Otherwise it has the lowest sliced Wasserstein distance.
        codec: `"images"` or `"vectors"`. By default the data decides.
        width: Replaces this field of the recipe, whether that was named or chosen from the data.
        latent_size: Likewise.
        generator_rate: Likewise.
        discriminator_rate: Likewise.
        precision: Likewise.
        weights: Likewise. It is needed only until the first checkpoint.
        mirror: Whether training also sees each image flipped left to right.
        start_from: A run or a model to fine-tune. It brings its networks, and its image size.
        categorical: As in `data.Tables`.
        numeric: Likewise.
        table_options: How to read a table's file: arguments of `data.read_table`, such as `drop`.
    """

    seed: int = 0
    image_size: int | tuple[int, int] | None = None
    batch_size: int | None = None
    conditional: bool = False
    data_range: DataRange = "auto"
    architecture: Identifier[Recipe] | None = None
    divergence: str | Config = "rkl"
    objective: str | Config = "calibrated"
    discriminator_steps: int = 1
    learning_rate: float | None = None
    penalties: str | Config | Sequence[str | Config] | None = "auto"
    augmentation: str | Config | None = "auto"
    extractor: str | None = None
    codec: str | None = None
    width: int | None = None
    latent_size: int | None = None
    generator_rate: float | None = None
    discriminator_rate: float | None = None
    precision: str | None = None
    weights: str | None = None
    mirror: bool = False
    start_from: str | None = None
    categorical: Sequence[Name] = ()
    numeric: Sequence[Name] = ()
    table_options: Config | None = None

    def __post_init__(self) -> None:
        if self.learning_rate is not None and not 0 < self.learning_rate < 1:
            raise ValueError(
                f"`learning_rate` must be between 0 and 1. Received: {self.learning_rate}"
            )

    @functools.cached_property
    def origin(self) -> CalibratedGAN | None:
        """The model that `start_from` names."""
        return None if self.start_from is None else load_model(self.start_from, compile=False)

    def recipe(self, data: ArraySource) -> Recipe:
        """Returns the recipe for `data`, with the fields that these settings change."""
        fields = {name: getattr(self, name) for name in _FIELDS if getattr(self, name) is not None}
        if self.origin is not None and self.origin.recipe is not None:
            if self.architecture or fields.keys() - {"generator_rate", "discriminator_rate"}:
                raise ValueError(
                    "A run that starts from another keeps its networks. Leave out the "
                    "architecture, width, latent size, precision and weights."
                )
            return self.origin.recipe.replace(**fields)
        return recipes.get(self.architecture or self._kind(data).default_recipe).replace(**fields)

    def _kind(self, data: ArraySource) -> codecs.Codec:
        """A codec that can say what the data is. A table's need not learn anything for that."""
        if data.schema is not None:
            return codecs.Tables(self.categorical, self.numeric)
        if self.categorical or self.numeric:
            raise ValueError("Only a table has columns to name. Leave categorical and numeric out.")
        return codecs.choose(survey(data, brief=True), self.data_range, self.codec)

    def new_model(self, data: ArraySource) -> CalibratedGAN:
        """Returns a compiled model that has adapted to `data`, and has not trained."""
        kind = self._kind(data)
        if self.mirror and not kind.is_image:
            raise ValueError("Only images can be mirrored. Leave `mirror` out.")
        codec: Identifier[codecs.Codec] | None = kind if data.schema else self.codec
        recipe = self.recipe(data)
        model = CalibratedGAN(
            seed=self.seed,
            condition="classes" if self.conditional else None,
            data_range="auto" if self.mirror else self.data_range,
            codec=codecs.Images(self.data_range, mirror=True) if self.mirror else codec,
            architecture=None if self.origin else recipe,
            start_from=self.origin,
        )
        generator, discriminator = recipe.optimizers()
        model.compile(
            divergence=self.divergence,
            objective=self.objective,
            generator_optimizer=generator,
            discriminator_optimizer=discriminator,
            discriminator_steps=self.discriminator_steps,
            penalties=self.penalties,
            augmentation=self.augmentation,
        )
        model.adapt(data)
        if self.learning_rate is not None:
            model.optimizer.learning_rate = self.learning_rate
        return model

    def get_config(self) -> Config:
        """The fields, in a form that JSON can hold."""
        values = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        return {
            name: keras.saving.serialize_keras_object(
                list(value) if isinstance(value, tuple) else value
            )
            for name, value in values.items()
        }

    def identity(self, data: ArraySource) -> Config:
        """What must match for a run to resume. The data may move, but not change."""
        digest = hashlib.sha256(repr(data.schema).encode() if data.schema else b"")
        for examples, labels in data.batches():
            digest.update(np.ascontiguousarray(examples).data)
            digest.update(
                repr(labels.tolist()).encode() if self.conditional and labels is not None else b""
            )
        fields, shape = self.get_config(), data.examples.shape
        del fields["weights"]  # The checkpoint holds them.
        fields["batch_size"] = data.batch_size
        fields["image_size"] = list(shape[1:3]) if len(shape) > 2 else None
        return fields | {"data": f"{data.examples.dtype} {shape} {digest.hexdigest()[:16]}"}
