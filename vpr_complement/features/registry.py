"""The kinds of local features, by the names that `vpr map --features` takes."""

import logging
import shutil
from pathlib import Path

from vpr_complement.core.errors import VprError
from vpr_complement.core.files import atomically
from vpr_complement.core.hashing import digest_of
from vpr_complement.features import edgepoint2
from vpr_complement.features.extractor import Extractor
from vpr_complement.features.sift import Sift
from vpr_complement.runtime.export import exported

LEARNT, WEIGHTLESS, NONE = 'edgepoint2', 'sift', 'none'
FORMS = f'{LEARNT}, {LEARNT}=PATH, {WEIGHTLESS} or {NONE}'
NETWORK = 'network.onnx'


def parse(text: str) -> tuple[str, Path | None]:
    """Give the kind that a text names, and the file of weights if it gives one."""
    name, _, file = text.partition('=')
    kind = name.strip().lower()
    if kind not in (LEARNT, WEIGHTLESS, NONE) or (file and kind != LEARNT):
        raise VprError(f'unknown local features {text!r}; choices: {FORMS}')
    return kind, Path(file.strip()).expanduser() if file else None


def check(text: str) -> None:
    """Refuse features that were asked for by name and cannot be had, before any work is done."""
    if text and (found := parse(text))[1]:
        _export(found[1])


def install(text: str, folder: Path) -> str:
    """Put what the named features need into a folder, and give their kind.

    Without a name, they are the learnt ones if their weights can be had.
    """
    kind, weights = parse(text or LEARNT)
    folder.mkdir(exist_ok=True)
    if kind == LEARNT:
        try:
            network = _export(weights)
        except VprError as error:
            if text:
                raise
            logging.getLogger(__name__).warning(
                'vpr: %s. The map gets SIFT, which verifies fewer frames in changed light', error
            )
            return WEIGHTLESS
        with atomically(folder / NETWORK) as scratch:
            shutil.copyfile(network, scratch)
    return kind


def load(kind: str, folder: Path) -> Extractor:
    """Open the features that `install` prepared."""
    return edgepoint2.EdgePoint2(folder / NETWORK) if kind == LEARNT else Sift()


def _export(weights: Path | None) -> Path:
    published, remedy = edgepoint2.WEIGHTS, f'give --features {LEARNT}=PATH'
    if missing := edgepoint2.network().weights.missing_packages():
        raise VprError(f'{LEARNT} needs {", ".join(missing)}, which the [map] extra installs')
    try:
        weights = weights or published.fetch()
    except (OSError, ValueError) as error:
        raise VprError(
            f'cannot download {published.url} ({type(error).__name__}); get it and {remedy}'
        ) from error
    if not weights.is_file() or f'sha256:{digest_of(weights)}' != published.checksum:
        raise VprError(f"{weights} is not the authors' {published.name}, from {published.url}")
    return exported(edgepoint2.network(weights))
