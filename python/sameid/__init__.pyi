from .core.errors import SameIdError as SameIdError
from .core.errors import SameIdWarning as SameIdWarning
from .core.errors import UnusableSamples as UnusableSamples
from .core.parallel import threads as threads
from .core.reporting import progress as progress
from .features.audio import Audio as Audio
from .features.mfcc import MFCC as MFCC
from .models.gmm import GMM as GMM
from .models.kmeans import KMeans as KMeans
from .models.likelihood_ratio import LikelihoodRatio as LikelihoodRatio
from .models.map import MAP as MAP
from .models.statistics import Statistics as Statistics
from .scoring.gallery import Gallery as Gallery

__version__: str
