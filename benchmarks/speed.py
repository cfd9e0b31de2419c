"""Times `fit` and `sample` beside what a user would write, on the same networks."""

import argparse
import functools
import sys
import time
from pathlib import Path
from unittest import mock

import keras
import numpy as np
import peers
from timing import Finish, peak_memory, race

import keras_calgan as kc
from keras_calgan.training.executor import Executor

sys.path.append(str(Path(__file__).parents[1] / "examples" / "paper"))
from table_2 import paper_networks  # noqa: E402

IMAGES = np.random.default_rng(0).uniform(-1, 1, (640, 32, 32, 3)).astype("float32")


def ours(networks, **options):
    model = kc.CalibratedGAN(*networks, seed=0)
    model.compile(**options)
    return model


class LastStep(keras.callbacks.Callback):
    """Keras' own `fit` can idle after its last step for as long as it ran."""

    needs_every_batch = False

    def on_train_batch_end(self, batch, logs=None):
        self.finish = Finish(time.perf_counter())


def fitting(model, data, batch_size, steps):
    examples = np.resize(data, (steps * batch_size, *data.shape[1:]))

    def run():
        clock = LastStep()
        model.fit(examples, batch_size=batch_size, callbacks=[clock], verbose=0)
        return clock.finish

    return run


def by_recipe(width):
    recipe = kc.recipes.StandardCNN(width=width, augmentation=None)
    model = kc.CalibratedGAN(architecture=recipe, seed=0)
    model.compile()
    return model


def cnn(width):
    return kc.networks.standard_cnn((32, 32, 3), width=width)


def mixture(arguments):
    points, steps = kc.data.mixture.sample(), 200 * arguments.steps
    models = {
        "usual GAN": peers.UsualGAN(*paper_networks(points)),
        "ours": ours(paper_networks(points)),
    }
    contestants = {name: fitting(model, points, 100, steps) for name, model in models.items()}
    race("The mixture's networks: float32, alternating, batch 100", contestants, steps, "step")


def standard_cnn(arguments):
    make, steps = functools.partial(cnn, arguments.width), arguments.steps
    models = {
        "usual GAN": peers.UsualGAN(*make()),
        "ours, the same networks": ours(make()),
        'ours, architecture="standard_cnn"': by_recipe(arguments.width),
    }
    images = IMAGES
    if arguments.cifar10:
        images = kc.data.load(arguments.cifar10).examples[:640].astype("float32") / 127.5 - 1
    contestants = {name: fitting(model, images, 64, steps) for name, model in models.items()}
    if arguments.pytorch:
        contestants["plain PyTorch"] = functools.partial(
            peers.pytorch_loop(images, arguments.width), steps
        )
    race(
        "The standard CNN with spectral norm: alternating, batch 64", contestants, steps, "step", 3
    )


def accelerator(arguments):
    steps = arguments.steps
    modes = {
        "plain PyTorch, float32": None,
        "PyTorch, bfloat16 and torch.compile": "default",
        "the same, with CUDA graphs": "reduce-overhead",
    }
    contestants = {
        name: functools.partial(peers.pytorch_loop(IMAGES, arguments.width, mode), steps)
        for name, mode in modes.items()
    }
    contestants["ours, float32"] = fitting(ours(cnn(arguments.width)), IMAGES, 64, steps)
    recipe = fitting(by_recipe(arguments.width), IMAGES, 64, steps)
    contestants['ours, architecture="standard_cnn"'] = recipe
    race(
        "The standard CNN with spectral norm: alternating, batch 64", contestants, steps, "step", 3
    )


def photo(arguments):
    for side in arguments.sides:
        pictures = np.random.default_rng(0).integers(256, size=(64, side, side, 3), dtype="uint8")
        contestants = {}
        for precision in ("float32", "auto"):
            model = kc.CalibratedGAN(architecture=kc.recipes.Photo(precision=precision), seed=0)
            model.compile()
            contestants[precision] = fitting(model, pictures, 16, arguments.steps)
        race(f"The photo recipe at {side} pixels", contestants, arguments.steps, "step", 3)


class Slow(keras.utils.PyDataset):
    """Waits before each batch, as for a disk or a network."""

    def __init__(self, images, seconds):
        super().__init__()
        self.batches, self.seconds = np.split(images, len(images) // 32), seconds

    def __len__(self):
        return len(self.batches)

    def __getitem__(self, index):
        time.sleep(self.seconds)
        return self.batches[index]


def waiting(arguments):
    """The share of `fit`'s time that passes outside the compiled steps."""
    images = np.random.default_rng(0).integers(256, size=(6400, 32, 32, 3), dtype="uint8")
    model, spans, train = by_recipe(arguments.width), [], Executor.train

    def timed(*inputs):
        start, logs = time.perf_counter(), train(*inputs)
        spans.append((start, time.perf_counter()))
        return logs

    def measure(title, data):
        spans.clear()
        with mock.patch.object(Executor, "train", timed):
            model.fit(data, steps_per_epoch=5 * arguments.steps, verbose=0)
        # The first call compiles.
        total, busy = spans[-1][1] - spans[0][1], sum(end - start for start, end in spans[1:])
        print(f"  {title:<52}{1 - busy / total:>10.2%}", flush=True)
        return busy / (len(spans) - 1) / (5 * arguments.steps / len(spans))

    print("Time between the steps of the standard CNN, batch 32")
    step = measure("an array", images)
    measure("a PyDataset that takes half a step for a batch", Slow(images, step / 2))


def sample(arguments):
    for shape, data in (("vectors", IMAGES[:, 0, 0]), ("28x28 images", IMAGES[:, :28, :28, :1])):
        model = kc.CalibratedGAN(seed=0)
        model.compile()
        model.fit(data, steps_per_epoch=1, verbose=0)
        for count in (1, 10_000 * arguments.steps):

            def predict(batch_size, model=model, count=count):
                noise = np.random.default_rng(0).standard_normal(
                    (count, *model.latent_shape), "float32"
                )
                return model.generator.predict(noise, batch_size, verbose=0)

            contestants = {
                "generator.predict": functools.partial(predict, None),
                "generator.predict, batches of 1,024": functools.partial(predict, 1024),
                "sample": functools.partial(model.sample, count),
            }
            race(f"{count:,} {shape}, default networks", contestants, rounds=9 if count == 1 else 1)


def memory(arguments):
    print("Peak memory of a process that trains the standard CNN")
    for model in ("peers.UsualGAN(*cnn(width))", "ours(cnn(width))"):
        code = f"from speed import *; width = {arguments.width}\n"
        code += f"fitting({model}, IMAGES, 64, {arguments.steps})()"
        print(f"  {model:<52}{peak_memory('-c', code):>10.0f} MiB")


ROWS = {
    row.__name__: row
    for row in (mixture, standard_cnn, sample, memory, photo, waiting, accelerator)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS)[:4])
    parser.add_argument("--steps", type=int, default=10, help="scales the work of every row")
    parser.add_argument("--width", type=int, default=64, help="of the standard CNN")
    parser.add_argument("--sides", type=int, nargs="+", default=[64], help="of photographs")
    parser.add_argument("--pytorch", action="store_true", help="add PyTorch to standard_cnn")
    parser.add_argument("--cifar10", help="an .npz file for standard_cnn, instead of noise")
    arguments = parser.parse_args()
    for name in arguments.rows:
        ROWS[name](arguments)
