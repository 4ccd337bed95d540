/* The larger and the smaller of two vectors. As in NumPy, a NaN on either side wins. */
#ifndef MX_EXTREMES_H
#define MX_EXTREMES_H

#include "vectors.h"

#if LANES == 16
INLINE __mmask16 numbers_in(floats x) { return _mm512_cmp_ps_mask(x, x, _CMP_ORD_Q); }
INLINE floats maximum(floats a, floats b) { return _mm512_mask_max_ps(a, numbers_in(a), a, b); }
INLINE floats minimum(floats a, floats b) { return _mm512_mask_min_ps(a, numbers_in(a), a, b); }
#else /* a mask of all ones is a NaN */
INLINE floats maximum(floats a, floats b) { return (floats)((ints)at_least(a, b) | (b != b)); }
INLINE floats minimum(floats a, floats b) { return (floats)((ints)at_most(a, b) | (b != b)); }
#endif

#endif
