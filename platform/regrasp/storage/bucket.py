"""Paths in an S3 bucket. The usual `AWS_*` variables give its address and the credentials."""

import asyncio
import io
from bisect import bisect_left
from collections.abc import Mapping
from http import HTTPStatus
from operator import itemgetter
from typing import IO, Any

import s3fs
from aiohttp import ClientError as TransportError
from botocore.exceptions import BotoCoreError, ClientError, ParamValidationError
from botocore.parsers import ResponseParserError
from fsspec.asyn import sync_wrapper
from pyarrow.fs import FSSpecHandler, PyFileSystem
from upath.implementations.cloud import S3Path
from upath.registry import register_implementation

from regrasp.storage import outages
from regrasp.storage.places import written_object

BUFFER_BYTES = 2**18
POLL_RETRIES, POLL_TIMEOUT_S = 2, 15
"""A poll gives up soon, since the next one tries again and other profiles wait."""
ABOUT_THE_OBJECT = {404, 409, 412, 416}
"""Statuses that say an object is absent, present or changed. Any other is the store's fault."""
DENIED = {400, 401, 403}
"""To a HEAD request, whose answer has no text, S3 gives an expired token these statuses alone."""
BUCKET_PROBES = ("head_bucket", "get_bucket_location", "create_bucket")
"""s3fs tries these, and expects a no where the credentials are for one prefix."""
FAILURES = (OSError, BotoCoreError, ClientError, ResponseParserError, TransportError)


class Store(s3fs.S3FileSystem):  # type: ignore[misc]
    """S3, where a request is answered in whole, or is retried and then raises StoreError."""

    retries = 1

    def _prepare_config_kwargs(self) -> dict[str, Any]:
        """The retries of s3fs and botocore would multiply with those below."""
        return {**super()._prepare_config_kwargs(), "retries": {"total_max_attempts": 1}}

    async def _call_s3(
        self, method: str, *defaults: Any, most_retries: int | None = None, **request: Any
    ) -> Any:
        waits_s, is_denied = list(outages.RETRY_WAITS_S[:most_retries]), False
        while True:
            try:
                # The credentials may have been renewed in their file.
                await self.set_session(refresh=is_denied and not waits_s)
                answer = await super()._call_s3(method, *defaults, **request)
                if method == "get_object":
                    async with answer["Body"]:
                        answer["Body"] = _Received(await answer["Body"].read())
                return answer
            except FAILURES as error:
                cause = error.__cause__ if isinstance(error.__cause__, ClientError) else error
                status, code = _status_and_code(cause)
                is_archived = code == "InvalidObjectState"
                is_probe = method in BUCKET_PROBES and status == HTTPStatus.FORBIDDEN
                if status in ABOUT_THE_OBJECT or is_archived or is_probe:
                    raise
                if not waits_s or isinstance(error, ParamValidationError):
                    key = request.get("Key", request.get("Prefix", ""))
                    raise outages.store_failed(
                        f"s3://{request.get('Bucket')}/{key}", cause
                    ) from error
                is_denied = status in DENIED
            await asyncio.sleep(waits_s.pop(0))

    call_s3 = sync_wrapper(_call_s3)

    def _ls_from_cache(self, path: str) -> Any:
        """fsspec would go through the whole listing of a folder for each file that is in it."""
        listed = self.dircache.get(self._parent(path))
        if listed and path not in self.dircache:
            at = bisect_left(listed, path, key=itemgetter("name"))
            if found := [entry for entry in listed[at : at + 2] if entry["name"] == path]:
                return found
        return super()._ls_from_cache(path)

    async def _isfile(self, path: str) -> bool:
        """fsspec would take any failure for a no."""
        return bool(await self._exists(path) and (await self._info(path))["type"] == "file")


class _Received:
    """An answer's body, read already so that one which breaks off is asked for again."""

    def __init__(self, data: bytes) -> None:
        self._data = io.BytesIO(data)

    async def read(self, size: int = -1) -> bytes:
        return self._data.read(size)

    def close(self) -> None:
        self._data.close()


def _status_and_code(error: BaseException) -> tuple[int | None, str | None]:
    answer = error.response if isinstance(error, ClientError) else {}
    return answer.get("ResponseMetadata", {}).get("HTTPStatusCode"), answer.get("Error", {}).get(
        "Code"
    )


class BucketPath(S3Path):  # type: ignore[misc]
    @classmethod
    def _fs_factory(cls, urlpath: str, protocol: str, options: Mapping[str, Any]) -> Store:
        return Store(**options)

    def open(self, mode: str = "r", encoding: str | None = None, **options: Any) -> IO[Any]:
        """Reads only the ranges asked for. By default, a glance at a file would fetch 50 MB."""
        file: IO[Any]
        if "r" not in mode:
            file = super().open(mode, encoding=encoding, **options)
        else:
            unbuffered = self.fs.open(self.path, "rb", cache_type="none")
            file = io.BufferedReader(unbuffered, options.get("buffering", BUFFER_BYTES))
        return io.TextIOWrapper(file, encoding) if mode == "r" else file

    def arrow_filesystem(self) -> PyFileSystem:
        """For Ray. It lists afresh each time, since other processes write to the same folders."""
        uncached = Store(**self.fs.storage_options, use_listings_cache=False)
        return PyFileSystem(FSSpecHandler(uncached))

    def files_below(self) -> list["BucketPath"]:
        """From one listing, without what is hidden."""
        self.fs.invalidate_cache()
        names = (
            name.removeprefix(self.path).strip("/")
            for name in self.fs.find(self.path)
            if name[-1] != "/"
        )
        return [self / name for name in sorted(names) if _is_visible(name)]

    def page_below(
        self, after: str, size: int
    ) -> tuple[dict[str, tuple[int, int, str]], str | None]:
        """By one request, what `written` says of the files that follow a name below this folder.

        With the name after which the next page starts, unless this is the last.
        """
        bucket, key, _ = self.fs.split_path(self.path)
        prefix = f"{key.rstrip('/')}/" if key.strip("/") else ""
        request = {"Bucket": bucket, "Prefix": prefix, "MaxKeys": size}
        request |= {"StartAfter": prefix + after} if after else {}
        limits = {"most_retries": POLL_RETRIES, "timeout": POLL_TIMEOUT_S}
        page = self.fs.call_s3("list_objects_v2", **request, **limits)
        # A store may give a page without keys that is not the last.
        while page["IsTruncated"] and not page.get("Contents"):
            request["ContinuationToken"] = page["NextContinuationToken"]
            page = self.fs.call_s3("list_objects_v2", **request, **limits)
        listed = {about["Key"].removeprefix(prefix): about for about in page.get("Contents", ())}
        files = {
            name: written_object(about["Size"], about)
            for name, about in listed.items()
            if name and not name.endswith("/") and _is_visible(name)
        }
        return files, next(reversed(listed)) if page["IsTruncated"] else None


def _is_visible(name: str) -> bool:
    return "/." not in f"/{name}"


register_implementation("s3", BucketPath, clobber=True)
