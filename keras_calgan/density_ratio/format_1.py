"""Reading a calibration of format 1: an .npz whose arrays are known by their position."""

import io
import json

import keras
import numpy as np

from keras_calgan.density_ratio.classifier import REGRESSIONS, Classifier
from keras_calgan.types import State


def calibration_state(data: bytes) -> State:
    """Returns what `Calibration.from_state` takes."""
    arrays = dict(np.load(io.BytesIO(data)))
    basis = arrays.pop("basis", None)
    coarse = None if basis is None else calibration_state(arrays.pop("coarse").tobytes())["ratio"]
    text, center, spread, correction, seen, *weights = arrays.values()
    facts = json.loads(text.item())
    # Only the network knows which weight had which position.
    network = keras.saving.deserialize_keras_object(facts["network"])
    network.set_weights(weights)
    regressions = dict(zip(REGRESSIONS, map(np.array, facts["regressions"]), strict=False))
    classifier = Classifier(network, center, spread, regressions)
    return {
        "ratio": {"classifier": classifier.get_state(), "correction": correction},
        "step": facts["step"],
        "report": facts["report"],
        "images": basis is not None,
        "salt": 0,
        "block": 1,
        "basis": basis,
        "coarse": coarse,
        "seen": seen,
    }
