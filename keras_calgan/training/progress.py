"""How far training has come, and where it first went wrong."""

import zlib
from typing import NamedTuple

import keras
import numpy as np
from keras import ops

from keras_calgan import backend, migration, saved_state
from keras_calgan.data.conditions import Condition
from keras_calgan.training.players import Players
from keras_calgan.types import Tensor

# What the run's random numbers are for. Each purpose has a stream of its own.
EXAMPLE_ORDER, BATCH_ORDER, START, ENCODING = range(4)
_PLAYERS = ("discriminator", "generator")


class Position(NamedTuple):
    """A run's key and a step, as plain numbers that another thread can use during a step."""

    key: int
    step: int

    def rng(self, *purpose: int, skip: int = 0) -> np.random.Generator:
        """Returns NumPy's generator for this run and `purpose`, `skip` uniform numbers in."""
        return np.random.Generator(np.random.PCG64([self.key, *purpose]).advance(skip))


class Progress(keras.Layer):
    """Counters that are saved with the model, together with what the condition has counted.

    Noise and the order of examples are functions of `key` and `step`, so no random state is saved.
    """

    def __init__(self, seed: int, condition: Condition) -> None:
        super().__init__(name="progress", dtype="float32")
        self._condition = condition
        self.key = self._counter("key", "int", zlib.crc32(str(seed).encode()) % 2**30)
        self.step = self._counter("step", "int", 0)
        # The step at which the average generator's statistics were last measured.
        self.refreshed_at = self._counter("refreshed_at", "int", 0)
        self.augmentation_strength = self._counter("augmentation_strength", "float32", 0)
        self.built = True

    def _counter(self, name: str, dtype: str, start: int) -> keras.Variable:
        return self.add_weight(
            (), keras.initializers.Constant(start), dtype, trainable=False, name=name
        )

    @property
    def steps_done(self) -> int:
        """The number of generator steps so far."""
        return int(ops.convert_to_numpy(self.step))

    @property
    def position(self) -> Position:
        """Where training stands now."""
        return Position(int(ops.convert_to_numpy(self.key)), self.steps_done)

    def reseed(self, state: keras.Variable, stream: Tensor | int) -> None:
        """Sets a `SeedGenerator`'s state for this step. Each `stream` gets other numbers."""
        key = self.key + ops.cast(stream, self.key.dtype) * 1_000_003
        # Each draw adds 1 to the second number, so steps are spaced apart.
        state.assign(ops.cast(ops.stack([key, self.step * 1024]), state.dtype))

    def save_own_variables(self, store: saved_state.Store) -> None:
        counters = {weight.name: ops.convert_to_numpy(weight).item() for weight in self.weights}
        saved_state.write(store, {"counters": counters, "condition": self._condition.get_state()})

    def load_own_variables(self, store: saved_state.Store) -> None:
        state = migration.progress_state(store)
        for weight in self.weights:
            weight.assign(state["counters"][weight.name])
        self._condition.set_state(state["condition"])


class NaNWatch:
    """Records the first fault inside compiled code, where many steps may run in one call."""

    def __init__(self, players: Players, progress: Progress, replicas: backend.Replicas) -> None:
        self._players, self._progress, self._replicas = players, progress, replicas
        # 0, or twice the step, counted from 1, plus the player's index.
        self.fault = keras.Variable("zeros", (), "int", trainable=False, name="fault")

    def check(self, values: Tensor, player: str, steps_ahead: int = 1) -> None:
        """Blames `player` if `values` are the first that are not finite."""
        finite = ops.isfinite(self._replicas.mean(ops.mean(values)))
        code = 2 * (self._progress.step + steps_ahead) + _PLAYERS.index(player)
        keep = ops.logical_or(finite, ops.greater(self.fault, 0))
        self.fault.assign(ops.where(keep, self.fault.value, code))

    def check_weights(self) -> None:
        """Catches an update that went wrong after its losses were measured."""
        networks = (self._players.heads, self._players.generator)
        for player, network in zip(_PLAYERS, networks, strict=True):
            sums = (ops.sum(ops.cast(weight, "float32")) for weight in network.weights)
            self.check(sum(sums, ops.zeros(())), player, steps_ahead=0)

    def raise_if_faulty(self) -> None:
        """Raises `FloatingPointError` for a recorded fault, and forgets it."""
        if code := int(ops.convert_to_numpy(self.fault)):
            self.fault.assign(np.zeros((), "int32"))
            raise FloatingPointError(
                f"The {_PLAYERS[code % 2]} produced NaN or infinity at step {code // 2}, so "
                "training stopped before it could overwrite a checkpoint. Go back to the last one, "
                "with a lower learning rate."
            )
