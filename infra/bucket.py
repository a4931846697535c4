"""Make a bucket if it is missing, and wait until it takes a file: `python bucket.py NAME`."""

import sys
import time

import s3fs
from botocore.exceptions import BotoCoreError

PATIENCE_S = 120

bucket, deadline_s = sys.argv[1], time.monotonic() + PATIENCE_S
while True:
    try:
        store = s3fs.S3FileSystem()
        store.makedirs(bucket, exist_ok=True)
        store.pipe(f"{bucket}/.ready", b"1")
        break
    except (OSError, BotoCoreError) as error:
        if time.monotonic() > deadline_s:
            sys.exit(f"The bucket {bucket} takes no file: {error}")
        time.sleep(1)
