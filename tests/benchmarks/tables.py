"""Prints figures as lines of Markdown tables."""

import statistics

Results = dict[str, dict[str, float]]  # By row, then by who ran it.


def shown(row: str, value: float) -> str:
    if row.endswith((".peak", ".bytes")):
        return f"{value / 1e6:.1f} MB"
    units = (("s", 1e9), ("ms", 1e6), ("µs", 1e3), ("ns", 0))
    unit, scale = next(pair for pair in units if value >= pair[1])
    return f"{value / (scale or 1):.3g} {unit}"


def verdict(ratio: float, target: float) -> str:
    return f"{ratio:.2f} | {target:g} | {'' if ratio >= target else 'short'}"


def print_ratio(row: str, label: str, ours: float, peer: str, theirs: float, target: float) -> None:
    print(f"| {row} | {label} | {shown(row, ours)} | {peer} | {shown(row, theirs)} "
          f"| {verdict(theirs / max(ours, 1), target)} |")


def print_ratio_heading() -> None:
    print("\n| Row | From | Capstan | Against | | Ratio | Target | |")
    print("|---|---|--:|---|--:|--:|--:|---|")


def print_mean(title: str, label: str, ratios: list[float], target: float) -> None:
    mean = verdict(statistics.geometric_mean(ratios), target)
    print(f"| geometric mean, {title} | {label} | | | | {mean} |")
