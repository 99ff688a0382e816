"""Models that are built by their authors' own code, at fixed revisions of it."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unittest import mock

from vpr_complement.core.errors import VprError
from vpr_complement.techniques.weights import Weights

REVISIONS = {
    'gmberton/megaloc': '1af071c68fc3ab6c6018c5c868391763516e50f7',
    'gmberton/eigenplaces': 'a2969f71d5ea31017443af490b15273ca4c50af1',
    'gmberton/cosplace': '33ce8d0d2f35a875887b2ef7f00b2dde6cc38dd3',
    'amaralibey/bag-of-queries': '1a4965ea7dfd9bd0dd846adf7a0e430f68101d12',
    'serizba/salad': 'e5930053a63c734c2ccbe05aac0aa3ce913edf7f',
    'facebookresearch/dinov2': 'b8931f7bf91576930313be2c6d6af376033b35f0',
}
"""The only code that is run. EigenPlaces loads CosPlace in its turn, and SALAD loads DINOv2."""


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
        """Run the entry point, and give its module."""
        import torch

        unpinned = torch.hub.load

        def load(repository: str, entry: str, *arguments: Any, **options: Any) -> Any:
            name = repository.partition(':')[0].lower()
            if name not in REVISIONS:
                raise VprError(
                    f'{self.repository} asks for the code of {name}, which is not pinned'
                )
            options |= {'trust_repo': True, 'skip_validation': True}
            return unpinned(f'{name}:{REVISIONS[name]}', entry, *arguments, **options)

        with (
            mock.patch.object(torch.hub, 'load', load),
            mock.patch.dict(os.environ, TORCH_FORCE_WEIGHTS_ONLY_LOAD='1'),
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
