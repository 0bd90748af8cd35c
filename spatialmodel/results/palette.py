"""The colours that labels are stored with, and that colour-blind readers can tell apart."""

from itertools import cycle, islice

# Okabe and Ito's seven. Each later one is the farthest (CIEDE2000) from all before it, and from white, grey
# and black, under the worst of protan, deutan and tritan vision, and twice as far under normal vision.
# Small dark dots all look alike, so light and dark colours alternate at first.
PALETTE = (
    *("#0072b2", "#e69f00", "#009e73", "#d55e00", "#56b4e9", "#f0e442", "#cc79a7", "#880066"),
    *("#44ffaa", "#005500", "#8877ff", "#776644", "#3333bb", "#ffccff", "#99aa66", "#776688"),
    *("#774444", "#ddaaaa", "#cc0033", "#cc0077", "#bbeecc", "#990000", "#bbaacc", "#bbdd77"),
)


def palette(n: int) -> list[str]:
    """The first `n` colours. They repeat after 24."""
    return list(islice(cycle(PALETTE), n))
