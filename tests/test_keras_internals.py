"""What this package assumes about private parts of Keras."""

import keras
import tiny
from keras import layers

from keras_calgan import keras_internals


def test_all_layers_reaches_into_wrappers_and_nested_models():
    dense = layers.Dense(1)
    network = tiny.stack((2, 2), tiny.stack((2, 2), layers.TimeDistributed(dense)))
    assert dense in keras_internals.all_layers(network)


def test_seed_states_control_dropout():
    dropout = layers.Dropout(0.5)
    (found,) = keras_internals.seed_states(tiny.stack((2,), layers.Dense(1), dropout))
    masks = []
    for state in (1, 1, 2):
        found.assign([state, 0])
        masks.append(tiny.numpy(dropout(tiny.points(), training=True)).tolist())
    assert masks[0] == masks[1] != masks[2]


def test_backup_and_restore_leaves_its_epoch_on_the_model(tmp_path):
    model, backup = tiny.gan(), keras.callbacks.BackupAndRestore(tmp_path)
    backup.set_model(model)
    backup.on_epoch_end(6)
    backup.on_train_begin()
    assert [keras_internals.take_restored_epoch(model) for _ in range(2)] == [7, None]


def test_a_portable_config_names_no_backends_optimizer():
    optimizer = keras.optimizers.LossScaleOptimizer(keras.optimizers.Adam(0.25))
    config = keras_internals.portable(keras.saving.serialize_keras_object(optimizer))
    assert "torch" not in str(config)
    assert float(keras.saving.deserialize_keras_object(config).learning_rate) == 0.25


def test_dataset_stages_are_named_from_the_last():
    import tensorflow as tf

    dataset = tf.data.Dataset.from_tensor_slices([1, 2]).batch(2).unbatch()
    wanted = ["Unbatch", "Batch", "TensorSlice"]
    assert [name for name in keras_internals.dataset_stages(dataset) if name in wanted] == wanted
