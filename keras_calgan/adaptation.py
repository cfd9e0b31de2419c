"""Settling a model's codec, condition and recipe from its first data, and checking later data."""

import contextlib
import dataclasses
import math
from collections.abc import Iterator

import keras

from keras_calgan import backend, precision, recipes
from keras_calgan.configurable import Identifier
from keras_calgan.data import codecs
from keras_calgan.data.codecs import Codec
from keras_calgan.data.conditions import Condition
from keras_calgan.data.ranges import parse_range
from keras_calgan.data.sources import (
    ArraySource,
    as_source,
    default_batch_size,
    pick,
    schema_of,
    without_schema,
)
from keras_calgan.data.survey import Survey, survey
from keras_calgan.networks.anchors import anchors_in
from keras_calgan.networks.copying import copy_network
from keras_calgan.priors import Prior
from keras_calgan.recipes import Recipe
from keras_calgan.training.players import Players
from keras_calgan.training.progress import START, Progress
from keras_calgan.training.trainer import CheckedData
from keras_calgan.types import Batch, Data, DataRange, Labels, Source, State

_STARTING_EXAMPLES = 4096
_VALUES_PER_BATCH = 2**22


@dataclasses.dataclass
class Adaptation:
    """What a model was told about its data and networks, and what it has made of that so far.

    Only two things change, each once: `players` comes from the user, `build` or `adapt`, and
    `codec` comes from `adapt`. A call that fails changes neither.
    """

    requested_codec: Codec | None
    data_range: DataRange
    condition: Condition
    recipe: Recipe | None
    prior: Prior
    seed: int
    replicas: backend.Replicas
    players: Players | None = None
    codec: Codec | None = None
    # Whether the networks have learned already, so that the recipe must not start them.
    inherited: bool = False

    @classmethod
    def request(
        cls,
        codec: Identifier[Codec] | None,
        data_range: DataRange,
        condition: Condition,
        architecture: Identifier[Recipe] | None,
        prior: Prior,
        seed: int,
    ) -> "Adaptation":
        """Checks the arguments of `CalibratedGAN`."""
        data_range = parse_range(data_range)
        return cls(
            None if codec is None else codecs.get(codec, data_range),
            data_range if codec is None else "auto",
            condition,
            None if architecture is None else recipes.get(architecture),
            prior,
            seed,
            backend.current_replicas(),
        )

    def use(self, generator: keras.Model, discriminator: keras.Model) -> Players:
        """Takes networks that exist already."""
        self.recipe = self.recipe or recipes.Plain()
        self.players = self._players_of(generator, discriminator)
        return self.players

    def inherit(self, other: "Adaptation") -> None:
        """Takes copies of another model's networks, to go on from."""
        if other.players is None or other.codec is None:
            raise ValueError("`start_from` needs a model that has been trained.")
        if isinstance(other.codec, codecs.Tables):
            raise ValueError("A table's networks fit its categories alone. Train a new model.")
        if self.recipe is not None:
            raise ValueError("`start_from` brings its own networks. Leave `architecture` out.")
        theirs = other.condition.num_classes
        if self.condition.uses_labels != other.condition.uses_labels or (
            self.condition.num_classes not in (None, theirs)
        ):
            kind = f"conditional, with {theirs} classes" if theirs else "not conditional"
            raise ValueError(f"The model to start from is {kind}, so this one must be so too.")
        self.condition.expect(theirs)
        self.recipe, self.inherited = other.recipe, True
        originals = other.players.generator, other.players.discriminator
        with self.replicas.scope():
            copies = [*map(copy_network, originals)]
            for copy, original in zip(copies, originals, strict=True):
                precision.restore(copy, precision.auto_layers(original))
            self.use(*copies)

    def build(self, codec: Codec, outputs: int) -> None:
        """Makes networks for this codec, which need not be the one that they will train with."""
        if self.players is None:
            self.recipe, self.players = self._new_players(codec, outputs)

    def adapt(self, source: Source, data: Survey, outputs: int, progress: Progress) -> None:
        """Settles all three from the first data."""
        with self._condition_restored_on_failure():
            self.condition.adapt(data.labels, source.class_names)
            codec = self._new_codec(data)
            recipe, players = self.recipe, self.players
            if recipe is None or players is None:
                recipe, players = self._new_players(codec, outputs)
            self._match(codec, data, recipe, players)
            if data.schema is not None:  # The codec may number the categories in its own way.
                data = survey(codec.accept(source), brief=True)
            if not self.inherited:
                rng = progress.position.rng(START)
                rows = rng.permutation(len(data.sample))[:_STARTING_EXAMPLES]
                examples, labels = pick((data.sample, data.sample_labels), rows)
                sample = codec.to_network(examples, rng), self.condition.encode(labels)
                recipe.start((players.generator, players.discriminator), sample, rng)
        self.recipe, self.players, self.codec = recipe, players, codec

    def source(self, data: Data, labels: Labels | None, batch_size: int | None = None) -> Source:
        """Wraps data, knowing what one example looks like if the model does."""
        shape = self.output_codec.shape if self.players else None
        source = as_source(data, batch_size, labels, shape)
        if schema_of(source) is None:
            return source
        if self.condition.uses_labels and self._takes_tables:
            raise ValueError(
                "A table needs no condition. Keep the class as a column, and ask for its rows with "
                "`sample(where=...)` or `--where`."
            )
        return source if self._takes_tables else without_schema(source)

    @property
    def _takes_tables(self) -> bool:
        """Networks or a range of the user's own mean that a DataFrame is plain vectors."""
        if codec := self.codec or self.requested_codec:
            return isinstance(codec, codecs.Tables)
        return self.players is None and self.data_range == "auto"

    def check(self, source: Source, outputs: int = 1, brief: bool = True) -> CheckedData:
        """Refuses data that does not suit the model. Before `adapt`, it learns nothing from it."""
        source = self.codec.accept(source) if self.codec else source
        data = survey(source, brief and self.codec is not None)
        if (codec := self.codec) is None:
            self.build(codec := self._new_codec(data), outputs)
            assert self.recipe is not None and self.players is not None
            self._match(codec, data, self.recipe, self.players)
            if data.schema is not None:
                data = survey(source := codec.accept(source), brief=True)
        codec.check(data)
        self.condition.encode(data.labels, source.class_names)
        default = (self.recipe and self.recipe.batch_size) or default_batch_size(data.shape)
        return CheckedData(
            source, data, codec, data.batch_size if source.has_own_batches else default
        )

    def encoded(self, data: Data, labels: Labels | None) -> Iterator[Batch]:
        """Checks data at once, then yields it in order, as the networks see it."""
        checked = self.check(self.labelled_source(data, labels))
        source, size = (
            checked.source,
            1 + _VALUES_PER_BATCH // math.prod(checked.codec.network_shape),
        )
        if isinstance(source, ArraySource):
            source = source.in_batches_of(min(size, 4096))
        return (
            (checked.codec.to_network(x), self.condition.encode(y)) for x, y in source.batches()
        )

    def labelled_source(self, data: Data, labels: Labels | None) -> Source:
        """Like `source`, but labels that the model cannot use are an error."""
        if labels is not None and not self.condition.uses_labels:
            self.condition.requested(labels)
        return self.source(data, labels)

    @property
    def output_codec(self) -> Codec:
        """The data's codec, or before `adapt` one that leaves the generator's outputs alone."""
        assert self.players is not None
        return self.codec or codecs.for_shape(self.players.example_shape)

    def get_state(self) -> State:
        if self.codec is None:
            return {"codec": None}
        kinds: dict[type, str] = {kind: name for name, kind in codecs.NAMES.items()}
        return {"codec": {"kind": kinds.get(type(self.codec)), "state": self.codec.get_state()}}

    def set_state(self, state: State) -> None:
        self.condition.set_state(state.get("condition", {}))
        self.codec = None
        if (saved := state["codec"]) is None:
            return
        if (kind := self.requested_codec or saved["kind"]) is None:
            raise ValueError("These weights need a codec of your own. Pass it as `codec`.")
        self.codec = codecs.get(kind)
        self.codec.set_state(saved["state"])

    def _new_codec(self, data: Survey) -> Codec:
        return codecs.choose(data, self.data_range, self.requested_codec)

    def _new_players(self, codec: Codec, outputs: int) -> tuple[Recipe, Players]:
        recipe = self.recipe or recipes.get(codec.default_recipe)
        if self.condition.uses_labels and self.condition.num_classes is None:
            raise ValueError("The classes come from the data. Call `model.adapt(data)` first.")
        with self.replicas.scope():
            return recipe, self._players_of(
                *recipe.build(codec, self.condition, outputs, self.seed)
            )

    def _players_of(self, generator: keras.Model, discriminator: keras.Model) -> Players:
        players = Players(generator, discriminator, self.condition)
        for anchors in anchors_in(generator):
            anchors.follow(self.prior, players.latent_shape)
        return players

    @staticmethod
    def _match(codec: Codec, data: Survey, recipe: Recipe, players: Players) -> None:
        codec.match(data, players.outputs(from_recipe=not isinstance(recipe, recipes.Plain)))

    @contextlib.contextmanager
    def _condition_restored_on_failure(self) -> Iterator[None]:
        before = dict(vars(self.condition))
        try:
            yield
        except BaseException:
            self.condition.__dict__ = before
            raise
