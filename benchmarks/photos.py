"""The quality of a recipe on photographs, after given numbers of pictures. It resumes.

The measure is the kernel distance and the coverage of 300 samples against 300 held-out pictures,
under DINOv2 at 112 pixels. No recipe trains on that network.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
from scipy.spatial.distance import cdist, pdist

import keras_calgan as kc

COUNT = 300


def read(arguments):
    """Returns the training data and the held-out pictures."""
    data = kc.data.load(arguments.source, arguments.image_size)
    if arguments.test:
        return data, kc.data.load(arguments.test, data.examples.shape[1:3]).examples[:]
    rows = np.arange(data.size)
    if arguments.label is not None:
        rows = rows[data.labels.ravel() == arguments.label]
    rows = np.random.default_rng(0).permutation(rows)
    held_out = min(COUNT, len(rows) // 4)
    return data.subset(rows[held_out:][: arguments.most]), data.take(rows[:held_out])[0]


def spread(images):
    return pdist(images.reshape(len(images), -1).astype("float32")).mean()


def class_spread(model, data):
    """The mean distance between two samples of a class, over that between two real pictures."""
    return np.mean(
        [
            spread(model.sample(32, 0, label))
            / spread(data.take(np.flatnonzero(data.labels == label))[0])
            for label in np.unique(data.labels)
        ]
    )


def class_accuracy(model, data, extractor):
    """The share of samples that are nearest to the mean features of their own class."""

    def features(images):
        return extractor(images.astype("float32"))[0]

    labels = np.unique(data.labels)
    means = [features(data.take(np.flatnonzero(data.labels == x)[:16])[0]).mean(0) for x in labels]
    nearest = [cdist(features(model.sample(8, 0, x)), means, "cosine").argmin(1) for x in labels]
    return np.mean(labels[np.array(nearest)] == labels[:, None])


def measure(model, data, held_out, extractor, arguments):
    names = ["kernel_distance", "coverage"]
    result = kc.evaluation.evaluate(
        model, held_out, extractor, scores=names, count=COUNT, baseline=False
    )
    row = {name: float(result[name]) for name in names}
    if arguments.conditional:
        row["class_spread"] = float(class_spread(model, data))
        row["class_accuracy"] = float(class_accuracy(model, data, extractor))
    return row


def run(seed, data, held_out, extractor, arguments):
    recipe = arguments.architecture
    if arguments.fields:
        recipe = kc.recipes.get(recipe or "photo").replace(**arguments.fields)
    settings = kc.runs.Settings(
        seed=seed,
        architecture=recipe,
        conditional=arguments.conditional,
        precision=arguments.precision,
        mirror=arguments.mirror,
        start_from=arguments.start_from,
    )
    batch_size = settings.recipe(data).batch_size or 32
    model, last, seconds, waited = None, None, 0.0, 0.0
    for pictures in arguments.pictures:
        saved = arguments.out / f"seed-{seed}-{pictures}.keras"
        if not saved.with_suffix(".json").exists():
            start, began = time.process_time(), time.perf_counter()
            model = model or (kc.runs.load_model(last) if last else settings.new_model(data))
            steps = pictures // batch_size - model.steps_done
            model.fit(data, batch_size=batch_size, steps_per_epoch=steps, verbose=0)
            row = {"steps": model.steps_done, "core_seconds": seconds + time.process_time() - start}
            row["seconds"] = waited + time.perf_counter() - began
            model.save(saved)
            kc.runs.write_samples(model, saved.with_suffix(".png"), 64, seed=0, overwrite=True)
            row |= measure(model, data, held_out, extractor, arguments)
            saved.with_suffix(".json").write_text(json.dumps(row))
        row = json.loads(saved.with_suffix(".json").read_text())
        seconds, waited, last = row["core_seconds"], row["seconds"], saved
        print(
            f"seed {seed}, {pictures} pictures:",
            *(f"{k} {round(v, 3)}" for k, v in row.items()),
            flush=True,
        )
    if arguments.copying:
        print(
            kc.evaluation.check_copying(
                model or kc.runs.load_model(last), data, held_out, extractor, count=COUNT
            )
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("source", help="a folder of pictures, or an .npz file")
    add("--test", help="held-out pictures. By default, up to a quarter of the source")
    add("--label", type=int, help="use only this class of the source")
    add("--most", type=int, default=1000, help="training pictures, without --test")
    add("--image-size", type=int)
    add("--pictures", type=int, nargs="+", default=[8000, 40_000, 170_000], help="when to measure")
    add("--seeds", type=int, nargs="+", default=range(3))
    add("--architecture")
    add("--fields", type=json.loads, help='of the recipe, such as {"width": 32, "depth": 1}')
    add("--precision")
    add("--conditional", action="store_true")
    add("--mirror", action="store_true")
    add("--from", dest="start_from")
    add("--copying", action="store_true", help="check the last model for copies")
    add("--out", type=Path, required=True, help="a folder for this set of options")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    sides, extractor = read(arguments), kc.evaluation.DINOv2()
    for seed in arguments.seeds:
        run(seed, *sides, extractor, arguments)
