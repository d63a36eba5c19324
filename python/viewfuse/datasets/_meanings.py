"""What the whole name of a key or a column says of its role. docs/files.md lists these names."""

import re

from .._data.names import is_id_name, key

_LABEL = re.compile(
    r"(true|real|all|class|data|gt)?(labels?|class(es)?|targets?|(ground|gnd)?truth|gt|gnd|y)"
    r"(true|ids?|s|all)?"
)
_ROW_NAMES = {"", "unnamed:0", "ids", "index", "idx", "rownames", "sampleid"}
_NUMBER = r"[-.]?(id|no|nr|num(ber)?|code|name)?"
_SUBJECT = re.compile(
    r"(subj(ect)?|patient|participant|person|individual|donor|volunteer|user|speaker|infant"
    rf"|animal|mouse){_NUMBER}"
)
_ABOUT_FEATURES = re.compile(
    r"(row)?(entrez(gene)?|gene|probe(set)?|transcript|protein|otu|feature|variable|wavelength"
    rf"|wavenumber|m/?z|rt|retentiontime|chr(om(osome)?)?|start|end|pos(ition)?|length)s?{_NUMBER}"
)


def words(name: str) -> list[str]:
    """``trainLabel_2`` gives train, label, 2."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)]


def series(name: str) -> str | None:
    """What ``X1`` and ``X2``, or ``X{1}`` and ``X{2}``, share. None without a final number."""
    numbered = key(name).removesuffix("}")
    stem = numbered.rstrip("0123456789")
    return stem.rstrip("{.-") if stem and stem != numbered else None


def means_labels(name: str) -> bool:
    return bool(_LABEL.fullmatch(key(name)))


def means_id(name: str) -> bool:
    """``id``, ``SampleID``, and what pandas and R call a column of row names."""
    is_listed = is_id_name(name) or key(name) in _ROW_NAMES
    return is_listed or (words(name)[-1:] == ["id"] and not means_labels(name))


def means_subject(name: str) -> bool:
    """``subject``, ``PatientNo``, ``donor_id`` and their like."""
    return bool(_SUBJECT.fullmatch(key(name)))


def describes_features(name: str) -> bool:
    """``gene``, ``Entrez_Gene_Id``, ``Length`` and their like, where features are in rows."""
    return bool(_ABOUT_FEATURES.fullmatch(key(name))) or means_id(name)
