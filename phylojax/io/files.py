"""Getting text from files and into them."""

import codecs
import gzip
import io
import os
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import chain
from pathlib import Path

from charset_normalizer import from_bytes

from phylojax.data import limits
from phylojax.errors import InputError

FilePath = str | os.PathLike[str]

BLOCK_BYTES = 2**22
GZIP_MAGIC = b"\x1f\x8b"
ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
NON_ASCII = bytes(range(128, 256))


@contextmanager
def reading(path: FilePath, max_bytes: int) -> Iterator[Iterator[bytes]]:
    """The file's bytes in blocks, decompressed. Any InputError inside gets the file's name."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"Expected the path of a file, not {type(path).__name__}.")
    try:
        with Path(path).open("rb") as file:
            limits.require_within(os.fstat(file.fileno()).st_size, max_bytes, "bytes")
            is_gzip = file.peek(2).startswith(GZIP_MAGIC)
            yield _blocks(gzip.GzipFile(fileobj=file) if is_gzip else file, max_bytes)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise InputError(f"{path}: The compressed file is truncated or damaged.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None


def _blocks(stream: io.BufferedIOBase, max_bytes: int) -> Iterator[bytes]:
    size = 0
    for block in iter(partial(stream.read, BLOCK_BYTES), b""):
        size += len(block)
        limits.require_within(size, max_bytes, "bytes after decompression")
        yield block


def decoded(blocks: Iterator[bytes]) -> Iterator[str]:
    """Blocks of text, with every line ending as a newline."""
    first = next(blocks, b"")
    # A full block may end within a character.
    sample = first.rstrip(NON_ASCII) if len(first) == BLOCK_BYTES else first
    guess = from_bytes(sample, cp_isolation=ENCODINGS, threshold=10).best()
    if guess is None:
        raise InputError("This is not a text file in a known encoding. Save it as UTF-8.")
    decoder = codecs.getincrementaldecoder(guess.encoding)()
    lines = io.IncrementalNewlineDecoder(decoder, translate=True)
    try:
        for block in chain([first], blocks, [b""]):
            yield lines.decode(block, final=not block).replace("\N{BYTE ORDER MARK}", "")
    except UnicodeError:
        raise InputError("The file mixes text encodings. Save it as UTF-8.") from None


def write_files(directory: FilePath, contents: Mapping[str, str]) -> None:
    """Write `{name: text}` into a folder. No file is replaced until all are safely on disk."""
    target = folder = Path(directory)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with ExitStack() as cleanup:
            drafts = {}
            for name, text in contents.items():
                target = folder / name
                if target.is_dir():
                    raise InputError(f"Cannot write {target}: it is a folder.")
                drafts[target] = target.with_name(f".{os.urandom(8).hex()}.tmp")
                cleanup.callback(_discard, drafts[target])
                _write_through(drafts[target], text)
            for target, draft in drafts.items():
                draft.replace(target)
    except FileExistsError:
        raise InputError(f"Cannot write into {folder}: it is a file, not a folder.") from None
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error.strerror or error}.") from None


def _write_through(path: Path, text: str) -> None:
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())


def _discard(path: Path) -> None:
    with suppress(OSError):
        path.unlink()
