"""What the name of a key or a column says of its role."""

import re

from .._data.names import key

_LABEL = re.compile(
    r"(true|real|all|class|data|gt)?(labels?|class(es)?|targets?|(ground|gnd)?truth|gt|gnd|y)"
    r"(true|ids?|s|all)?"
)
_SUBJECT = re.compile(
    r"(subj(ect)?|patient|participant|person|individual|donor|volunteer|user|speaker|infant"
    r"|animal|mouse)[-.]?(id|no|nr|num(ber)?|code|name)?"
)
_FEATURE = re.compile(
    r"(entrez(gene)?|gene|probe(set)?|transcript|protein|otu|feature|variable|wavelength"
    r"|wavenumber|m/?z)s?[-.]?(no|nr|num(ber)?|code|name)?"
)


def words(name: str) -> list[str]:
    """``trainLabel_2`` gives train, label, 2."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)]


def series(name: str) -> str | None:
    """What ``X1`` and ``X2``, or ``X{1}`` and ``X{2}``, share. None without a final number."""
    match = re.fullmatch(r"(.*\D)\d+\}?", key(name))
    return match[1].rstrip("{.-") if match else None


def means_labels(name: str) -> bool:
    return bool(_LABEL.fullmatch(key(name)))


def means_id(name: str) -> bool:
    """``id``, ``SampleID``, and what pandas and R call a column of row names."""
    if means_labels(name):
        return False
    plain = {"", "unnamed:0", "ids", "index", "idx", "uuid", "rownames", "sampleid"}
    return key(name) in plain or words(name)[-1:] == ["id"]


def means_subject(name: str) -> bool:
    """``subject``, ``PatientNo``, ``donor_id`` and their like."""
    return bool(_SUBJECT.fullmatch(key(name)))


def means_features(name: str) -> bool:
    """``gene``, ``wavelength`` and their like, above the first column of features in rows."""
    return bool(_FEATURE.fullmatch(key(name)))
