"""The tree of domains as `scripts/grouping.js` reads it: splits below the present domains, unions above."""

from collections.abc import Mapping
from itertools import cycle
from typing import Any

import pandas as pd

from ..display.colours import PALETTE


def described_tree(merges: pd.DataFrame, present: Mapping[str, str]) -> dict[str, Any]:
    """`merges` is `get.domain_tree`, and `present` has the colour of each domain that has locations.

    Both lists run from the leaves to the root. A union names one domain of either side, so that the page
    can join domains of one name first.
    """
    colours = dict(present)
    spare = cycle([colour for colour in PALETTE if colour not in present.values()] or PALETTE)
    splits = []
    for row in merges.itertuples():
        if row.parent in colours:
            # The first part keeps the colour, so each step between cuts recolours one domain.
            colours |= {row.left: colours[row.parent], row.right: next(spare)}
            splits.append({"parent": row.parent, "parts": [row.left, row.right], "height": row.height})

    member = {name: name for name in present}
    unions = []
    for row in merges[::-1].itertuples():
        sides = [member[side] for side in (row.left, row.right) if side in member]
        if len(sides) == 2:
            unions.append({"sides": sides, "height": row.height})
        if sides:
            member[row.parent] = sides[0]
    # A label that was added by hand is not in the tree, and joins last.
    first, *others = present
    unions += [{"sides": [first, other], "height": merges["height"].max()} for other in others]
    return {"splits": splits[::-1], "unions": unions, "colours": list(colours.items())}
