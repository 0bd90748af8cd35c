"""The tree of domains: its drawing, and what each of its cuts shows on the map."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import cycle
from typing import Any

import pandas as pd

from ..display.colours import PALETTE

#: The drawing's width, the part of it that the branches take, and the height of a leaf's row.
WIDTH = 360
_BRANCHES = 290
_ROW = 15


@dataclass(frozen=True)
class Tree:
    """The root is on the left. `cuts[n - 1]` is the cut into n domains."""

    branches: list[str]
    leaves: list[dict[str, Any]]
    cuts: list[dict[str, Any]]
    size: tuple[int, int]

    @classmethod
    def of(cls, merges: pd.DataFrame, leaves: list[str], present: Mapping[str, str]) -> "Tree":
        """`merges` is `get.domain_tree`, and `present` has the colour of each of the table's domains."""
        children = {row.parent: (row.left, row.right) for row in merges.itertuples()}
        scale = _BRANCHES / max(merges["height"].max(), 1e-12)
        xs = dict(zip(merges["parent"], 5 + _BRANCHES - scale * merges["height"], strict=True))
        colours = _colours(children, present)
        tips = 5 + _BRANCHES
        branches: list[str] = []
        drawn: list[dict[str, Any]] = []

        def draw(name: str) -> tuple[float, float]:
            """Draw a branch, and return where its root is."""
            if name not in children:
                drawn.append(
                    {"name": name, "x": tips, "y": (len(drawn) + 0.5) * _ROW, "colour": colours[name]}
                )
                return tips, drawn[-1]["y"]
            (left, top), (right, bottom) = map(draw, children[name])
            branches.append(f"M{left:.1f} {top:.1f}H{xs[name]:.1f}V{bottom:.1f}H{right:.1f}")
            return xs[name], (top + bottom) / 2

        draw(next(iter(children)))
        edges = [0, *xs.values(), tips]
        group = {leaf: leaf for leaf in leaves}
        cuts = []
        for n in range(len(children) + 1, 0, -1):
            names = list(dict.fromkeys(group[leaf["name"]] for leaf in drawn))
            codes = {name: code + 1 for code, name in enumerate(names)}
            cuts.append(
                {
                    "names": names,
                    "colours": [colours[name] for name in names],
                    "codes": [0, *(codes.get(group[leaf], 0) for leaf in leaves)],
                    "x": round((edges[n - 1] + edges[n]) / 2, 1),
                }
            )
            parent = list(children)[n - 2]
            group = {leaf: parent if own in children[parent] else own for leaf, own in group.items()}
        return cls(branches, drawn, cuts[::-1], (WIDTH, len(drawn) * _ROW))


def _colours(children: Mapping[str, tuple[str, str]], present: Mapping[str, str]) -> dict[str, str]:
    """A branch shares its first child's colour, so each step between cuts recolours one domain."""
    colours = dict(present)
    for parent, (left, _) in reversed(list(children.items())):
        if parent not in colours and left in colours:
            colours[parent] = colours[left]
    spare = cycle([colour for colour in PALETTE if colour not in present.values()] or PALETTE)
    for parent, (left, right) in children.items():
        for name in (parent, right):
            if name not in colours:
                colours[name] = next(spare)
        colours.setdefault(left, colours[parent])
    return colours
