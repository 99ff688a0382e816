"""Which techniques this machine can build a map with, and what the others lack."""

from dataclasses import dataclass

from vpr_complement.maps.naming import named_techniques
from vpr_complement.sources.synthetic.routes import DRIVES
from vpr_complement.sources.synthetic.site import Site
from vpr_complement.techniques.plugins.python_class import OwnCode, entry_points
from vpr_complement.techniques.registry import DEFAULT_POOL, TECHNIQUES
from vpr_complement.techniques.technique import Technique
from vpr_complement.techniques.view import View


@dataclass
class TechniqueStatus:
    """A row of `vpr techniques`."""

    name: str
    summary: str
    weights: str
    licence: str = ''
    size: int | None = None
    """How many values a descriptor has."""
    ready: bool | None = None
    """None for an installed class, since only running it would tell."""
    missing: str = ''
    """What to do to make it ready."""
    default: bool = False


def list_techniques() -> list[TechniqueStatus]:
    """List the built-in and the installed techniques, without fetching or running any."""
    rows = [_status(name, kind()) for name, kind in TECHNIQUES.items()]
    for name, entry in entry_points().items():
        if name not in TECHNIQUES:
            advice = f'check it with: vpr techniques {name}'
            rows.append(TechniqueStatus(name, 'An installed class', entry.value, missing=advice))
    return rows


def check_techniques(listed: str) -> list[TechniqueStatus]:
    """Fetch, load and try techniques, which are written as for `vpr map`."""
    return [_checked(name, technique) for name, technique in named_techniques(listed).items()]


def _status(name: str, technique: Technique) -> TechniqueStatus:
    weights = technique.sources()
    packages = sorted({package for each in weights for package in each.missing_packages()})
    missing = [f'pip install {" ".join(packages)}'] if packages else []
    missing += filter(None, (each.to_fetch() for each in weights))
    return TechniqueStatus(
        name,
        technique.summary,
        weights=', '.join(each.origin for each in weights) or 'none',
        licence=', '.join(filter(None, (each.licence for each in weights))),
        size=technique.size,
        ready=not missing,
        missing='; '.join(missing),
        default=name in DEFAULT_POOL,
    )


def _checked(name: str, technique: Technique) -> TechniqueStatus:
    """Load a technique, and describe two synthetic images with it if it can without a map."""
    technique.check()
    technique, status = technique.in_fp32(), _status(name, technique)
    status.ready, status.missing = True, ''
    status.weights = ', '.join(technique.weights()) or status.weights
    site, samples = Site(), DRIVES['map_1'].samples()
    poses = [samples[n * len(samples) // technique.sample].truth for n in range(technique.sample)]
    if technique.needs_fitting and not technique.trained_on:
        if not isinstance(technique, OwnCode):  # A built-in technique is fitted only for a map.
            return status
        technique.fit([View(site.render(pose)) for pose in poses])
    first = technique.descriptor(View(site.render(poses[0])))
    technique.shape, status.size = first.shape, first.size
    # The second image has another size, which must not change the descriptor's.
    second = technique.descriptor(View(site.render(poses[len(poses) // 2])[8:, 8:].copy()))
    if not (first.any() or second.any()):
        status.ready, status.missing = False, 'it gives only zeros or NaN for the test images'
    return status
