"""The techniques by name."""

from collections.abc import Iterable

from vpr_complement.core.errors import VprError, choices
from vpr_complement.techniques.cohog import CoHog
from vpr_complement.techniques.dino_vlad import DinoVlad
from vpr_complement.techniques.gem import Gem
from vpr_complement.techniques.hog import Hog
from vpr_complement.techniques.pyramid import Pyramid
from vpr_complement.techniques.technique import Technique

TECHNIQUES: dict[str, type[Technique]] = {
    kind.name: kind for kind in (Hog, CoHog, Gem, Pyramid, DinoVlad)
}
DEFAULT_POOL = ('hog', 'gem', 'pyramid', 'dino_vlad')


def technique_class(name: str) -> type[Technique]:
    """Look a technique up."""
    if name not in TECHNIQUES:
        raise VprError(f'unknown technique {name!r}; choices: {choices(TECHNIQUES)}')
    return TECHNIQUES[name]


def by_backbone(names: Iterable[str]) -> list[list[str]]:
    """Group the techniques that share their first network, and so should share a process."""
    groups: dict[object, list[str]] = {}
    for name in names:
        groups.setdefault(technique_class(name).networks[:1] or name, []).append(name)
    return list(groups.values())
