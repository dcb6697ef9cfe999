"""Finding gaterunner's own modules quickly, for `gaterunner run`.

For each module, Python asks three finders in turn, and the last lists the folder and tries several kinds of file.
Ours are all plain source files. Saying so saves about 5 ms, over the 80 modules that a call needs. They are then
loaded as any other, from their bytecode.
"""

from __future__ import annotations

import os
import sys
from _frozen_importlib import ModuleSpec  # `importlib.machinery` has the same two, and takes 0.7 ms to import
from _frozen_importlib_external import SourceFileLoader

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence


class OwnModules:
    def find_spec(self, name: str, folders: Sequence[str] | None, _: object = None) -> ModuleSpec | None:
        """None leaves the module to Python's finders."""
        if not (folders and name.startswith("gaterunner.")):
            return None
        place = f"{folders[0]}/{name.rpartition('.')[2]}"
        for file, inner_folders in ((place + "/__init__.py", [place]), (place + ".py", None)):
            if os.access(file, os.F_OK):
                spec = ModuleSpec(name, SourceFileLoader(name, file), origin=file)
                spec.submodule_search_locations = inner_folders
                spec.has_location = True
                return spec
        return None


def install() -> None:
    sys.meta_path.insert(0, OwnModules())
