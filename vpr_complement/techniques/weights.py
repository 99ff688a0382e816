"""Where a network's weights come from, and what tells one set of them from another."""

import hashlib
import importlib.util
import shutil
import tarfile
import urllib.request
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from http.client import HTTPException
from pathlib import Path
from typing import Any, ClassVar

from vpr_complement.core.errors import VprError
from vpr_complement.core.files import atomically
from vpr_complement.techniques.cache import cache_folder, digest_of, quietly

WEIGHTLESS = 'hog, cohog, relief'
"""The techniques to suggest when weights cannot be had."""

_TIMEOUT = 15


class Weights(ABC):
    """A source of weights."""

    licence: str
    pinned: ClassVar[bool] = False
    """Whether the network's name alone says which weights it has."""

    @property
    def packages(self) -> tuple[str, ...]:
        """What it takes to turn them into an ONNX file."""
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
        """Say how what this machine lacks is got; nothing if they are at hand."""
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

        try:
            with quietly():
                for name in self._absent():
                    # This fails at once when the hub is out of reach; a download retries for long.
                    address = hub.hf_hub_url(self.repository, name, revision=self.revision)
                    hub.get_hf_file_metadata(address)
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
    addresses: tuple[tuple[str, str], ...]
    """Each file's name and address; none where it cannot be fetched by a program."""
    given: Path | None = None

    @property
    def origin(self) -> str:
        """The first file's name."""
        return self.given.name if self.given else self.addresses[0][0]

    @cached_property
    def key(self) -> str:
        """A hash of the files."""
        return digest_of(*self.load())[:16]

    def load(self) -> list[Path]:
        """Give the files."""
        if self.given and not self.given.is_file():
            raise VprError(f'there is no weight file {self.given} for {self.technique}')
        for path, (name, address) in zip(self._paths(), self.addresses, strict=True):
            if path.is_file():
                continue
            first = name == self.addresses[0][0]
            remedy = self._by_path() if first else 'put it beside the weights'
            if not address:
                raise VprError(f'{self.technique} needs {name}: get it from its authors, {remedy}')
            try:
                _download(address, path)
            except (OSError, EOFError, HTTPException, tarfile.TarError) as error:
                raise VprError(
                    f'cannot download {name} from {address} ({error}); get it and {remedy}'
                ) from error
        return self._paths()

    def to_fetch(self) -> str:
        """Say where each absent file is got."""
        return '; '.join(
            f'downloads {address}' if address else f'get {name} from its authors, {self._by_path()}'
            for path, (name, address) in zip(self._paths(), self.addresses, strict=True)
            if not path.is_file()
        )

    def reject(self) -> str:
        """Delete what was downloaded."""
        for name, _ in self.addresses:
            (cache_folder() / name).unlink(missing_ok=True)
        return f"get the authors' {self.addresses[0][0]} again and {self._by_path()}"

    def _by_path(self) -> str:
        return f'give --techniques {self.technique}=PATH'

    def _paths(self) -> list[Path]:
        paths = [cache_folder() / name for name, _ in self.addresses]
        if self.given is None:
            return paths
        beside = {path: self.given.with_name(path.name) for path in paths[1:]}
        return [self.given, *(own if own.is_file() else path for path, own in beside.items())]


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


def _download(address: str, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with (
        urllib.request.urlopen(address, timeout=_TIMEOUT) as reply,
        atomically(path) as scratch,
        scratch.open('wb') as file,
    ):
        if not address.endswith('.tar.gz'):
            shutil.copyfileobj(reply, file)
            if reply.length:
                raise EOFError('the download broke off')
            return
        archive = tarfile.open(fileobj=reply, mode='r|gz')  # noqa: SIM115
        members = (each for each in archive if Path(each.name).name == path.name)
        content = next(filter(None, map(archive.extractfile, members)), None)
        if content is None:
            raise EOFError('the archive lacks it')
        shutil.copyfileobj(content, file)
