"""Table 1: the generator's gradient for x = -5 + z, against the discriminator h = 10 x."""

import experiment
import numpy as np
from keras import ops

import keras_calgan as kc


def main():
    out = experiment.parser(__doc__, "table_1").parse_args().out
    logits = 10 * (-5 + np.random.default_rng(0).normal(size=(1000, 64)))
    rows = []
    for name in ("kl", "hellinger", "js", "neyman", "rkl", "gan2"):
        # The table is about the exact losses, so their linear continuation is turned off.
        divergence = kc.divergences.NAMES[name](logit_limit=None)
        # Equation (11), where the derivative of h in theta is 10.
        gradients = -10 * ops.convert_to_numpy(divergence.weight(logits)).mean(
            axis=1, dtype="float64"
        )
        quantiles = [f"{value:.1e}" for value in np.quantile(gradients, [0.5, 0.05, 0.95])]
        rows.append([name, *quantiles, divergence.gradient_behavior()])
    header = ["divergence", "median gradient of a batch of 64", "5%", "95%", "behaviour"]
    experiment.write_table(out / "table.md", header, rows)


if __name__ == "__main__":
    main()
