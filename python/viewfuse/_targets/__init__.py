"""What a model predicts. A `Target` is made once from y, and nothing else asks for y's shape."""

from .classes import Classes
from .kinds import KINDS, fit_target
from .label_sets import LabelSets
from .target import UNKNOWN, Target

__all__ = ["KINDS", "UNKNOWN", "Classes", "LabelSets", "Target", "fit_target"]
