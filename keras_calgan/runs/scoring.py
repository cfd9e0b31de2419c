"""The score by which a run chooses its best checkpoint."""

from collections.abc import Callable

import keras

from keras_calgan.data import ArraySource
from keras_calgan.evaluation import Evaluator, Extractor
from keras_calgan.model import CalibratedGAN
from keras_calgan.networks import calling
from keras_calgan.types import Logs

Scorer = Callable[[CalibratedGAN], Logs]
_SCORED_EXAMPLES, _SCORED_ROWS = 1000, 5000


def scorer(data: ArraySource, model: CalibratedGAN, extractor: str | None) -> Scorer:
    """Returns a function that gives one score, lower for better. It loads any weights now."""
    if data.schema is not None:
        counts = {"count": _SCORED_ROWS, "real_count": _SCORED_ROWS}
        trees = Evaluator(data, extractor or "auto", scores="detector_auc", **counts)  # type: ignore[arg-type]
        # Below one half, the samples are nearer to the training rows than those are to each other.
        return lambda candidate: {
            "detector_excess": abs(trees.score(candidate)["detector_auc"] - 0.5)
        }
    features = extractor or _recipes_judge(model)
    evaluator = Evaluator(
        data,
        features or "auto",
        scores="frechet_distance" if features else "sliced_wasserstein",
        count=_SCORED_EXAMPLES // 2 if isinstance(features, Extractor) else _SCORED_EXAMPLES,
        real_count=2 * _SCORED_EXAMPLES,
        # The model was trained on this very data, so its range is the data's too.
        data_range=model.units.data_range if model.units else "auto",
    )
    evaluator.prepare(model)
    return lambda candidate: evaluator.score(candidate).to_dict()["scores"]


def _recipes_judge(model: CalibratedGAN) -> Extractor | None:
    codec, network = model.codec, model.recipe and model.recipe.judge(model.discriminator)
    if codec is None or not isinstance(network, keras.Model):
        return None
    run = calling.BatchedFunction(lambda examples, _: calling.call(network, examples), network)
    return Extractor(lambda examples: run(codec.to_network(examples)), "recipe")
