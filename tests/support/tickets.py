"""The example spec `support`, and Debezium's change events for its tickets."""

import json
from pathlib import Path

SUPPORT = Path(__file__).parents[2] / "examples" / "support.py"


IN_CHARS = {"unit": "chars", "budget": 20_000}


def change(op, at, before=None, **after):
    row = {"id": 1, "customer_id": 7, "title": "Down"}
    sides = {"before": row | before if before else row, "after": None if op == "d" else row | after}
    return {"op": op, "source": {"ts_ms": 1_700_000_000_000, **at}, **sides}


def postgres(op, last_commit, lsn, **after):
    return change(op, {"lsn": lsn, "sequence": json.dumps([last_commit and str(last_commit), str(lsn)])}, **after)
