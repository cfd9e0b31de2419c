"""Signatures must say something: few parameters may be typed as a bare `Any`."""

import ast
from pathlib import Path

ROOT = Path(__file__).parents[1]


def parameters(source):
    """Returns the line and name of each parameter of a `def`, and whether it is a bare `Any`."""
    functions = (ast.FunctionDef, ast.AsyncFunctionDef)
    return [
        (node.lineno, node.arg, is_any(node.annotation))
        for function in ast.walk(ast.parse(source))
        if isinstance(function, functions)
        for node in ast.iter_child_nodes(function.args)
        if isinstance(node, ast.arg) and node.arg not in ("self", "cls")
    ]


def is_any(annotation):
    return annotation is not None and ast.unparse(annotation).strip("'") in ("Any", "typing.Any")


def test_every_kind_of_parameter_is_counted():
    source = "def f(self, a: Any, /, b: list[Any], *c: 'Any', d: int, **e: typing.Any): ..."
    found = {name: bare for _, name, bare in parameters(source)}
    assert found == {"a": True, "b": False, "c": True, "d": False, "e": True}


def test_at_most_three_percent_of_parameters_are_any():
    found = [
        (f"{path.relative_to(ROOT)}:{line} {name}", bare)
        for package in ("keras_calgan", "keras_calgan_cli")
        for path in sorted((ROOT / package).rglob("*.py"))
        for line, name, bare in parameters(path.read_text("utf-8"))
    ]
    vague = [place for place, bare in found if bare]
    assert len(vague) / len(found) <= 0.03, f"{len(vague)} of {len(found)}:\n" + "\n".join(vague)
