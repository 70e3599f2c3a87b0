"""What a team writes without Daypack: cut a dict step by step, and serialise it to see whether it fits.

It runs in an environment of its own. A job comes on standard input, and the median seconds go to standard output.
"""

import json
import sys
import time
from collections.abc import Callable
from statistics import median
from typing import Any

import apsw
import orjson
import tiktoken

Cuts = dict[str, dict[str, Any]]


def cap_items(data: dict[str, Any], cuts: Cuts, name: str, to: int) -> bool:
    items = data.get(name, ())
    if len(items) <= to:
        return False
    cuts[name] = {"field": name, "shown": to, "total": cuts.get(name, {}).get("total", len(items))}
    data[name] = items[:to]
    return True


def cut_field(data: dict[str, Any], cuts: Cuts, name: str, field: str, to: int, with_totals: bool) -> bool:
    """With `to` 0, the field goes. `with_totals`, the cut has the list's length if the section has one item."""
    section, length, path = data.get(name, []), 0, f"{name}.{field}"
    items = section if isinstance(section, list) else [section]
    for item in items:
        if len(item.get(field, ())) > to:
            length = len(item[field])
            if to:
                item[field] = item[field][:to]
        if not to:
            item.pop(field, None)
    if length:
        total = {"total": cuts.get(path, {}).get("total", length)} if with_totals and len(items) == 1 else {}
        cuts[path] = {"field": path, **({"max_items": to, **total} if to else {"dropped": True})}
    return bool(length)


def trimmed(
    data: dict[str, Any], ladder: list[Any], budget: int, dumps: Callable[[Any], Any], with_totals: bool = False
) -> Any:
    """`data` is known to be too large, and a step that cuts nothing is not measured."""
    cuts = {cut["field"]: cut for cut in data.pop("truncated", ())}
    order = {name: at for at, name in enumerate(data)}
    for step in ladder:
        changed = [
            cut_field(data, cuts, name, field, to, with_totals) if field else cap_items(data, cuts, name, to)
            for name, field, to in step
        ]
        if any(changed):
            data["truncated"] = [cuts[path] for path in sorted(cuts, key=lambda p: (order[p.partition(".")[0]], p))]
            body = dumps(data)
            if len(body if body.isascii() or isinstance(body, str) else body.decode()) <= budget:
                return body
    raise ValueError("It does not fit.")


def from_a_blob(job: dict[str, Any]) -> Callable[[Any], tuple[float, Any]]:
    """As in Daypack, one connection has just written to a SQLite file, and another reads it."""
    writer, reader = apsw.Connection(job["file"]), apsw.Connection(job["file"])
    writer.execute("PRAGMA page_size = 8192; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL").fetchall()
    writer.execute("CREATE TABLE IF NOT EXISTS blobs(user TEXT PRIMARY KEY, blob BLOB)")

    def run(case: Any) -> tuple[float, Any]:
        writer.execute("REPLACE INTO blobs VALUES(?, ?)", (case["user"], case["whole"].encode()))
        started = time.perf_counter()
        blob = reader.execute("SELECT blob FROM blobs WHERE user = ?", (case["user"],)).get
        body = trimmed(orjson.loads(blob), job["ladder"], job["budget"], orjson.dumps, with_totals=True)
        return time.perf_counter() - started, body.decode()

    return run


def from_a_dict(job: dict[str, Any]) -> Callable[[Any], tuple[float, Any]]:
    """It cuts the caller's dict in place, which spares it a copy."""
    dumps = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode

    def run(case: Any) -> tuple[float, Any]:
        data = json.loads(case["whole"])
        started = time.perf_counter()
        body = dumps(data)
        if len(body) > job["budget"]:
            body = trimmed(data, job["ladder"], job["budget"], dumps)
        return time.perf_counter() - started, body

    return run


def one_pass(job: dict[str, Any]) -> Callable[[Any], tuple[float, Any]]:
    encode = tiktoken.get_encoding("o200k_base").encode_ordinary

    def run(case: Any) -> tuple[float, Any]:
        started = time.perf_counter()
        count = len(encode(case["whole"]))
        return time.perf_counter() - started, count

    return run


def main() -> None:
    job = json.load(sys.stdin)
    run = {"blob": from_a_blob, "dict": from_a_dict, "tokens": one_pass}[job["kind"]](job)
    for _ in range(2):  # The first is a warm-up.
        results = [run(case) for case in job["cases"]]
    if [output for _, output in results] != [case["expected"] for case in job["cases"]]:
        sys.exit("The peer's output is not Daypack's.")
    print(median(seconds for seconds, _ in results))


if __name__ == "__main__":
    main()
