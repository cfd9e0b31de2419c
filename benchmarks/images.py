"""The quality of the defaults on MNIST and on a few hundred CIFAR-10 images."""

import argparse
import resource
import time
from pathlib import Path

import keras
import numpy as np
import peers
from PIL import Image

import keras_calgan as kc


def digit_scores(samples, arguments):
    """Returns the classifier score and the Frechet distance."""
    extractor, names = (
        kc.evaluation.Digits(arguments.data),
        ["classifier_score", "frechet_distance"],
    )
    result = kc.evaluation.evaluate(
        samples, arguments.data, extractor, scores=names, real_count=10_000
    )
    return [round(float(result[name]), 2) for name in names]


def train_for(model, seconds, *data, **options):
    limit = kc.callbacks.TimeLimit(seconds)
    model.fit(*data, callbacks=[limit], verbose=0, **(options or {"steps_per_epoch": 10**9}))


def mnist(seed, arguments):
    """Trains for --steps, then refines. It also shows whether memory grows."""
    images, model = kc.data.load(arguments.data).examples, kc.CalibratedGAN(seed=seed)
    model.compile()
    for _ in range(2):
        model.fit(images, steps_per_epoch=arguments.steps // 2, verbose=0)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(f"{model.steps_done} steps, peak memory {peak:.0f} MiB")
    print("sample:", *digit_scores(model.sample(5000, seed), arguments))
    start = time.perf_counter()
    print(model.calibrate(images, seed=seed), f"in {time.perf_counter() - start:.0f} s")
    print("refined:", *digit_scores(model.sample(5000, seed, refine=True), arguments), flush=True)
    arguments.out.mkdir(parents=True, exist_ok=True)
    model.save(arguments.out / f"mnist-{seed}.keras")


def against_usual_gan(seed, arguments):
    """How soon the defaults reach the Frechet distance that a tuned GAN has after --minutes."""
    keras.utils.set_random_seed(seed)
    images = kc.data.load(arguments.data).examples
    peer = peers.UsualGAN(*peers.tuned_mnist_networks(), rate=1e-3)
    scaled = images[..., None].astype("float32") / 127.5 - 1
    train_for(peer, 60 * arguments.minutes, scaled, batch_size=64, epochs=10**6)
    samples = peer.generator.predict(np.random.default_rng(seed).normal(size=(5000, 64)), 250, 0)
    score, goal = digit_scores((127.5 * (samples + 1)).round().astype("uint8"), arguments)
    print(f"usual GAN, {int(peer.generator_optimizer.iterations)} steps:", score, goal)

    model, spent, distance = kc.CalibratedGAN(seed=seed), 0, np.inf
    model.compile()
    while distance > goal and spent < 60 * arguments.minutes:
        start = time.perf_counter()
        train_for(model, 3 * arguments.minutes, images)
        spent += time.perf_counter() - start
        score, distance = digit_scores(model.sample(5000, seed), arguments)
        print(f"ours, {model.steps_done} steps in {spent:.0f} s:", score, distance, flush=True)
    print(f"{60 * arguments.minutes / spent:.1f}x sooner" if distance <= goal else "not reached")


def conditional(seed, arguments):
    """How often a conditional model draws the digit that it is asked for."""
    model = kc.CalibratedGAN(num_classes=10, seed=seed)
    model.compile()
    data = kc.data.load(arguments.data)
    train_for(model, 60 * arguments.minutes, data.examples, data.labels)
    labels = np.arange(5000) % 10
    samples = model.sample(seed=seed, labels=labels)
    classifier = kc.evaluation.Digits(arguments.data)
    logits = np.concatenate(
        [classifier(batch.astype("float32"))[1] for batch in np.split(samples, 50)]
    )
    print(f"{model.steps_done} steps: {np.mean(logits.argmax(axis=1) == labels):.1%} right")


def few_images(seed, arguments):
    """500 images of one class, as a folder, on `small_cnn` with and without augmentation."""
    data = kc.data.load(arguments.data)
    images = data.examples[data.labels.ravel() == arguments.label]
    folder = arguments.out / f"class-{arguments.label}"
    folder.mkdir(parents=True, exist_ok=True)
    for index, image in enumerate(images[:500]):
        Image.fromarray(image).save(folder / f"{index}.png")
    for title, options in (("defaults", {}), ("off", {"augmentation": None, "penalties": None})):
        run, settings = (
            f"{folder}-{title}-{seed}",
            kc.runs.Settings(seed=seed, architecture="small_cnn", **options),
        )
        model = kc.runs.train(
            folder, run, settings, steps=arguments.steps, calibrate=False, verbose=False
        )
        result = kc.evaluation.evaluate(
            model,
            images[500:],
            arguments.extractor,
            scores="kernel_distance",
            count=arguments.count,
        )
        print(f"{title}: kernel distance {result['kernel_distance']:.4f}", flush=True)


if __name__ == "__main__":
    tasks = {task.__name__: task for task in (mnist, against_usual_gan, conditional, few_images)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=tasks)
    parser.add_argument("data", help="an .npz file: MNIST, or CIFAR-10 for few_images")
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5))
    parser.add_argument("--minutes", type=float, default=5)
    parser.add_argument("--steps", type=int, default=5000, help="for mnist and few_images")
    parser.add_argument("--label", type=int, default=1, help="for few_images")
    parser.add_argument("--count", type=int, default=500, help="samples to score, for few_images")
    parser.add_argument("--extractor", default="inception_v3", help="for few_images")
    parser.add_argument("--out", type=Path, default=Path("results/images"))
    arguments = parser.parse_args()
    for seed in arguments.seeds:
        print("seed", seed, flush=True)
        tasks[arguments.task](seed, arguments)
