"""The kinds of member that a model file can hold."""

from .member import Member
from .networks import Networks
from .trees import Trees

KINDS: dict[str, type[Member]] = {kind.kind: kind for kind in (Networks, Trees)}
