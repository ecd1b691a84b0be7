"""Remembers the peers that lost a row by far, since some take minutes to compile a model."""

import json
from pathlib import Path

from tables import Results

FACTOR = 2


class Outclassed:
    def __init__(self, file: Path, ours: tuple[str, ...], forget: bool) -> None:
        self.file = file
        self.ours = ours
        self.rows: dict[str, list[str]] = {}  # By peer.
        if file.exists() and not forget:
            self.rows = json.loads(file.read_text())

    def has(self, peer: str, row: str) -> bool:
        return row in self.rows.get(peer, [])

    def review(self, results: Results, candidates: list[tuple[str, str]]) -> None:
        for peer, row in candidates:
            times = {who: time for who, time in results[row].items() if who not in self.ours}
            if peer in times and times[peer] > FACTOR * min(times.values()):
                self.rows[peer] = sorted({*self.rows.get(peer, []), row})
        if candidates:
            self.file.write_text(json.dumps(self.rows))

    def print_absent(self, results: Results) -> None:
        absent = {peer: [row for row in rows if results.get(row) and peer not in results[row]]
                  for peer, rows in self.rows.items()}
        if lines := [f"- {peer}: {', '.join(rows)}" for peer, rows in absent.items() if rows]:
            print(f"\nThese took over {FACTOR} times as long as the fastest peer in an earlier run,"
                  " and were left out. `--every-peer` measures them again.\n", *lines, sep="\n")
