"""Compiles functions with numba."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

import numba


def compile_cached[Function: Callable[..., Any]](
    function: Function, signature: str | None = None, **options: Any
) -> Function:
    """As `numba.njit(cache=True)`, which would raise where no cache directory is writable."""
    dispatcher: Any = numba.njit(**options)(function)
    with suppress(RuntimeError):
        dispatcher.enable_caching()
    if signature:
        dispatcher.compile(signature)
        dispatcher.disable_compile()
    return cast(Function, dispatcher)
