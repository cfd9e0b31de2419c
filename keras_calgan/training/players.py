"""The generator and the discriminator, checked against each other."""

import functools
import math

import keras
from keras import ops

from keras_calgan.data.codecs import Outputs
from keras_calgan.data.conditions import Condition
from keras_calgan.keras_internals import all_layers
from keras_calgan.networks import SplitDiscriminator, calling, probing
from keras_calgan.networks.anchors import anchors_in
from keras_calgan.objectives import Objective
from keras_calgan.types import Shape, Tensor


class Players:
    """Two networks that fit together, and what training needs to know about them.

    Attributes:
        front: The discriminator's frozen first part, or `None`.
        heads: The part that trains, which is all of it where there is no front.
    """

    def __init__(
        self, generator: keras.Model, discriminator: keras.Model, condition: Condition
    ) -> None:
        self.generator, self.discriminator, self.condition = generator, discriminator, condition
        self._check_inputs("generator", generator)
        self._check_inputs("discriminator", discriminator)
        split = isinstance(discriminator, SplitDiscriminator)
        self.front = discriminator.front if split else None
        self.heads = discriminator.heads if split else discriminator
        shapes = calling.input_shapes(generator)
        if shapes is None or None in shapes[0]:
            raise ValueError(
                "The size of the noise is read from the generator, which has no fixed input "
                "shape. Start it with `keras.Input((latent_size,))`, or call it once on noise."
            )
        self.latent_shape = shapes[0]
        example = calling.call(generator, *self._symbolic(self.latent_shape))
        self.example_shape: Shape = tuple(example.shape[1:])
        try:
            heads = calling.heads(discriminator, *self._symbolic(self.example_shape))
        except ValueError as error:
            raise ValueError(
                f"The generator makes examples of shape {self.example_shape}, but the "
                f"discriminator takes {calling.input_shapes(discriminator)}. Make them agree."
            ) from error
        self._head_shapes: list[Shape] = [tuple(head.shape[1:]) or (1,) for head in heads]
        self._batched: dict[int, calling.BatchedFunction] = {}

    def _check_inputs(self, name: str, network: object) -> None:
        if not isinstance(network, keras.Model):
            raise ValueError(
                f"The {name} must be a `keras.Model`. Received: {network!r}. "
                "Pass both networks, or neither."
            )
        shapes, num_classes = calling.input_shapes(network), self.condition.num_classes
        if shapes is not None and len(shapes) != 1 + len(self.condition.input_specs):
            raise ValueError(
                f"The {name} has {len(shapes)} inputs, and num_classes={num_classes}. With "
                "`num_classes`, both networks take `[inputs, labels]`; without it, one input."
            )
        if shapes is not None and shapes[1:] not in ([], [()], [(1,)], [(num_classes,)]):
            raise ValueError(
                f"The {name}'s second input has shape {shapes[1]}. Labels have shape () or (1,), "
                f"or ({num_classes},) if they are one-hot."
            )
        if (built_for := probing.class_capacity(network)) < (num_classes or 0):
            raise ValueError(
                f"The {name} was built for {built_for} classes, not {num_classes}. "
                "Give the networks and the model the same `num_classes`."
            )

    def _symbolic(self, shape: Shape) -> tuple[Tensor, Tensor | None]:
        specs = self.condition.input_specs
        labels = [keras.KerasTensor((2, *spec.shape[1:]), spec.dtype) for spec in specs]
        return keras.KerasTensor((2, *shape)), labels[0] if labels else None

    @property
    def input_specs(self) -> list[keras.InputSpec]:
        """What the generator takes."""
        noise = keras.InputSpec("float32", (None, *self.latent_shape), name="noise")
        return [noise, *self.condition.input_specs]

    def outputs(self, from_recipe: bool) -> Outputs:
        """What the generator makes, for a codec to match."""
        bounds = probing.output_range(self.generator, self.latent_shape, self.condition)
        return Outputs(self.example_shape, bounds, from_recipe or bool(anchors_in(self.generator)))

    def features(self, examples: Tensor) -> list[Tensor]:
        """What the heads see of examples."""
        return [examples] if self.front is None else calling.heads(self.front, examples)

    def logits(
        self, features: list[Tensor], labels: Tensor | None, objective: Objective, training: bool
    ) -> list[Tensor]:
        """Each head's logits as an objective takes them: a row for each position of an example."""
        outputs = calling.heads(self.heads, features, labels, training)
        if objective.outputs == 1:
            return [ops.reshape(head, (-1,)) for head in outputs]
        if self._heads_are_columns(objective):
            return [ops.concatenate([ops.reshape(head, (-1, 1)) for head in outputs], axis=1)]
        return [ops.reshape(head, (-1, objective.outputs)) for head in outputs]

    def batched_logits(self, outputs: int) -> calling.BatchedFunction:
        """Returns a function from arrays of examples to `outputs` mean logits for each."""

        def mean_logits(examples: Tensor, labels: Tensor | None) -> Tensor:
            if outputs == 1 and len(self._head_shapes) > 1 or self._head_shapes[0][1:]:
                return calling.score(self.discriminator, examples, labels)
            logits = calling.call(self.discriminator, examples, labels)
            return ops.reshape(logits, (-1,)) if self._head_shapes == [(1,)] else logits

        if outputs not in self._batched:
            self._batched[outputs] = calling.BatchedFunction(
                mean_logits, self.discriminator, example_shape=self.example_shape
            )
        return self._batched[outputs]

    def _heads_are_columns(self, objective: Objective) -> bool:
        return self._head_shapes == [(1,)] * objective.outputs

    @functools.cached_property
    def needs_separate_passes(self) -> bool:
        """Whether real and generated examples would affect each other in one batch."""
        return probing.mixes_examples(self.discriminator, self.example_shape, self.condition)

    @functools.cached_property
    def _outputs_probabilities(self) -> bool:
        bounds = probing.output_range(self.discriminator, self.example_shape, self.condition)
        return bounds == (0, 1)

    def check_batch_size(self, size: int) -> None:
        """Refuses a batch from which batch norm would remove all of the noise."""
        if size == 1 and any(map(probing.normalizes_vectors, all_layers(self.generator))):
            raise ValueError(
                "The generator has batch norm after a dense layer, which cannot train on one "
                "example at a time. Use a `batch_size` of at least 2, and as many examples."
            )

    def check_objective(self, objective: Objective) -> None:
        """Refuses a discriminator whose outputs the objective would misread."""
        shapes, wanted = self._head_shapes, objective.outputs
        # One flat output of another width is a forgotten last layer, and not a map of patches.
        must_end_so = wanted > 1 or (len(shapes) == 1 and len(shapes[0]) == 1)
        misfits = [shape for shape in shapes if shape[-1] != wanted]
        if must_end_so and misfits and not self._heads_are_columns(objective):
            raise ValueError(
                f"{objective!r} needs {wanted} discriminator output(s) per example. Received "
                f"{math.prod(misfits[0])}. End the discriminator in `Dense({wanted})`, or compile "
                "before the networks are chosen."
            )
        if self._outputs_probabilities:
            raise ValueError(
                "The discriminator outputs probabilities, but logits are expected. Remove its "
                "final sigmoid: end it in `Dense(1)`, with no activation."
            )
