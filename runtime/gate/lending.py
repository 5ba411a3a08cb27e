"""Lets a sub-planner call a function of the plan as if it were a tool.

A plan lends a function in order to give less than a whole tool. `sign_in()` can submit a password that the sub-planner
never sees, and `visit(path)` can fetch pages of one site only. The body runs in the plan that defined it, so the values
that it supplies keep their own labels, and each call that it makes passes the gate. Three things cross the border:

- The stub. The sub-planner is shown the name, the types and the docstring, but not the body or the defaults.
- The arguments. Each is validated against its annotation before the body runs.
- An error. Its message is passed on only if the plan wrote it. One from a tool or the library may quote a secret.

The interpreter ignores a function's annotations. So each is evaluated here as a tiny plan of its own, which has no
tools and only those globals that cannot change. The stub takes the labels of all the globals that its types name.
"""

import ast
import copy
from collections.abc import Iterable, Iterator
from dataclasses import replace
from enum import Enum
from itertools import chain, repeat
from typing import Any, NoReturn

from pydantic import ValidationError

from bactrian.gate.binding import given_arguments
from bactrian.gate.failures import translated
from bactrian.interpreter.analysis.check import unquoted
from bactrian.interpreter.analysis.resolve import parameters
from bactrian.interpreter.errors import ToolError, Untracked, is_worded_by_plan
from bactrian.interpreter.host import Argument, Capability, Kept, Reply, Request
from bactrian.interpreter.labels import CLEAN, join
from bactrian.interpreter.library import MODULES
from bactrian.interpreter.library.entry import Entry, Module
from bactrian.interpreter.limits import Limits
from bactrian.interpreter.run import Environment, Plan, load_plan, run_plan
from bactrian.interpreter.values.annotations import Form, annotation, host_type
from bactrian.interpreter.values.from_host import ATOMS
from bactrian.interpreter.values.opaque import Opaque
from bactrian.interpreter.values.records import Declared
from bactrian.interpreter.values.to_host import adapter
from bactrian.tools.annotations import classes_in, describe_class, spell

_RETURN = "return"
_UNCHANGING = (type, Opaque, Module, Entry, *ATOMS)
_ANNOTATION_LIMITS = Limits(steps=100_000, memory=1_000_000)


class Lent:
    def __init__(self, function: Capability, node: ast.FunctionDef) -> None:
        self.function = function
        self._node = node
        self.label = CLEAN
        """That of its types."""
        self.problem = ""
        """Why it cannot be lent. It is not raised, since `label` covers it."""
        self._forms: dict[str, Any] = {}
        for name, written in [
            *((each.arg, each.annotation) for each in parameters(node.args)),
            (_RETURN, node.returns),
        ]:
            try:
                self._forms |= {name: self._evaluate(unquoted(written))} if written else {}
            except TypeError as error:
                if name != _RETURN:
                    self.problem = f"the type of `{name}` in `{function.name}` cannot be checked: {error}"

    def _evaluate(self, written: ast.expr) -> Any:
        # Plans tend not to import what only an annotation uses.
        names = {**MODULES["pydantic"].members, **MODULES["typing"].members}
        for name in (node.id for node in ast.walk(written) if isinstance(node, ast.Name)):
            value = self.function.global_named(name)
            if isinstance(value, Kept):
                self.label, value = join(self.label, value.labels.label), value.value
            if value is not None and isinstance(value, _UNCHANGING):
                names[name] = value
        plan = load_plan(f"_form = ({ast.unparse(written)})", Environment(names))
        if not isinstance(plan, Plan):
            raise TypeError(plan[0].message)
        outcome = run_plan(plan, _NoHost(), _ANNOTATION_LIMITS)
        if outcome.diagnostic:
            raise TypeError(outcome.diagnostic.message)
        form = outcome.variables()["_form"]
        form = form.value if isinstance(form, Kept) else form
        host_type(form)
        return form

    def classes(self) -> dict[str, type]:
        """Those in its types, by name."""
        return {cls.__name__: cls for cls in _classes(self._forms.values())}

    def descriptions(self) -> list[str]:
        """Its classes, as a planner reads them."""
        hosts = (cls for form in self._forms.values() for cls in classes_in(host_type(form), self.function.name))
        return list(map(describe_class, hosts))

    def stub(self) -> str:
        """Its signature and docstring. A default's expression belongs to the body, as far as a sub-planner goes."""

        def typed(parameter: ast.arg) -> ast.arg:
            return ast.arg(parameter.arg, self._spelled(parameter.arg))

        stub, written = copy.copy(self._node), self._node.args
        stub.args = ast.arguments(
            posonlyargs=list(map(typed, written.posonlyargs)),
            args=list(map(typed, written.args)),
            vararg=written.vararg and typed(written.vararg),
            kwonlyargs=list(map(typed, written.kwonlyargs)),
            kw_defaults=[ast.Constant(...) if default else None for default in written.kw_defaults],
            kwarg=written.kwarg and typed(written.kwarg),
            defaults=[ast.Constant(...) for _ in written.defaults],
        )
        stub.returns, stub.decorator_list = self._spelled(_RETURN), []
        stub.body = [ast.Expr(ast.Constant(ast.get_docstring(self._node) or ...))]
        return ast.unparse(stub)

    def _spelled(self, name: str) -> ast.expr | None:
        return ast.Name(spell(host_type(self._forms[name]))) if name in self._forms else None

    def call(self, request: Request) -> Reply:
        given_arguments(self.function.signature, request)
        written = self._node.args
        # What is left over goes to `*args` or `**kwargs`, and has its type.
        places = chain(written.posonlyargs, written.args, repeat(written.vararg))
        named = {each.arg: each for each in (*written.args, *written.kwonlyargs)}
        positional = tuple(map(self._validated, places, request.positional))
        keywords = {
            name: self._validated(named.get(name, written.kwarg), each) for name, each in request.keywords.items()
        }
        reply = self.function.call(replace(request, positional=positional, keywords=keywords))
        return replace(reply, error=self._told(reply.error)) if reply.error else reply

    def _validated(self, parameter: ast.arg | None, argument: Argument) -> Argument:
        if parameter is None or (name := parameter.arg) not in self._forms:
            return argument
        try:
            value = adapter(annotation(self._forms[name], in_plan=True)).validate_python(argument.value)
        except ValidationError as error:
            first = error.errors()[0]
            place = "".join(f"[{step!r}]" for step in first["loc"])
            where = place and f" (at `{name}{place}`)"
            raise TypeError(f"argument `{name}` of `{self.function.name}`: {first['msg']}{where}") from None
        return Argument(value, argument.label)

    def _told(self, error: BaseException) -> Exception:
        """The library's messages and those of tools may quote their arguments, which the body may mean to hide."""
        told = translated(error) if isinstance(error, Exception) else ToolError(type(error).__name__)
        return told if is_worded_by_plan(error) else type(told)(f"`{self.function.name}` failed")


class _NoHost:
    def call(self, *_: object) -> NoReturn:
        raise Untracked("a type cannot depend on the outside")

    clock = remember = call


def _classes(forms: Iterable[Any]) -> Iterator[type]:
    for form in forms:
        if isinstance(form, Form):
            yield from _classes(form.arguments or ())
        elif isinstance(form, type) and issubclass(form, Enum):
            yield form
        elif isinstance(form, type) and issubclass(form, Declared):
            yield form
            if form.__shape__.build:  # The host's own classes may refer to themselves.
                yield from _classes(field.form for field in form.__shape__.fields.values())
