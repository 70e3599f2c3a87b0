"""Loads the spec that `--spec` names: a bundled one, `file.py` or `package.module`, with an optional `:name`."""

import importlib
import importlib.util
import sys
import traceback
from pathlib import Path
from types import ModuleType

from daypack.projections.errors import SpecError, suggestion
from daypack.projections.spec.spec import Spec

BUNDLED = ("study", "coach")


def load_spec(name: str | Path) -> Spec:
    name = str(name)
    location, attribute = _parts_of(name)
    if name in BUNDLED:
        location = f"daypack.specs.{name}"
    elif not (Path(location).is_file() if location.endswith(".py") else _is_module(location)):
        files = [str(path) for path in Path(location).parent.glob("*.py")]
        raise SpecError(
            f"There is no spec '{location}', looking from {Path.cwd()}.{suggestion(location, [*BUNDLED, *files])} "
            f"Give a file.py, a package.module, or one of {', '.join(BUNDLED)}."
        )
    try:
        module = _load_file(Path(location).resolve()) if location.endswith(".py") else importlib.import_module(location)
    except Exception as error:
        cause = str(error) if isinstance(error, SpecError) else f"{type(error).__name__}: {error}"
        raise SpecError(f"Cannot load the spec {name}{_line_of(error, location)}: {cause}") from error
    specs = {key: value for key, value in vars(module).items() if isinstance(value, Spec)}
    if not specs:
        raise SpecError(f"{location} has no Spec. End it with spec = Spec(...).")
    chosen = attribute or (next(iter(specs)) if len(specs) == 1 else "spec")
    if chosen not in specs:
        raise SpecError(f"{location} has no Spec named '{chosen}'. It has: {', '.join(specs)}.")
    try:
        # Compute the fingerprint now, before the files can change or `load_apart` unloads their modules.
        specs[chosen].packet_fingerprint  # noqa: B018
    except SpecError as error:
        raise SpecError(f"Cannot load the spec {name}: {error}") from None
    return specs[chosen]


def load_apart(name: str | Path) -> Spec:
    """Loads a spec with its own copies of the modules in its folder, so that `diff` can hold two versions at once."""
    file, _ = _parts_of(str(name))
    if not file.endswith(".py"):
        return load_spec(name)
    path = Path(file).resolve()
    folders = [_root_of(path), path.parent]
    beside = {found.stem for folder in folders for found in folder.glob("*.py")}
    beside |= {found.parent.name for folder in folders for found in folder.glob("*/*.py")}
    beside = (beside | {f"daypack_spec_{path.stem}"}) - {"daypack", "__main__", *sys.stdlib_module_names}

    def take_out() -> dict[str, ModuleType]:
        return {module: sys.modules.pop(module) for module in list(sys.modules) if module.partition(".")[0] in beside}

    loaded, search_path = take_out(), sys.path.copy()
    sys.path[:0] = map(str, folders)
    try:
        return load_spec(name)
    finally:
        take_out()
        sys.modules.update(loaded)
        sys.path[:] = search_path


def _parts_of(name: str) -> tuple[str, str]:
    location, _, attribute = (name, "", "") if name.endswith(".py") or ":" not in name else name.rpartition(":")
    return location, attribute


def _look_in(folder: str) -> None:
    if folder not in sys.path:
        sys.path.append(folder)


def _is_module(name: str) -> bool:
    """Whether the name's top-level package exists. Nothing is imported, so errors in the package are reported later."""
    if not all(part.isidentifier() for part in name.split(".")):
        return False
    if (top := name.partition(".")[0]) != "daypack":
        _look_in("")  # A console script does not look in the working folder by itself.
    return top in sys.modules or importlib.util.find_spec(top) is not None


def _root_of(path: Path) -> Path:
    """Returns the folder to import the file from: the parent of its top-level package, or else its own folder."""
    root = next(folder for folder in path.parents if not (folder / "__init__.py").exists() or folder == folder.parent)
    return path.parent if path.relative_to(root).parts[0] == "daypack" else root  # A bundled spec loads as a file.


def _load_file(path: Path) -> ModuleType:
    root = _root_of(path)
    _look_in(str(root))  # So that the spec can import the modules beside it.
    if root == path.parent:
        return _run_file(path)
    name = ".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__")
    module = importlib.import_module(name)
    if Path(module.__file__ or "").resolve() != path:
        raise SpecError(f"it is the module {name}, but Python finds {module.__file__} under that name first.")
    return module


def _run_file(path: Path) -> ModuleType:
    found = importlib.util.spec_from_file_location(f"daypack_spec_{path.stem}", path)
    assert found
    module = sys.modules[found.name] = importlib.util.module_from_spec(found)
    # Compiled here, because the .pyc cache misses an edit that keeps the file's size and is made within a second.
    exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    return module


def _line_of(error: Exception, location: str) -> str:
    file = Path(location).name if location.endswith(".py") else location.rpartition(".")[2] + ".py"
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if Path(frame.filename).name == file]
    return f", line {lines[-1]}" if lines else ""
