"""Makes pure-Python wheels from what is installed here. The same files give the same bytes."""

import base64
import csv
import email
import hashlib
import importlib.metadata
import io
import zipfile
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

_WHEEL = b"Wheel-Version: 1.0\nGenerator: rootward\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
_OF_AN_INSTALL = ("INSTALLER", "RECORD", "REQUESTED", "WHEEL", "direct_url.json")
_COMPILED = (".pyc", ".so", ".pyd", ".dylib")


class Wheel(NamedTuple):
    file: str
    data: bytes

    @property
    def project(self) -> str:
        return canonicalize_name(self.file.partition("-")[0])

    @property
    def version(self) -> Version:
        return Version(self.file.split("-")[1])

    @property
    def is_pure(self) -> bool:
        return self.file.endswith("-none-any.whl")

    def requirements(self) -> list[Requirement]:
        with zipfile.ZipFile(io.BytesIO(self.data)) as archive:
            info = next(p for p in zipfile.Path(archive).iterdir() if p.suffix == ".dist-info")
            metadata = email.message_from_string((info / "METADATA").read_text(encoding="utf-8"))
        return [Requirement(line) for line in metadata.get_all("Requires-Dist", [])]


def of_package(package: ModuleType) -> Wheel:
    """One of Rootward's own packages, however Rootward was installed."""
    folder = Path(package.__path__[0])
    files = {p.relative_to(folder.parent).as_posix(): p.read_bytes() for p in folder.rglob("*.py")}
    return build(f"rootward_{package.__name__}", importlib.metadata.version("rootward"), files)


def of_installed(name: str) -> Wheel:
    """Compiled modules are left out, so msgpack falls back on its own pure Python."""
    found = importlib.metadata.distribution(name)
    files = {
        path.as_posix(): path.read_binary()
        for path in found.files or ()
        if path.parts[0] != ".."
        and path.suffix not in _COMPILED
        and path.name not in _OF_AN_INSTALL
    }
    return build(name, found.version, files)


def build(name: str, version: str, files: Mapping[str, bytes]) -> Wheel:
    stem = f"{canonicalize_name(name).replace('-', '_')}-{version}"
    tops = (path.partition("/")[0] for path in files)
    info = next((top for top in tops if top.endswith(".dist-info")), f"{stem}.dist-info")
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n".encode()
    content = {f"{info}/METADATA": metadata, **files, f"{info}/WHEEL": _WHEEL}
    record = io.StringIO()
    rows = [(path, _hash(data), len(data)) for path, data in sorted(content.items())]
    csv.writer(record).writerows([*rows, (f"{info}/RECORD", "", "")])
    content[f"{info}/RECORD"] = record.getvalue().encode()
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as wheel:
        for path, data in sorted(content.items()):
            entry = zipfile.ZipInfo(path)
            entry.external_attr = 0o100644 << 16
            wheel.writestr(entry, data, zipfile.ZIP_DEFLATED)
    return Wheel(f"{stem}-py3-none-any.whl", archive.getvalue())


def _hash(data: bytes) -> str:
    return "sha256=" + base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
