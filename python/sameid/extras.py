"""The rest of the two papers: attributes, other enrolments, learnt rules and passwords.

See docs/extras.md. They work as the models in ``sameid`` do, and are saved alike.
"""

from sameid.experiment.recipes import attribute_recipe
from sameid.features.dct_mod2 import DCTMod2
from sameid.features.texture import HOG, LBP
from sameid.models.adequacy import Adequacy
from sameid.models.classifier import AttributeClassifier
from sameid.models.client_mlp import ClientMLP
from sameid.models.eigenvoices import Eigenvoices
from sameid.models.hybrid_password import HybridPassword
from sameid.models.learned_ratio import LearnedRatio
from sameid.models.likelihood_ratio import SynchronousRatio
from sameid.models.maximum_likelihood import MaximumLikelihood
from sameid.models.mllr import MLLR
from sameid.models.password import PasswordHMM
from sameid.scoring.discriminants import MLP, SVM
from sameid.scoring.rules import Rule

__all__ = [
    "HOG",
    "LBP",
    "MLLR",
    "MLP",
    "SVM",
    "Adequacy",
    "AttributeClassifier",
    "ClientMLP",
    "DCTMod2",
    "Eigenvoices",
    "HybridPassword",
    "LearnedRatio",
    "MaximumLikelihood",
    "PasswordHMM",
    "Rule",
    "SynchronousRatio",
    "attribute_recipe",
]
