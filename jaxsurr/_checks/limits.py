"""The limits on sizes."""

MAX_EXACT_ROWS = 10_000
MAX_BASIS_ENTRIES = 200_000_000


def check_exact_size(rows: int) -> None:
    """Refuse a covariance matrix that would not fit in memory."""
    if rows > MAX_EXACT_ROWS:
        raise ValueError(
            f"{rows:,} rows are above the limit of {MAX_EXACT_ROWS:,} for exact kriging, which keeps several "
            f"n × n matrices of {8 * rows**2 / 2**30:,.1f} GiB each. "
            "Use js.fit, outside jit and with exact= left alone, or js.vecchia.fit."
        )


def check_covariance_size(points: int, kind: str = "points") -> None:
    """Refuse a covariance between points that would not fit in memory."""
    if points > MAX_EXACT_ROWS:
        raise ValueError(
            f"a full covariance of {points:,} {kind} is above the limit of {MAX_EXACT_ROWS:,}; "
            f"use fewer {kind}, or the variances alone"
        )


def check_basis_size(rows: int, terms: int) -> None:
    """Refuse a matrix of basis functions that is empty or would not fit in memory."""
    if not terms:
        raise ValueError("the basis has no terms")
    if rows * terms > MAX_BASIS_ENTRIES:
        raise ValueError(
            f"{rows:,} rows of {terms:,} terms are above the limit of {MAX_BASIS_ENTRIES:,} entries. "
            "Use a smaller basis or a subset of the rows."
        )
