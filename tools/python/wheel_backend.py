"""Build the wheel: as pip's backend (PEP 517), or for `make wheel`.

It needs only the standard library, so that pip can build from a checkout without a package index.
"""

import base64
import hashlib
import os
import subprocess
import sys
import sysconfig
import tempfile
import zipfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
LIBRARIES = ("symlite.so", "libsymlite.so")


def stripped(library: Path) -> bytes:
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch, library.name)
        subprocess.run([os.environ.get("STRIP", "strip"), "-o", copy, library], check=True)
        return copy.read_bytes()


def record_line(name: str, data: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(data)}\n"


def write_wheel(build: Path, version: str, directory: Path) -> Path:
    tag = "py3-none-" + sysconfig.get_platform().replace("-", "_").replace(".", "_")
    info = f"symlite-{version}.dist-info"
    sources = [*sorted((HERE / "symlite").glob("*.py")), HERE / "symlite" / "py.typed"]
    files = {f"symlite/{path.name}": path.read_bytes() for path in sources}
    files.update({f"symlite/lib/{name}": stripped(build / "lib" / name) for name in LIBRARIES})
    files[f"{info}/copyright"] = (ROOT / "tools/packaging/copyright").read_bytes()
    files[f"{info}/METADATA"] = (
        f"Metadata-Version: 2.1\nName: symlite\nVersion: {version}\nRequires-Python: >=3.9\n"
        "Summary: Symbolize addresses from symlite archives, in SQL or in batches\n").encode()
    files[f"{info}/WHEEL"] = (
        f"Wheel-Version: 1.0\nGenerator: symlite\nRoot-Is-Purelib: false\nTag: {tag}\n").encode()
    record = "".join(record_line(name, data) for name, data in files.items())
    files[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n".encode()
    directory.mkdir(parents=True, exist_ok=True)
    path = directory / f"symlite-{version}-{tag}.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for name, data in files.items():
            member = zipfile.ZipInfo(name)
            member.external_attr = 0o100644 << 16
            wheel.writestr(member, data, zipfile.ZIP_DEFLATED)
    return path


def build_wheel(wheel_directory: str, config_settings: object = None,
                metadata_directory: object = None) -> str:
    variables = {**os.environ, "WHEEL_DIR": os.path.abspath(wheel_directory), "WHEEL_PYTHON": sys.executable}
    with tempfile.TemporaryDirectory() as build:
        done = subprocess.run(["make", "-s", "wheel", f"BUILD={build}"], cwd=ROOT, env=variables,
                              stdout=subprocess.PIPE, text=True)
    if done.returncode:
        sys.exit("symlite's C libraries did not build. They need the packages that `make deps` installs.")
    return Path(done.stdout.splitlines()[-1]).name


if __name__ == "__main__":
    print(write_wheel(Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3])))
