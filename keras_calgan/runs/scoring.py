"""The score by which a run chooses its best checkpoint."""

from collections.abc import Callable

from keras_calgan import callbacks
from keras_calgan.data import ArraySource
from keras_calgan.model import CalibratedGAN
from keras_calgan.pictures import is_picture

Scorer = Callable[[CalibratedGAN], dict[str, float]]
_SCORED_EXAMPLES = 1000


def scorer(data: ArraySource, model: CalibratedGAN, extractor: str | None) -> Scorer:
    """Returns a function that gives one score, lower for better. It loads any weights now."""
    assert model.units is not None
    pictured = is_picture(model.units.shape) and model.units.data_range is not None
    name = "frechet_distance" if extractor else "sliced_wasserstein"
    extractor = extractor or ("pixels" if pictured else "identity")
    scores = callbacks.Scores(
        data,
        extractor,
        scores=name,
        count=_SCORED_EXAMPLES,
        real_count=min(data.size, 2 * _SCORED_EXAMPLES),
        data_range=model.units.data_range if pictured else None,
    )
    scores.set_model(model)
    scores.on_train_begin()

    def score(candidate: CalibratedGAN) -> dict[str, float]:
        logs: dict[str, float] = {}
        scores.set_model(candidate)
        scores.on_epoch_end(0, logs)
        return logs

    return score
