"""Applying an operator: to symbols, which adds a node, or to arrays, which runs it."""

from .._native.dispatch import Dispatcher

PLAN_LIMIT = 1024

dispatcher = Dispatcher(PLAN_LIMIT)
"""`_kernels.eager` gives it its planner."""
call = dispatcher.call
apply = dispatcher.apply
