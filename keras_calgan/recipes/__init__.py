"""What the library chooses for each kind of data: networks, optimizers and regularisers."""

from keras_calgan.recipes.base import Plain, Recipe
from keras_calgan.recipes.built_in import MLP, NAMES, ResNet, SmallCNN, StandardCNN, get
from keras_calgan.recipes.photo import Photo

__all__ = ["Photo", "MLP", "NAMES", "Plain", "Recipe", "ResNet", "SmallCNN", "StandardCNN", "get"]
