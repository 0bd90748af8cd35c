from .gibbs import Gibbs as Gibbs
from .likelihood import MaximumLikelihood as MaximumLikelihood
from .reference import Statsmodels as Statsmodels
from .variational import VariationalBayes as VariationalBayes
