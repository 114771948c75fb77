"""Code as a zip file. It imports no Django, so that the command line can use it."""

import hashlib
import json
import stat
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

from pathspec import GitIgnoreSpec

from rlcore.core.errors import RLCoreError, SpecError, spec_error

MAX_FILES = 10_000
# What is left out counts only against this, so that a zip may hold a .git folder.
MAX_ENTRIES = 200_000
MAX_IGNORE_BYTES = 64 * 1024
NEVER_SENT = frozenset({".git", "__pycache__", "__MACOSX", ".DS_Store", "Thumbs.db", ".ipynb_checkpoints"})
VIRTUAL_ENVIRONMENT = "pyvenv.cfg"
_PIECE_BYTES = 2**20
_UTF8_NAME = 0x800

Members = dict[PurePosixPath, zipfile.ZipInfo]


class Contents(NamedTuple):
    sha256: str
    sizes: dict[str, int]


class Ignores:
    """The .gitignore files of a tree. The deepest that names a path decides, as in git."""

    def __init__(self) -> None:
        self._by_folder: dict[PurePosixPath, GitIgnoreSpec] = {}

    def read(self, folder: PurePosixPath, content: bytes) -> None:
        try:
            lines = content.decode("utf-8-sig").splitlines()
            self._by_folder[folder] = GitIgnoreSpec.from_lines(lines)
        except ValueError as error:
            cause = "Save it with the UTF-8 encoding." if isinstance(error, UnicodeError) else error
            raise _refusal(f"{folder / '.gitignore'} cannot be read. {cause}") from None

    def hides(self, path: PurePosixPath, is_folder: bool) -> bool:
        """Whether `path` itself is ignored. The caller asks about its folders."""
        if path.name in NEVER_SENT:
            return True
        for folder in path.parents:
            if patterns := self._by_folder.get(folder):
                verdict = patterns.check_file(f"{path.relative_to(folder)}{'/' * is_folder}").include
                if verdict is not None:
                    return verdict
        return False


def check_extent(sizes: Mapping[str, int], limit: int) -> None:
    if not sizes:
        raise _refusal("It holds no files.")
    if len(sizes) > MAX_FILES:
        raise _refusal(f"It has over {MAX_FILES:,} files. List data and results in .gitignore.")
    if (total := sum(sizes.values())) > limit:
        largest = sorted(sizes, key=sizes.__getitem__, reverse=True)[:3]
        names = ", ".join(f"{name} ({sizes[name] / 2**20:,.1f} MiB)" for name in largest)
        raise _refusal(
            f"It unpacks to {total / 2**20:,.1f} MiB, over the limit of {limit / 2**20:g} MiB. "
            f"The largest files are {names}. List data and results in .gitignore."
        )


def repack(source: Path, target: Path, limit: int, as_is: bool) -> Contents:
    """Copies an untrusted zip into a clean one. Unless `as_is`, it is taken for a zipped working folder."""
    with (
        _opened(source) as theirs,
        zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as ours,
    ):
        members = _members(theirs)
        if not as_is:
            members = _not_ignored(theirs, _without_top_folder(members))
        sizes = {str(path): members[path].file_size for path in sorted(members)}
        check_extent(sizes, limit)
        hashes = {}
        for name in sizes:
            member, copy = members[PurePosixPath(name)], zipfile.ZipInfo(name)
            if stat.S_ISLNK(member.external_attr >> 16):
                raise _refusal(f"{name} is a symbolic link, which could lead out of the folder.")
            if member.flag_bits & 1:
                raise _refusal("It is protected by a password.")
            copy.external_attr, copy.compress_type = _mode(member) << 16, zipfile.ZIP_DEFLATED
            with theirs.open(member) as reading, ours.open(copy, "w") as writing:
                hashes[name] = _mode(member), _copy(reading, writing)
    return Contents(_digest(hashes), sizes)


def unpack(source: Path, sha256: str, folder: Path) -> None:
    """Unpacks a stored zip into `folder`, and checks its hash."""
    damaged = RLCoreError(f"The stored code {sha256[:12]} is damaged. Send the same code again.")
    hashes = {}
    try:
        with _opened(source) as archive:
            for path, member in _members(archive).items():
                (file := folder / path).parent.mkdir(parents=True, exist_ok=True)
                with archive.open(member) as reading, file.open("wb") as writing:
                    hashes[str(path)] = _mode(member), _copy(reading, writing)
                file.chmod(_mode(member))
    except SpecError:
        raise damaged from None
    if _digest(hashes) != sha256:
        raise damaged


def _members(archive: zipfile.ZipFile) -> Members:
    if len(archive.infolist()) > MAX_ENTRIES:
        raise _refusal(f"It has over {MAX_ENTRIES:,} entries.")
    members: Members = {}
    for member in archive.infolist():
        name = _name(member)
        path = PurePosixPath(name)
        if path.is_absolute() or ".." in path.parts or name[1:3] == ":/":
            raise _refusal(f"{name[:200]} would lie outside the folder.")
        if not (path.parts or name.endswith("/")):
            raise _refusal("A file in it has no name.")
        if len(name) > 500 or any(len(part.encode()) > 255 for part in path.parts):
            raise _refusal(f"The name {name[:60]}... is too long.")
        if not name.endswith("/") and members.setdefault(path, member) is not member:
            raise _refusal(f"It holds {name} twice.")
    if both := {folder for path in members for folder in path.parents} & members.keys():
        raise _refusal(f"{min(both)} is both a file and a folder.")
    return members


def _name(member: zipfile.ZipInfo) -> str:
    """A member's path. Windows may write backslashes, and macOS writes UTF-8 without saying so."""
    name = member.filename
    if not member.flag_bits & _UTF8_NAME:
        name = name.encode("cp437").decode(errors="replace")
    return name.replace("\\", "/")


def _without_top_folder(members: Members) -> Members:
    """Strips the one folder that zipping a folder adds. A package is kept, since its name is imported."""
    members = {path: member for path, member in members.items() if NEVER_SENT.isdisjoint(path.parts)}
    tops = {path.parts[0] for path in members}
    if len(tops) != 1 or {PurePosixPath(*tops), PurePosixPath(*tops, "__init__.py")} & members.keys():
        return members
    return {path.relative_to(*tops): member for path, member in members.items()}


def _not_ignored(archive: zipfile.ZipFile, members: Members) -> Members:
    ignores = Ignores()
    hidden = {PurePosixPath(): False}
    for folder in sorted({folder for path in members for folder in path.parents}):
        if folder.name:
            hidden[folder] = (
                hidden[folder.parent]
                or folder / VIRTUAL_ENVIRONMENT in members
                or ignores.hides(folder, True)
            )
        if not hidden[folder] and (member := members.get(folder / ".gitignore")):
            if member.file_size > MAX_IGNORE_BYTES:
                raise _refusal(f"{folder / '.gitignore'} is over {MAX_IGNORE_BYTES // 1024} KiB.")
            with archive.open(member) as file:
                ignores.read(folder, file.read(MAX_IGNORE_BYTES))
    return {
        path: member
        for path, member in members.items()
        if not (hidden[path.parent] or ignores.hides(path, False))
    }


def _mode(member: zipfile.ZipInfo) -> int:
    return 0o755 if member.external_attr >> 16 & stat.S_IXUSR else 0o644


def _copy(source: IO[bytes], target: IO[bytes]) -> str:
    """Copies a member, and gives its hash. One that understates its size fails zipfile's checksum."""
    digest = hashlib.sha256()
    while piece := source.read(_PIECE_BYTES):
        digest.update(piece)
        target.write(piece)
    return digest.hexdigest()


def _digest(hashes: Mapping[str, tuple[int, str]]) -> str:
    return hashlib.sha256(json.dumps(hashes, sort_keys=True).encode()).hexdigest()


@contextmanager
def _opened(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            # The other methods unpack a piece whole, however large it turns out.
            if {member.compress_type for member in archive.infolist()} - {
                zipfile.ZIP_STORED,
                zipfile.ZIP_DEFLATED,
            }:
                raise _refusal("It is compressed in another way than Deflate, which every zip tool can use.")
            yield archive
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise _refusal(f"It is no zip file, or a damaged one: {error}.") from None


def _refusal(message: str) -> SpecError:
    return spec_error("code", message)
