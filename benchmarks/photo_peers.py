"""How soon the photo recipe reaches what its peers reach in ten minutes, on one core. It resumes.

The peers are release 0.1, from a checkout, and `lightweight-gan`. That package insists on CUDA, so
its own trainer runs here with the moves to the GPU left out. The measure is that of `photos.py`.
"""

import argparse
import itertools
import os
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np

COUNT = 300
ONE_THREAD = dict.fromkeys(
    ["OMP_NUM_THREADS", "TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS"], "1"
)


def keras_calgan(images, marks, seed, folder):
    """Yields the steps and samples at each mark, for whichever version is on the path."""
    import keras

    import keras_calgan as kc

    class Stop(keras.callbacks.Callback):
        def on_train_batch_end(self, batch, logs=None):
            self.model.stop_training = time.process_time() > end

    model = kc.CalibratedGAN(seed=seed)
    model.compile()
    for before, mark in itertools.pairwise([0, *marks]):
        end = time.process_time() + mark - before
        model.fit(images, epochs=10**6, callbacks=[Stop()], verbose=0)
        yield model.steps_done, model.sample(COUNT, seed=0)


def lightweight_gan(images, marks, seed, folder):
    """Its command line's defaults, but for two that are too slow on a CPU.

    It updates after every batch and not every fourth, and has no attention, which takes seconds.
    """
    import torch

    sys.modules["torchvision"] = mock.Mock()  # Only its file reader and its grids need this.
    torch.Tensor.cuda = torch.nn.Module.cuda = lambda self, rank: self
    with mock.patch("torch.cuda.is_available"):
        from lightweight_gan import lightweight_gan as package
    package.torch = SimpleNamespace(**vars(torch) | {"device": lambda name: "cpu"})
    torch.manual_seed(seed)
    trainer = package.Trainer(
        base_dir=folder,
        image_size=images.shape[1],
        batch_size=10,
        disc_output_size=1,
        aug_prob=min(0.5, (1e5 - len(images)) * 3e-6),
        use_aim=False,
    )
    trainer.is_main = False  # It saves nothing. Its average generator starts only at step 20,000.
    pixels = torch.tensor(images).permute(0, 3, 1, 2) / 255
    trainer.loader = (pixels[torch.randperm(len(pixels))[:10]] for _ in itertools.count())
    for before, mark in itertools.pairwise([0, *marks]):
        end = time.process_time() + mark - before
        while time.process_time() < end:
            trainer.train()
        trainer.GAN.eval()
        with torch.no_grad():
            noise = torch.randn(COUNT, trainer.latent_dim).split(10)
            samples = torch.cat([*map(trainer.GAN.G, noise)]).clamp(0, 1)
        yield trainer.steps, (255 * samples).round().byte().permute(0, 2, 3, 1).numpy()


def train(function, prefix, seed, *marks):
    folder = Path(prefix).parent
    results = globals()[function](
        np.load(folder / "images.npy"), [*map(int, marks)], int(seed), folder
    )
    for mark, (steps, samples) in zip(marks, results, strict=True):
        np.savez(f"{prefix}-{mark}.npz", steps=steps, samples=samples)


def race(arguments):
    import keras_calgan as kc

    images, held_out = (kc.data.load(x, 64).examples[:] for x in (arguments.source, arguments.test))
    arguments.out.mkdir(parents=True, exist_ok=True)
    np.save(arguments.out / "images.npy", images)
    # The release's command line turned oneDNN on.
    release = {"PYTHONPATH": arguments.release, "TF_ENABLE_ONEDNN_OPTS": "1"}
    contestants = {
        "release-0.1": ("keras_calgan", release, [600], [0]),
        "lightweight-gan": ("lightweight_gan", {}, [600], [0]),
        "photo": ("keras_calgan", {}, [30, 60, 150], arguments.seeds),
    }
    extractor = kc.evaluation.DINOv2()
    for name, (function, variables, marks, seeds) in contestants.items():
        for seed in seeds:
            prefix = arguments.out / f"{name}-{seed}"
            if not Path(f"{prefix}-{marks[-1]}.npz").exists():
                command = [sys.executable, __file__, "train", function, prefix, seed, *marks]
                subprocess.run(
                    map(str, command), env=os.environ | ONE_THREAD | variables, check=True
                )
            for mark in marks:
                saved = np.load(f"{prefix}-{mark}.npz")
                scores = kc.evaluation.evaluate(
                    saved["samples"],
                    held_out,
                    extractor,
                    scores=["kernel_distance", "coverage"],
                    baseline=False,
                )
                print(
                    f"{name}, seed {seed}, {mark} core-seconds, {saved['steps']} steps: "
                    f"distance {scores['kernel_distance']:.1f}, coverage {scores['coverage']:.2f}",
                    flush=True,
                )


if __name__ == "__main__" and sys.argv[1:2] == ["train"]:
    train(*sys.argv[2:])
elif __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", help="a folder of pictures")
    parser.add_argument("--test", required=True, help="held-out pictures")
    parser.add_argument("--release", required=True, help="a checkout of release 0.1")
    parser.add_argument("--seeds", type=int, nargs="*", default=range(3))
    parser.add_argument("--out", type=Path, required=True)
    race(parser.parse_args())
