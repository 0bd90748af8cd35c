from .geospatial import Geospatial as Geospatial
from .image import Image as Image
from .molecular import Molecular as Molecular
