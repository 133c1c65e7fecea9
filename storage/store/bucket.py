"""A store on S3-compatible storage, configured by the usual AWS variables and files."""

import contextlib
import json
import os
import socket
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from typing import Any

import psutil

from ..errors import StoreError
from .files import LOCK, Files

RENEWAL_SECONDS = 2.0
EXPIRY_SECONDS = 30.0


class Bucket(Files):
    threads = 16

    def __init__(self, location: str) -> None:
        super().__init__(location.rstrip("/"))
        try:
            import s3fs
        except ImportError:
            raise StoreError(
                f"{location} needs the s3 extra: run `pip install s3fs`, here and on the workers."
            ) from None
        # One request per read: several could straddle a replacement of the file.
        self.s3: Any = s3fs.S3FileSystem(use_listings_cache=False, max_concurrency=1)

    def __reduce__(self) -> tuple[type, tuple[str]]:
        # Each process finds its own credentials; none travel through the scheduler.
        return Bucket, (self.location,)

    def call(self, method: str, key: str, **arguments: Any) -> Any:
        """One S3 request about one file."""
        bucket, path, _ = self.s3.split_path(f"{self.location}/{key}")
        with _as_os_error():
            return self.s3.call_s3(method, Bucket=bucket, Key=path, **arguments)

    def read(self, key: str) -> bytes | None:
        with contextlib.suppress(FileNotFoundError), _as_os_error():
            return self.s3.cat_file(f"{self.location}/{key}")

    def write(self, key: str, data: bytes) -> None:
        self.call("put_object", key, Body=data)

    def delete(self, key: str) -> None:
        with contextlib.suppress(FileNotFoundError), _as_os_error():
            if found := self.s3.find(f"{self.location}/{key}"):
                self.s3.rm(found)

    def names(self, folder: str = "") -> list[str]:
        with contextlib.suppress(FileNotFoundError), _as_os_error():
            paths = self.s3.ls(f"{self.location}/{folder}")
            return sorted(path.rsplit("/", 1)[-1] for path in paths if not path.endswith("/"))
        return []

    def remove_leftovers(self) -> None:
        """An interrupted upload leaves nothing."""

    @contextlib.contextmanager
    def lock(self) -> Iterator[Callable[[], None]]:
        lease = _Lease(self)
        released = threading.Event()

        def keep() -> None:
            while not released.wait(RENEWAL_SECONDS):
                with contextlib.suppress(OSError):  # The coordinator's own check reports it.
                    lease.renew()

        keeper = threading.Thread(target=keep, daemon=True)
        keeper.start()
        try:
            yield lease.renew
        finally:
            released.set()
            keeper.join()
            with contextlib.suppress(OSError):
                lease.renew()
                self.call("delete_object", LOCK)


class _Lease:
    """A lock that dies with its holder: a file that is rewritten by conditional puts.

    Expiry is judged by watching the file stay unchanged, so clocks need not agree.
    """

    def __init__(self, bucket: Bucket) -> None:
        self.bucket = bucket
        self.turn = threading.Lock()
        self.holder = {"host": socket.gethostname(), "pid": os.getpid(), "id": uuid.uuid4().hex}
        abandoned = self._wait_for_expiry()
        try:
            self._put(**({"IfMatch": abandoned} if abandoned else {"IfNoneMatch": "*"}))
        except OSError:
            if self._look()[0] != abandoned:
                raise bucket.busy() from None
            raise

    def renew(self) -> None:
        with self.turn:
            # Looking first also recovers from a put whose answer was lost.
            tag, holder = self._look()
            if holder.get("id") != self.holder["id"]:
                raise OSError("another run has taken over the store")
            self._put(IfMatch=tag)

    def _put(self, **condition: str | None) -> None:
        body = json.dumps(self.holder | {"renewal": uuid.uuid4().hex}).encode()
        self.bucket.call("put_object", LOCK, Body=body, **condition)

    def _look(self) -> tuple[str | None, dict[str, Any]]:
        try:
            tag = self.bucket.call("head_object", LOCK)["ETag"]
        except FileNotFoundError:
            return None, {}
        return tag, json.loads(self.bucket.read(LOCK) or "{}")

    def _wait_for_expiry(self) -> str | None:
        tag, holder = self._look()
        if holder.get("host") == self.holder["host"] and not psutil.pid_exists(holder["pid"]):
            # Containers can share a host name, so even then a few renewals are waited for.
            patience = 2 * RENEWAL_SECONDS
        else:
            patience = EXPIRY_SECONDS
        deadline = time.monotonic() + patience
        while tag and time.monotonic() < deadline:
            time.sleep(RENEWAL_SECONDS / 4)
            latest, _ = self._look()
            if latest and latest != tag:
                raise self.bucket.busy()
            tag = latest
        return tag


@contextlib.contextmanager
def _as_os_error() -> Iterator[None]:
    """s3fs translates the server's refusals, but not missing credentials or a dead connection."""
    from botocore.exceptions import BotoCoreError

    try:
        yield
    except BotoCoreError as error:
        raise OSError(str(error)) from error
