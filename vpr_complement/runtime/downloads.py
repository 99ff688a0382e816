"""Downloading the files that a method's authors publish, and checking that they are genuine."""

import re
import shutil
import tarfile
from dataclasses import dataclass
from pathlib import Path

from vpr_complement.core.files import atomically
from vpr_complement.runtime.cache import cache_folder, quietly

CHECKSUM = re.compile('sha256:[0-9a-f]{64}', re.IGNORECASE)
"""How a user writes the hash that a download must have."""

_TIMEOUT = 15


@dataclass(frozen=True)
class PublishedFile:
    """A file, with the address that it is published at if a program can fetch it."""

    name: str
    url: str = ''
    """The address of the file itself, or of a .tar.gz archive that holds it."""
    checksum: str = ''
    """`algorithm:digits` of what the address serves, if that is known."""

    @property
    def path(self) -> Path:
        """Where the download is kept."""
        return cache_folder() / self.name

    @property
    def is_verifiable(self) -> bool:
        """Whether a download can be trusted. Anyone on the way can alter one over plain HTTP."""
        return self.url.startswith('https://') or bool(self.url and self.checksum)

    def fetch(self) -> Path:
        """Give the file, downloading it unless the cache has a copy with the right hash.

        A wrong hash raises ValueError, and a failed download OSError. Neither leaves a file.
        """
        import pooch

        with quietly():
            pooch.retrieve(
                self.url,
                self.checksum.lower() or None,
                self._download.name,
                self._download.parent,
                downloader=pooch.HTTPDownloader(timeout=_TIMEOUT, chunk_size=2**20),
            )
        if self._download != self.path:
            self._unpack()
        return self.path

    def forget(self) -> None:
        """Delete whatever has been downloaded."""
        for path in (self.path, self._download):
            path.unlink(missing_ok=True)

    @property
    def _download(self) -> Path:
        return cache_folder() / f'{self.name}.tar.gz' if self.url.endswith('.tar.gz') else self.path

    def _unpack(self) -> None:
        """Copy out our one file. Pooch's Untar would write wherever the archive's names say."""
        try:
            with tarfile.open(self._download) as archive:
                members = (each for each in archive if Path(each.name).name == self.name)
                content = next(filter(None, map(archive.extractfile, members)), None)
                if content is None:
                    raise ValueError(f'the archive does not hold {self.name}')
                with atomically(self.path) as scratch, scratch.open('wb') as file:
                    shutil.copyfileobj(content, file)
        except (tarfile.TarError, EOFError) as error:
            raise ValueError(f'the archive is damaged: {error}') from error
