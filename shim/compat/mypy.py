"""A mypy plugin for what annotations cannot check: `apply_async`, `.s()`, and the attributes of `base=`.

Enable it with `plugins = ["shim.compat.mypy"]`. What it cannot see in the source, it accepts.
"""

import difflib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from mypy import errorcodes, nodes
from mypy.checker import TypeChecker
from mypy.maptype import map_instance_to_supertype
from mypy.plugin import AttributeContext, MethodSigContext, Plugin
from mypy.types import CallableType, FunctionLike, Instance, NoneType, Parameters, Type, get_proper_type

from shim.interop.support.options import CALL_OPTIONS

_TASKS = ("shim.compat.app.task.Task", "shim.compat._tasks.native_types.CeleryCalls")
_CUSTOM_TASK = "shim.compat._typing.CustomTask"
# kombu's transports read these. Celery passes them on, as it does any option that it does not know.
_TRANSPORT_OPTIONS = """
    DelaySeconds MessageAttributes MessageDeduplicationId MessageGroupId correlation_id expiration
    delay_seconds message_attributes message_id origin stamped_headers
"""
_OPTIONS = sorted({*CALL_OPTIONS, *_TRANSPORT_OPTIONS.split()})


@dataclass
class Arguments:
    """What a call passes to the task, as far as the source shows."""

    positional: list[nodes.Expression] = field(default_factory=list)
    named: dict[str, nodes.Expression] = field(default_factory=dict)
    complete: bool = True

    def add_positional(self, items: list[nodes.Expression]) -> None:
        for item in items:
            if isinstance(item, nodes.StarExpr):  # The places of those after it are unknown.
                self.complete = False
                return
            self.positional.append(item)


def _spread(call: nodes.CallExpr) -> Arguments:
    """`s(1, b=2)`"""
    found = Arguments(complete=nodes.ARG_STAR2 not in call.arg_kinds)
    given = list(zip(call.args, call.arg_kinds, call.arg_names, strict=True))
    unnamed = [(value, kind) for value, kind, _ in given if kind.is_positional(star=True)]
    found.add_positional([nodes.StarExpr(value) if kind.is_star() else value for value, kind in unnamed])
    found.named = {name: value for value, _, name in given if name}
    return found


def _packed(call: nodes.CallExpr) -> Arguments:
    """`apply_async((1,), {"b": 2})`"""
    outer = _spread(call)
    packs = {**dict(zip(("args", "kwargs"), outer.positional, strict=False)), **outer.named}
    found = Arguments(complete=outer.complete or {"args", "kwargs"} <= packs.keys())

    args = packs.get("args")
    if isinstance(args, nodes.TupleExpr | nodes.ListExpr):
        found.add_positional(args.items)
    elif not _is_absent(args):
        found.complete = False

    kwargs = packs.get("kwargs")
    if isinstance(kwargs, nodes.CallExpr) and kwargs.analyzed:  # dict(b=2)
        kwargs = kwargs.analyzed
    if isinstance(kwargs, nodes.DictExpr):
        for key, value in kwargs.items:
            if isinstance(key, nodes.StrExpr):
                found.named[key.value] = value
            else:
                found.complete = False
    elif not _is_absent(kwargs):
        found.complete = False
    return found


def _is_absent(pack: nodes.Expression | None) -> bool:
    return pack is None or (isinstance(pack, nodes.NameExpr) and pack.fullname == "builtins.None")


# This says how each method takes the task's arguments, and whether more can be added later.
_METHODS = {
    "apply": (_packed, False),
    "apply_async": (_packed, False),
    "apply_async_on_commit": (_packed, False),
    "s": (_spread, True),
    "signature": (_packed, True),
    "subtask": (_packed, True),
}


def _parameters(receiver: object, method: str) -> Parameters | None:
    if not isinstance(receiver, Instance):
        return None
    owner = receiver.type.get_containing_type_info(method)
    if owner is None or owner.fullname not in _TASKS:  # An override may add or remove arguments.
        return None
    parameters = get_proper_type(map_instance_to_supertype(receiver, owner).args[0])
    return parameters if isinstance(parameters, Parameters) else None


def _function(
    checker: TypeChecker, parameters: Parameters, name: str, filled: int, optional: bool
) -> CallableType:
    """The task as a function, without its first `filled` parameters."""
    relaxed = {nodes.ARG_POS: nodes.ARG_OPT, nodes.ARG_NAMED: nodes.ARG_NAMED_OPT} if optional else {}
    return CallableType(
        parameters.arg_types[filled:],
        [relaxed.get(kind, kind) for kind in parameters.arg_kinds[filled:]],
        parameters.arg_names[filled:],
        NoneType(),
        checker.named_type("builtins.function"),
        name=name,
        variables=parameters.variables,
    )


def _check_options(ctx: MethodSigContext, call: nodes.CallExpr) -> None:
    names = [name for name in call.arg_names if name]
    task = get_proper_type(ctx.type)
    # A stamp is an option of the caller's own, and a base class may take more.
    takes_more = "stamped_headers" in names or (isinstance(task, Instance) and _base_takes_options(task))
    for name in names:
        if name not in _OPTIONS:
            close = difflib.get_close_matches(name, _OPTIONS, 1, 0.8 if takes_more else 0.6)
            if close or not takes_more:
                hint = f'; did you mean "{close[0]}"?' if close else ""
                ctx.api.fail(
                    f'Unknown option "{name}" for "apply_async"{hint}', call, code=errorcodes.CALL_ARG
                )


def _base_takes_options(task: Instance) -> bool:
    if task.type.fullname != _CUSTOM_TASK:
        return False
    base = get_proper_type(task.args[2])
    owner = base.type.get_containing_type_info("apply_async") if isinstance(base, Instance) else None
    return owner is None or owner.fullname not in _TASKS


def _attribute_of_base(name: str, ctx: AttributeContext) -> Type:
    task, checker = get_proper_type(ctx.type), ctx.api
    base = get_proper_type(task.args[2]) if isinstance(task, Instance) and len(task.args) == 3 else None
    if isinstance(base, Instance) and isinstance(checker, TypeChecker):
        return checker.expr_checker.analyze_external_member_access(name, base, ctx.context)
    return ctx.default_attr_type


def _check(method: str, ctx: MethodSigContext) -> FunctionLike:
    call, checker = ctx.context, ctx.api
    parameters = _parameters(get_proper_type(ctx.type), method)
    if not (parameters and isinstance(call, nodes.CallExpr) and isinstance(checker, TypeChecker)):
        return ctx.default_signature
    read, is_partial = _METHODS[method]
    given = read(call)
    name = getattr(getattr(call.callee, "expr", None), "name", "the task")

    if method.startswith("apply_async"):
        _check_options(ctx, call)

    def check_after(filled: int) -> None:
        checker.expr_checker.check_call(
            _function(checker, parameters, name, filled, optional=is_partial or not given.complete),
            [*given.positional, *given.named.values()],
            [nodes.ARG_POS] * len(given.positional) + [nodes.ARG_NAMED] * len(given.named),
            call,
            [*[None] * len(given.positional), *given.named],
        )

    def faults_after(filled: int) -> int:
        with checker.msg.filter_errors(save_filtered_errors=True) as watcher:
            check_after(filled)
        return sum(error.severity == "error" for error in watcher.filtered_errors())

    # A chain, or `delay`, puts its arguments in front of a signature's own: any number may be to come.
    most = sum(kind.is_positional() for kind in parameters.arg_kinds) if is_partial else 0
    check_after(min(range(most + 1), key=faults_after) if most else 0)
    return ctx.default_signature


class TaskCallPlugin(Plugin):
    def get_method_signature_hook(self, fullname: str) -> Callable[[MethodSigContext], FunctionLike] | None:
        method = fullname.rpartition(".")[2]
        return partial(_check, method) if method in _METHODS else None

    def get_attribute_hook(self, fullname: str) -> Callable[[AttributeContext], Type] | None:
        owner, _, name = fullname.rpartition(".")
        return partial(_attribute_of_base, name) if owner == _CUSTOM_TASK else None


def plugin(version: str) -> type[Plugin]:
    return TaskCallPlugin
