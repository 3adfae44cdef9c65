"""Times and sizes as people read them."""


def duration(seconds: float, digits: int = 4) -> str:
    """In the unit that suits it, to that many digits."""
    if abs(seconds) >= 1000:
        return f"{seconds:,.0f} s"
    rounded = float(f"{seconds:.{digits}g}")
    unit, scale = ("s", 1) if abs(rounded) >= 1 or not rounded else ("ms", 1e3) if abs(rounded) >= 1e-3 else ("µs", 1e6)
    return f"{rounded * scale:g} {unit}"


def size(count: float) -> str:
    """Bytes, in the binary unit that suits them."""
    unit = size_unit(count)
    return f"{count / unit:.4g} {('B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB')[unit.bit_length() // 10]}"


def size_unit(count: float) -> int:
    """The bytes in that unit."""
    return 1 << 10 * min(max(int(count).bit_length() - 1, 0) // 10, 5)
