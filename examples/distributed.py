"""Trains on every local GPU, or on a TPU, under a `tf.distribute` strategy."""

import argparse

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("source", help="anything that keras_calgan.data.load takes")
parser.add_argument("--tpu", help='a TPU\'s name, or "local" on a TPU VM')
parser.add_argument("--epochs", type=int, default=10)
arguments = parser.parse_args()
source, tpu, epochs = arguments.source, arguments.tpu, arguments.epochs

# --8<-- [start:train]
import tensorflow as tf

import keras_calgan as kc

if tpu:
    resolver = tf.distribute.cluster_resolver.TPUClusterResolver.connect(tpu)
    strategy = tf.distribute.TPUStrategy(resolver)
else:
    strategy = tf.distribute.MirroredStrategy()

with strategy.scope():
    model = kc.CalibratedGAN(seed=0)
    model.compile(divergence="rkl")
model.fit(kc.data.load(source, batch_size=64 * strategy.num_replicas_in_sync), epochs=epochs)
model.save("gan.keras")
# --8<-- [end:train]
