"""Finding the step and the player at which training first produced NaN."""

from typing import Any

import keras
import numpy as np
from keras import ops

from keras_calgan.training.players import Players
from keras_calgan.training.progress import Progress

_PLAYERS = ("discriminator", "generator")


class NaNWatch:
    """Records the first fault inside compiled code, where many steps may run in one call."""

    def __init__(self, players: Players, progress: Progress, replicas: Any) -> None:
        self._players, self._progress, self._replicas = players, progress, replicas
        # 0, or twice the step, counted from 1, plus the player's index.
        self.fault = keras.Variable("zeros", (), "int", trainable=False, name="fault")

    def check(self, values: Any, player: str, steps_ahead: int = 1) -> None:
        """Blames `player` if `values` are the first that are not finite."""
        finite = ops.isfinite(self._replicas.mean(ops.mean(values)))
        code = 2 * (self._progress.step + steps_ahead) + _PLAYERS.index(player)
        keep = ops.logical_or(finite, ops.greater(self.fault, 0))
        self.fault.assign(ops.where(keep, self.fault.value, code))

    def check_weights(self) -> None:
        """Catches an update that went wrong after its losses were measured."""
        for player in _PLAYERS:
            weights = getattr(self._players, player).weights
            total = sum((ops.sum(ops.cast(weight, "float32")) for weight in weights), ops.zeros(()))
            self.check(total, player, steps_ahead=0)

    def raise_if_faulty(self) -> None:
        """Raises `FloatingPointError` for a recorded fault, and forgets it."""
        if code := int(ops.convert_to_numpy(self.fault)):
            self.fault.assign(np.zeros((), "int32"))
            raise FloatingPointError(
                f"The {_PLAYERS[code % 2]} produced NaN or infinity at step {code // 2}, so "
                "training stopped before it could overwrite a checkpoint. Go back to the last one, "
                "with a lower learning rate or a divergence whose gradient is stable."
            )
