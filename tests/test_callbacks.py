import gc
import warnings

import keras
import numpy as np
import pytest
import tiny
from IPython.display import DisplayHandle
from keras import callbacks
from PIL import Image
from tiny import fit, gan, points, same, state

import keras_calgan as kc


def at_epoch(number, action):
    return callbacks.LambdaCallback(on_epoch_begin=lambda epoch, _: epoch == number and action())


def interrupt():
    raise KeyboardInterrupt


def rates(model):
    return [float(player.learning_rate.numpy()) for player in model.optimizer.optimizers]


def test_keras_callbacks_need_no_manual_build(tmp_path):
    model = kc.CalibratedGAN()
    model.compile(jit_compile=False)
    every = [
        callbacks.ModelCheckpoint(tmp_path / "best.keras", monitor="loss", save_best_only=True),
        callbacks.BackupAndRestore(tmp_path / "backup"),
        callbacks.EarlyStopping(
            "divergence", min_delta=9, patience=1, mode="min", restore_best_weights=True
        ),
        callbacks.CSVLogger(tmp_path / "log.csv"),
        callbacks.TensorBoard(tmp_path / "events"),
    ]
    assert len(fit(model, epochs=9, callbacks=every, verbose=1)["loss"]) == 2
    assert keras.saving.load_model(tmp_path / "best.keras").sample(2).shape == (2, 2)
    assert "discriminator_loss" in (tmp_path / "log.csv").read_text()
    assert list((tmp_path / "events").rglob("events.*"))


def test_backup_and_restore_resumes_exactly(tmp_path):
    straight, crashed = gan(tiny.stateful_pair()), gan(tiny.stateful_pair())
    restarted = gan(tiny.stateful_pair(), {"seed": 5})
    fit(straight, epochs=3)
    with pytest.raises(KeyboardInterrupt):
        fit(
            crashed,
            epochs=3,
            callbacks=[callbacks.BackupAndRestore(tmp_path), at_epoch(2, interrupt)],
        )
    assert (
        len(fit(restarted, epochs=3, callbacks=[callbacks.BackupAndRestore(tmp_path)])["loss"]) == 1
    )
    assert same(state(straight), state(restarted))
    assert len(fit(restarted, epochs=1)["loss"]) == 1
    fit(crashed)  # After Ctrl-C, training goes on.
    assert same(state(straight), state(crashed))


def test_schedulers_set_both_rates_and_zero_freezes_both_networks():
    model = gan(
        generator_optimizer=keras.optimizers.Adam(0.01),
        discriminator_optimizer=keras.optimizers.Adam(0.04),
    )
    before = [weight.numpy().copy() for weight in model.trainable_weights]
    fit(model, callbacks=[callbacks.LearningRateScheduler(lambda epoch, rate: 0.0)])
    assert same(before, [weight.numpy() for weight in model.trainable_weights])
    fit(model, callbacks=[callbacks.LearningRateScheduler(lambda epoch, rate: 0.002)])
    assert rates(model) == pytest.approx([0.002, 0.002])
    fit(model, epochs=2, callbacks=[callbacks.ReduceLROnPlateau("loss", 0.5, 1, min_delta=9)])
    assert rates(model) == pytest.approx([0.001, 0.001])


def test_a_callback_with_batch_hooks_sees_every_batch():
    seen = []
    counter = callbacks.LambdaCallback(on_train_batch_end=lambda batch, logs: seen.append(batch))
    fit(gan(steps_per_execution="auto"), points(64), callbacks=[counter])
    fit(gan(steps_per_execution=3), points(64), callbacks=[counter])
    assert seen == [0, 1, 2, 3, 2, 3]


@pytest.mark.parametrize("player", ["generator", "discriminator"])
@pytest.mark.parametrize("cause", ["weights", "update"])
def test_nan_names_player_and_step_and_spares_the_checkpoint(tmp_path, player, cause):
    model = gan(steps_per_execution=2)
    target = getattr(model.optimizer, player).learning_rate
    target = getattr(model, player).weights[0] if cause == "weights" else target
    poison = at_epoch(1, lambda: target.assign(np.full(target.shape, np.nan)))
    checkpoint = callbacks.ModelCheckpoint(tmp_path / "gan.keras", save_freq=1)
    with pytest.raises(FloatingPointError, match=f"The {player} .* step 2"):
        fit(model, points(16), epochs=3, callbacks=[poison, checkpoint])
    saved = keras.saving.load_model(tmp_path / "gan.keras")
    assert saved.steps_done == 1 and np.isfinite(saved.sample(4)).all()


def test_terminate_on_nan_ends_quietly_and_the_backup_stays(tmp_path, capsys):
    model = gan()
    poison = at_epoch(1, lambda: model.generator.weights[1].assign(np.full(4, np.nan)))
    every = [poison, callbacks.TerminateOnNaN(), callbacks.BackupAndRestore(tmp_path)]
    with pytest.warns(RuntimeWarning, match="generator .* step 3"):
        assert len(fit(model, epochs=3, callbacks=every)["loss"]) == 1
    assert "Invalid loss" in capsys.readouterr().out
    assert (tmp_path / "latest.weights.h5").exists()


def test_sampling_in_a_callback_does_not_alter_training(tmp_path):
    plain, watched = gan(tiny.stateful_pair()), gan(tiny.stateful_pair())
    fit(plain, epochs=2)
    fit(watched, epochs=2, callbacks=[kc.callbacks.Samples(tmp_path, real=points())])
    assert same(state(plain), state(watched))
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        "step-00000002.png",
        "step-00000004.png",
    ]


def test_grids_use_fixed_noise_and_show_live_in_a_notebook(tmp_path, monkeypatch):
    shown = []
    with pytest.raises(ValueError, match="need a notebook"):
        fit(gan(), callbacks=[kc.callbacks.Samples()])
    monkeypatch.setattr("IPython.get_ipython", object)
    monkeypatch.setattr("IPython.display.display", lambda *_, **__: DisplayHandle())
    monkeypatch.setattr(
        "IPython.display.DisplayHandle.update", lambda _, figure: shown.append(figure)
    )
    model = gan(tiny.image_pair(), **tiny.sgd(0.0))
    fit(
        model,
        tiny.images(),
        epochs=2,
        callbacks=[kc.callbacks.Samples(tmp_path), kc.callbacks.Samples()],
    )
    first, second = (np.asarray(Image.open(path)) for path in tmp_path.iterdir())
    assert np.array_equal(first, second) and first.std() > 10
    assert len(shown) == 2 and shown[0]._repr_png_().startswith(b"\x89PNG")


def test_200_pictures_neither_retrace_nor_pile_up(monkeypatch):
    model, samples = gan(tiny.image_pair()), kc.callbacks.Samples(count=4)
    fit(model, tiny.images())
    samples.set_model(model)
    samples.figure()
    if tiny.BACKEND != "torch":
        monkeypatch.setattr(
            model.average_generator, "call", lambda *a, **k: pytest.fail("retraced")
        )
    gc.collect()
    before = len(gc.get_objects())
    for _ in range(200):
        samples.figure()
    gc.collect()
    assert len(gc.get_objects()) - before < 2000


def test_time_limit_stops_an_endless_fit():
    model = gan()
    fit(model, steps_per_epoch=10**9, callbacks=[kc.callbacks.TimeLimit(0.01)])
    assert 0 < model.steps_done < 1000


def diagnose(model, data, held_out=None, steps=1):
    diagnostics = kc.callbacks.Diagnostics(data, held_out, warmup_steps=1)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fit(model, data, steps_per_epoch=steps, callbacks=[diagnostics])
    return " ".join(str(w.message) for w in caught if w.category is kc.callbacks.TrainingWarning)


def test_collapse_is_reported_when_it_happens_and_only_then():
    def run(learns):
        generator, discriminator = kc.networks.mlp(2, width=16, depth=1, seed=0)
        # Chasing a discriminator that never learns, every sample heads for its one best spot.
        peaked = keras.layers.Lambda(lambda x: -keras.ops.sum(x**2, axis=1, keepdims=True))
        optimizers = {"generator_optimizer": keras.optimizers.Adam(0.003, 0.5)}
        optimizers["discriminator_optimizer"] = keras.optimizers.Adam(0.003, 0.5)
        stuck = tiny.stack((2,), peaked)
        model = gan(
            (generator, discriminator if learns else stuck), steps_per_execution=100, **optimizers
        )
        return diagnose(model, points(500), steps=600)

    assert "collapsed" in run(learns=False)
    assert run(learns=True) == ""


@pytest.mark.parametrize(("count", "memorises"), [(20, True), (5000, False)])
def test_memorisation_is_reported_when_it_happens_and_only_then(count, memorises):
    generator, discriminator = kc.networks.mlp(40, width=64, depth=1, seed=0)
    model = gan(
        (generator, discriminator),
        discriminator_optimizer=keras.optimizers.Adam(0.003),
        steps_per_execution=100,
    )
    warning = diagnose(model, points(count, 40), points(50, 40, seed=1), steps=400)
    assert ("memorised" in warning) == memorises
