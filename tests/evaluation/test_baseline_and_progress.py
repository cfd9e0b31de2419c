"""What a result says beside its scores, and what is shown and read on the way."""

import json
import re

import numpy as np
import pytest
from PIL import Image

from keras_calgan import evaluation
from keras_calgan.data import load, mixture, picture_pixels
from keras_calgan.evaluation import Evaluator, evaluate


def normal(count, seed, shift=0.0):
    return np.random.default_rng(seed).normal(shift, size=(count, 8))


def test_real_data_gets_what_new_real_examples_get_even_if_sorted():
    real = normal(2000, 0)
    real = real[real[:, 0].argsort()]
    result, fresh = evaluate(normal(1000, 1, shift=1), real), evaluate(normal(1000, 2), real[::2])
    assert result.real_data == pytest.approx(dict(fresh), abs=0.08)
    for name, score in result.items():
        assert result.better[name] == ("lower" if score > result.real_data[name] else "higher")


def test_the_table_and_the_json_show_both():
    result = evaluate(normal(30, 1), normal(100, 0))
    plain = json.loads(result.to_json())
    assert plain == result.to_dict() | {"protocol": plain["protocol"]}
    assert plain["better"] == result.better
    assert plain["real_data"]["scores"] == result.real_data
    assert plain["real_data"]["counts"] == [30, 70]
    expected = f"coverage .* higher is better +real data: {result.real_data['coverage']:.5g}\n"
    assert re.search(expected, str(result))
    assert "30 real examples against the other 70" in str(result)
    assert "30 against 100" in str(result)
    many = evaluate(normal(400, 1), normal(100, 0)).to_dict()["real_data"]
    assert many["counts"] == [50, 50]
    assert "lower coverage" in many["note"]


def test_scores_of_one_side_are_those_of_all_real_examples(make_images, make_encoder):
    fake, real, encoder = make_images(20, 0), make_images(30, 1), make_encoder()
    expected = evaluate(real, fake, encoder)["classifier_score"]
    for _ in ("computed", "cached"):
        result = evaluate(fake, real, encoder)
        assert result.real_data["classifier_score"] == pytest.approx(expected, rel=1e-9)
    result = evaluate(mixture.sample(200) + 0.5, "mixture")
    assert result["realistic_ratio"] < 0.5 < 0.97 < result.real_data["realistic_ratio"]


def test_what_real_data_cannot_give_is_left_out(make_images, make_encoder):
    few = evaluate(normal(8, 1), normal(8, 0))
    assert list(few.real_data) == ["frechet_distance", "kernel_distance", "sliced_wasserstein"]
    assert "no precision, recall" in str(few)
    sides = make_images(20, 0), make_images(30, 1), make_encoder()
    evaluate(*sides)
    assert not evaluate(*sides, scores="frechet_distance").real_data


def test_an_evaluator_scores_real_data_only_if_asked():
    assert Evaluator(normal(50, 0)).score(normal(50, 1)).to_dict()["real_data"] is None
    assert Evaluator(normal(50, 0), baseline=True).score(normal(50, 1)).real_data


def test_the_bar_covers_all_that_is_extracted(capsys, make_images, make_encoder):
    sides = make_images(20, 0), make_images(70, 1), make_encoder()
    evaluate(*sides, cache=False)
    assert capsys.readouterr() == ("", "")
    # The second time, the real side is cached.
    for total in (60, 20):
        evaluate(*sides, real_count=40, verbose=True)
        printed = capsys.readouterr()
        assert not printed.out
        assert f" {total}/{total} " in printed.err.splitlines()[-1]
    evaluate(iter([sides[0]]), *sides[1:], cache=False, verbose=True)
    assert " 90 examples " in capsys.readouterr().err.splitlines()[-1]


@pytest.mark.parametrize("pages, decoded", [(1, 7), (2, 20)])
def test_only_the_chosen_files_are_decoded(tmp_path, monkeypatch, make_images, pages, decoded):
    folder = tmp_path / "pictures"
    folder.mkdir()
    for index in range(20):
        first, *rest = map(Image.fromarray, make_images(pages, index))
        first.save(folder / f"{index}.tif", save_all=True, append_images=rest)
    expected = evaluation.compute_statistics(load(folder), "pixels", count=7, seed=3)
    decode, files = picture_pixels.decode, []
    monkeypatch.setattr(picture_pixels, "decode", lambda *a: files.append(a[0]) or decode(*a))
    found = evaluation.compute_statistics(folder, "pixels", count=7, seed=3)
    assert len(files) == decoded
    np.testing.assert_array_equal(found.features, expected.features)
