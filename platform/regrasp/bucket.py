"""Paths in an S3 bucket. The usual `AWS_*` variables give its address and the credentials."""

import io
from typing import IO, Any

import s3fs
from pyarrow.fs import FSSpecHandler, PyFileSystem
from upath.implementations.cloud import S3Path
from upath.registry import register_implementation

BUFFER_BYTES = 2**18


class BucketPath(S3Path):  # type: ignore[misc]
    def open(self, mode: str = "r", encoding: str | None = None, **options: Any) -> IO[Any]:
        """Reads only the ranges asked for. By default, a glance at a file would fetch 50 MB."""
        file: IO[Any]
        if "r" not in mode:
            file = super().open(mode, encoding=encoding, **options)
        else:
            file = io.BufferedReader(self.fs.open(self.path, "rb", cache_type="none"), BUFFER_BYTES)
        return io.TextIOWrapper(file, encoding) if mode == "r" else file

    def arrow_filesystem(self) -> PyFileSystem:
        """For Ray. It lists afresh each time, since other processes write to the same folders."""
        uncached = s3fs.S3FileSystem(**self.fs.storage_options, use_listings_cache=False)
        return PyFileSystem(FSSpecHandler(uncached))

    def files_below(self) -> list["BucketPath"]:
        """From one listing, without what is hidden."""
        self.fs.invalidate_cache()
        names = (
            name.removeprefix(self.path).strip("/")
            for name in self.fs.find(self.path)
            if name[-1] != "/"
        )
        return [self / name for name in sorted(names) if "/." not in f"/{name}"]


register_implementation("s3", BucketPath, clobber=True)
