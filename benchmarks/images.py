"""The quality of the defaults on MNIST and on a few hundred CIFAR-10 images."""

import argparse
import time
from pathlib import Path

import keras
import numpy as np
import peers
from PIL import Image

import keras_calgan as kc


def digit_scores(samples, arguments):
    extractor, names = (
        kc.evaluation.Digits(arguments.data),
        ["classifier_score", "frechet_distance"],
    )
    result = kc.evaluation.evaluate(
        samples, arguments.data, extractor, scores=names, real_count=10_000
    )
    return "classifier score {:.2f}, Frechet distance {:.1f}".format(
        *(result[name] for name in names)
    )


def mnist(seed, arguments):
    """Trains for --minutes, scoring at half time too, then refines."""
    images, model = kc.data.load(arguments.data).examples, kc.CalibratedGAN(seed=seed)
    model.compile()
    for part in (0.5, 1):
        limit = kc.callbacks.TimeLimit(30 * arguments.minutes)
        model.fit(images, steps_per_epoch=10**9, callbacks=[limit], verbose=0)
        print(
            f"{part * arguments.minutes:g} min, {model.steps_done} steps:",
            digit_scores(model.sample(5000, seed), arguments),
        )
    start = time.perf_counter()
    print(model.calibrate(images, seed=seed), f"in {time.perf_counter() - start:.0f} s")
    print("refined:", digit_scores(model.sample(5000, seed, refine=True), arguments))


def usual_gan(seed, arguments):
    """The peer of `mnist`: a well-tuned GAN as Keras' guide teaches it."""
    keras.utils.set_random_seed(seed)
    images = kc.data.load(arguments.data).examples[..., None].astype("float32") / 127.5 - 1
    model = peers.UsualGAN(*peers.tuned_mnist_networks(), rate=1e-3)
    model.fit(
        images,
        batch_size=64,
        epochs=10**6,
        callbacks=[kc.callbacks.TimeLimit(60 * arguments.minutes)],
        verbose=0,
    )
    samples = model.generator.predict(
        np.random.default_rng(seed).normal(size=(5000, 64)), 250, verbose=0
    )
    steps = int(model.generator_optimizer.iterations)
    print(
        f"{steps} steps:", digit_scores((127.5 * (samples + 1)).round().astype("uint8"), arguments)
    )


def conditional(seed, arguments):
    """How often a conditional model draws the digit that it is asked for."""
    model = kc.CalibratedGAN(num_classes=10, seed=seed)
    model.compile()
    limit = kc.callbacks.TimeLimit(60 * arguments.minutes)
    data = kc.data.load(arguments.data)
    model.fit(data.examples, data.labels, steps_per_epoch=10**9, callbacks=[limit], verbose=0)
    labels = np.arange(5000) % 10
    samples = model.sample(seed=seed, labels=labels)
    classifier = kc.evaluation.Digits(arguments.data)
    logits = np.concatenate(
        [classifier(batch.astype("float32"))[1] for batch in np.split(samples, 50)]
    )
    print(f"{model.steps_done} steps: {np.mean(logits.argmax(axis=1) == labels):.1%} right")


def few_images(seed, arguments):
    """500 images of one class, as a folder, with the defaults and with no regularisation."""
    data = kc.data.load(arguments.data)
    images = data.examples[data.labels.ravel() == arguments.label]
    folder = arguments.out / f"class-{arguments.label}"
    folder.mkdir(parents=True, exist_ok=True)
    for index, image in enumerate(images[:500]):
        Image.fromarray(image).save(folder / f"{index}.png")
    for title, options in (("defaults", {}), ("off", {"augmentation": None, "penalties": None})):
        run, settings = f"{folder}-{title}-{seed}", kc.runs.Settings(seed=seed, **options)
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
    tasks = {task.__name__: task for task in (mnist, usual_gan, conditional, few_images)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=tasks)
    parser.add_argument("data", help="an .npz file: MNIST, or CIFAR-10 for few_images")
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5))
    parser.add_argument("--minutes", type=float, default=5)
    parser.add_argument("--steps", type=int, default=5000, help="for few_images")
    parser.add_argument("--label", type=int, default=1, help="for few_images")
    parser.add_argument("--count", type=int, default=500, help="samples to score, for few_images")
    parser.add_argument("--extractor", default="inception_v3", help="for few_images")
    parser.add_argument("--out", type=Path, default=Path("results/few_images"))
    arguments = parser.parse_args()
    for seed in arguments.seeds:
        print("seed", seed, flush=True)
        tasks[arguments.task](seed, arguments)
