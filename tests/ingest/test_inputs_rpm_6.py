"""rpm's format 6, whose payload names its members only by number."""

import pytest
import zstandard

from support.common import CHAIN, assert_marks, connect
from support.debug_files import chain
from support.inputs import fill, other, paths, rpm_6


def files():
    return [("/usr/bin", 0o40755, 1, b""), ("/usr/bin/hard", 0o100755, 2, chain().path.read_bytes()),
            ("/usr/bin/soft", 0o120777, 3, b"../lib/other"), ("/usr/empty", 0o100644, 4, b""),
            ("/usr/text", 0o100644, 5, b"odd" * 50001),
            ("/usr/bin/prog", 0o100755, 2, chain().path.read_bytes()),
            ("/usr/lib/other", 0o100755, 6, other().path.read_bytes() + b"x")]


@pytest.mark.parametrize("pack", [bytes, zstandard.compress], ids=["plain", "zstd"])
def test_members_and_links(tmp_path, pack):
    archive = tmp_path / "a.db"
    fill(archive, rpm_6(tmp_path / "p.rpm", files(), pack))
    assert paths(archive) == {chain().id: {"/usr/bin/hard", "/usr/bin/prog"},
                              other().id: {"/usr/bin/soft", "/usr/lib/other"}}
    assert_marks(connect(archive), chain().id, chain().marks, CHAIN)


@pytest.mark.parametrize("change", [
    lambda data: data[:-200], lambda data: data[:300],
    lambda data: data.replace(b"local_step", b"lokal_step"),
    lambda data: data.replace(b"07070X00000006", b"07070X00000007"),
    lambda data: data.replace((1117).to_bytes(4, "big"), bytes(4), 1),
], ids=["cut in the payload", "cut in the header", "a byte", "a number", "no names"])
def test_damage_stores_nothing(tmp_path, change):
    package = rpm_6(tmp_path / "p.rpm", files())
    package.write_bytes(change(package.read_bytes()))
    results, messages = fill(tmp_path / "a.db", package, status=1)
    assert f"{package}: the package is truncated or damaged" in messages[0]
    assert not [result for result in results if result.get("build_id")]
