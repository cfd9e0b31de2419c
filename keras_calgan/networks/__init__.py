"""Ready-made pairs of networks. Each function returns `(generator, discriminator)`."""

from keras_calgan.networks.convolutional import small_cnn, standard_cnn
from keras_calgan.networks.dense import mlp
from keras_calgan.networks.residual import resnet
from keras_calgan.networks.split import SplitDiscriminator

__all__ = ["SplitDiscriminator", "mlp", "resnet", "small_cnn", "standard_cnn"]
