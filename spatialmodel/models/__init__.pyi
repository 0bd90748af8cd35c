from . import domains as domains
from . import markers as markers
from . import modules as modules
from .domains import MRFMixture as MRFMixture
from .markers import DonorRegression as DonorRegression
from .markers import NegativeBinomialGLM as NegativeBinomialGLM
from .markers import PseudobulkGLM as PseudobulkGLM
from .modules import SpatialFactorization as SpatialFactorization
