"""The end of a run: making its checkpoints refinable, within the time that is left."""

import math
import shlex
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from keras_calgan import files
from keras_calgan.data import ArraySource
from keras_calgan.density_ratio import CalibrationReport
from keras_calgan.density_ratio.examples import TooFewExamples
from keras_calgan.model import CalibratedGAN
from keras_calgan.runs.folder import RunFolder, load_model

_FIRST_TRY_STEPS, _EXAMPLES_PER_STEP = 20, 20


def calibrate_checkpoints(
    model: CalibratedGAN, data: ArraySource, folder: RunFolder, seconds: float
) -> Iterator[str]:
    """Calibrates and saves the last model and the best one. Yields what to tell the user."""
    assert model.options is not None
    if not model.options.objective.is_log_ratio:
        return
    deadline = time.monotonic() + seconds
    best = load_model(folder.best) if files.newest(folder.best).exists() else model
    twins = best.steps_done == model.steps_done
    for path, each in ((folder.model, model), (folder.best, best)):
        if each.calibration_report is not None:
            continue
        if each is not model and twins:
            folder.copy(folder.model, path)
            continue
        yield f"Calibrating the density ratio of {path.name}, so that --refine works."
        share = 1 if twins or each is best else 0.5
        try:
            report = _calibrate(each, data, share * (deadline - time.monotonic()))
        except TooFewExamples as error:
            yield f"Not calibrated, so samples cannot be refined. {error}"
            return
        with folder.writing(path) as partial:
            each.save(partial)
        yield what_calibration_allows(report, path)


def _calibrate(model: CalibratedGAN, data: ArraySource, seconds: float) -> CalibrationReport:
    """Machines differ, so a small try shows how much larger a one the time allows."""
    assert model.codec is not None
    short, plenty = (4000, 1500) if model.codec.is_image else (1000, 6000)
    # A short run gets a short calibration.
    wanted = None if model.steps_done > short else model.steps_done // 3 + 1
    deadline, effort = time.monotonic() + seconds, _FIRST_TRY_STEPS
    order, most = np.random.default_rng(0).permutation(data.size), wanted or plenty
    while seconds < math.inf and effort < max(most, data.size / _EXAMPLES_PER_STEP):
        began, some = time.monotonic(), np.sort(order[: _EXAMPLES_PER_STEP * effort])
        try:
            report = model.calibrate(data.subset(some), steps=min(effort, most))
        except TooFewExamples:
            break
        room = (deadline - time.monotonic()) / (time.monotonic() - began)
        if room < 2:
            return report
        effort = int(effort * room)
    return model.calibrate(data, steps=wanted)


def what_calibration_allows(report: CalibrationReport, path: Path) -> str:
    """Says what the report means for the user's next command."""
    found = (
        f"A classifier tells samples from held-out data {report.accuracy:.0%} of the time "
        "(50% for a perfect generator)."
    )
    if not report.refining_strength:
        return f"{found} It found nothing that --refine could correct, so that changes no sample."
    return (
        f"{found} For samples in proportions closer to the data's, run:\n"
        f"  keras-calgan sample {shlex.quote(str(path))} --refine --out PATH"
    )
