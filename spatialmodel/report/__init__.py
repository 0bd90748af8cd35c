"""One HTML file that shows every result stored in a table, and works offline.

`results` finds what is stored, and `plan` decides which layers and genes fit. Each panel then becomes a
`Sheet`, whose assets are embedded in the file or made on request by `server`. The page's parts each have a
module and a template. `scripts/` draws the map and the tables from one state, in `scripts/state.js`.
"""

from .findings import Verdict, verdict
from .page import write
from .sentences import Finding

__all__ = ["Finding", "Verdict", "verdict", "write"]
