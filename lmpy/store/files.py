"""The model file: its header, its checksum, and writing it whole or not at all."""

import hashlib
import json
import os
import stat
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from lmpy.protocol import Model, needs
from lmpy.store.codec import Decoder, encode
from lmpy.support.errors import LmpyError

FORMAT = "lmpy model"
VERSION = 3


@needs(Model)
def save(model: Model, /, path: str | os.PathLike[str]) -> None:
    """Write a model to a JSON file, without any rows of its data.

    An existing file is replaced only once the new one is complete, and keeps its permissions.

    Parameters
    ----------
    model : fitted model
    path : str or Path

    Examples
    --------
    >>> import tempfile
    >>> from lmpy import datasets, lm, load, save
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(lm("Hwt ~ Bwt", data=datasets.load("cats")), f"{folder}/cats.json")
    ...     load(f"{folder}/cats.json").formula
    'Hwt ~ Bwt'
    """
    write_model(model, path)


def write_model(model: Any, /, path: str | os.PathLike[str]) -> None:
    """`save` for a model, or for a `saveable` result that holds models."""
    body = _canonical(encode(model))
    header = {"format": FORMAT, "version": VERSION, "sha256": _digest(body)}
    target = Path(path).expanduser().resolve()
    partial = target.with_name(f".{target.name}.{os.urandom(6).hex()}")
    try:
        with open(partial, "x", encoding="utf-8", opener=_like(target)) as file:
            file.write(f'{json.dumps(header)[:-1]}, "model": {body}}}\n')
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, target)
    except OSError as error:
        raise LmpyError(f"The model could not be saved to {path}: {error.strerror}.") from error
    finally:
        if partial.exists():
            partial.unlink()


def _like(target: Path) -> Callable[[str, int], int]:
    """An opener whose file has the target's group and permissions before it has any contents."""

    def opener(name: str, flags: int) -> int:
        if not target.is_file():
            return os.open(name, flags, 0o666)
        descriptor, old = os.open(name, flags, 0o600), target.stat()
        mode = stat.S_IMODE(old.st_mode)
        if os.stat(name).st_gid != old.st_gid:
            try:
                os.chown(name, -1, old.st_gid)
            except PermissionError:  # another group must not inherit this one's access
                mode &= ~stat.S_IRWXG
        os.chmod(name, mode)
        return descriptor

    return opener


def read_model(
    path: str | os.PathLike[str], classes: Mapping[str, type[Model]], env: Mapping[str, Any]
) -> Any:
    """The model in a file, or an error that says what is wrong with the file."""
    try:
        content = json.loads(Path(path).expanduser().read_bytes())
        record = _checked(path, content)
        return Decoder(classes, env, content["version"]).decode(record)
    except LmpyError:
        raise
    except OSError as error:
        raise LmpyError(f"{path} could not be read: {error.strerror}.") from error
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise LmpyError(f"{path} is damaged, or is not a saved lmpy model ({error!r}).") from error


def _checked(path: Any, content: Any) -> Any:
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise LmpyError(f"{path} is not a saved lmpy model.")
    if content["version"] > VERSION:
        raise LmpyError(
            f"{path} has format version {content['version']}, from a newer lmpy; this one reads "
            f"up to version {VERSION}. Upgrade lmpy."
        )
    if content["sha256"] != _digest(_canonical(content["model"])):
        raise LmpyError(f"{path} is damaged: its contents do not match their checksum.")
    return content["model"]


def _canonical(record: Any) -> str:
    return json.dumps(record, sort_keys=True, separators=(",", ":"), allow_nan=False)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
