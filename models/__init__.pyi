from .base import Model as Model
from .catalogue import build_model as build_model
from .errors import ModelError as ModelError
from .initial import Normal as Normal
from .initial import Uniform as Uniform
from .kinetic.hypoelliptic import integrated_model as integrated_model
from .kinetic.hypoelliptic import is_hypoelliptic as is_hypoelliptic
from .kinetic.model import KineticModel as KineticModel
