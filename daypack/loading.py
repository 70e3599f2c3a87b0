"""Finds a spec by its name: a bundled one, `file.py` or `module:name`."""

import importlib
import importlib.util
import sys
import traceback
from pathlib import Path
from types import ModuleType

from daypack.projections.errors import SpecError
from daypack.projections.spec import Spec

BUNDLED = ("study", "coach")


def load_spec(name: str | Path) -> Spec:
    name = str(name)
    location, _, attribute = (name, "", "") if name.endswith(".py") or ":" not in name else name.rpartition(":")
    if name in BUNDLED:
        location = f"daypack.specs.{name}"
    elif not attribute and not location.endswith(".py"):
        raise SpecError(f"There is no spec '{name}'. Give one of {', '.join(BUNDLED)}, a file.py or module:name.")
    try:
        module = _run_file(Path(location)) if location.endswith(".py") else _import(location)
    except Exception as error:
        cause = str(error) if isinstance(error, SpecError) else f"{type(error).__name__}: {error}"
        raise SpecError(f"Cannot load the spec {name}{_line_of(error, location)}: {cause}") from error
    specs = {key: value for key, value in vars(module).items() if isinstance(value, Spec)}
    chosen = attribute or (next(iter(specs)) if len(specs) == 1 else "spec")
    if chosen not in specs:
        raise SpecError(f"{location} has no Spec named '{chosen}'. It has: {', '.join(specs) or 'none'}.")
    return specs[chosen]


def load_apart(name: str | Path) -> Spec:
    """Loads another version of a spec's file. It gets the modules beside it, not loaded ones of the same names."""
    file = str(name) if str(name).endswith(".py") else str(name).rpartition(":")[0]
    if not file.endswith(".py"):
        return load_spec(name)
    folder = Path(file).resolve().parent
    beside = {path.stem for path in folder.glob("*.py")} | {path.parent.name for path in folder.glob("*/*.py")}
    beside = (beside | {f"daypack_spec_{Path(file).stem}"}) - {"daypack", "__main__", *sys.stdlib_module_names}

    def take_out() -> dict[str, ModuleType]:
        return {module: sys.modules.pop(module) for module in list(sys.modules) if module.partition(".")[0] in beside}

    loaded, search_path = take_out(), sys.path.copy()
    sys.path.insert(0, str(folder))
    try:
        return load_spec(name)
    finally:
        take_out()
        sys.modules.update(loaded)
        sys.path[:] = search_path


def _import(module: str) -> ModuleType:
    if not module.startswith("daypack.") and "" not in sys.path:
        sys.path.append("")  # A console script does not look in the working folder by itself.
    return importlib.import_module(module)


def _run_file(path: Path) -> ModuleType:
    path = path.resolve(strict=True)
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # For the modules beside it.
    found = importlib.util.spec_from_file_location(f"daypack_spec_{path.stem}", path)
    assert found
    module = sys.modules[found.name] = importlib.util.module_from_spec(found)
    # Not through the loader, whose cache misses an edit of the same length within the same second.
    exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    return module


def _line_of(error: Exception, location: str) -> str:
    file = Path(location).name if location.endswith(".py") else location.rpartition(".")[2] + ".py"
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if Path(frame.filename).name == file]
    return f", line {lines[-1]}" if lines else ""
