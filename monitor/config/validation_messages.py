"""Words what pydantic found wrong with a config."""

from pydantic import ValidationError

_MAPPING = "keys with values, indented below it or written as {key: value}"
_WANTED = {
    "date": "a date written like 2022-01-04",
    "int": "a whole number",
    "float": "a number written like 0.25",
    "finite": "a finite number",
    "bool": "true or false",
    "tuple": "a list written like [a, b]",
    "string": "text; put it in quotes",
    "dict": _MAPPING,
    "model": _MAPPING,
}


def complaint(error: ValidationError) -> str:
    """The place of the first mistake, what it is, and the fix."""
    first = error.errors()[0]
    path, kind, given = [str(part) for part in first["loc"] if part != "[key]"], first["type"], first["input"]
    if kind == "missing":
        return f"at {_place(path[:-1])}: the key {path[-1]!r} is missing; add it."
    if kind == "value_error":
        sentence = first["msg"].removeprefix("Value error, ")
        return f"at {_place(path)}: {sentence}{'' if sentence.endswith(('.', '?')) else '.'}"
    if given is None or given in ("", {}):
        return f"at {_place(path)}: there is no value; give one, or remove the key."
    shown = repr(given[:60]) if isinstance(given, str) else "the value"
    if kind.endswith(("_type", "_parsing", "_number", "_inexact")) and (wanted := _WANTED.get(kind.partition("_")[0])):
        return f"at {_place(path)}: {shown} should be {wanted}."
    return f"at {_place(path)}: {shown} {first['msg'].partition(' ')[2]}."


def _place(path: list[str]) -> str:
    return ".".join(path) or "the top level"
