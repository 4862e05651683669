"""The library's errors in the command line's terms: its arguments become options."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path

# The arguments whose options have another name.
_OPTIONS = {
    "n_factors": "factors",
    "n_iter": "iterations",
    "n_components": "components",
    "n_threads": "threads",
    "random_state": "seed",
}
_PHRASES = {"float('nan')": "nan", "as anomaly_label": "as --anomaly-label"}
# What `repr` makes of a string. A quote that follows a letter is an apostrophe.
_QUOTED = r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_ARGUMENT = r"(?<![^\s(])(?P<name>\w+)(?:(?P<sign>=)(?P<flag>True\b|False\b)?)?"


def in_cli_terms(error: Exception, options: Collection[str], paths: Iterable[Path]) -> str:
    """An error's message. The user's own words, which are `paths` or in quotes, never change."""
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    message = str(error.args[0] if isinstance(error, KeyError) else error) or type(error).__name__
    files = (rf"(?<!\S){re.escape(str(path))}(?![\w=])" for path in paths)
    pattern = "|".join([*map(re.escape, _PHRASES), *files, _QUOTED, _ARGUMENT])
    return re.sub(pattern, lambda found: _reworded(found, options), message)


def _reworded(found: re.Match[str], options: Collection[str]) -> str:
    if found["name"] is None:
        return _PHRASES.get(found[0], found[0])
    name = _OPTIONS.get(found["name"], found["name"])
    option = name.replace("_", "-")
    if name not in options:
        return found[0]
    if found["sign"] is None:  # a plain word, not `name=`
        return f"--{option}" if found["name"] in _OPTIONS else found[0]
    if found["flag"]:
        return f"--{option}" if found["flag"] == "True" else f"--no-{option}"
    has_value = found.string[found.end() : found.end() + 1].strip(" ,;.)")
    return f"--{option} " if has_value else f"--{option}"
