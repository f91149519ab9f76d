"""A workspace's files under an S3 prefix. Each operation is one request, where it can be."""

import uuid
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property, partial
from itertools import islice
from typing import Any

from corpus.folder import Stored
from corpus.outages import PassingError, hurried
from corpus.s3 import Connection, RefusedError, connection

DELETES_AT_ONCE = 1000
# One put takes up to 5 GB. Below this, a kill leaves no parts that no listing shows.
LARGEST_PUT = 2 << 30
PART = 256 << 20


class Bucket:
    def __init__(self, location: str, is_known: bool) -> None:
        self._name, _, prefix = location.removeprefix("s3://").partition("/")
        self._prefix = prefix and f"{prefix}/"
        self._is_known = is_known

    @cached_property
    def _s3(self) -> Connection:
        s3 = connection(self._name)
        s3.has_answered |= self._is_known
        if not s3.has_answered:  # only a listing shows that it is S3, and has the bucket
            s3.outlast(partial(s3.ask, "list_objects_v2", Prefix=self._prefix, MaxKeys=1))
        return s3

    def now(self) -> float:
        return self._s3.now()

    def steady_seconds(self) -> float:
        return self._s3.outages.steady_seconds()

    def read(self, path: str, start: int, end: int | None) -> bytes:
        last = "" if end is None else end - 1
        wanted = {"Range": f"bytes={start}-{last}"} if start or end is not None else {}

        def attempt() -> bytes:
            try:
                data: bytes = self._s3.ask("get_object", Key=self._prefix + path, **wanted)["Body"]
            except RefusedError as error:
                if error.code == "InvalidRange":
                    return b""
                # A policy that lets us list only a prefix turns NoSuchKey into AccessDenied.
                if error.code not in ("NoSuchKey", "AccessDenied"):
                    raise
                # What is missing gets repaired or made again, so one answer is not enough.
                if self.size(path) is None:
                    raise FileNotFoundError(path) from None
                if error.code == "AccessDenied":
                    raise
                raise PassingError(
                    f"{self._s3.endpoint} lists a file that it cannot find"
                ) from None
            return data

        return b"" if start == end else self._s3.outlast(attempt)

    def size(self, path: str) -> int | None:
        """Not HEAD, whose 404 has no body to tell a missing file from a missing bucket."""
        key = self._prefix + path
        pages = self._pages(Prefix=key, MaxKeys=1)  # one may be empty, and yet not the last
        found = next(filter(None, (page.get("Contents") for page in pages)), ())
        return next((entry["Size"] for entry in found if entry["Key"] == key), None)

    def list(self, folder: str) -> list[str]:
        prefix = self._inside(folder)
        return [
            (entry.get("Key") or entry["Prefix"]).removeprefix(prefix).rstrip("/")
            for page in self._pages(Prefix=prefix, Delimiter="/")
            for entry in (*page.get("Contents", ()), *page.get("CommonPrefixes", ()))
        ]

    def walk(self, folder: str) -> Iterator[Stored]:
        for page in self._pages(Prefix=self._inside(folder)):
            for entry in page.get("Contents", ()):
                if not entry["Key"].endswith("/"):  # as consoles mark a folder
                    path = entry["Key"].removeprefix(self._prefix)
                    yield Stored(path, entry["Size"], entry["LastModified"].timestamp())

    def delete(self, paths: Iterable[str]) -> None:
        def attempt(keys: tuple[dict[str, str], ...]) -> None:
            answer = self._s3.ask("delete_objects", Delete={"Objects": keys, "Quiet": True})
            for error in answer.get("Errors", ()):
                if error.get("Code") != "NoSuchKey":
                    raise self._s3.fault(error, 200)

        keys = ({"Key": self._prefix + path} for path in paths)
        while some := tuple(islice(keys, DELETES_AT_ONCE)):
            self._s3.outlast(partial(attempt, some))

    def put(self, path: str, data: bytes) -> bool:
        """The object carries a mark, by which a put whose answer was lost knows it for its own."""
        key, mark = self._prefix + path, {"put": uuid.uuid4().hex}
        attempts = 0

        def attempt() -> bool:
            nonlocal attempts
            attempts += 1
            try:
                if len(data) <= LARGEST_PUT:
                    self._s3.ask("put_object", Key=key, Body=data, Metadata=mark, IfNoneMatch="*")
                else:
                    self._put_in_parts(key, data, mark)
            except RefusedError as error:
                if error.code != "PreconditionFailed":
                    raise
                if attempts == 1 or self.size(path) is None:
                    return False
                found = self._s3.ask("head_object", Key=key)["Metadata"]
                return mark["put"] in found.values()
            return True

        return self._s3.outlast(attempt)

    def _put_in_parts(self, key: str, data: bytes, mark: dict[str, str]) -> None:
        """A part is repeated by itself. If the completion fails, the put begins anew."""
        started = self._s3.ask("create_multipart_upload", Key=key, Metadata=mark)
        ask = partial(self._s3.ask, Key=key, UploadId=started["UploadId"])
        try:
            parts = []
            for number, start in enumerate(range(0, len(data), PART), 1):
                send = partial(
                    ask, "upload_part", PartNumber=number, Body=data[start : start + PART]
                )
                parts.append({"PartNumber": number, "ETag": self._s3.outlast(send)["ETag"]})
            ask("complete_multipart_upload", MultipartUpload={"Parts": parts}, IfNoneMatch="*")
        except BaseException:
            with suppress(OSError), hurried():
                self._s3.outlast(partial(ask, "abort_multipart_upload"))
            raise

    def _page(self, **query: object) -> dict[str, Any]:
        """SeaweedFS lists nothing for some seconds after a restart, while its reads fail.

        So an empty page counts only if a read is answered after it, and it is then still empty.
        """
        page = self._s3.ask("list_objects_v2", **query)
        if page.get("Contents") or page.get("CommonPrefixes"):
            return page
        with suppress(RefusedError):
            self._s3.ask("get_object", Key=f"{self._prefix}.absent")
        return self._s3.ask("list_objects_v2", **query)

    def _pages(self, **query: object) -> Iterator[dict[str, Any]]:
        while True:
            yield (page := self._s3.outlast(partial(self._page, **query)))
            if not page["IsTruncated"]:
                return
            query["ContinuationToken"] = page["NextContinuationToken"]

    def _inside(self, folder: str) -> str:
        return self._prefix + (folder and f"{folder}/")
