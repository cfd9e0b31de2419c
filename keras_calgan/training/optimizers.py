"""The two players' optimizers, shown to Keras' callbacks as one."""

import keras

from keras_calgan import backend
from keras_calgan.backend.interface import Gradients
from keras_calgan.keras_internals import all_layers
from keras_calgan.saved_state import Store
from keras_calgan.types import Tensor


class Updater:
    """One player's optimizer, built on the weights that were trainable at `compile`."""

    def __init__(self, network: keras.Model, optimizer: keras.Optimizer, name: str) -> None:
        self.network = network
        self.weights = list(network.trainable_weights)
        if optimizer.built:  # It holds the moments of another player, or of an earlier `compile`.
            optimizer = type(optimizer).from_config(optimizer.get_config())
        half = any(layer.compute_dtype == "float16" for layer in all_layers(network))
        if half and not isinstance(optimizer, keras.optimizers.LossScaleOptimizer):
            optimizer = keras.optimizers.LossScaleOptimizer(optimizer)
        optimizer.name = name
        optimizer.build(self.weights)
        optimizer.built = True
        self.optimizer = optimizer

    def apply(self, gradients: Gradients) -> None:
        """Takes one step."""
        if self.weights:
            backend.apply_gradients(self.optimizer, gradients, self.weights)

    def check_current(self) -> None:
        """Refuses to train weights other than those that the optimizer was built on."""
        if list(map(id, self.weights)) != list(map(id, self.network.trainable_weights)):
            raise ValueError(
                f"Layers of the {self.optimizer.name} were frozen or thawed since `compile`. "
                "Call `compile` again."
            )


class PlayerOptimizers(keras.optimizers.Optimizer):
    """What `model.optimizer` is. Setting its rate sets both players'.

    Attributes:
        generator: The generator's optimizer, whose rate and iterations this one reports.
        discriminator: The discriminator's optimizer.
    """

    def __init__(self, generator: keras.Optimizer, discriminator: keras.Optimizer) -> None:
        super().__init__(learning_rate=0.0, name="players")
        self.generator, self.discriminator = generator, discriminator
        self.built = True

    @property
    def optimizers(self) -> list[keras.Optimizer]:
        return [self.generator, self.discriminator]

    @property
    def variables(self) -> list[keras.Variable]:
        return [*self.generator.variables, *self.discriminator.variables]

    @property
    def iterations(self) -> Tensor:
        return self.generator.iterations

    @property
    def learning_rate(self) -> Tensor:
        return self.generator.learning_rate

    @learning_rate.setter
    def learning_rate(self, rate: float | keras.optimizers.schedules.LearningRateSchedule) -> None:
        for player in self.optimizers:
            player.learning_rate = rate

    def save_own_variables(self, store: Store) -> None:
        """Nothing: Keras finds the two optimizers among the attributes, and saves each."""

    def load_own_variables(self, store: Store) -> None:
        """Nothing, likewise."""
