"""The public names for options, threads and profiles."""

from .._control import clear_caches as clear_caches
from .._control import get_num_threads as get_num_threads
from .._control import options as options
from .._control import profile as profile
from .._control import set_num_threads as set_num_threads
from .._control import show_config as show_config
