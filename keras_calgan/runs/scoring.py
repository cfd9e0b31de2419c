"""The score by which a run chooses its best checkpoint."""

from collections.abc import Callable

from keras_calgan.data import ArraySource
from keras_calgan.evaluation import Evaluator
from keras_calgan.model import CalibratedGAN
from keras_calgan.types import Logs

Scorer = Callable[[CalibratedGAN], Logs]
_SCORED_EXAMPLES = 1000


def scorer(data: ArraySource, model: CalibratedGAN, extractor: str | None) -> Scorer:
    """Returns a function that gives one score, lower for better. It loads any weights now."""
    evaluator = Evaluator(
        data,
        extractor or "auto",
        scores="frechet_distance" if extractor else "sliced_wasserstein",
        count=_SCORED_EXAMPLES,
        real_count=2 * _SCORED_EXAMPLES,
        # The model was trained on this very data, so its range is the data's too.
        data_range=model.units.data_range if model.units else "auto",
    )
    evaluator.prepare(model)
    return lambda candidate: evaluator.score(candidate).to_dict()["scores"]
