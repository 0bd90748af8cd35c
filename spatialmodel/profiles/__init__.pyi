from .geospatial import Geospatial as Geospatial
from .geospatial import Layout as Layout
from .image import Composition as Composition
from .image import Image as Image
from .modality import Modality as Modality
from .molecular import Embedding as Embedding
from .molecular import Molecular as Molecular
