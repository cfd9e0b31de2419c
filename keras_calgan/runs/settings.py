"""What defines a run."""

import dataclasses
import hashlib
from collections.abc import Sequence

import keras
import numpy as np

from keras_calgan.data.sources import ArraySource
from keras_calgan.model import CalibratedGAN
from keras_calgan.training import defaults
from keras_calgan.types import Config, DataRange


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
        batch_size: Examples per batch: by default 32 images or 64 vectors.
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
    """

    seed: int = 0
    image_size: int | tuple[int, int] | None = None
    batch_size: int | None = None
    conditional: bool = False
    data_range: DataRange = "auto"
    architecture: str | None = None
    divergence: str | Config = "rkl"
    objective: str | Config = "calibrated"
    discriminator_steps: int = 1
    learning_rate: float | None = None
    penalties: str | Config | Sequence[str | Config] | None = "auto"
    augmentation: str | Config | None = "auto"
    extractor: str | None = None

    def __post_init__(self) -> None:
        if self.learning_rate is not None and not 0 < self.learning_rate < 1:
            raise ValueError(
                f"`learning_rate` must be between 0 and 1. Received: {self.learning_rate}"
            )

    def new_model(self, data: ArraySource) -> CalibratedGAN:
        """Returns a compiled, untrained model for `data`."""
        model = CalibratedGAN(
            seed=self.seed,
            num_classes=_class_count(data) if self.conditional else None,
            data_range=self.data_range,
            architecture=self.architecture,
        )
        architecture = self.architecture or defaults.architecture_for(data.examples.shape[1:])
        generator, discriminator = defaults.adams(architecture, self.learning_rate)
        model.compile(
            divergence=self.divergence,
            objective=self.objective,
            generator_optimizer=generator,
            discriminator_optimizer=discriminator,
            discriminator_steps=self.discriminator_steps,
            penalties=self.penalties,
            augmentation=self.augmentation,
        )
        # No epoch runs, but the data is checked and all that is automatic is chosen.
        model.fit(data, epochs=0, verbose=0)
        return model

    def get_config(self) -> Config:
        """The fields, in a form that JSON can hold."""
        return {
            name: keras.saving.serialize_keras_object(
                list(value) if isinstance(value, tuple) else value
            )
            for name, value in vars(self).items()
        }

    def identity(self, data: ArraySource) -> Config:
        """What must match for a run to resume. The data may move, but not change."""
        digest = hashlib.sha256()
        for examples, labels in data.batches():
            digest.update(np.ascontiguousarray(examples).data)
            digest.update(
                repr(labels.tolist()).encode() if self.conditional and labels is not None else b""
            )
        fields, shape = self.get_config(), data.examples.shape
        fields["batch_size"] = data.batch_size
        fields["image_size"] = list(shape[1:3]) if len(shape) > 2 else None
        return fields | {"data": f"{data.examples.dtype} {shape} {digest.hexdigest()[:16]}"}


def _class_count(data: ArraySource) -> int:
    if data.class_names:
        return len(data.class_names)
    if data.labels is None or data.labels.dtype.kind not in "biuf":
        raise ValueError(
            "A conditional model needs classes. Put every image in a subfolder named after its "
            "class, or save integer labels as `y` beside `x` in an .npz file."
        )
    one_hot = data.labels.ndim == 2 and data.labels.shape[1] > 1
    count = data.labels.shape[1] if one_hot else int(data.labels.max()) + 1
    if count > max(data.size, 1000):
        raise ValueError(
            f"The labels go up to {count - 1}. Number the classes from 0, without gaps."
        )
    return count
