"""Saved and cached statistics of the real side."""

import json

import numpy as np
import pytest

from keras_calgan.evaluation import Evaluator, Extractor, Statistics, compute_statistics, evaluate


class Counting(Extractor):
    """Counts the examples that it sees, without the cache's probe of four."""

    seen = 0

    def prepare(self, batch):
        self.seen += len(batch) if len(batch) > 4 else 0
        return batch


def test_saved_statistics_stand_in_for_the_data(tmp_path, make_images, make_encoder):
    fake, real = make_images(30, 0), make_images(40, 1)
    compute_statistics(real, make_encoder()).save(tmp_path / "real.npz")
    expected = evaluate(fake, real, make_encoder(), cache=False).to_dict()
    for saved in (tmp_path / "real.npz", Statistics.load(tmp_path / "real.npz")):
        assert evaluate(fake, saved, make_encoder()).to_dict() == expected
    with pytest.raises(ValueError, match="Use the same extractor"):
        evaluate(fake, tmp_path / "real.npz", make_encoder(seed=1))
    with pytest.raises(ValueError, match="Pass that network"):
        evaluate(fake, tmp_path / "real.npz")


def test_small_statistics_give_only_the_frechet_distance():
    a, b = np.random.default_rng(0).normal(size=(2, 30, 2))
    statistics = compute_statistics(b, scores="frechet_distance")
    assert statistics.features is None
    assert list(evaluate(a, statistics)) == ["frechet_distance"]
    with pytest.raises(ValueError, match="need the real features"):
        evaluate(a, statistics, scores="recall")


def test_other_files_are_not_read_as_statistics(tmp_path):
    np.savez(tmp_path / "other.npz", mu=np.ones(3))
    with pytest.raises(ValueError, match="did not write it"):
        Statistics.load(tmp_path / "other.npz")


def test_the_cache_follows_the_examples_and_the_extractor(empty_cache, make_images, make_encoder):
    def extracted(real, network, **options):
        extractor = Counting(network)
        compute_statistics(real, extractor, **options)
        return extractor.seen

    real, encoder = make_images(20, 0), make_encoder()
    assert extracted(real, encoder, scores="frechet_distance") == 20
    assert extracted(real, encoder) == 20
    assert extracted(real[::-1], make_encoder()) == 0
    assert extracted(real, encoder, cache=False) == 20
    assert extracted(real, encoder, count=10) == 10
    assert extracted(real, make_encoder(seed=1)) == 20
    assert extracted(real, make_encoder(activation="relu")) == 20
    real[7, 0, 0, 0] ^= 1
    assert extracted(real, encoder) == 20
    for file in empty_cache.glob("statistics/*.npz"):
        file.write_bytes(file.read_bytes()[:100])
    assert extracted(real, encoder) == 20
    assert extracted(real, encoder) == 0


def test_functions_and_changing_data_are_not_cached(empty_cache, make_images, make_encoder):
    class Augmented:
        passes = 0

        def __iter__(self):
            self.passes += 1
            yield make_images(9, self.passes)

    compute_statistics(make_images(9, 0), np.asarray)
    compute_statistics(Augmented(), make_encoder())
    assert not list(empty_cache.glob("statistics/*"))


def save_first_format(path, examples, extractor, resize, data_range, **arrays):
    """Writes statistics as release 0.1 did."""
    bounds = [0.0, 1.0] if data_range else None
    protocol = {"extractor": extractor, "weights": None, "resize": resize, "input_range": bounds}
    facts = {"protocol": protocol, "count": len(examples), "shape": examples.shape[1:]}
    header = json.dumps(facts | {"data_range": data_range})
    np.savez(path, keras_calgan_statistics_1=header, **arrays)


def test_first_format_vectors_give_todays_scores_or_are_refused(tmp_path):
    a, b = np.random.default_rng(0).normal(size=(2, 60, 2)) * [1, 1e5]
    path, moments = tmp_path / "old.npz", {"mean": b.mean(axis=0), "covariance": np.cov(b.T)}
    save_first_format(path, b, "identity", "none", None, features=b, **moments)
    assert dict(evaluate(a, path)) == pytest.approx(dict(evaluate(a, b)))
    save_first_format(path, b, "identity", "none", None, **moments)
    with pytest.raises(ValueError, match="own units.*compute the statistics again"):
        evaluate(a, path)


def test_first_format_pixels_give_todays_scores_or_are_refused(tmp_path, make_images):
    path, facts = tmp_path / "old.npz", ("pixels", "block means, at most 32x32", [0.0, 255.0])
    fake, real = make_images(9, 0), make_images(9, 1)
    save_first_format(path, real, *facts, features=real.reshape(9, -1) / 255)
    assert dict(evaluate(fake, path)) == pytest.approx(dict(evaluate(fake, real, "pixels")))
    large = make_images(9, 0, (64, 64, 3))
    save_first_format(path, large, *facts, features=np.zeros((9, 3072)))
    with pytest.raises(ValueError, match="compute the statistics again"):
        evaluate(large, path)


def test_saved_vectors_keep_their_scale(tmp_path):
    a, b = np.random.default_rng(0).normal(size=(2, 60, 2)) * [1, 1e5]
    compute_statistics(b).save(tmp_path / "real.npz")
    assert evaluate(a, tmp_path / "real.npz").to_dict() == evaluate(a, b).to_dict()


def test_statistics_that_cannot_meet_the_samples_are_refused(make_images):
    masks = compute_statistics(make_images(9, 0, high=2), "pixels")
    grey = compute_statistics(make_images(9, 0, (8, 8, 1)), "pixels")
    for statistics in (masks, grey):
        with pytest.raises(ValueError, match="Pass the real images themselves"):
            evaluate(make_images(9, 1), statistics)


def test_an_evaluator_reads_the_real_side_once(make_images, make_encoder):
    real, extractor = make_images(40, 0), Counting(make_encoder())
    evaluator = Evaluator(iter([real]), extractor)
    results = [evaluator.score(make_images(10, seed)) for seed in (1, 2)]
    assert extractor.seen == 60
    assert results[1] == evaluate(make_images(10, 2), real, make_encoder())
