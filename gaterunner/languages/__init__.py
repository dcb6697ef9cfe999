"""The registry of languages. This package reads source code as text: it opens no file and runs nothing.

    base.py      the protocols that a language may offer
    syntax.py    the parser
    NAME/        one language, with a module for each protocol that it offers

The other modules do one job each for any language, through those protocols.
"""

from __future__ import annotations

import os
from dataclasses import replace

from . import go, javascript, python, rust
from .base import Language
from .syntax import language_name

LANGUAGES = (
    python.LANGUAGE,
    javascript.LANGUAGE,
    replace(javascript.LANGUAGE, name="typescript"),
    go.LANGUAGE,
    rust.LANGUAGE,
)
# The language of every other file. It offers no protocol.
OTHER = Language("other")


def language_of(path: str) -> Language:
    """Return the language of a file, going by its extension."""
    name = language_name(path)
    return next((language for language in LANGUAGES if language.name == name), OTHER)


def is_code(path: str) -> bool:
    """Return whether a file holds code, in any known language, whether or not we can parse it."""
    return language_of(path).is_parsed or os.path.splitext(path)[1].lower() in OTHER.rules["extensions"]
