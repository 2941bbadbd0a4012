"""Sums of outer products.

BLAS would bring its own threads, which fight ours and change the order of the sums.
"""

import numpy as np

from hawkeskit.arrays import Floats
from hawkeskit.loops.compiling.jit import borrowing, helper, inline
from hawkeskit.loops.compiling.strides import stride
from hawkeskit.loops.compiling.vectors import WIDTH, add_to, filled, load, padded

in_vectors = inline(padded)


@helper
def on_cache_line(size: int) -> Floats:
    """Zeros, as `vectors.aligned` gives them to Python."""
    flat = np.zeros(size + 8)
    skip = np.int64(-flat.ctypes.data % 64) // 8
    return flat[skip : skip + size]


@borrowing
def add_four_rows(
    rows: Floats, first: int, count: int, step: int, a: int, width: int, out: Floats, corner: int
) -> None:
    """Add `z[a + k] * z[b]` to `out`, k rows below flat place `corner + b`, for k under 4, each b
    from a on, and `count` rows z. Those are `step` apart in `rows`, from offset `first`.

    It reads and writes whole vectors. Tiles of four by two of them stay in registers.
    """
    size, b = out.shape[1], a - (a & (WIDTH - 1))
    while b < width:
        s0 = s1 = s2 = s3 = t0 = t1 = t2 = t3 = filled(0.0)
        if b + WIDTH < width:
            for at in stride(first, first + count * step, step):
                one, two, n = load(rows, at + b), load(rows, at + b + WIDTH), np.uint64(at + a)
                p, q = rows[n], rows[n + np.uint64(1)]
                r, s = rows[n + np.uint64(2)], rows[n + np.uint64(3)]
                s0, s1, s2, s3 = s0 + one * p, s1 + one * q, s2 + one * r, s3 + one * s
                t0, t1, t2, t3 = t0 + two * p, t1 + two * q, t2 + two * r, t3 + two * s
            for k, sums in enumerate((t0, t1, t2, t3)):
                add_to(out, corner + b + k * size + WIDTH, sums)
        else:
            for at in stride(first, first + count * step, step):
                one, n = load(rows, at + b), np.uint64(at + a)
                s0, s1 = s0 + one * rows[n], s1 + one * rows[n + np.uint64(1)]
                s2, s3 = s2 + one * rows[n + np.uint64(2)], s3 + one * rows[n + np.uint64(3)]
        for k, sums in enumerate((s0, s1, s2, s3)):
            add_to(out, corner + b + k * size, sums)
        b += 2 * WIDTH


@borrowing
def add_rows(rows: Floats, first: int, count: int, width: int, gram: Floats, n_levels: int) -> None:
    """Add z z' to the upper triangle of `gram[n_levels:, n_levels:]`, for `count` rows z.

    They follow each other in `rows` from offset `first`, each padded to whole vectors with zeros,
    and `gram` has room for that.
    """
    for a in stride(0, width, 4):
        corner = (n_levels + a) * gram.shape[1] + n_levels
        add_four_rows(rows, first, count, in_vectors(width), a, width, gram, corner)


@helper
def add_by_source(
    rows: Floats, first: int, count: int, width: int, edges: int, gram: Floats, n_levels: int
) -> None:
    """As `add_rows`, but of the products among the first `edges` entries only those within a
    source. After the levels, row p of `gram` holds those with each source's term p; then come the
    rows of the other entries, and last the products with the sum of a term over all sources."""
    terms = len(gram) - n_levels - (width - edges) - 1
    sources, step = edges // terms, in_vectors(width)
    for at in range(first, first + count * step, step):
        for p in range(terms):
            own = rows[at + p * sources : at + (p + 1) * sources]
            for q in range(p, terms):
                other, out = rows[at + q * sources :], gram[n_levels + p, n_levels + q * sources :]
                for j in range(sources):
                    out[j] += own[j] * other[j]
            pooled, out = 0.0, gram[-1, n_levels + p * sources :]
            for j in range(sources):
                pooled += own[j]
            for j in range(sources):
                out[j] += own[j] * pooled
        for h in range(width - edges):
            whole, out = rows[at : at + width], gram[n_levels + terms + h, n_levels:]
            slope = whole[edges + h]
            for f in range(width):
                out[f] += whole[f] * slope


@inline
def in_tiles(width: int) -> int:
    """The size that `add_columns` needs for this many columns."""
    return (width + 3) // 4 * 4


@helper
def column_block(width: int, count: int) -> Floats:
    """Zeroed room for the columns of `add_columns`, each starting on a cache line."""
    # An odd number of lines keeps the columns out of each other's cache sets.
    length = 8 * ((count + 7) // 8 | 1)
    return on_cache_line(in_tiles(width) * length).reshape((in_tiles(width), length))


@helper
def add_columns(columns: Floats, width: int, count: int, gram: Floats) -> None:
    """Add `columns[:width, :count] @ its transpose` to the upper triangle of `gram`.

    Works in 4 x 4 tiles, which stay in registers, so both arrays are padded to a multiple of 4.
    """
    for a in range(0, width, 4):
        a0, a1, a2, a3 = columns[a], columns[a + 1], columns[a + 2], columns[a + 3]
        for b in range(a, width, 4):
            b0, b1, b2, b3 = columns[b], columns[b + 1], columns[b + 2], columns[b + 3]
            s00 = s01 = s02 = s03 = s10 = s11 = s12 = s13 = 0.0
            s20 = s21 = s22 = s23 = s30 = s31 = s32 = s33 = 0.0
            for n in range(count):
                w, x, y, z = b0[n], b1[n], b2[n], b3[n]
                p, q, r, s = a0[n], a1[n], a2[n], a3[n]
                s00, s01, s02, s03 = s00 + p * w, s01 + p * x, s02 + p * y, s03 + p * z
                s10, s11, s12, s13 = s10 + q * w, s11 + q * x, s12 + q * y, s13 + q * z
                s20, s21, s22, s23 = s20 + r * w, s21 + r * x, s22 + r * y, s23 + r * z
                s30, s31, s32, s33 = s30 + s * w, s31 + s * x, s32 + s * y, s33 + s * z
            _add_four(gram, a, b, s00, s01, s02, s03)
            _add_four(gram, a + 1, b, s10, s11, s12, s13)
            _add_four(gram, a + 2, b, s20, s21, s22, s23)
            _add_four(gram, a + 3, b, s30, s31, s32, s33)


@inline
def _add_four(gram: Floats, a: int, b: int, w: float, x: float, y: float, z: float) -> None:
    gram[a, b] += w
    gram[a, b + 1] += x
    gram[a, b + 2] += y
    gram[a, b + 3] += z
