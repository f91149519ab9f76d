"""Create the bucket of a cluster's own store, unless it is there."""

import os
from collections.abc import Mapping
from contextlib import suppress

import botocore.session
from botocore.config import Config

BUCKET = "tuwen"


def create_bucket(environment: Mapping[str, str]) -> None:
    client = botocore.session.get_session().create_client(
        "s3",
        region_name="us-east-1",
        endpoint_url=environment["AWS_ENDPOINT_URL"],
        aws_access_key_id=environment["AWS_ACCESS_KEY_ID"],
        aws_secret_access_key=environment["AWS_SECRET_ACCESS_KEY"],
        config=Config(proxies={}),
    )
    with suppress(client.exceptions.BucketAlreadyOwnedByYou, client.exceptions.BucketAlreadyExists):
        client.create_bucket(Bucket=BUCKET)


if __name__ == "__main__":
    create_bucket(os.environ)
