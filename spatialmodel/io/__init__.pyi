from .export import write_geojson as write_geojson
from .export import write_loupe as write_loupe
from .folder import output_folder as output_folder
from .nuclei import read_nuclei as read_nuclei
from .reading import read as read
from .writing import write as write
from .writing import write_csv as write_csv
from .writing import write_table as write_table
