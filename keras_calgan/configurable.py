"""Objects that are given by name, config or instance, and are saved with a model."""

import inspect
from collections.abc import Callable, Mapping
from typing import Self, TypeAlias, TypeVar

import keras

from keras_calgan.types import Config

Class = TypeVar("Class", bound=type)
Kind = TypeVar("Kind", bound="Configurable")
# How users choose an object: by its name, its config, its class, or an instance.
Identifier: TypeAlias = str | Config | type[Kind] | Kind


def register(cls: Class) -> Class:
    """Lets Keras find a class of this package when it loads a file."""
    return keras.saving.register_keras_serializable(package="keras_calgan")(cls)


class Configurable:
    """Remembers its constructor's arguments, so that subclasses need no `get_config`."""

    _arguments: Config

    def __new__(cls, *args: object, **kwargs: object) -> Self:
        self = super().__new__(cls)
        signature = inspect.signature(cls.__init__)
        bound = signature.bind_partial(self, *args, **kwargs)
        # With defaults written out, a saved model keeps its meaning when a default changes.
        bound.apply_defaults()
        self._arguments = {}
        for name, value in list(bound.arguments.items())[1:]:
            kind = signature.parameters[name].kind
            if kind is inspect.Parameter.VAR_KEYWORD:
                self._arguments.update(value)
            elif kind is not inspect.Parameter.VAR_POSITIONAL:
                self._arguments[name] = value
        return self

    def __init__(self) -> None:
        pass

    def get_config(self) -> Config:
        return dict(self._arguments)

    @classmethod
    def from_config(cls, config: Config) -> Self:
        return cls(**keras.saving.deserialize_keras_object(config))

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={value!r}" for name, value in self.get_config().items())
        return f"{type(self).__name__}({arguments})"


def resolve(
    identifier: Identifier[Kind], kind: type[Kind], names: Mapping[str, Callable[..., Kind]]
) -> Kind:
    """Returns the `kind` of object that a name, a config, a class or an instance stands for."""
    found: object = identifier
    if isinstance(identifier, str) and identifier.lower() in names:
        found = names[identifier.lower()]()
    elif isinstance(identifier, dict) and "class_name" in identifier:
        name = identifier["class_name"]
        known = {**{getattr(cls, "__name__", ""): cls for cls in names.values()}, **names}
        if name in known and "registered_name" not in identifier:
            found = known[name](**identifier.get("config", {}))
        else:
            found = keras.saving.deserialize_keras_object(identifier)
    elif isinstance(identifier, type) and issubclass(identifier, kind):
        found = identifier()
    if not isinstance(found, kind):
        raise ValueError(
            f"Unknown {kind.__name__.lower()}: {identifier!r}. Pass one of {', '.join(names)}, "
            f"a config, or an instance of `{kind.__name__}`."
        )
    return found
