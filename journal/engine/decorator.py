"""`@step`: a function that is a step wherever an operation calls it."""

import functools
import inspect
from collections.abc import Callable, Coroutine, Mapping
from typing import Any, TypeVar, overload

from journal.engine.handler.steps import NO_OPTIONS, run_step
from journal.engine.kind import is_async
from journal.engine.replay import changes, naming
from journal.engine.replay.execution import Scope, users_scope
from journal.engine.runners import ASYNCIO, BLOCKING, Runner, run_sync
from journal.model import arguments
from journal.model.annotations import signature
from journal.model.errors import Duration, InvalidInput
from journal.model.retry import RetryPolicy
from journal.model.step import UNDECLARED, Decorated, Step

F = TypeVar("F", bound=Callable[..., Any])


@overload
def step(function: F, /) -> F: ...
@overload
def step(
    *,
    name: str | None = None,
    returns: Any = UNDECLARED,
    timeout: Duration | None = None,
    retry: RetryPolicy | None = None,
    was: str | None = None,
    limit: str | Mapping[str, int] | None = None,
    at_most_once: bool = False,
    resumes: bool = False,
) -> Callable[[F], F]: ...
def step(function: Any = UNDECLARED, /, *, name: str | None = None, **options: Any) -> Any:
    """Make a function, plain or async, a step. Write `@step`, or `@step(...)` with options.

    Each call that an operation makes is recorded, and a replay gets the result that was recorded
    for the same arguments. Outside an operation it is a plain call.

    Args:
        function: The function. Its result must be a value that can be stored.
        name: The name under which its calls are recorded, if not its own.
        **options: Those of `Step`.

    Returns:
        A function with the same signature.

    Raises:
        InvalidInput: It is given a class, a generator function or a wrong option.
    """
    if function is UNDECLARED:
        Step("any" if name is None else name, **options)
        return functools.partial(step, name=name, **options)
    if isinstance(function, type | classmethod | staticmethod) or not callable(function):
        raise InvalidInput(
            f"@step takes a function, not {function!r:.80}; put it right above the def, "
            "and give a name as @step(name=...)"
        )
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise InvalidInput("a step has one result, so it cannot be a generator; see intent.emit")
    qualified, module = arguments.function_name(function), getattr(function, "__module__", "")
    declared = Step(name or qualified.rpartition("<locals>.")[2] or "lambda", **options)
    positional, chosen = _positional(function), declared if options else NO_OPTIONS

    def begin(
        scope: Scope, runner: Runner, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Coroutine[Any, Any, Any]:
        nameless: list[object] = []
        try:
            digest = arguments.digest(
                _in_order(positional, args, kwargs) if kwargs else args, nameless
            )
        except RecursionError:
            why = f"the arguments of {declared.name} are nested too deeply to compare"
            raise InvalidInput(f"{why}; name the call with intent.step") from None
        unnamed = naming.name_step(scope, declared, qualified, module, digest, nameless)
        return run_step(scope, runner, chosen, function, args, kwargs, None, unnamed)

    def call(*args: Any, **kwargs: Any) -> Any:
        if (scope := users_scope()) is None or scope.is_probe:
            return function(*args, **kwargs)
        return run_sync(begin(scope, BLOCKING, args, kwargs))

    async def acall(*args: Any, **kwargs: Any) -> Any:
        if (scope := users_scope()) is None or scope.is_probe:
            return await function(*args, **kwargs)
        return await begin(scope, ASYNCIO, args, kwargs)

    wrapper: Any = functools.wraps(function)(acall if is_async(function) else call)
    wrapper._journal_step = Decorated(wrapper, function, declared)
    changes.declared[qualified, module] = wrapper
    return wrapper


def _positional(function: Callable[..., Any]) -> list[str]:
    try:
        parameters = signature(function).parameters.values()
    except ValueError:  # Some built-in functions have no signature.
        return []
    return [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]


def _in_order(names: list[str], args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
    """The same whether an argument is passed by position or by name."""
    rest = dict(kwargs)
    for name in names[len(args) :]:
        if name not in rest:
            break
        args += (rest.pop(name),)
    for name in sorted(rest):
        args += (f"{name}=".encode(), rest[name])
    return args
