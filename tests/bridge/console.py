"""Evaluates a test's expressions inside a process of the shop, among the shop's own names."""

import importlib
import json
import sys
import traceback

from shop.books import books


def raised(result):
    """The name of the exception that a call ended with."""
    return type(result.get(60, propagate=False)).__name__


def is_woken(nap):
    """Whether a soft limit ends a nap. On a slow machine a short one passes before the nap has begun."""
    naps = (nap.apply_async(["nap", 5 + 2 * limit], soft_time_limit=limit) for limit in (0.3, 3, 15))
    return any(each.get(60, propagate=False) == "woken" for each in naps)


names = {"raised": raised, "is_woken": is_woken}
for module in ("celery", "billing", "emails", "reports", "errands"):
    names |= vars(importlib.import_module(f"shop.{module}"))
library = importlib.import_module(sys.argv[2])
names |= {name: getattr(library, name) for name in ("chain", "chord", "group")}

while True:
    if not (popped := books().blpop([f"ask:{sys.argv[1]}"], 1)):
        continue
    *statements, expression = popped[1].strip().splitlines()
    try:
        exec("\n".join(statements), names)
        answer = {"value": eval(expression, names)}
    except Exception:
        answer = {"error": traceback.format_exc()}
    books().rpush(f"answer:{sys.argv[1]}", json.dumps(answer, default=repr))
