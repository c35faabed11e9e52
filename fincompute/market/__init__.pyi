from .chain import Chain as Chain
from .files import find_files as find_files
from .layouts import Layout as Layout
from .reader import dropped_rows as dropped_rows
from .reader import read_chains as read_chains
from .reader import read_file as read_file
from .repeats import Repeats as Repeats
from .settings import ReadSettings as ReadSettings
