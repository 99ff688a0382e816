"""Where a network's weights come from, and what tells one set of them from another."""

import hashlib
import importlib.util
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from vpr_complement.core.errors import VprError
from vpr_complement.core.hashing import digest_of
from vpr_complement.runtime.cache import quietly
from vpr_complement.runtime.downloads import PublishedFile

WEIGHTLESS = 'hog, cohog, relief'
"""The techniques to suggest when weights cannot be had."""


class Weights(ABC):
    """A source of weights."""

    licence: str
    pinned: ClassVar[bool] = False
    """Whether the network's name alone says which weights it has."""

    @property
    def packages(self) -> tuple[str, ...]:
        """The Python packages that it takes to turn the weights into an ONNX file."""
        return 'torch', 'transformers', 'onnx', 'onnxscript'

    @property
    @abstractmethod
    def origin(self) -> str:
        """Say where they come from, without fetching them."""

    @property
    @abstractmethod
    def key(self) -> str:
        """Hexadecimal digits that change whenever the weights do."""

    @abstractmethod
    def load(self) -> Any:
        """Fetch them if need be, and give what the network's builder takes."""

    @property
    def label(self) -> str:
        """Name them in maps and reports."""
        return f'{self.origin}@{self.key}'

    def to_fetch(self) -> str:
        """Say how any files that this machine lacks will be fetched; empty if it lacks none."""
        return ''

    def reject(self) -> str:
        """Forget weights that proved unusable, and give the remedy."""
        return 'check the file'

    def missing_packages(self) -> list[str]:
        """Name the packages that are needed and not installed."""
        return [name for name in self.packages if importlib.util.find_spec(name) is None]


@dataclass(frozen=True)
class HubWeights(Weights):
    """A model on the Hugging Face hub, at a fixed revision."""

    repository: str
    revision: str
    licence: str
    pinned = True
    _FILES = ('config.json', 'model.safetensors')

    @property
    def origin(self) -> str:
        """The repository."""
        return self.repository

    @property
    def key(self) -> str:
        """The revision."""
        return self.revision

    def load(self) -> Path:
        """Give their folder in the hub's cache."""
        import huggingface_hub as hub
        from huggingface_hub import constants

        # The client takes this from the environment, and crashes on one of more than 24 days.
        timeout = constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, 3600)
        try:
            with quietly():
                for name in self._absent():
                    # This fails at once when the hub is out of reach; a download retries for long.
                    address = hub.hf_hub_url(self.repository, name, revision=self.revision)
                    hub.get_hf_file_metadata(address, timeout=timeout)
                for name in self._FILES:
                    file = hub.hf_hub_download(self.repository, name, revision=self.revision)
        except Exception as error:  # The hub's client lets its HTTP library's errors through.
            raise VprError(
                f'cannot download {self.repository} from huggingface.co ({type(error).__name__}); '
                f'connect and try again, or use the techniques without weights: {WEIGHTLESS}'
            ) from error
        return Path(file).parent

    def to_fetch(self) -> str:
        """Say whether there will be a download."""
        return 'downloads from huggingface.co' if self._absent() else ''

    def reject(self) -> str:
        """Give the remedy. The hub's cache is not ours to change."""
        return f'delete {self.load().parent.parent} and try again'

    def _absent(self) -> list[str]:
        if 'transformers' in self.missing_packages():  # It brings the hub's client.
            return list(self._FILES)
        from huggingface_hub import try_to_load_from_cache as cached

        return [n for n in self._FILES if not cached(self.repository, n, revision=self.revision)]


@dataclass(frozen=True)
class AuthorsFiles(Weights):
    """The files that a method's authors publish. The first may be given as a path instead.

    The others are then looked for beside it, before they are downloaded.
    """

    technique: str
    licence: str
    files: tuple[PublishedFile, ...]
    given: Path | None = None

    @property
    def origin(self) -> str:
        """The first file's name."""
        return self.given.name if self.given else self.files[0].name

    @cached_property
    def key(self) -> str:
        """A hash of the files."""
        return digest_of(*self.load())[:16]

    def load(self) -> list[Path]:
        """Give the files."""
        if self.given and not self.given.is_file():
            raise VprError(f'there is no weight file {self.given} for {self.technique}')
        return [self._local(file) or self._fetch(file) for file in self.files]

    def to_fetch(self) -> str:
        """Say where each absent file is got."""
        return '; '.join(
            f'downloads {file.url}' if file.is_verifiable else self._by_hand(file)
            for file in self.files
            if not self._local(file) and not (file.is_verifiable and file.path.is_file())
        )

    def reject(self) -> str:
        """Delete what was downloaded."""
        for file in self.files:
            if file.url and not self._local(file):
                file.forget()
        return f"get the authors' {self.files[0].name} again and {self._remedy(self.files[0])}"

    def _local(self, file: PublishedFile) -> Path | None:
        """Give the user's own copy of a file, if there is one."""
        if self.given and file == self.files[0]:
            return self.given
        copies = [self.given.with_name(file.name)] if self.given else []
        copies += [] if file.url else [file.path]  # Only the user can have put it in the cache.
        return next((path for path in copies if path.is_file()), None)

    def _fetch(self, file: PublishedFile) -> Path:
        if not file.is_verifiable:
            raise VprError(f'{self.technique} needs {file.name}: {self._by_hand(file)}')
        try:
            return file.fetch()
        except (OSError, ValueError) as error:
            raise VprError(
                f'cannot download {file.name} from {file.url} ({error}); '
                f'get it and {self._remedy(file)}'
            ) from error

    def _by_hand(self, file: PublishedFile) -> str:
        if not file.url:
            return f'get {file.name} from its authors, and {self._remedy(file)}'
        return (
            f'{file.url} is plain HTTP and has no known hash, so get a copy that you trust '
            f'and {self._remedy(file)}, or give the hash that the download must have as '
            f'{self.technique}=sha256:DIGITS'
        )

    def _remedy(self, file: PublishedFile) -> str:
        if file == self.files[0]:
            return f'give --techniques {self.technique}=PATH'
        return 'put it beside the weights'


@dataclass(frozen=True)
class OnnxFile(Weights):
    """A network that needs no exporting."""

    path: Path
    licence = ''
    packages = ('onnx',)

    @property
    def origin(self) -> str:
        """The file's name."""
        return self.path.name

    @cached_property
    def key(self) -> str:
        """A hash of the model, with any weights that it keeps in other files."""
        return hashlib.sha256(self.load().SerializeToString()).hexdigest()[:16]

    def load(self) -> Any:
        """Give the model."""
        import onnx

        try:
            return onnx.load(self.path, format='protobuf')
        except Exception as error:  # From protobuf, from onnx's checks, or from the system.
            raise VprError(f'{self.path} is not a whole ONNX model: {error}') from error


@dataclass(frozen=True, eq=False)
class InMemory(Weights):
    """A PyTorch module that has just been made or trained."""

    module: Any
    description: str
    code: str = ''
    """A hash of the code that defines it, if that is the user's."""
    licence = ''

    @property
    def origin(self) -> str:
        """The description."""
        return self.description

    @cached_property
    def key(self) -> str:
        """A hash of its code and its tensors."""
        digest = hashlib.sha256(self.code.encode())
        for tensor in self.module.state_dict().values():
            digest.update(tensor.cpu().float().numpy().tobytes())
        return digest.hexdigest()[:16]

    def load(self) -> Any:
        """Give the module."""
        return self.module
