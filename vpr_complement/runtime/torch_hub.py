"""Models that are built by their authors' own code, at fixed revisions of it."""

import os
from collections.abc import Callable, Iterator, MutableMapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from vpr_complement.core.errors import VprError
from vpr_complement.core.hashing import digest_of
from vpr_complement.runtime.weights import Weights

REVISIONS = {
    'gmberton/megaloc': '1af071c68fc3ab6c6018c5c868391763516e50f7',
    'gmberton/eigenplaces': 'a2969f71d5ea31017443af490b15273ca4c50af1',
    'gmberton/cosplace': '33ce8d0d2f35a875887b2ef7f00b2dde6cc38dd3',
    'amaralibey/bag-of-queries': '1a4965ea7dfd9bd0dd846adf7a0e430f68101d12',
    'serizba/salad': 'e5930053a63c734c2ccbe05aac0aa3ce913edf7f',
    'facebookresearch/dinov2': 'b8931f7bf91576930313be2c6d6af376033b35f0',
}
"""The only code that is run. EigenPlaces loads CosPlace in its turn, and SALAD loads DINOv2."""

HUB_FILES = {
    ('gberton/MegaLoc', 'model.safetensors'): (
        '7cb9f7970d366fdf059963d04d372e503e8e9df9',
        'd4f9f2bcb60018f91eb6a8e061ed054fd55654e10c2569cf13841ea986ffb4f8',
    ),
}
"""The revision and SHA-256 of each file that this code may take from the Hugging Face hub."""


@dataclass(frozen=True, eq=False)
class TorchHub(Weights):
    """An entry point of a repository's hubconf.py."""

    repository: str
    entry: str
    licence: str
    arguments: dict[str, Any] = field(default_factory=dict)
    imports: tuple[str, ...] = ('torchvision',)
    pinned = True

    @property
    def packages(self) -> tuple[str, ...]:
        """Ours, and those that the authors' code imports."""
        return super().packages + self.imports

    @property
    def origin(self) -> str:
        """The repository."""
        return self.repository

    @property
    def key(self) -> str:
        """The revision."""
        return REVISIONS[self.repository]

    def load(self) -> Any:
        """Run the entry point, and give its module. Whatever it loads in turn is pinned too."""
        import huggingface_hub
        import torch

        unpinned = torch.hub.load
        download = partial(_pinned_download, huggingface_hub.hf_hub_download)

        def load(repository: str, entry: str, *arguments: Any, **options: Any) -> Any:
            name = repository.partition(':')[0].lower()
            if name not in REVISIONS:
                raise VprError(
                    f'{self.repository} asks for the code of {name}, which is not pinned'
                )
            options |= {'trust_repo': True, 'skip_validation': True}
            return unpinned(f'{name}:{REVISIONS[name]}', entry, *arguments, **options)

        with (
            _overriding(vars(torch.hub), 'load', load),
            _overriding(vars(huggingface_hub), 'hf_hub_download', download),
            _overriding(os.environ, 'TORCH_FORCE_WEIGHTS_ONLY_LOAD', '1'),
        ):
            try:
                return load(self.repository, self.entry, **self.arguments)
            except OSError as error:
                raise VprError(
                    f'cannot download {self.repository} or its weights ({error}); '
                    'connect and try again'
                ) from error

    def to_fetch(self) -> str:
        """Say what will be run."""
        return f'downloads and runs github.com/{self.repository} at {self.key[:7]}'

    def reject(self) -> str:
        """Give the remedy. PyTorch's cache is not ours to change."""
        import torch

        return f'check its requirements, or clear {Path(torch.hub.get_dir())} and try again'


@contextmanager
def _overriding(namespace: MutableMapping[str, Any], name: str, value: Any) -> Iterator[None]:
    """Replace a module's attribute or an environment variable while the authors' code runs."""
    before, namespace[name] = namespace.get(name), value
    try:
        yield
    finally:
        if before is None:
            del namespace[name]
        else:
            namespace[name] = before


def _pinned_download(
    download: Callable[..., Any], repo_id: str, filename: str, **options: Any
) -> str:
    """Stand in for `hf_hub_download`, which the authors' code calls without a revision."""
    if (repo_id, filename) not in HUB_FILES:
        raise VprError(f"the authors' code asks for {filename} of {repo_id}, which is not pinned")
    revision, expected = HUB_FILES[repo_id, filename]
    path = download(repo_id, filename, **options | {'revision': revision})
    if (found := digest_of(Path(path))) != expected:
        raise VprError(f'{path} has the SHA-256 {found} instead of {expected}; delete it and retry')
    return str(path)
