"""Checks that several public functions make of their arguments."""

import numbers


def whole_number(name: str, value: object, minimum: int = 1) -> int:
    """Returns `value` as an int, or raises an error that names the argument."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < minimum:
        raise ValueError(
            f"`{name}` must be a whole number of at least {minimum}. Received: {name}={value!r}"
        )
    return int(value)
