"""One step of Algorithm 2, written once for every objective and backend."""

from collections.abc import Callable
from typing import NamedTuple

import keras
from keras import ops

from keras_calgan import backend, precision
from keras_calgan.backend.interface import Gradients
from keras_calgan.keras_internals import seed_states
from keras_calgan.networks import calling
from keras_calgan.priors import Prior
from keras_calgan.training.averaging import Average
from keras_calgan.training.optimizers import Updater
from keras_calgan.training.options import Plan
from keras_calgan.training.players import Players
from keras_calgan.training.progress import NaNWatch, Progress
from keras_calgan.types import Tensor

# One tensor for each of the discriminator's heads.
Logits = list[Tensor]


class Seen(NamedTuple):
    """Examples as the discriminator sees them: augmented, and then through any frozen front."""

    examples: Tensor
    features: list[Tensor]


class Step:
    """Updates the discriminator, then the generator, on one batch in the networks' range."""

    def __init__(
        self,
        players: Players,
        plan: Plan,
        updaters: tuple[Updater, Updater],
        prior: Prior,
        progress: Progress,
        average: Average | None,
        replicas: backend.Replicas,
    ) -> None:
        self.players, self.plan, self.prior = players, plan, prior
        self.generator, self.discriminator = updaters
        self.progress, self.average, self.replicas = progress, average, replicas
        self.penalties = [*plan.objective.penalties, *plan.penalties]
        self.separate_passes = players.needs_separate_passes
        self.seed = keras.random.SeedGenerator(0)
        self.watch = NaNWatch(players, progress, replicas)
        networks = (players.generator, players.discriminator)
        self.layer_seeds = [state for network in networks for state in seed_states(network)]
        holders = [*networks, progress, self.generator.optimizer, self.discriminator.optimizer]
        holders += [average.network] if average else []
        variables = {id(variable): variable for holder in holders for variable in holder.variables}
        self.state = [*variables.values(), self.seed.state, self.watch.fault]

    def train(self, examples: Tensor, labels: Tensor | None) -> dict[str, Tensor]:
        """Takes a step. With several discriminator steps, `examples` holds a batch for each."""
        self.reseed()
        count = self.plan.discriminator_steps
        batches = ops.split(examples, count)
        label_batches = [None] * count if labels is None else ops.split(labels, count)
        for index, (real, classes) in enumerate(zip(batches, label_batches, strict=True)):
            with precision.fastest():
                logs = self._round(real, classes, is_last=index == count - 1)
        if self.average is not None:
            self.average.update()
        if self.plan.augmentation is not None:
            logs["augmentation_strength"] = ops.copy(self.progress.augmentation_strength.value)
        self.progress.step.assign(self.progress.step + 1)
        return logs

    def test(self, examples: Tensor, labels: Tensor | None) -> dict[str, Tensor]:
        """Measures both losses in inference mode, without penalties or augmentation."""
        examples, labels, noise = self._share(examples, labels)
        generated = calling.call(self.players.generator, noise, labels)
        real, fake = (
            self.players.logits(self.players.features(x), labels, self.plan.objective, False)
            for x in (examples, generated)
        )
        objective = self.plan.objective
        return self._logs(
            self._over_heads(objective.generator_loss, fake),
            self._over_heads(objective.discriminator_loss, real, fake),
            self._over_heads(objective.estimate, real, fake),
        )

    def reseed(self) -> None:
        """Derives all randomness, dropout included, from the run's key and the step."""
        self.progress.reseed(self.seed.state, 0)
        for index, state in enumerate(self.layer_seeds):
            self.progress.reseed(state, 1 + index * self.replicas.count + self.replicas.index())

    def _round(self, examples: Tensor, labels: Tensor | None, is_last: bool) -> dict[str, Tensor]:
        batch_size = examples.shape[0]
        examples, labels, noise = self._share(examples, labels)

        def generate() -> tuple[Tensor, Tensor, Seen | tuple[()]]:
            network = self.players.generator
            fake = calling.call(network, noise, labels, True)
            # A frozen front gives both players the same features, so one pass serves them.
            shared = () if self.players.front is None else self._see(fake)
            return fake, calling.extra_loss(network), shared

        (generated, _, shared), generator_gradients = backend.generator_pass(
            generate, self.generator.weights, self.state
        )
        real, fake = self._see(examples), shared or self._see(generated)
        gradients, (discriminator_loss, real_logits, fake_logits) = backend.discriminator_gradients(
            lambda: self._discriminator_loss(real, fake, labels),
            self.discriminator.weights,
            self.state,
        )
        self._adapt_augmentation(real_logits, fake_logits, batch_size)
        self.watch.check(generated, "generator")
        self.watch.check(discriminator_loss, "discriminator")
        waits = is_last and self.plan.simultaneous
        if not waits:
            self._update_discriminator(gradients)
        if not is_last:
            return {}

        updates, (generator_loss, logit) = generator_gradients(
            lambda out: self._generator_loss(out[2] or self._see(out[0]), out[1], labels)
        )
        self.watch.check(logit, "discriminator")
        self.watch.check(generator_loss, "generator")
        if waits:
            self._update_discriminator(gradients)
        self.generator.apply(updates)
        estimate = self._over_heads(self.plan.objective.estimate, real_logits, fake_logits)
        return self._logs(generator_loss, discriminator_loss, estimate)

    def _discriminator_loss(
        self, real: Seen, fake: Seen, labels: Tensor | None
    ) -> tuple[Tensor, tuple[Tensor, Logits, Logits]]:
        if self.separate_passes:
            real_logits = self._logits(real.features, labels)
            extra = calling.extra_loss(self.players.heads)
            fake_logits = self._logits(fake.features, labels)
            extra = (extra + calling.extra_loss(self.players.heads)) / 2
        else:
            features = [*map(ops.concatenate, zip(real.features, fake.features, strict=True))]
            both = None if labels is None else ops.concatenate([labels, labels])
            halves = [ops.split(head, 2) for head in self._logits(features, both)]
            real_logits, fake_logits = ([half[side] for half in halves] for side in (0, 1))
            extra = calling.extra_loss(self.players.heads)

        def gradient(examples: Tensor) -> Tensor:
            # With several outputs for an objective, it is their sum's.
            outputs, network = self.plan.objective.outputs, self.players.discriminator
            return backend.input_gradient(
                lambda x: outputs * calling.score(network, x, labels, True), examples, self.state
            )

        losses = self.plan.objective.discriminator_loss
        loss = self._over_heads(losses, real_logits, fake_logits) + extra
        for penalty in self.penalties:
            uniform = self._uniform(real.examples)
            loss = loss + ops.mean(penalty(gradient, real.examples, fake.examples, uniform))
        return self._scaled(loss, self.discriminator), (loss, real_logits, fake_logits)

    def _generator_loss(
        self, fake: Seen, extra: Tensor, labels: Tensor | None
    ) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        logits = self._logits(fake.features, labels)
        loss = self._over_heads(self.plan.objective.generator_loss, logits) + extra
        return self._scaled(loss, self.generator), (loss, calling.mean_of([*map(ops.mean, logits)]))

    def _logits(self, features: list[Tensor], labels: Tensor | None) -> Logits:
        return self.players.logits(features, labels, self.plan.objective, training=True)

    def _over_heads(self, terms: Callable[..., Tensor], *sides: Logits) -> Tensor:
        """The mean of an objective's terms, in which every head weighs the same."""
        heads = zip(*sides, strict=True)
        return calling.mean_of([ops.mean(terms(*head, self.plan.divergence)) for head in heads])

    def _scaled(self, loss: Tensor, player: Updater) -> Tensor:
        # Keras' optimizers add up the replicas' gradients.
        return player.optimizer.scale_loss(loss / self.replicas.count)

    def _update_discriminator(self, gradients: Gradients) -> None:
        self.discriminator.apply(gradients)
        if (limit := self.plan.objective.weight_limit) is not None:
            for weight in self.discriminator.weights:
                weight.assign(ops.clip(weight, -limit, limit))

    def _share(self, real: Tensor, labels: Tensor | None) -> tuple[Tensor, Tensor | None, Tensor]:
        # Each replica draws the whole batch's noise and keeps a part, as one device would.
        noise = self.prior.sample((real.shape[0], *self.players.latent_shape), self.seed)
        real, noise = self.replicas.shard(real), self.replicas.shard(ops.convert_to_tensor(noise))
        return real, None if labels is None else self.replicas.shard(labels), noise

    def _uniform(self, batch: Tensor) -> Callable[..., Tensor]:
        count = batch.shape[0] * self.replicas.count
        return lambda *shape: self.replicas.shard(
            keras.random.uniform((count, *shape), dtype="float32", seed=self.seed)
        )

    def _see(self, examples: Tensor) -> Seen:
        if (augmentation := self.plan.augmentation) is not None:
            adaptive = self.progress.augmentation_strength.value
            strength = adaptive if isinstance(augmentation.strength, str) else augmentation.strength
            examples = augmentation(examples, strength, self._uniform(examples))
        return Seen(examples, self.players.features(examples))

    def _adapt_augmentation(self, real: Logits, fake: Logits, batch_size: int) -> None:
        def separation(real: Tensor, fake: Tensor, _: object) -> Tensor:
            # Measured from the midpoint, since a critic's zero means nothing.
            return ops.sign(real - self.replicas.mean(ops.mean(real + fake)) / 2)

        if (augmentation := self.plan.augmentation) is not None:
            mean_sign = self.replicas.mean(self._over_heads(separation, real, fake))
            strength = self.progress.augmentation_strength
            strength.assign(augmentation.next_strength(strength.value, mean_sign, batch_size))

    def _logs(
        self, generator: Tensor, discriminator: Tensor, estimate: Tensor
    ) -> dict[str, Tensor]:
        means = [self.replicas.mean(value) for value in (generator, discriminator, estimate)]
        logs = dict(zip(("generator_loss", "discriminator_loss", "divergence"), means, strict=True))
        return {"loss": means[0] + means[1], **logs}
