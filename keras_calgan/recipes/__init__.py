"""What the library chooses for each kind of data: networks, optimizers and regularisers."""

from keras_calgan.configurable import Identifier, resolve
from keras_calgan.recipes.base import Plain, Recipe
from keras_calgan.recipes.built_in import MLP, ResNet, SmallCNN, StandardCNN
from keras_calgan.recipes.photo import Photo
from keras_calgan.recipes.table import Table

__all__ = [
    "MLP",
    "NAMES",
    "Photo",
    "Plain",
    "Recipe",
    "ResNet",
    "SmallCNN",
    "StandardCNN",
    "Table",
    "get",
]

NAMES: dict[str, type[Recipe]] = {
    "mlp": MLP,
    "photo": Photo,
    "table": Table,
    "small_cnn": SmallCNN,
    "standard_cnn": StandardCNN,
    "resnet": ResNet,
}


def get(identifier: Identifier[Recipe]) -> Recipe:
    """Returns the `Recipe` for a name, a config or an instance.

    Example:
        ```python
        recipe = kc.recipes.get("small_cnn").replace(width=48)
        ```
    """
    return resolve(identifier, Recipe, NAMES)
