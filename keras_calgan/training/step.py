"""One step of Algorithm 2, written once for every objective and backend."""

from typing import Any

import keras
from keras import ops

from keras_calgan import backend
from keras_calgan.keras_internals import seed_states
from keras_calgan.networks import calling
from keras_calgan.priors import Prior
from keras_calgan.training.averaging import Average
from keras_calgan.training.nan_watch import NaNWatch
from keras_calgan.training.optimizers import Updater
from keras_calgan.training.options import Options
from keras_calgan.training.players import Players
from keras_calgan.training.progress import Progress

Logs = dict[str, Any]


class Step:
    """Updates the discriminator, then the generator, on one batch in the networks' range."""

    def __init__(
        self,
        players: Players,
        options: Options,
        updaters: tuple[Updater, Updater],
        prior: Prior,
        progress: Progress,
        average: Average | None,
        replicas: Any,
    ) -> None:
        self.players, self.options, self.prior = players, options, prior
        self.generator, self.discriminator = updaters
        self.progress, self.average, self.replicas = progress, average, replicas
        self.penalties = [*options.objective.penalties, *options.penalties]
        self.separate_passes = players.needs_separate_passes
        self.seed = keras.random.SeedGenerator(0)
        self.watch = NaNWatch(players, progress, replicas)
        networks = (players.generator, players.discriminator)
        self.layer_seeds = [state for network in networks for state in seed_states(network)]
        holders = [*networks, progress, self.generator.optimizer, self.discriminator.optimizer]
        holders += [average.network] if average else []
        variables = {id(variable): variable for holder in holders for variable in holder.variables}
        self.state = [*variables.values(), self.seed.state, self.watch.fault]

    def train(self, examples: Any, labels: Any) -> Logs:
        """Takes a step. With several discriminator steps, `examples` holds a batch for each."""
        self.reseed()
        count = self.options.discriminator_steps
        batches = ops.split(examples, count)
        label_batches = [None] * count if labels is None else ops.split(labels, count)
        for index, (real, classes) in enumerate(zip(batches, label_batches, strict=True)):
            logs = self._round(real, classes, is_last=index == count - 1)
        if self.average is not None:
            self.average.update()
        if labels is not None:
            counts = self.progress.class_counts
            seen = ops.one_hot(labels, counts.shape[0], dtype=counts.dtype)
            counts.assign(counts + ops.cast(ops.sum(seen, axis=0), counts.dtype))
        if self.options.augmentation is not None:
            logs["augmentation_strength"] = ops.copy(self.progress.augmentation_strength.value)
        self.progress.step.assign(self.progress.step + 1)
        return logs

    def test(self, examples: Any, labels: Any) -> Logs:
        """Measures both losses in inference mode, without penalties or augmentation."""
        real, labels, noise = self._share(examples, labels)
        fake = calling.call(self.players.generator, noise, labels)
        real, fake = (calling.score(self.players.discriminator, x, labels) for x in (real, fake))
        objective, divergence = self.options.objective, self.options.divergence
        return self._logs(
            objective.generator_loss(fake, divergence),
            objective.discriminator_loss(real, fake, divergence),
            objective.estimate(real, fake, divergence),
        )

    def reseed(self) -> None:
        """Derives all randomness, dropout included, from the run's key and the step."""
        self.progress.reseed(self.seed.state, 0)
        for index, state in enumerate(self.layer_seeds):
            self.progress.reseed(state, 1 + index * self.replicas.count + self.replicas.index())

    def _round(self, real: Any, labels: Any, is_last: bool) -> Logs:
        batch_size = real.shape[0]
        real, labels, noise = self._share(real, labels)
        network = self.players.generator
        generated, generator_gradients = backend.generator_pass(
            lambda: (calling.call(network, noise, labels, True), calling.extra_loss(network)),
            self.generator.weights,
            self.state,
        )
        gradients, (discriminator_loss, real_logits, fake_logits) = backend.discriminator_gradients(
            lambda: self._discriminator_loss(real, generated[0], labels),
            self.discriminator.weights,
            self.state,
        )
        self._adapt_augmentation(real_logits, fake_logits, batch_size)
        self.watch.check(generated[0], "generator")
        self.watch.check(discriminator_loss, "discriminator")
        waits = is_last and self.options.update == "simultaneous"
        if not waits:
            self._update_discriminator(gradients)
        if not is_last:
            return {}

        updates, (generator_loss, logits) = generator_gradients(
            lambda outputs: self._generator_loss(outputs[0], outputs[1], labels)
        )
        self.watch.check(logits, "discriminator")
        self.watch.check(generator_loss, "generator")
        if waits:
            self._update_discriminator(gradients)
        self.generator.apply(updates)
        estimate = self.options.objective.estimate(
            real_logits, fake_logits, self.options.divergence
        )
        return self._logs(generator_loss, discriminator_loss, estimate)

    def _discriminator_loss(self, real: Any, fake: Any, labels: Any) -> tuple[Any, Any]:
        network = self.players.discriminator
        real, fake = self._augment(real), self._augment(fake)
        if self.separate_passes:
            real_logits, extra = (
                calling.score(network, real, labels, True),
                calling.extra_loss(network),
            )
            fake_logits = calling.score(network, fake, labels, True)
            extra = (extra + calling.extra_loss(network)) / 2
        else:
            both = None if labels is None else ops.concatenate([labels, labels])
            logits = calling.score(network, ops.concatenate([real, fake]), both, True)
            (real_logits, fake_logits), extra = ops.split(logits, 2), calling.extra_loss(network)

        def gradient(examples: Any) -> Any:
            return backend.input_gradient(
                lambda x: calling.score(network, x, labels, True), examples, self.state
            )

        objective, divergence = self.options.objective, self.options.divergence
        loss = ops.mean(objective.discriminator_loss(real_logits, fake_logits, divergence)) + extra
        for penalty in self.penalties:
            loss = loss + ops.mean(penalty(gradient, real, fake, self._uniform(real)))
        return self._scaled(loss, self.discriminator), (loss, real_logits, fake_logits)

    def _generator_loss(self, fake: Any, extra: Any, labels: Any) -> tuple[Any, Any]:
        logits = calling.score(self.players.discriminator, self._augment(fake), labels, True)
        losses = self.options.objective.generator_loss(logits, self.options.divergence)
        loss = ops.mean(losses) + extra
        return self._scaled(loss, self.generator), (loss, logits)

    def _scaled(self, loss: Any, player: Updater) -> Any:
        # Keras' optimizers add up the replicas' gradients.
        return player.optimizer.scale_loss(loss / self.replicas.count)

    def _update_discriminator(self, gradients: list) -> None:
        self.discriminator.apply(gradients)
        if (limit := self.options.objective.weight_limit) is not None:
            for weight in self.discriminator.weights:
                weight.assign(ops.clip(weight, -limit, limit))

    def _share(self, real: Any, labels: Any) -> tuple[Any, Any, Any]:
        # Each replica draws the whole batch's noise and keeps a part, as one device would.
        noise = self.prior.sample((real.shape[0], *self.players.latent_shape), self.seed)
        real, noise = self.replicas.shard(real), self.replicas.shard(ops.convert_to_tensor(noise))
        return real, None if labels is None else self.replicas.shard(labels), noise

    def _uniform(self, batch: Any) -> Any:
        count = batch.shape[0] * self.replicas.count
        return lambda *shape: self.replicas.shard(
            keras.random.uniform((count, *shape), dtype="float32", seed=self.seed)
        )

    def _augment(self, images: Any) -> Any:
        if (augmentation := self.options.augmentation) is None:
            return images
        strength = augmentation.strength
        if strength == "adaptive":
            strength = self.progress.augmentation_strength.value
        return augmentation(images, strength, self._uniform(images))

    def _adapt_augmentation(self, real: Any, fake: Any, batch_size: int) -> None:
        if (augmentation := self.options.augmentation) is None:
            return
        # Measured from the midpoint, since a critic's zero means nothing.
        middle = self.replicas.mean(ops.mean(real + fake)) / 2
        separation = self.replicas.mean(ops.mean(ops.sign(real - middle)))
        strength = self.progress.augmentation_strength
        strength.assign(augmentation.next_strength(strength.value, separation, batch_size))

    def _logs(self, generator_loss: Any, discriminator_loss: Any, estimate: Any) -> Logs:
        means = [
            self.replicas.mean(ops.mean(x)) for x in (generator_loss, discriminator_loss, estimate)
        ]
        logs = dict(zip(("generator_loss", "discriminator_loss", "divergence"), means, strict=True))
        return {"loss": means[0] + means[1], **logs}
