"""Reading what any release saved, as today's state. No other module knows an older format.

Format 1 kept the units as JSON, the counters by position, and the calibration as an .npz file that
was read by position.
"""

import io
import json

import keras
import numpy as np

from keras_calgan import saved_state
from keras_calgan.density_ratio.classifier import REGRESSIONS, Classifier
from keras_calgan.saved_state import Store
from keras_calgan.types import Config, State


def model_config(config: Config) -> Config:
    """Returns the arguments of `CalibratedGAN`. Those of format 1 still mean the same."""
    config = dict(config)
    saved_state.check_version(config.pop("format_version"), "The model")
    return config


def model_state(store: Store) -> State:
    """Returns the codec, the calibration and what else `CalibratedGAN` keeps beside weights."""
    if saved_state.MANIFEST in list(store.keys()):
        return saved_state.read(store)
    intake = json.loads(np.array(store["intake"]).tobytes())
    ratio = np.array(store["calibration"]).tobytes()
    names = {"class_names": intake["class_names"]} if intake["class_names"] else {}
    return {
        "codec": intake["units"] and _codec(intake["units"]),
        "condition": names,
        "calibration": _calibration(ratio) if ratio else None,
    }


def progress_state(store: Store) -> State:
    """Returns the counters of `Progress`."""
    if saved_state.MANIFEST in list(store.keys()):
        return saved_state.read(store)
    key, step, refreshed_at, counts, strength = (np.array(store[str(i)]) for i in range(5))
    counters = {"key": key, "step": step, "refreshed_at": refreshed_at}
    return {
        "counters": counters | {"augmentation_strength": strength},
        "condition": {"counts": counts.astype("int64")} if counts.any() else {},
    }


def _codec(units: Config) -> State:
    state = {name: tuple(x) if isinstance(x, list) else x for name, x in units.items()}
    scale, offset = np.asarray(units["scale"], "float64"), np.asarray(units["offset"], "float64")
    if len(state["shape"]) >= 2:
        return {"kind": "images", "state": state | {"scale": scale, "offset": offset}}
    del state["inferred"]
    # A constant column had a scale of 0. The others had no ends.
    constant = np.broadcast_to(scale == 0, state["shape"] or (1,))
    state |= {
        "scale": np.where(scale == 0, 1.0, scale),
        "offset": offset,
        "low": np.where(constant, offset, -np.inf),
        "high": np.where(constant, offset, np.inf),
        "whole": np.zeros(len(constant), bool),
        "tempered": False,
        "curves": [],
    }
    return {"kind": "vectors", "state": state}


def _calibration(data: bytes) -> State:
    arrays = dict(np.load(io.BytesIO(data)))
    basis = arrays.pop("basis", None)
    coarse = None if basis is None else _calibration(arrays.pop("coarse").tobytes())["ratio"]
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
