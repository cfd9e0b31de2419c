import argparse
import json

import numpy as np
import pytest

from keras_calgan import evaluation
from keras_calgan_cli import evaluate


def command(*words):
    parser = argparse.ArgumentParser()
    evaluate.add_arguments(parser)
    evaluate.run(parser.parse_args([str(word) for word in words]))


def test_a_run_is_scored_as_json(tmp_path, capsys, make_gan, make_images):
    model, real = make_gan(), make_images(64, 0)
    model.fit(real, verbose=0)
    model.save(tmp_path / "model.keras")
    np.save(tmp_path / "real.npy", real)
    options = ["--extractor", "pixels", "--count", 20, "--json"]
    command(tmp_path, "--real", tmp_path / "real.npy", *options)
    expected = evaluation.evaluate(model, real, "pixels", count=20)
    assert json.loads(capsys.readouterr().out) == expected.to_dict()


def test_samples_are_scored_and_checked_for_copies(tmp_path, capsys, make_images):
    real, unseen = tmp_path / "real.npy", tmp_path / "unseen.npy"
    np.save(real, make_images(30, 0))
    np.save(unseen, make_images(30, 1, (16, 16, 3)))
    options = ["--scores", "sliced_wasserstein", "--image-size", "8x8"]
    command(real, "--real", real, "--held-out", unseen, *options)
    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert rows[0][:7] == ["sliced_wasserstein", "0", "lower", "is", "better", "real", "data:"]
    assert ["suspicious", "True"] in rows


def test_mistakes_are_value_or_os_errors(tmp_path):
    with pytest.raises(OSError, match="missing"):
        command(tmp_path / "missing", "--real", "mixture")
    with pytest.raises(ValueError, match="--weights"):
        command("mixture", "--real", "mixture", "--extractor", "pixels", "--weights", tmp_path)


def test_the_command_offers_every_extractor():
    assert set(evaluate.EXTRACTORS) == {"auto", *evaluation.extractors.BY_NAME}
