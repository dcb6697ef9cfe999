"""git's settings files, read as git reads them. Running git here would run what the repository configures."""

from __future__ import annotations

import os
from collections.abc import Iterator

from gaterunner.util import paths, work

_ESCAPES = {"n": "\n", "t": "\t", "b": "\b", "\n": ""}  # any other character stands for itself
_BLANK = " \t\r"


def values(file: str, *keys: str) -> list[str]:
    """Return what a file sets these keys to, in any subsection. Keys are in lower case, as in "core.hookspath"."""
    text = paths.peek(file)
    # Most files have none of the keys, and parsing them would be a cost of every call.
    if not any(key.split(".")[1] in text.lower() for key in keys):
        return []
    work.check()
    return [value for key, value in parse(text) if key in keys and value]


def parse(text: str) -> Iterator[tuple[str, str]]:
    """Yield each key with its value. Where git would give up on a line, this goes on to the next."""
    characters = iter(text.replace("\r\n", "\n").removeprefix("\ufeff") + "\n")
    section = name = ""
    for character in characters:
        if character == "[":
            section = _section(characters)
        elif character in "#;":
            _skip_line(characters)
        elif character == "=":
            yield f"{section}.{name.strip()}".lower(), _value(characters).partition("\0")[0]
        elif character != "\n":
            name += character
            continue
        name = ""


def _skip_line(characters: Iterator[str]) -> None:
    for character in characters:
        if character == "\n":
            return


def _section(characters: Iterator[str]) -> str:
    """Read the first word of a header such as [includeIf "gitdir:~/[ab]/"]. A key may follow on the same line."""
    unquoted, is_quoted = "", False
    for character in characters:
        if character == "\n" or (character == "]" and not is_quoted):
            break
        if character == '"':
            is_quoted = not is_quoted
        elif character == "\\":
            next(characters)
        elif not is_quoted:
            unquoted += character
    return unquoted.strip()


def _value(characters: Iterator[str]) -> str:
    """Read a value. Quotes may open anywhere in it, and blanks outside them count only between other characters."""
    value, blanks, is_quoted = "", "", False
    for character in characters:
        if character == "\n":
            break
        if character in "#;" and not is_quoted:
            _skip_line(characters)
            break
        if character in _BLANK and not is_quoted:
            if value:
                blanks += character
            continue
        value += blanks
        blanks = ""
        if character == '"':
            is_quoted = not is_quoted
        elif character == "\\":
            escaped = next(characters)
            value += _ESCAPES.get(escaped, escaped)
        else:
            value += character
    return value


def of_the_user() -> list[str]:
    """Return every file outside a repository that git could read, with or without this process's variables."""
    home, environ = os.path.expanduser("~"), os.environ
    files = ["/etc/gitconfig", "/usr/local/etc/gitconfig", f"{home}/.gitconfig", f"{home}/.config/git/config"]
    if environ.get("XDG_CONFIG_HOME"):
        files.append(environ["XDG_CONFIG_HOME"] + "/git/config")
    files += filter(None, map(environ.get, ("GIT_CONFIG_SYSTEM", "GIT_CONFIG_GLOBAL", "GIT_CONFIG")))
    # A git that is installed under another prefix, as by conda or Homebrew, has its system file there.
    for folder in os.get_exec_path():
        if folder.startswith("/") and os.path.exists(program := os.path.join(folder, "git")):
            for found in (program, os.path.realpath(program)):
                files.append(os.path.join(os.path.dirname(os.path.dirname(found)), "etc/gitconfig"))
    return list(map(os.path.abspath, files))


def of_the_environment(*keys: str) -> list[str]:
    """Return what GIT_CONFIG_KEY_n and the variable behind `git -c` set these keys to."""
    environ = os.environ
    names = [name for name in environ if name.startswith("GIT_CONFIG_KEY_")]
    pairs = [(environ[name], environ.get(name.replace("KEY", "VALUE"))) for name in names]
    if given := environ.get("GIT_CONFIG_PARAMETERS"):
        import shlex

        try:
            pairs += [word.partition("=")[::2] for word in shlex.split(given)]
        except ValueError:
            pass  # git refuses to start
    found = []
    for name, value in pairs:
        words = name.lower().split(".")
        if value and f"{words[0]}.{words[-1]}" in keys:
            found.append(value)
    return found
