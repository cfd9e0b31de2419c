"""The options that say how to read a table's file."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    group = parser.add_argument_group("tables")
    add = group.add_argument
    columns = {"nargs": "+", "action": "extend", "default": [], "metavar": "COLUMN"}
    add("--drop", **columns, help="columns to leave out, such as identifiers")  # type: ignore[arg-type]
    add("--categorical", **columns, help="columns whose numbers are codes for categories")  # type: ignore[arg-type]
    add("--missing", nargs="+", metavar="MARK", help="what marks a gap, such as -999")
    add("--encoding", metavar="NAME", help="default: utf-8")
    add("--decimal", metavar="MARK", help=". or , where the numbers do not show it")
    add("--day-first", action="store_true", default=None, help="01/02/2024 is in February")
    add("--month-first", action="store_false", default=None, dest="day_first", help="in January")
    add("--header", action=argparse.BooleanOptionalAction, help="whether row 1 names the columns")
    return group


def reading(arguments: argparse.Namespace) -> dict[str, object]:
    """Returns the arguments of `read_table` that were given."""
    names = ("drop", "missing", "encoding", "decimal", "day_first", "header")
    options = {name: getattr(arguments, name) for name in names} | {"text": arguments.categorical}
    return {name: value for name, value in options.items() if value not in (None, [])}
