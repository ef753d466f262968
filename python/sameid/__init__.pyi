from .core.errors import SameIdError as SameIdError
from .core.errors import SameIdWarning as SameIdWarning
from .core.errors import UnusableSamples as UnusableSamples
from .core.parallel import threads as threads
from .core.reporting import progress as progress
from .evaluation.measures import Evaluation as Evaluation
from .evaluation.measures import evaluate as evaluate
from .scoring.calibration import Calibration as Calibration

__version__: str
