"""Read stored results as tidy tables."""

from ._domains import *
from ._domains_zones import *
from ._enrichment import *
from ._markers import *
from ._modules import *
