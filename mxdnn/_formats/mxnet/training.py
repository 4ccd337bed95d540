"""Tells the outputs of a training graph that need labels from those that inference can give."""

from collections.abc import Collection, Iterable

from .graph import Edge, SymbolFile
from .translation import LABEL_READERS, TranslatedSymbol

_LOSSES = "MakeLoss", "make_loss"
_PARTS_OF_LOSSES = {
    *("smooth_l1", "norm", "pick", "choose_element_0index", "batch_take", "take", "gather_nd"),
    *("one_hot", "where", "zeros_like", "ones_like", "SequenceMask"),
}


def needing_labels(
    graph: SymbolFile, translation: TranslatedSymbol, custom: Collection[str]
) -> list[Edge]:
    """The heads to drop, given the translation of them all. Some head is always left.

    A loss of plain arithmetic, or of the caller's `custom` operators, is no reason to drop any:
    programs rely on such a graph's taking its labels as inputs.
    """
    nodes = graph.nodes
    built_in = {step.position for step in translation.steps} - {
        at for at, node in enumerate(nodes) if node.op in custom or node.kind in custom
    }
    readers = {at for at in built_in if nodes[at].op in LABEL_READERS}
    losses = {at for at, _ in graph.heads if nodes[at].op in _LOSSES}
    others = {at for at, _ in graph.heads} - losses - _following(translation, readers)
    read = _preceding(translation, others)
    labels = [
        at
        for at, node in translation.variables.items()
        if node.name not in translation.weights
        and ("label" in node.name or (others and at not in read))
    ]
    labelled = _following(translation, [*readers, *labels])
    parts = labelled & built_in & _preceding(translation, losses)
    if readers or any(
        nodes[at].op in _PARTS_OF_LOSSES or at in translation.refused for at in parts
    ):
        dropped = [head for head in graph.heads if head[0] in labelled]
        return dropped if len(dropped) < len(graph.heads) else []
    return []


def _following(translation: TranslatedSymbol, positions: Iterable[int]) -> set[int]:
    """These nodes, and those that inference computes from them."""
    found = set(positions)
    for step in translation.steps:
        if any(source in found for source, _ in step.inputs):
            found.add(step.position)
    return found


def _preceding(translation: TranslatedSymbol, positions: Iterable[int]) -> set[int]:
    """These nodes, and those that inference needs for them."""
    found = set(positions)
    for step in reversed(translation.steps):
        if step.position in found:
            found.update(source for source, _ in step.inputs)
    return found
