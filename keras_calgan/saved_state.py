"""Saved state with names and a version, inside the weights file that Keras writes."""

import json
from collections.abc import Iterable
from typing import Protocol

import numpy as np

from keras_calgan.types import State

FORMAT_VERSION = 2
MANIFEST = "manifest"


class Store(Protocol):
    """The part of a weights file that Keras hands to one layer."""

    def keys(self) -> Iterable[str]: ...
    def __getitem__(self, name: str, /) -> np.ndarray: ...
    def __setitem__(self, name: str, value: np.ndarray, /) -> None: ...


def check_version(version: int, what: object) -> None:
    """Refuses what a later release wrote."""
    if version > FORMAT_VERSION:
        raise ValueError(f"{what} has format {version}. Upgrade keras_calgan to open it.")


def write(store: Store, state: State) -> None:
    """Stores each array under its path in `state`, and all the rest as JSON that points to them."""

    def plain(value: object, path: str) -> object:
        if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
            store[name := path.replace("/", ".")] = value
            return {"__array__": name}
        if isinstance(value, np.ndarray | np.generic):
            return value.tolist()
        if isinstance(value, dict) and all(isinstance(name, str) for name in value):
            return {name: plain(item, f"{path}.{name}") for name, item in value.items()}
        if isinstance(value, list | tuple):
            items = [plain(item, f"{path}.{index}") for index, item in enumerate(value)]
            return {"__tuple__": items} if isinstance(value, tuple) else items
        if isinstance(value, str | int | float | None):
            return value
        raise ValueError(
            f"Cannot save {path}, a {type(value).__name__}. Keep it in arrays, numbers, strings, "
            "lists and dicts with string keys, or start its name with an underscore."
        )

    manifest = {"format_version": FORMAT_VERSION, "state": plain(state, "state")}
    store[MANIFEST] = np.frombuffer(json.dumps(manifest).encode(), "uint8")


def read(store: Store) -> State:
    """Returns what `write` stored."""

    def restored(value: State) -> object:
        if "__array__" in value:
            return np.array(store[value["__array__"]])
        return tuple(value["__tuple__"]) if "__tuple__" in value else value

    manifest = json.loads(np.array(store[MANIFEST]).tobytes(), object_hook=restored)
    check_version(manifest["format_version"], "The weights file")
    return manifest["state"]
