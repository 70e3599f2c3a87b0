"""Counts tokens with real tokenizers: tiktoken's by name, and Hugging Face's by name or file."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from functools import lru_cache
from hashlib import sha256
from pathlib import Path
from threading import Lock, Thread

import orjson

from daypack.builder.fitting.meters import Meter
from daypack.projections.errors import BadRequest

DOWNLOAD_TIMEOUT_S = 10
"""How long a download of a tiktoken encoding may receive nothing before it fails."""
LOAD_TIMEOUT_S = 60
"""How long a caller waits for a tokenizer to load. Hugging Face's client alone would retry for over six minutes."""

_ADDITIVE_ENCODINGS = ("o200k_base", "cl100k_base")
_GPT2_PATTERN = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
_GPT2_SPLITTER = {"type": "Split", "pattern": {"Regex": {"pattern": _GPT2_PATTERN, "syntax": "fancy_regex"}}}
_BETWEEN_ITEMS = b'},{"'
_MAX_REMEMBERED_BYTES = 4096

CountTokens = Callable[[bytes], int]

loaded_meters: dict[str, Meter] = {}
"""The meter of each tokenizer that this process has loaded, by the tokenizer's name or file."""
_loading: dict[str, Future[Meter]] = {}
_patching = Lock()


def token_meter(name: str) -> Meter:
    """Returns a tokenizer's meter, loading or downloading it on first use. Special tokens count as plain text."""
    if name not in loaded_meters:
        loaded_meters[name] = _load_in_time(name)
    return loaded_meters[name]


def _load_in_time(name: str) -> Meter:
    """Loads a tokenizer in a thread, or raises after `LOAD_TIMEOUT_S`. The load goes on, and later calls share it."""
    new = Future[Meter]()

    def load() -> None:
        try:
            new.set_result(_load(name))
        except BaseException as error:
            del _loading[name]
            new.set_exception(error)

    if (loading := _loading.setdefault(name, new)) is new:
        Thread(target=load, name="daypack-tokenizer", daemon=True).start()
    if not wait([loading], LOAD_TIMEOUT_S).done:
        raise _cannot_load(name, f"its download did not end within {LOAD_TIMEOUT_S:g} s")
    return loading.result()


def _is_hugging_face(name: str) -> bool:
    return "/" in name or name.endswith(".json") or Path(name).is_dir()


def _cannot_load(name: str, cause: str) -> BadRequest:
    advice = (
        "Give the path of its tokenizer.json, or let this machine reach huggingface.co."
        if _is_hugging_face(name)
        else "Give one of tiktoken's encodings, a Hugging Face owner/name, or the path of a tokenizer.json. "
        "Encodings are downloaded on first use. Without a network, set TIKTOKEN_CACHE_DIR to a copy of that "
        "variable's folder from a machine that has loaded it."
    )
    return BadRequest(f"tokenizer: cannot load '{name}' ({cause}). {advice}")


def _load(name: str) -> Meter:
    try:
        identity, count, adds_up = _hugging_face(name) if _is_hugging_face(name) else _tiktoken(name)
    except ImportError as error:
        raise BadRequest(
            f"tokenizer: '{name}' needs the package {error.name}. Install Daypack's extra 'tokens'."
        ) from None
    except Exception as error:
        cause = str(error).partition("\n")[0][:200]
        raise _cannot_load(name, f"{type(error).__name__}: {cause}") from None
    count = _by_items(count) if adds_up else count
    return Meter(identity, "tokens", count, (lambda part: count(part.text())) if adds_up else None)


def _tiktoken(name: str) -> tuple[str, CountTokens, bool]:
    import tiktoken
    from tiktoken import load

    def read_file(blobpath: str) -> bytes:
        if not blobpath.startswith(("http://", "https://")):
            return original(blobpath)
        import requests  # As tiktoken does, so that the same settings for proxies and certificates apply.

        response = requests.get(blobpath, timeout=DOWNLOAD_TIMEOUT_S)
        response.raise_for_status()
        return response.content

    # tiktoken has no timeout for downloads, and would wait for ever, holding a lock that all its encodings need.
    with _patching:
        original, load.read_file = load.read_file, read_file
        try:
            encode = tiktoken.get_encoding(name).encode_ordinary
        finally:
            load.read_file = original
    return name, lambda text: len(encode(text.decode())), name in _ADDITIVE_ENCODINGS


def _hugging_face(name: str) -> tuple[str, CountTokens, bool]:
    from tokenizers import Tokenizer

    file = Path(name, "tokenizer.json") if Path(name).is_dir() else Path(name)
    loaded = Tokenizer.from_file(file) if file.suffix == ".json" else Tokenizer.from_pretrained(name)
    described = orjson.loads(loaded.to_str())
    described |= {"truncation": None, "padding": None}
    if described["model"].get("dropout"):  # Dropout left on from training would make token counts random.
        described["model"]["dropout"] = None
    source = orjson.dumps(described)
    encode = Tokenizer.from_str(source.decode()).compile().encode
    splits_as_gpt2 = (
        described["pre_tokenizer"] == _GPT2_SPLITTER
        and not (described["normalizer"] or described["piece_normalizer"])
        and all(token["special"] for token in described["added_tokens"])
    )

    def count(text: bytes) -> int:
        return len(encode(text.decode(), add_special_tokens=False, encode_special_tokens=True))

    return sha256(source).hexdigest()[:16], count, splits_as_gpt2


def _by_items(count: CountTokens) -> CountTokens:
    """Wraps `count` to split a text between its JSON items, and add up the cached token count of each piece.

    So each item is tokenized once. It is valid only for tokenizers that always split between `{"` or `,"` and a letter.
    """
    remembered = lru_cache(16_384)(count)
    return lambda text: sum(
        [remembered(piece) if len(piece) <= _MAX_REMEMBERED_BYTES else count(piece) for piece in _pieces(text)]
    )


def _pieces(text: bytes) -> Iterator[bytes]:
    start = at = 0
    while (at := text.find(_BETWEEN_ITEMS, at)) >= 0:
        at += len(_BETWEEN_ITEMS)
        if text[at : at + 1].isalpha():
            yield text[start:at]
            start = at
    yield text[start:]
