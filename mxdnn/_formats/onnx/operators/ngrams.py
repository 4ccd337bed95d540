"""TfIdfVectorizer, on tokens that are integers."""

import itertools

import numpy as np

from ...._ir.dispatch import apply
from ...._ir.op import FLOAT32, Tensor
from ...._ir.symbol import Symbol
from ...._native.errors import ParameterError
from ...._ops.arguments import integer
from ...._ops.ngrams import NgramCounts
from ..arguments import ConstantSymbol, one_of, sizes_of
from ..builder import GraphBuilder, ValueInfo, exports
from ..importers import imports


@imports("TfIdfVectorizer")
def _tf_idf(
    x: Symbol,
    *,
    max_gram_length: int,
    max_skip_count: int,
    min_gram_length: int,
    mode: str,
    ngram_counts: list[int],
    ngram_indexes: list[int],
    pool_int64s: list[int] | None = None,
    weights: list[float] | None = None,
) -> Tensor:
    one_of("mode", mode, "TF", "IDF", "TFIDF")
    pool, columns = pool_int64s or [], sizes_of("ngram_indexes", ngram_indexes)
    bounds = list(itertools.pairwise([*ngram_counts, len(pool)]))
    if not all(0 <= start <= stop for start, stop in bounds):
        raise ParameterError(f"ngram_counts does not rise within the pool of {len(pool)} tokens")
    ngrams = [
        tuple(pool[at : at + length])
        for length, (start, stop) in enumerate(bounds, 1)
        for at in range(start, stop - length + 1, length)
    ]
    pairs = zip(ngrams, columns, strict=True)
    used = {ngram: at for ngram, at in pairs if min_gram_length <= len(ngram) <= max_gram_length}
    skips = integer("max_skip_count", max_skip_count, 0)
    y = apply(NgramCounts(tuple(used), tuple(used.values()), max(columns) + 1, skips), x)
    y = np.minimum(y, 1) if mode == "IDF" else y
    if not weights or mode == "TF":
        return y
    by_column = np.zeros(y.shape[-1], FLOAT32)
    by_column[list(columns)] = weights
    return y * ConstantSymbol(by_column)


@exports(NgramCounts)
def _write_counts(graph: GraphBuilder, op: NgramCounts, x: ValueInfo) -> str:
    if not op.ngrams:
        return graph.add("Expand", graph.constant(0), graph.integers(graph.result.shape))
    ngrams, columns = zip(*sorted(zip(op.ngrams, op.columns), key=lambda pair: len(pair[0])))
    lengths = list(map(len, ngrams))
    y = graph.add(
        "TfIdfVectorizer",
        x,
        mode="TF",
        min_gram_length=1,
        max_gram_length=lengths[-1],
        max_skip_count=op.most_skipped,
        ngram_counts=[sum(n for n in lengths if n <= shorter) for shorter in range(lengths[-1])],
        ngram_indexes=columns,
        pool_int64s=list(itertools.chain(*ngrams)),
    )
    return graph.pad(y, [(0, 0)] * (x.ndim - 1) + [(0, op.width - max(columns) - 1)])
