import csv
import gc

import keras
import numpy as np
import pytest

from keras_calgan.callbacks.scores import Scores
from keras_calgan.evaluation import InceptionV3, evaluate, extractors


def test_keras_callbacks_read_the_scores_and_training_is_unchanged(tmp_path, make_gan, make_images):
    real, plain, model = make_images(64, 0), make_gan(), make_gan()
    plain.fit(real, epochs=5, verbose=0)
    key = "sliced_wasserstein"
    best = keras.callbacks.ModelCheckpoint(
        tmp_path / "best.weights.h5", key, save_best_only=True, save_weights_only=True, mode="min"
    )
    scores = Scores(real, scores=key, every=3, count=32)
    callbacks = [scores, best, keras.callbacks.CSVLogger(tmp_path / "log.csv")]
    values = model.fit(real, epochs=5, verbose=0, callbacks=callbacks).history[key]

    assert values[0] == values[1] != values[2] == values[3] != values[4]
    assert values[4] == evaluate(model, real, scores=key, count=32)[key]
    assert best.best == min(values)
    rows = csv.DictReader((tmp_path / "log.csv").read_text().splitlines())
    assert [float(row[key]) for row in rows] == values
    for player in ("generator", "discriminator"):
        np.testing.assert_equal(*(getattr(gan, player).get_weights() for gan in (model, plain)))
    np.testing.assert_array_equal(model.sample(8, seed=0), plain.sample(8, seed=0))


def test_problems_surface_before_the_first_step(tmp_path, monkeypatch, make_gan, make_images):
    model, real = make_gan(), make_images(64, 0)
    monkeypatch.setitem(extractors.BY_NAME, "inception", lambda: InceptionV3(tmp_path / "none"))
    with pytest.raises(OSError, match="weights"):
        model.fit(real, verbose=0, callbacks=[Scores(real)])
    with pytest.raises(ValueError, match="needs logits"):
        model.fit(real, verbose=0, callbacks=[Scores(real, "pixels", scores="classifier_score")])
    with pytest.raises(ValueError, match="shape"):
        model.fit(real, verbose=0, callbacks=[Scores(real[:, :4], "pixels")])
    assert model.progress.steps_done == 0


# pytest would keep every warning that Keras raises on PyTorch.
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_200_calls_neither_trace_again_nor_keep_objects(make_gan, make_images):
    class Traced(keras.Model):
        traces = 0

        def call(self, images):
            Traced.traces += 1
            return images[:, 0, 0]

    model, real, network = make_gan(), make_images(64, 0), Traced()
    network(real.astype("float32"))
    scores = Scores(real, network, count=16)
    model.fit(real, verbose=0, callbacks=[scores])
    assert list(scores.result) == ["frechet_distance", "kernel_distance"]
    gc.collect()
    traces, objects = Traced.traces, len(gc.get_objects())
    for epoch in range(200):
        scores.on_epoch_end(epoch, {})
    gc.collect()
    assert len(gc.get_objects()) - objects < 200
    # PyTorch runs eagerly, so there every call counts.
    assert Traced.traces - traces == (200 if keras.backend.backend() == "torch" else 0)
