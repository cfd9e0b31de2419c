"""What the networks are told beside noise or an example: nothing, or a class."""

import copy
from collections.abc import Sequence

import keras
import numpy as np
from keras import ops

from keras_calgan.arguments import whole_number
from keras_calgan.configurable import Configurable, Identifier, register, resolve
from keras_calgan.data.sources import to_numpy
from keras_calgan.types import Config, Labels, State, Tensor

_MOST_CLASSES_OF_ONE = 1000


@register
class Condition(Configurable):
    """No condition, and the base of those that there are. `model.condition` is one.

    A condition turns labels as users give them into what the networks take, and draws them for
    samples. Without one, all of that is `None`, so the rest of the library need not ask.

    Example:
        ```python
        assert model.condition.num_classes is None
        ```

    Attributes:
        num_classes: How many classes the networks know, or `None`.
        class_names: The name of each, if they have names.
    """

    num_classes: int | None = None
    class_names: list[str] | None = None
    uses_labels = False

    @property
    def input_specs(self) -> list[keras.InputSpec]:
        """The inputs that it adds to each network."""
        return []

    def expect(self, num_classes: int | None) -> None:
        """Fixes the number of classes, for networks that exist before any data."""

    def adapt(self, labels: Labels | None, names: Sequence[str] | None = None) -> None:
        """Learns from the first data's labels. `names` are what the data calls its classes."""

    def encode(
        self, labels: Labels | None, names: Sequence[str] | None = None
    ) -> np.ndarray | None:
        """Returns the data's labels as the networks take them."""
        return None

    def encode_tensor(self, labels: Tensor | None) -> Tensor | None:
        """`encode` in a graph, where labels are numbers."""
        return labels

    def requested(self, labels: Labels) -> np.ndarray:
        """Like `encode`, for labels that a user asks samples for."""
        raise ValueError("`labels` needs a conditional model: create it with `num_classes`.")

    def record(self, encoded: np.ndarray | None) -> None:
        """Counts labels that the networks train on."""

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray | None:
        """Draws encoded labels as often as the data has them."""
        return None

    def placeholder(self, count: int) -> np.ndarray | None:
        """Returns valid encoded labels, for trying a network."""
        return None

    def in_turns(self, count: int, most: int | None = None) -> np.ndarray | None:
        """Returns labels for `sample` that go round the first `most` classes that it learned."""
        return None

    def name(self, label: int | str | None) -> str | None:
        """Returns what to call the class of a label."""
        return None

    def get_state(self) -> State:
        """Returns what it learned from the data."""
        return {}

    def set_state(self, state: State) -> None:
        """Takes back any of the entries of `get_state`."""
        for name, value in state.items():
            setattr(self, name, value)


@register
class Classes(Condition):
    """Each example has a class. The classes are the labels that the data has.

    Labels are strings, whole numbers or one-hot rows. Numbers need not start at 0, nor be
    consecutive.

    Example:
        ```python
        model = kc.CalibratedGAN(condition=kc.data.Classes())
        model.adapt(points, np.where(points[:, 0] > 0, "right", "left"))
        assert model.class_names == ["left", "right"]
        ```

    Args:
        num_classes: How many there are. By default, as many as the first data shows.
        class_names: A name for each. By default, those of the data.
    """

    uses_labels = True

    def __init__(
        self, num_classes: int | None = None, class_names: Sequence[str] | None = None
    ) -> None:
        self.class_names = None if class_names is None else list(class_names)
        self.expect(len(class_names) if class_names and num_classes is None else num_classes)
        if self.class_names is not None and len(set(self.class_names)) != self.num_classes:
            raise ValueError(
                f"Give each of num_classes={num_classes} classes a different name. "
                f"Received: class_names={class_names}"
            )

    def expect(self, num_classes: int | None) -> None:
        self.num_classes = None if num_classes is None else whole_number("num_classes", num_classes)
        # The number that stands for each class in the data, and how often each was seen.
        self.numbers = np.arange(self.num_classes or 0)
        self.counts = np.zeros(self.num_classes or 0, "int64")

    @property
    def input_specs(self) -> list[keras.InputSpec]:
        if self.num_classes is None:
            raise ValueError("Networks of your own need the number of classes: pass `num_classes`.")
        return [keras.InputSpec("int32", (None,), name="labels")]

    def adapt(self, labels: Labels | None, names: Sequence[str] | None = None) -> None:
        found = self._flat(labels)
        seen = np.unique(found)
        if found.dtype.kind == "U":
            names = seen.tolist()
        if self.num_classes is None:
            if len(seen) > max(_MOST_CLASSES_OF_ONE, len(found) / 2):
                raise ValueError(
                    f"{len(found)} examples have {len(seen)} different labels, which looks like "
                    "identifiers and not classes. Group them, or train without a condition."
                )
            width = to_numpy(labels).shape[1:]
            count = len(names) if names else width[0] if width > (1,) else len(seen)
            self.expect(count)
        if self.class_names is None and len(names or ()) == self.num_classes:
            self.class_names = list(names or ())
        numbered = not names and len(seen) == self.num_classes
        self.numbers = seen if numbered else self.numbers
        self.counts = np.bincount(self.encode(labels, names), minlength=len(self.numbers))

    def encode(self, labels: Labels | None, names: Sequence[str] | None = None) -> np.ndarray:
        found, ours = self._flat(labels), self.class_names or []
        indices = {name: index for index, name in enumerate(ours)}
        if found.dtype.kind == "U":
            if unknown := sorted(set(found.tolist()) - set(indices)):
                choices = f"one of {ours}, or " if ours else ""
                raise ValueError(f"Unknown class {unknown[0]!r}. Use {choices}{self._numbers()}.")
            return np.array([indices[name] for name in found.tolist()], "int32")
        if any(indices.get(name, index) != index for index, name in enumerate(names or ())):
            raise ValueError(
                f"The data's classes are {names}, but the model's are {ours}. "
                "Give the data the same classes, in the same order."
            )
        places = np.searchsorted(self.numbers, found).clip(max=len(self.numbers) - 1)
        if len(unknown_numbers := found[self.numbers[places] != found]):
            raise ValueError(
                f"Class labels must be {self._numbers()}. Received {unknown_numbers[0]}. "
                "Renumber them, or create the model with another `num_classes`."
            )
        return places.astype("int32")

    def encode_tensor(self, labels: Tensor | None) -> Tensor | None:
        if labels is None or self._counts_from_zero:
            return labels
        passed = ops.greater(
            ops.reshape(labels, (-1, 1)), ops.array(self.numbers[:-1], labels.dtype)
        )
        return ops.sum(ops.cast(passed, "int32"), axis=1)

    def requested(self, labels: Labels) -> np.ndarray:
        encoded = self.encode(labels)
        if len(untrained := np.setdiff1d(encoded, self._learned())):
            raise ValueError(
                f"The data had no example of class {self.name(self.numbers[untrained[0]])}, so "
                "the model cannot make one. Ask for another class."
            )
        return encoded

    def record(self, encoded: np.ndarray | None) -> None:
        assert encoded is not None
        self.counts = self.counts + np.bincount(encoded, minlength=len(self.counts))

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        counts = self.counts if self.counts.any() else np.ones(len(self.counts))
        return rng.choice(len(counts), count, p=counts / counts.sum()).astype("int32")

    def placeholder(self, count: int) -> np.ndarray:
        return np.zeros(count, "int32")

    def in_turns(self, count: int, most: int | None = None) -> np.ndarray:
        return np.resize(self.numbers[self._learned()[:most]], count)

    def name(self, label: int | str | None) -> str:
        (index,) = self.encode(label)
        return self.class_names[index] if self.class_names else str(self.numbers[index])

    def get_config(self) -> Config:
        return {"num_classes": self.num_classes, "class_names": self.class_names}

    def get_state(self) -> State:
        return {"class_names": self.class_names, "numbers": self.numbers, "counts": self.counts}

    def _learned(self) -> np.ndarray:
        return np.flatnonzero(self.counts) if self.counts.any() else np.arange(len(self.counts))

    @property
    def _counts_from_zero(self) -> bool:
        return np.array_equal(self.numbers, np.arange(len(self.numbers)))

    def _numbers(self) -> str:
        if self._counts_from_zero:
            return f"whole numbers from 0 to {len(self.numbers) - 1}"
        return f"the numbers {self.numbers.tolist()}"

    def _flat(self, labels: Labels | None) -> np.ndarray:
        """Returns one string or one whole number for each example."""
        if labels is None:
            raise ValueError(
                "The model is conditional, but the data has no labels. Give `(x, label)` pairs, a "
                "folder with one subfolder for each class, or `y` beside `x` in an .npz file."
            )
        found = np.atleast_1d(to_numpy(labels))
        if found.dtype == object:  # As pandas and TensorFlow hold strings.
            found = np.array(found.tolist())
        if found.dtype.kind == "S":
            found = np.strings.decode(found, "utf-8")
        if found.shape[1:] == (1,):
            found = found[:, 0]
        elif found.ndim == 2 and self.num_classes in (None, found.shape[1]) and _is_one_hot(found):
            found = found.argmax(axis=1)
        if found.ndim == 1 and found.dtype.kind == "U":
            return found
        if found.ndim != 1 or found.dtype.kind not in "biuf" or (found != found.round()).any():
            raise ValueError(
                "Class labels must be strings, whole numbers or one-hot rows, with none missing. "
                f"Received {found.dtype} values of shape {found.shape}."
            )
        return found.astype("int64")


def _is_one_hot(rows: np.ndarray) -> bool:
    return bool(np.isin(rows, (0, 1)).all() and (rows.sum(axis=1) == 1).all())


def get(
    identifier: Identifier[Condition] | None,
    num_classes: int | None = None,
    class_names: Sequence[str] | None = None,
) -> Condition:
    """Returns a new `Condition` for the three arguments of `CalibratedGAN` that describe one."""
    if num_classes is None and class_names is None:
        found = resolve(identifier or "none", Condition, {"none": Condition, "classes": Classes})
        # It learns from the data, so two models cannot share one.
        return copy.deepcopy(found)
    if identifier is not None:
        raise ValueError("Pass either `condition`, or `num_classes` and `class_names`, not both.")
    return Classes(num_classes, class_names)
