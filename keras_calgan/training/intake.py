"""The model's side of its data: units and classes, learned once and checked ever after."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from keras_calgan.data.labels import class_indices
from keras_calgan.data.ranges import parse_range
from keras_calgan.data.sources import ArraySource, Batch, Source, as_source, to_numpy
from keras_calgan.data.survey import Survey, survey
from keras_calgan.data.units import Units
from keras_calgan.networks import dense
from keras_calgan.training.players import Players


class Intake:
    """Checks what a user passes, and converts it for the networks."""

    def __init__(self, data_range: Any, num_classes: int | None, class_names: Any) -> None:
        self.data_range, self.num_classes = parse_range(data_range), num_classes
        self.class_names: list[str] | None = None if class_names is None else list(class_names)
        if self.class_names is not None and len(set(self.class_names)) != num_classes:
            raise ValueError(
                f"Give each of num_classes={num_classes} classes a different name. "
                f"Received: class_names={class_names}"
            )
        self.units: Units | None = None
        self.players: Players | None = None

    def source(self, data: Any, labels: Any = None, batch_size: int | None = None) -> Source:
        """Wraps data. One label stands for all examples of an array."""
        if labels is not None and np.ndim(labels) == 0:
            labels = np.full(len(data), labels)
        shape = self.players.example_shape if self.players else None
        return as_source(data, batch_size, labels, shape)

    def inspect(self, source: Source, brief: bool = True) -> Survey:
        """Refuses data that does not suit the networks, or what the model has seen before."""
        data = survey(source, brief)
        if self.players is not None:
            self.players.check_data_shape(data.shape or (1,))
        if self.units is not None:
            self.units.check_scale(data)
        if self.num_classes:
            self.class_indices(data.labels, source.class_names)
        return data

    def checked_source(self, data: Any, labels: Any) -> Source:
        """Wraps and inspects data that is read once, and not trained on."""
        if labels is not None:
            self.class_indices(labels)
        source = self.source(data, labels, 1024)
        self.inspect(source)
        return source

    def batches(self, data: Any, labels: Any) -> Iterator[Batch]:
        """Yields data in order, converted for the networks."""
        return (self.to_network(*batch) for batch in self.checked_source(data, labels).batches())

    def learn(self, source: Source, data: Survey) -> None:
        """Takes the units and the class names from the first data that the model sees."""
        self.units = self.units or self._choose_units(data)
        if self.class_names is None and len(source.class_names or ()) == self.num_classes:
            self.class_names = list(source.class_names or ())

    def _choose_units(self, data: Survey) -> Units:
        players = self.players
        assert players is not None
        standardize = players.generator.name == dense.GENERATOR_NAME
        return Units.choose(
            data, self.data_range, players.example_shape, players.generator_range, standardize
        )

    def to_network(self, examples: np.ndarray, labels: Any) -> Batch:
        """Converts a batch. Before any `fit`, its units are read from the batch itself."""
        units = self.units or self._choose_units(survey(ArraySource(examples)))
        return units.to_network(examples), self.class_indices(labels) if self.num_classes else None

    @property
    def output_units(self) -> Units:
        """The data's units, or before any `fit` the generator's own."""
        assert self.players is not None
        return self.units or Units(
            self.players.example_shape, "float32", self.players.example_shape
        )

    def class_indices(self, labels: Any, source_names: Sequence[str] | None = None) -> np.ndarray:
        """Returns labels as int32 indices."""
        if self.num_classes is None:
            raise ValueError("`labels` needs a conditional model: create it with `num_classes`.")
        labels = None if labels is None else to_numpy(labels)
        return class_indices(labels, self.num_classes, self.class_names, source_names)

    def get_state(self) -> dict[str, Any]:
        return {"units": self.units and self.units.get_config(), "class_names": self.class_names}

    def set_state(self, state: dict[str, Any]) -> None:
        self.units = state["units"] and Units.from_config(state["units"])
        self.class_names = state["class_names"]
