"""Weights are downloaded only if they can be checked. The server is our own, on loopback."""

import dataclasses
import functools
import hashlib
import http.server
import io
import tarfile
import threading

import pytest
from support import refusal

from vpr_complement.core.errors import VprError
from vpr_complement.maps.naming import named_techniques, paths_in
from vpr_complement.runtime.downloads import PublishedFile
from vpr_complement.runtime.weights import AuthorsFiles
from vpr_complement.techniques.methods.calc import Calc
from vpr_complement.techniques.registry import TECHNIQUES

# The hashes of b'abc' are the examples of FIPS 180.
SHA1 = 'sha1:a9993e364706816aba3e25717850c26c9cd0d89d'
SHA256 = 'sha256:ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad'


class Handler(http.server.SimpleHTTPRequestHandler):
    def send_header(self, name, value):
        cut_short = name == 'Content-Length' and 'cut' in self.path
        super().send_header(name, int(value) + 1 if cut_short else value)

    def log_request(self, *_):
        self.server.requests.append(self.path)

    def log_message(self, *_):
        pass


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv('XDG_CACHE_HOME', str(tmp_path / 'cache'))
    (tmp_path / 'cache/vpr_complement').mkdir(parents=True)
    return tmp_path / 'cache/vpr_complement'


@pytest.fixture
def publish(tmp_path, cache, monkeypatch):
    """Give a function that points `calc` at a file on the server, and gives the requests made."""
    monkeypatch.setenv('no_proxy', '127.0.0.1')
    for name, content in {'good': b'abc', 'cut': b'ab', 'altered': b'abd'}.items():
        (tmp_path / name).write_bytes(content)
    handler = functools.partial(Handler, directory=tmp_path)
    with http.server.HTTPServer(('127.0.0.1', 0), handler) as server:
        server.requests = []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()

        def point_at(name, checksum=''):
            url = f'http://127.0.0.1:{server.server_port}/{name}'
            weights = AuthorsFiles('calc', '', (PublishedFile('calc.caffemodel', url, checksum),))
            monkeypatch.setattr(
                Calc, 'chain', (dataclasses.replace(Calc.chain[0], weights=weights),)
            )
            return server.requests

        yield point_at
        server.shutdown()


def load(entry):
    (weights,) = named_techniques(entry)['calc'].sources()
    return weights.load()[0].read_bytes()


def test_a_pinned_file_is_downloaded_once_and_again_if_the_cached_copy_differs(publish, cache):
    requests = publish('good', SHA1)
    assert load('calc') == load('calc') == b'abc'
    assert requests == ['/good']
    (cache / 'calc.caffemodel').write_bytes(b'abd')
    assert load('calc') == b'abc'


@pytest.mark.parametrize('name', ['absent', 'cut', 'altered'])
def test_a_download_that_fails_or_differs_leaves_nothing(publish, cache, name):
    publish(name, SHA1)
    with pytest.raises(VprError, match=r'cannot download .* give --techniques calc=PATH'):
        load('calc')
    assert not list(cache.iterdir())


def test_plain_http_needs_the_users_hash_or_the_users_file(publish, cache, tmp_path):
    requests = publish('good')
    (cache / 'calc.caffemodel').write_bytes(b'left by an unchecked download')
    with pytest.raises(VprError, match=r'plain HTTP .* calc=PATH, .* calc=sha256:DIGITS'):
        load('calc')
    assert load(f'calc={tmp_path}/altered') == b'abd'
    assert 'write 64 hexadecimal digits' in refusal('techniques', f'calc={SHA256[:-1]}')
    assert not requests
    assert load(f'calc={SHA256.upper()}') == b'abc'
    assert paths_in(f'calc={SHA256}') == []
    with pytest.raises(VprError, match='does not match'):
        load(f'calc=sha256:{"0" * 64}')


def test_only_the_wanted_file_is_taken_from_an_archive(publish, cache, tmp_path):
    with tarfile.open(tmp_path / 'calc.tar.gz', 'w:gz') as archive:
        for name in ('../outside', 'model/calc.caffemodel'):
            member = tarfile.TarInfo(name)
            member.size = 3
            archive.addfile(member, io.BytesIO(b'abc'))
    publish('calc.tar.gz')
    digest = hashlib.sha256((tmp_path / 'calc.tar.gz').read_bytes()).hexdigest()
    assert load(f'calc=sha256:{digest}') == b'abc'
    assert not list(tmp_path.rglob('outside'))


def test_no_technique_offers_an_unchecked_download_over_plain_http(cache):
    offers = {
        name: '; '.join(each.to_fetch() for each in kind().sources())
        for name, kind in TECHNIQUES.items()
    }
    assert [name for name, offer in offers.items() if 'downloads http:' in offer] == ['alexnet']
    assert TECHNIQUES['alexnet'].chain[0].weights.files[0].checksum.startswith('sha1:9116a64c')
    by_hand = {name for name, offer in offers.items() if 'plain HTTP' in offer}
    assert by_hand == {'calc', 'cirtorch', 'regionvlad'}
