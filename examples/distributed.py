"""Trains on every local GPU or, with `KERAS_BACKEND=jax`, on every core of a TPU."""

# --8<-- [start:train]
import keras

import keras_calgan as kc

if keras.backend.backend() == "jax":
    strategy = keras.distribution.DataParallel()
    replicas = len(keras.distribution.list_devices())
else:
    import tensorflow as tf

    strategy = tf.distribute.MirroredStrategy()
    replicas = strategy.num_replicas_in_sync

with strategy.scope():
    model = kc.CalibratedGAN(seed=0)
    model.compile(divergence="rkl")
    model.fit(kc.data.load("photos", batch_size=64 * replicas), epochs=10)
model.save("gan.keras")
# --8<-- [end:train]
