from .core.errors import SameIdError as SameIdError
from .core.errors import SameIdWarning as SameIdWarning
from .core.errors import UnusableSamples as UnusableSamples
from .core.parallel import threads as threads
from .core.reporting import progress as progress
from .evaluation.measures import Evaluation as Evaluation
from .evaluation.measures import evaluate as evaluate
from .experiment.recipes import recipe as recipe
from .experiment.run import run as run
from .features.audio import Audio as Audio
from .features.mfcc import MFCC as MFCC
from .io.storage import load as load
from .io.storage import save as save
from .models.gmm import GMM as GMM
from .models.kmeans import KMeans as KMeans
from .models.likelihood_ratio import LikelihoodRatio as LikelihoodRatio
from .models.map import MAP as MAP
from .models.normalization import ScoreNorm as ScoreNorm
from .models.statistics import Statistics as Statistics
from .models.system import System as System
from .scoring.calibration import Calibration as Calibration
from .scoring.gallery import Gallery as Gallery

__version__: str
