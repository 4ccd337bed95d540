"""A symbol's JSON, in any of its three dialects, as a checked list of nodes."""

import graphlib
import json
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from ..._native.errors import ModelError, ParameterError
from ..files import opened
from .attributes import Attributes, as_text, parse_integer

LARGEST_FILE = 256 << 20
MOST_OUTPUTS = 1 << 16
_MOST_SPLIT_OUTPUTS = 1 << 18
_OUTPUT_NAMES = {
    "RNN": ("output", "state_output", "statecell_output"),
    **dict.fromkeys(("_contrib_Proposal", "_contrib_MultiProposal"), ("output", "score")),
}

Edge: TypeAlias = tuple[int, int]
"""A node's position, and one of its outputs."""


class SymbolNode(NamedTuple):
    op: str
    name: str
    attributes: dict[str, str]
    inputs: tuple[Edge, ...]
    notes: frozenset[str] = frozenset()
    """The attributes that the 0.8 dialect keeps apart as the user's own."""

    @property
    def is_variable(self) -> bool:
        return self.op == "null"

    @property
    def kind(self) -> str:
        """The operator's name, which for one written in Python is the name it was given."""
        return self.attributes.get("op_type", self.op) if self.op == "Custom" else self.op


def read_text(path: Path) -> str:
    with opened(path) as file:
        if path.stat().st_size > LARGEST_FILE:
            raise ModelError(f"it is larger than {LARGEST_FILE >> 20} MiB, the limit for a symbol")
        data = file.read()
    return data.decode(json.detect_encoding(data), "replace")


class SymbolFile:
    def __init__(self, text: str) -> None:
        document = _parse(text)
        entries = document["nodes"]
        self.text = text
        self.nodes = [_node(entry, len(entries)) for entry in entries]
        self.heads = _edges(document["heads"], len(entries), "heads")
        if not self.heads:
            raise ModelError("the symbol has no outputs")
        self.is_oldest_dialect = any("param" in entry for entry in entries)
        self.order = self._sorted()
        """The nodes' positions, each after those of its inputs."""
        self._add_statistics()
        self.internals: dict[str, Edge] = {}
        self._aliases: dict[str, Edge] = {}
        self._name_values()

    def _sorted(self) -> list[int]:
        sources = {at: [source for source, _ in node.inputs] for at, node in enumerate(self.nodes)}
        if all(source < at for at, inputs in sources.items() for source in inputs):
            return list(sources)
        try:
            return list(graphlib.TopologicalSorter(sources).static_order())
        except graphlib.CycleError as error:
            name = self.nodes[error.args[1][0]].name
            raise ModelError(f"the graph has a cycle through node {name!r}") from None

    def _add_statistics(self) -> None:
        """Before MXNet 0.9, a batch norm's statistics had no nodes."""
        added: list[int] = []
        for at, node in enumerate(list(self.nodes)):
            if "BatchNorm" in node.op and len(node.inputs) == 3:
                mean, var = len(self.nodes), len(self.nodes) + 1
                self.nodes[at] = node._replace(inputs=(*node.inputs, (mean, 0), (var, 0)))
                self.nodes += [
                    SymbolNode("null", f"{node.name}_moving_{s}", {}, ()) for s in ("mean", "var")
                ]
                added += mean, var
        self.order = added + self.order

    def _name_values(self) -> None:
        """As MXNet does, but operators that share a name are told apart as `name#1`, `name#2`."""
        used: dict[int, set[int]] = {at: {0} for at in self.order}
        for at, output in [*self.heads, *(edge for node in self.nodes for edge in node.inputs)]:
            used[at].add(output)
        totals = Counter(node.name for node in self.nodes if not node.is_variable)
        seen, parts = Counter[str](), 0
        for at in self.order:
            node = self.nodes[at]
            if node.is_variable:
                if used[at] != {0}:
                    raise ModelError(f"variable {node.name!r} has no output {max(used[at])}")
                self._aliases.setdefault(node.name, (at, 0))
                continue
            seen[node.name] += 1
            name = node.name if totals[node.name] == 1 else f"{node.name}#{seen[node.name]}"
            if node.op in ("SliceChannel", "split"):
                count = Attributes(node.attributes).integer("num_outputs", 1)
                made = range(min(count, MOST_OUTPUTS))
                if (parts := parts + len(made)) > _MOST_SPLIT_OUTPUTS:
                    raise ModelError(
                        f"its splits' num_outputs add up past the limit of {_MOST_SPLIT_OUTPUTS:,}"
                    )
                used[at].update(made)
            if used[at] == {0}:
                self.internals[f"{name}_output"] = self._aliases[name] = at, 0
            else:
                numbered = {f"{name}_output{n}": (at, n) for n in sorted(used[at])}
                own = {f"{name}_{s}": (at, n) for n, s in enumerate(_OUTPUT_NAMES.get(node.op, ()))}
                self.internals |= {
                    s: edge for s, edge in own.items() if edge[1] in used[at]
                } or numbered
                self._aliases |= numbered

    def names_of(self, edges: Iterable[Edge]) -> tuple[str, ...]:
        names = {edge: name for name, edge in self.internals.items()}
        return tuple(names.get(edge, self.nodes[edge[0]].name) for edge in edges)

    def find(self, name: str) -> Edge:
        if edge := self.internals.get(name) or self._aliases.get(name):
            return edge
        import difflib

        likely = [known for known in self.internals if known.startswith(name)][:8]
        likely = likely or difflib.get_close_matches(name, self.internals) or [*self.internals][-3:]
        raise ParameterError(
            f"outputs has {name!r}, which names no single value; try one of {likely}, "
            "or see them all with `mxdnn info --internals`"
        )


def _parse(text: str) -> dict[str, Any]:
    try:
        document = json.loads(text)
    except ValueError as error:
        raise ModelError(f"it is truncated or is not valid JSON ({error})") from None
    except RecursionError:
        raise ModelError("its JSON is nested too deeply to be a symbol") from None
    if not isinstance(document, dict) or not all(
        isinstance(document.get(key), list) for key in ("nodes", "heads")
    ):
        raise ModelError("it is JSON, but not an MXNet symbol, which lists nodes and heads")
    return document


def _node(entry: Any, node_count: int) -> SymbolNode:
    fields = entry if isinstance(entry, dict) else {}
    op, name = fields.get("op"), fields.get("name")
    groups = [fields.get(key) or {} for key in ("attr", "attrs", "param")]
    is_sound = isinstance(op, str) and isinstance(name, str | int)
    if not is_sound or not all(isinstance(group, dict) for group in groups):
        raise ModelError(f"{entry!r:.80} is not a node with an op, a name and attributes")
    attributes = {key: as_text(value) for group in groups for key, value in group.items()}
    if subgraphs := fields.get("subgraphs"):  # of an operator that MXNet fused
        attributes["__subgraphs__"] = json.dumps(subgraphs)
    return SymbolNode(
        str(op),
        str(name),
        attributes,
        _edges(fields.get("inputs", []), node_count, f"node {name!r}"),
        frozenset(groups[0].keys() - groups[2].keys() if "param" in fields else ()),
    )


def _edges(entries: Any, node_count: int, owner: str) -> tuple[Edge, ...]:
    def edge(entry: Any) -> Edge:
        with suppress(ValueError):
            at, output = map(parse_integer, map(as_text, entry[:2] if type(entry) is list else ()))
            if 0 <= at < node_count and 0 <= output < MOST_OUTPUTS:
                return at, output
        raise ModelError(f"{owner} refers to {entry!r:.40}, which is not an output of any node")

    return tuple(map(edge, entries if isinstance(entries, list) else [entries]))
