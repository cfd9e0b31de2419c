"""What a user would write without this library."""

import keras


class UsualGAN(keras.Model):
    """The step that Keras' guide teaches: fresh noise and a generator pass for each player."""

    def __init__(self, generator, discriminator, rate=2e-4):
        super().__init__()
        self.generator, self.discriminator = generator, discriminator
        self.generator_optimizer = keras.optimizers.Adam(rate, 0.5)
        self.discriminator_optimizer = keras.optimizers.Adam(rate, 0.5)
        self.cross_entropy = keras.losses.BinaryCrossentropy(from_logits=True)
        self.trackers = [keras.metrics.Mean(name=name) for name in ("d_loss", "g_loss")]
        self.seed = keras.random.SeedGenerator(0)
        self.built = True
        self.compile()

    def fakes(self, count):
        noise = keras.random.normal((count, self.generator.input_shape[1]), seed=self.seed)
        return self.generator(noise, training=True)

    def train_step(self, real):
        import tensorflow as tf

        count = tf.shape(real)[0]
        both = tf.concat([real, self.fakes(count)], axis=0)
        labels = tf.concat([tf.ones((count, 1)), tf.zeros((count, 1))], axis=0)
        with tf.GradientTape() as tape:
            d_loss = self.cross_entropy(labels, self.discriminator(both, training=True))
        weights = self.discriminator.trainable_weights
        self.discriminator_optimizer.apply(tape.gradient(d_loss, weights), weights)
        with tf.GradientTape() as tape:
            logits = self.discriminator(self.fakes(count), training=True)
            g_loss = self.cross_entropy(tf.ones((count, 1)), logits)
        weights = self.generator.trainable_weights
        self.generator_optimizer.apply(tape.gradient(g_loss, weights), weights)
        for tracker, loss in zip(self.trackers, (d_loss, g_loss), strict=True):
            tracker.update_state(loss)
        return {tracker.name: tracker.result() for tracker in self.trackers}


def tuned_mnist_networks():
    """A well-tuned small pair for 28x28 images."""
    from keras import layers

    from keras_calgan.layers import SpectralNormalization

    generator = keras.Sequential(
        [keras.Input((64,)), layers.Dense(7 * 7 * 64), layers.Reshape((7, 7, 64))]
    )
    for channels in (32, 16):
        generator.add(layers.BatchNormalization(momentum=0.9))
        generator.add(layers.ReLU())
        generator.add(layers.Conv2DTranspose(channels, 4, 2, "same"))
    generator.add(layers.BatchNormalization(momentum=0.9))
    generator.add(layers.ReLU())
    generator.add(layers.Conv2D(1, 3, padding="same", activation="tanh"))
    discriminator = keras.Sequential([keras.Input((28, 28, 1))])
    for channels in (32, 64, 128):
        discriminator.add(SpectralNormalization(layers.Conv2D(channels, 4, 2, "same")))
        discriminator.add(layers.LeakyReLU(0.2))
    discriminator.add(layers.Flatten())
    discriminator.add(SpectralNormalization(layers.Dense(1)))
    return generator, discriminator


def pytorch_loop(images, width=64, mode=None):
    """Returns `run(steps)` for the standard CNN.

    A `mode` adds bfloat16, channels last, fused Adam and `torch.compile` in that mode.
    """
    import torch
    from torch import nn
    from torch.nn.functional import softplus
    from torch.nn.utils import spectral_norm

    device, fast = "cuda" if torch.cuda.is_available() else "cpu", mode is not None
    parts = [nn.Linear(128, 128 * width), nn.Unflatten(1, (8 * width, 4, 4))]
    for channels in (8 * width, 4 * width, 2 * width):
        parts += [
            nn.BatchNorm2d(channels),
            nn.ReLU(),
            nn.ConvTranspose2d(channels, channels // 2, 4, 2, 1, bias=False),
        ]
    parts += [nn.BatchNorm2d(width), nn.ReLU(), nn.Conv2d(width, 3, 3, 1, 1), nn.Tanh()]
    generator, parts, before = nn.Sequential(*parts).to(device), [], 3
    for index in range(7):
        after, (kernel, stride) = width * 2 ** (index // 2), ((3, 1), (4, 2))[index % 2]
        parts += [spectral_norm(nn.Conv2d(before, after, kernel, stride, 1)), nn.LeakyReLU(0.1)]
        before = after
    discriminator = nn.Sequential(
        *parts, nn.Flatten(), spectral_norm(nn.Linear(16 * before, 1))
    ).to(device)
    torch.backends.cudnn.benchmark = True
    layout = torch.channels_last if fast else torch.contiguous_format
    generator, discriminator = (net.to(memory_format=layout) for net in (generator, discriminator))
    optimizers = {
        net: torch.optim.Adam(net.parameters(), 2e-4, (0.5, 0.999), fused=fast or None)
        for net in (generator, discriminator)
    }
    generate, judge = (
        torch.compile(net, mode=mode, dynamic=False) if fast else net
        for net in (generator, discriminator)
    )
    data = torch.as_tensor(images, device=device).permute(0, 3, 1, 2)
    data = data.contiguous(memory_format=layout)

    def descend(network, loss):
        optimizers[network].zero_grad()
        loss.backward(inputs=list(network.parameters()))
        optimizers[network].step()

    def run(steps):
        for _ in range(steps):
            torch.compiler.cudagraph_mark_step_begin()
            real = data[torch.randint(len(data), (64,), device=device)]
            with torch.autocast(device, torch.bfloat16, enabled=fast):
                with torch.no_grad():
                    fake = generate(torch.randn(64, 128, device=device))
                on_real, on_fake = judge(torch.cat([real, fake])).float().chunk(2)
            descend(discriminator, (softplus(-on_real) + softplus(on_fake)).mean())
            with torch.autocast(device, torch.bfloat16, enabled=fast):
                loss = softplus(
                    -judge(generate(torch.randn(64, 128, device=device))).float()
                ).mean()
            descend(generator, loss)
        loss.item()  # Waits for the device.

    return run
