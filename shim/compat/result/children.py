"""Walks the tree of tasks that a task sent."""

from collections import deque
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from shim.compat.exceptions import IncompleteStream


class WithChildren:
    def iterdeps(self, intermediate: bool = False) -> Iterator[tuple[Any, Any]]:
        """(sender, result) pairs, level by level. An unfinished one raises, unless `intermediate`."""
        queue: deque[tuple[Any, Any]] = deque([(None, self)])
        while queue:
            sender, node = queue.popleft()
            yield sender, node
            if node.ready():
                queue.extend((node, child) for child in node.children or ())
            elif not intermediate:
                raise IncompleteStream(f"{node!r} has not finished. Pass intermediate=True to skip it.")

    def collect(self, intermediate: bool = False, **kwargs: Any) -> Iterator[tuple[Any, Any]]:
        """(result, value) for this task and all its descendants, waiting for each."""
        return ((node, node.get(**kwargs)) for _, node in self.iterdeps(intermediate))

    def get_leaf(self) -> Any:
        """The value of the last descendant."""
        value = None
        for _, node in self.iterdeps():
            value = node.get()
        return value

    def build_graph(self, intermediate: bool = False, formatter: Any = None) -> Any:
        from shim.compat.utils.graph import DependencyGraph, GraphFormatter

        graph = DependencyGraph(formatter=formatter or GraphFormatter(root=str(self), shape="oval"))
        for sender, node in self.iterdeps(intermediate):
            graph.add_arc(node)
            if sender is not None:
                graph.add_edge(sender, node)
        return graph

    @cached_property
    def graph(self) -> Any:
        return self.build_graph()
