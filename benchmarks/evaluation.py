"""Measures the scores and extractors beside TF-GAN, prdc and timm.

python benchmarks/evaluation.py speed
python benchmarks/evaluation.py memory
python benchmarks/evaluation.py throughput
python benchmarks/evaluation.py digits --mnist mnist.npz
python benchmarks/evaluation.py error --mnist mnist.npz
python benchmarks/evaluation.py copying --images cifar10.npz
"""

import argparse
import io
import resource
import sys
import time
from collections.abc import Callable
from unittest import mock

import keras
import numpy as np
from numpy.typing import ArrayLike
from PIL import Image
from scipy.ndimage import gaussian_filter
from timing import race

from keras_calgan.data import load
from keras_calgan.evaluation import (
    Digits,
    InceptionV3,
    check_copying,
    classifier_score,
    frechet_distance,
    kernel_distance,
    neighbor_scores,
    tfgan,
)

WIDTH = 2048


def synthetic_features(count: int, seed: int, shift: float = 0.0) -> np.ndarray:
    """Returns non-negative, correlated float32 features, as a pooling layer gives."""
    mixing = np.random.default_rng(0).standard_normal((64, WIDTH), "float32") / 8
    random = np.random.default_rng(seed)
    features = np.empty((count, WIDTH), "float32")
    for part in np.array_split(features, count // 1000):
        part[:] = random.standard_normal((len(part), 64), "float32") @ mixing
        part += random.standard_normal(part.shape, "float32") / 4 + shift
    return np.maximum(features, 0, out=features)


def compare(
    label: str, ours: Callable[[], ArrayLike], theirs: Callable[[], ArrayLike], repeats: int
) -> None:
    """Times the two, and prints how far apart their results are."""
    results: dict[str, ArrayLike] = {}
    contestants = {
        "theirs": lambda: results.update(theirs=theirs()),
        "ours": lambda: results.update(ours=ours()),
    }
    race(label, contestants, rounds=repeats)
    gap = np.abs(np.float64(results["ours"]) - results["theirs"]).max()
    print(f"  relative difference {gap / np.abs(results['theirs']).max():.1e}")


def speed(arguments: argparse.Namespace) -> None:
    import tensorflow as tf

    metrics = tfgan.classifier_metrics()
    sides = synthetic_features(10_000, 1, shift=0.1), synthetic_features(10_000, 2)
    tensors = [tf.constant(side) for side in sides]
    # TF-GAN's Frechet distance works in float64 anyway, but rounds its result to the input's dtype.
    exact = [tf.cast(tensor, "float64") for tensor in tensors]
    compare(
        "Frechet distance, 10,000 x 2,048, against TF-GAN",
        lambda: frechet_distance(*sides),
        lambda: metrics.frechet_classifier_distance_from_activations(*exact).numpy(),
        repeats=1,
    )
    compare(
        "Kernel distance, 10,000 x 2,048, against TF-GAN",
        lambda: kernel_distance(*sides),
        lambda: metrics.kernel_classifier_distance_from_activations(*tensors).numpy(),
        repeats=3,
    )


def memory(arguments: argparse.Namespace) -> None:
    sides = synthetic_features(50_000, 1, shift=0.1), synthetic_features(50_000, 2)
    start = time.perf_counter()
    scores = neighbor_scores(*sides)
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 2**30
    print(scores)
    print(f"50,000 x 2,048: {time.perf_counter() - start:.0f} s, process peak {peak:.2f} GiB")


def throughput(arguments: argparse.Namespace) -> None:
    import torch

    # timm imports torchvision for its data loaders, which are not used here.
    for name in ("", ".transforms", ".transforms.functional", ".datasets", ".ops", ".ops.misc"):
        sys.modules[f"torchvision{name}"] = mock.MagicMock()
    import timm

    reference = timm.create_model("inception_v3.tv_in1k", pretrained=True).eval()
    reference = reference.to(memory_format=torch.channels_last)
    extractor = InceptionV3()
    images = np.random.default_rng(0).integers(256, size=(32, 32, 32, 3)).astype("float32")

    @torch.inference_mode()
    def run_timm() -> np.ndarray:
        x = torch.from_numpy(images).permute(0, 3, 1, 2)
        x = torch.nn.functional.interpolate(x, (299, 299), mode="bilinear") / 127.5 - 1
        return reference.forward_head(reference.forward_features(x), pre_logits=True).numpy()

    label = f"Inception v3, 32 images, {keras.backend.backend()} against timm"
    compare(label, lambda: extractor(images)[0], run_timm, repeats=3)


def digit_outputs(extractor: Digits, images: np.ndarray) -> list[np.ndarray]:
    outputs = [extractor(batch) for batch in np.array_split(images, len(images) // 250)]
    return [np.concatenate(parts) for parts in zip(*outputs, strict=True)]


def digits(arguments: argparse.Namespace) -> None:
    start = time.perf_counter()
    extractor = Digits(arguments.mnist)
    print(f"Ready in {time.perf_counter() - start:.0f} s, accuracy {extractor.accuracy:.2%}")
    for key in ("x_train", "x_test"):
        _, logits = digit_outputs(extractor, np.load(arguments.mnist)[key])
        print(f"Classifier score of {key}: {classifier_score(logits):.3f}")


def error(arguments: argparse.Namespace) -> None:
    import prdc
    import tensorflow as tf

    metrics, extractor, mnist = (
        tfgan.classifier_metrics(),
        Digits(arguments.mnist),
        np.load(arguments.mnist),
    )
    order = np.random.default_rng(0).permutation(10_000)
    features, logits = digit_outputs(extractor, np.roll(mnist["x_test"][order], 2, axis=2))
    real, _ = digit_outputs(extractor, mnist["x_train"][:10_000][order])

    def report(label: str, ours: float, theirs: ArrayLike) -> None:
        print(f"{label}: {ours:.6g}, relative error {abs(ours / float(theirs) - 1):.1e}")

    theirs = metrics.classifier_score_from_logits(logits.astype("float64"))
    report("Classifier score", classifier_score(logits), theirs)
    exact = [tf.constant(side, "float64") for side in (features, real)]
    theirs = metrics.frechet_classifier_distance_from_activations(*exact)
    report("Frechet distance", frechet_distance(features, real), theirs)
    ours = kernel_distance(features, real)
    theirs = metrics.kernel_classifier_distance_and_std_from_activations(*exact)
    report("Kernel distance", ours, theirs[0])
    report("Its standard error", ours.standard_error or 0.0, theirs[1])
    theirs = prdc.compute_prdc(real, features, nearest_k=5)
    for name, score in neighbor_scores(features, real).items():
        report(f"{name} against prdc", score, theirs[name])


def copying(arguments: argparse.Namespace) -> None:
    images = load(arguments.images).examples[:6000]
    training, held_out, new = images[:4000], images[4000:5000], images[5000:]
    copies = training[:1000]

    def as_jpeg(image: np.ndarray) -> np.ndarray:
        file = io.BytesIO()
        Image.fromarray(image).save(file, "JPEG", quality=60)
        return np.asarray(Image.open(file))

    def shifted(pixels: int) -> np.ndarray:
        rows, columns = ((np.arange(side) - pixels).clip(0) for side in copies.shape[1:3])
        return copies[:, rows][:, :, columns]

    for label, samples in {
        "new images": new,
        "new images, blurred": gaussian_filter(new, 1, axes=(1, 2)),
        "5% copies": np.concatenate([copies[:50], new[50:]]),
        "mirrored copies": copies[:, :, ::-1],
        "JPEG copies": np.stack([as_jpeg(image) for image in copies]),
        "blurred copies": gaussian_filter(copies, 1, axes=(1, 2)),
        "copies shifted by 1": shifted(1),
        "copies shifted by 4": shifted(4),
    }.items():
        report = check_copying(samples, training, held_out)
        print(f"{label}: close share {report.close_share:.3f}, suspicious {report.suspicious}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (speed, memory, throughput, digits, error, copying)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("part", choices=parts)
    parser.add_argument("--mnist", default="mnist.npz", help="MNIST as Keras distributes it")
    parser.add_argument("--images", default="cifar10.npz", help="6,000 or more 8-bit images")
    options = parser.parse_args()
    parts[options.part](options)
