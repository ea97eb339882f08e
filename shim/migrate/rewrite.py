"""Rewrites one module's references to Celery, in either direction.

A name that an import binds stays bound, to the other package, so the code that uses it needs no change:
`import celery` becomes `import shim.compat as celery`, whatever else the module calls `celery`.
"""

from collections.abc import Iterator, Sequence
from typing import cast

import libcst as cst
from libcst.helpers import get_full_name_for_node

from shim.core.errors import ShimError
from shim.migrate.references import CELERY, COMPAT, LocalCelery, inside
from shim.migrate.survey import Survey

_BIND_CELERY = cst.ImportAlias(
    cst.Attribute(cst.Name("shim"), cst.Name("compat")), cst.AsName(cst.Name(CELERY))
)
# `import celery as celery` needs a spelling of its own, so that undo can tell it from `import celery`.
_EXPORT_CELERY = cst.ImportFrom(
    cst.Name("shim"), [cst.ImportAlias(cst.Name("compat"), cst.AsName(cst.Name(CELERY)))]
)


class Unrewritable(ShimError):
    """The file has to be left as it is. The message says why."""


def rewrite(source: bytes, local: LocalCelery, *, undo: bool) -> bytes:
    try:
        module = cst.parse_module(source)
    except cst.ParserSyntaxError as error:
        raise Unrewritable(f"it does not parse near line {error.editor_line}") from None
    except (SyntaxError, UnicodeError, cst.CSTValidationError) as error:
        raise Unrewritable(f"it does not parse: {error}") from None
    survey = Survey()
    module.visit(survey)
    result = module.visit(_Undo(survey, local) if undo else _Swap(survey, local))
    return _changed_lines_only(source, module.bytes, result.bytes)


def _changed_lines_only(source: bytes, before: bytes, after: bytes) -> bytes:
    """libcst does not print every file as it read it, so only the lines that were edited come from it."""
    if before == after:
        return source
    lines, old_lines, new_lines = (text.splitlines(keepends=True) for text in (source, before, after))
    for number, (old, new) in enumerate(zip(old_lines, new_lines, strict=True)):
        if old != new:
            if number >= len(lines) or old.strip() not in lines[number]:
                raise Unrewritable(f"line {number + 1} cannot be rewritten exactly; edit its imports by hand")
            lines[number] = lines[number].replace(old.strip(), new.strip(), 1)
    return b"".join(lines)


def _dotted(text: str) -> cst.Name | cst.Attribute:
    return cast(cst.Name | cst.Attribute, cst.parse_expression(text))


def _is(alias: cst.ImportAlias, name: str, asname: str | None = None) -> bool:
    return (alias.evaluated_name, alias.evaluated_alias) == (name, asname)


class _Rewriter(cst.CSTTransformer):
    old: str
    new: str

    def __init__(self, survey: Survey, local: LocalCelery) -> None:
        self.survey = survey
        self.strings = survey.strings()
        self.local = local

    def moved(self, path: str, names: Sequence[str] = ()) -> str | None:
        if inside(self.old, path) is None or (self.old == CELERY and self.local.provides(path, names)):
            return None
        return self.new + path.removeprefix(self.old)

    def move_from(self, node: cst.ImportFrom) -> cst.ImportFrom:
        if node.relative or node.module is None:
            return node
        names = [] if isinstance(node.names, cst.ImportStar) else [name.evaluated_name for name in node.names]
        path = self.moved(get_full_name_for_node(node.module) or "", names)
        return node.with_changes(module=_dotted(path)) if path else node

    def move_text(self, text: str) -> str:
        head, dot, rest = text.partition(".")
        if head == CELERY and self.local.provides(CELERY, [rest.partition(".")[0]] if dot else []):
            return text
        return self.new + text.removeprefix(self.old) if inside(self.old, text) is not None else text

    def leave_SimpleString(self, original: cst.SimpleString, node: cst.SimpleString) -> cst.SimpleString:
        if original not in self.strings:
            return node
        return node.with_changes(value=node.value.replace(node.raw_value, self.move_text(node.raw_value), 1))

    def leave_FormattedStringText(
        self, original: cst.FormattedStringText, node: cst.FormattedStringText
    ) -> cst.FormattedStringText:
        return node.with_changes(value=self.move_text(node.value)) if original in self.strings else node


class _Swap(_Rewriter):
    old, new = CELERY, COMPAT

    def leave_ImportFrom(self, original: cst.ImportFrom, node: cst.ImportFrom) -> cst.ImportFrom:
        return self.move_from(node)

    def leave_Import(self, original: cst.Import, node: cst.Import) -> cst.Import | cst.ImportFrom:
        if len(node.names) == 1 and _is(node.names[0], CELERY, CELERY) and self.moved(CELERY):
            return _EXPORT_CELERY.with_changes(semicolon=node.semicolon)
        bound = original in self.survey.after_import_celery and len(node.names) == 1
        return node.with_changes(names=[new for old in node.names for new in self.aliases(old, bound)])

    def aliases(self, alias: cst.ImportAlias, celery_is_bound: bool) -> Iterator[cst.ImportAlias]:
        path = self.moved(alias.evaluated_name)
        if path is None:
            yield alias
        elif alias.asname:
            yield alias.with_changes(name=_dotted(path))
        elif path == COMPAT:
            yield _BIND_CELERY.with_changes(comma=alias.comma)
        elif self.survey.has_own_shim:
            raise Unrewritable(f"`import {path}` would hide its own `shim`; import from that module instead")
        else:
            # `import celery.x` does two things: it loads the submodule, and it binds `celery`.
            yield cst.ImportAlias(_dotted(path))
            if not celery_is_bound:
                yield _BIND_CELERY.with_changes(comma=alias.comma)


class _Undo(_Rewriter):
    old, new = COMPAT, CELERY

    def visit_Module(self, node: cst.Module) -> None:
        if self.survey.needs_shim:
            raise Unrewritable(
                f"it uses {self.survey.needs_shim}, which Celery cannot stand in for; edit it by hand"
            )

    def leave_ImportFrom(self, original: cst.ImportFrom, node: cst.ImportFrom) -> cst.Import | cst.ImportFrom:
        if node.deep_equals(_EXPORT_CELERY.with_changes(semicolon=node.semicolon)):
            return cst.Import([_BIND_CELERY.with_changes(name=cst.Name(CELERY))], semicolon=node.semicolon)
        return self.move_from(node)

    def leave_Import(self, original: cst.Import, node: cst.Import) -> cst.Import:
        names: list[cst.ImportAlias] = []
        after_submodule = False
        for alias in node.names:
            path = self.moved(alias.evaluated_name)
            if not _is(alias, COMPAT, CELERY):
                names.append(alias.with_changes(name=_dotted(path)) if path else alias)
            elif after_submodule:
                names[-1] = names[-1].with_changes(comma=alias.comma)
            else:
                names.append(cst.ImportAlias(cst.Name(CELERY), comma=alias.comma))
            after_submodule = path is not None and alias.asname is None
        return node.with_changes(names=names)
