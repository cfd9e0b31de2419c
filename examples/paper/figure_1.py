"""Figure 1: learning a line that starts parallel to the data, and disjoint from it."""

import functools

import experiment
import keras
import numpy as np

import keras_calgan as kc

METHODS = {
    "Cal-GAN": "calibrated",
    # With a linear critic, clipping at 1 is exactly the Lipschitz constraint.
    "WGAN": kc.objectives.WGAN(clip=1.0),
    "hinge": "hinge",
}


class Line(keras.Layer):
    """Maps z to (theta, z)."""

    def build(self, input_shape):
        self.theta = self.add_weight(shape=(), initializer=keras.initializers.Constant(-10))

    def call(self, z):
        return keras.ops.concatenate([keras.ops.zeros_like(z) + self.theta, z], axis=1)


def run(objective, discriminator_steps, steps, scratch):
    line, logistic = Line(), keras.layers.Dense(1, kernel_initializer="zeros")
    generator = keras.Sequential([keras.Input((1,)), line])
    discriminator = keras.Sequential(
        [keras.Input((2,)), keras.layers.Lambda(lambda x: x[:, :1]), logistic]
    )
    model = kc.CalibratedGAN(
        generator, discriminator, prior=kc.priors.Uniform(0, 1), average_decay=None, seed=0
    )
    model.compile(
        objective=objective,
        generator_optimizer=keras.optimizers.SGD(0.1),
        discriminator_optimizer=keras.optimizers.SGD(1.0),
        discriminator_steps=discriminator_steps,
    )
    path = []
    record = keras.callbacks.LambdaCallback(
        on_train_batch_end=lambda batch, logs: path.append(
            [w.item() for w in line.get_weights() + logistic.get_weights()]
        )
    )
    data = np.column_stack([np.zeros(64), np.linspace(0, 1, 64)])
    model.fit(data, steps_per_epoch=steps, callbacks=[record], verbose=0)
    return path


def main():
    parser = experiment.parser(__doc__, "figure_1")
    parser.add_argument("--steps", type=int, default=200)
    arguments = parser.parse_args()
    figure, x, rows = kc.plots.Figure(11, 8), np.linspace(-11, 5, 400), []
    for (name, objective), axes in zip(METHODS.items(), figure.subplots(3, 3), strict=True):
        for panel, count, style in ((axes[0], 1, "--"), (axes[1], 10, "-")):
            compute = functools.partial(run, objective, count, arguments.steps)
            path = experiment.once(
                arguments.out / f"{name}-{count}-{arguments.steps}.json", compute
            )
            for step in (1, 10, 20, 30, 40)[: 1 + len(path) // 10]:
                theta, slope, intercept = path[step - 1]
                panel.plot(x, (1 + np.tanh((slope * x + intercept) / 2)) / 2, "tab:blue", alpha=0.5)
                panel.axvline(theta, color="0.3", linestyle="--")
                panel.text(theta, 1.07, step, ha="center", fontsize=8)
            panel.axvline(0, color="tab:red")
            panel.set(
                xlabel=f"{name}, {count} discriminator step(s)", ylabel="sigmoid of the output"
            )
            thetas = np.array(path)[:, 0]
            axes[2].plot(thetas, style, label=f"{count} step(s)")
            rows.append([name, count, f"{np.abs(thetas[-20:]).max():.2g}"])
        axes[2].set(xlabel="iteration", ylabel="theta")
        axes[2].legend()
    figure.savefig(arguments.out / "figure_1.png", dpi=80)
    header = ["method", "discriminator steps", "largest distance in the last 20 iterations"]
    experiment.write_table(arguments.out / "table.md", header, rows)


if __name__ == "__main__":
    main()
