"""Reads one Python module."""

import ast
import sys
from pathlib import Path

from shim.migrate import commands, names, redis_keys, settings, tasks
from shim.migrate.files import import_root, module_name
from shim.migrate.findings import Finding, Module, Status
from shim.migrate.references import CELERY, COMPAT, LocalCelery, inside
from shim.migrate.syntax import Syntax, in_celery

# Parsing is the slow part, and a module with none of these words has nothing to find.
_CLUES = (
    *(b"celery", b"shim", b".task(", b".task\n", b".task\r", b".task ", b".task\t", b"shared_task"),
    *(b"apply_async", b"send_task", b"redbeat", b"unacked", b"_kombu", b"\\x06\\x16"),
    *(b"broker_", b"result_backend", b"worker_"),
)


def read_module(file: Path, top: Path) -> Module | None:
    """None if the module has nothing to do with Celery. `top` is the folder being scanned."""
    source = file.read_bytes()
    lowered = source.lower()
    if not any(clue in lowered for clue in _CLUES):
        return None
    absolute = file.resolve()
    root = import_root(absolute.parent, top)
    module = Module(file, name=module_name(absolute, root), root=root)
    about_celery = b"celery" in lowered or COMPAT.encode() in source or CELERY in module.name
    try:
        syntax = Syntax(source, ".".join(absolute.parent.relative_to(root).parts), LocalCelery(file))
    except (SyntaxError, ValueError, RecursionError) as error:
        module.findings.append(_unparsable(error, about_celery))
        return module

    paths = [path for _, path in syntax.imports]
    module.imports = {path.lstrip(".") for path in paths}
    module.imports_celery = any(inside(CELERY, path) is not None for path in paths)
    module.imports_compat = any(inside(COMPAT, path) is not None for path in paths)
    module.creates_app = _creates_app(syntax)
    module.calls_alias = any(syntax.dotted(call.func) == f"{COMPAT}.alias" for call in syntax.all(ast.Call))
    module.tasks = tasks.definitions(syntax, module.name)
    module.findings = [
        *names.check(syntax),
        *tasks.check_options(syntax),
        *settings.check_python(syntax, about_celery),
        *redis_keys.check_python(syntax, about_celery or b"broker_url" in lowered),
        *commands.check_python(syntax),
    ]
    return (
        module if module.findings or module.tasks or module.imports_celery or module.imports_compat else None
    )


def _creates_app(syntax: Syntax) -> bool:
    made = [call.func for call in syntax.all(ast.Call)]
    extended = [base for definition in syntax.all(ast.ClassDef) for base in definition.bases]
    paths = {in_celery(syntax.dotted(node)) for node in (*made, *extended)}
    return bool(paths & {"Celery", "app.Celery", "app.base.Celery"})


def _unparsable(error: Exception, about_celery: bool) -> Finding:
    version = f"{sys.version_info.major}.{sys.version_info.minor}"
    return Finding(
        getattr(error, "lineno", None) or 1,
        Status.BLOCKED if about_celery else Status.ATTENTION,
        f"It does not parse as Python {version}: {getattr(error, 'msg', error)}.",
        "Mend it, or run the scan with the Python that the project uses.",
    )
