"""A process's connection to S3: its credentials, and what each kind of failure means."""

import base64
import hashlib
import logging
import os
import threading
import time
from collections.abc import Callable
from email.utils import parsedate_to_datetime
from functools import cache
from typing import Any
from urllib.parse import urlsplit

import botocore.session
from botocore import exceptions
from botocore.config import Config
from botocore.parsers import ResponseParserError
from urllib3.exceptions import SSLError

from corpus.errors import InputError
from corpus.outages import Answer, Outages, PassingError

CONFIG = Config(
    connect_timeout=5,
    read_timeout=60,
    max_pool_connections=64,
    retries={"total_max_attempts": 1},
    # Many stores know no trailing checksums, and every file has a checksum of ours.
    request_checksum_calculation="when_required",
    response_checksum_validation="when_required",
)
LOOPBACK = ("127.0.0.1", "::1", "localhost")
BUSY = {
    *("SlowDown", "TooManyRequests", "RequestTimeout", "ServiceUnavailable"),
    *("Throttling", "ThrottlingException", "KMS.ThrottlingException"),
    *("ConditionalRequestConflict", "OperationAborted"),
}
BROKEN_OFF = {"InternalError", "IncompleteBody", "BadDigest", "XAmzContentSHA256Mismatch"}
# A store that is starting may not have loaded these yet.
NOT_LOADED = {"NoSuchBucket", "InvalidAccessKeyId"}
ADVICE = {
    "NoSuchBucket": "create the bucket first",
    "InvalidAccessKeyId": "check AWS_ACCESS_KEY_ID or the profile",
    "SignatureDoesNotMatch": "check AWS_SECRET_ACCESS_KEY or the profile",
    "ExpiredToken": "renew the credentials",
    "RequestTimeTooSkewed": "set this machine's clock",
    "AccessDenied": "check the credentials, and what they may do in the bucket",
    "NotImplemented": "tuwen needs a store with conditional puts (If-None-Match)",
}
# In our words, because the library's may quote a header.
TRANSPORT = (
    (exceptions.SSLError, "fails the TLS handshake (AWS_CA_BUNDLE names a CA of your own)"),
    (exceptions.ProxyConnectionError, "cannot be reached through the proxy"),
    ((exceptions.ConnectTimeoutError, exceptions.ReadTimeoutError), "does not answer in time"),
    (exceptions.ConnectionError, "cannot be reached"),
    (
        (exceptions.HTTPClientError, exceptions.IncompleteReadError, SSLError),
        "broke off the connection",
    ),
    (ResponseParserError, "does not answer as S3 does"),
    (exceptions.CredentialRetrievalError, "needs credentials that could not be renewed"),
)
NO_CREDENTIALS = (
    "there are no AWS credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or "
    "AWS_PROFILE; to use an EC2 instance's role, set AWS_EC2_METADATA_DISABLED=false"
)

_connecting = threading.Lock()


class RefusedError(OSError):
    """The store's considered answer."""

    def __init__(self, message: str, code: str) -> None:
        super().__init__(message)
        self.code = code


class Connection:
    def __init__(self, bucket: str) -> None:
        logging.getLogger("botocore").setLevel(logging.ERROR)  # below that, it logs tokens
        self._client, attempts = _client()
        self._client.meta.events.register("before-sign.s3.DeleteObjects", _add_md5)
        self._bucket = bucket
        self.endpoint: str = self._client.meta.endpoint_url
        self.outages = Outages(f"s3://{bucket}", attempts)
        self.has_answered = False
        """Until then, a failure is more likely a wrong setting than an outage."""
        self._clock = time.time() - time.monotonic()

    def now(self) -> float:
        """By the store's clock, to a second."""
        return time.monotonic() + self._clock

    def outlast(self, request: Callable[[], Answer]) -> Answer:
        was_new = not self.has_answered
        try:
            return self.outages.outlast(request, self.has_answered)
        except RefusedError as error:
            if not self.has_answered and error.code in ADVICE:
                raise InputError(f"s3://{self._bucket}: {error}") from None
            raise
        except OSError as error:
            if not self.has_answered:
                raise OSError(f"{error}; check AWS_ENDPOINT_URL, and that the store runs") from None
            if was_new:  # it is there, and busy
                return self.outlast(request)
            raise

    def ask(self, operation: str, **fields: Any) -> dict[str, Any]:
        """One attempt. A body is read at once."""
        try:
            answer: dict[str, Any] = getattr(self._client, operation)(Bucket=self._bucket, **fields)
            if "Body" in answer:
                answer["Body"] = answer["Body"].read()
        except exceptions.ClientError as error:
            raise self.fault(error.response["Error"], _status(error.response)) from None
        # botocore lets urllib3's error through when TLS fails in the middle of a body.
        except (exceptions.BotoCoreError, ResponseParserError, SSLError) as error:
            for kind, fault in TRANSPORT:
                if isinstance(error, kind):
                    raise PassingError(f"{self.endpoint} {fault}") from None
            raise OSError(str(error)) from None
        if operation == "list_objects_v2" and "IsTruncated" not in answer:
            raise PassingError(f"{self.endpoint} does not answer as S3 does")
        if date := answer["ResponseMetadata"]["HTTPHeaders"].get("date"):
            self._clock = parsedate_to_datetime(date).timestamp() - time.monotonic()
        self.has_answered |= operation == "list_objects_v2"
        return answer

    def fault(self, error: dict[str, str], status: int) -> OSError:
        code = error.get("Code") or str(status)
        message = f"{self.endpoint} answers {code}"
        self.has_answered |= code in BUSY
        if (
            code in BUSY | BROKEN_OFF
            or (code in NOT_LOADED and self.has_answered)
            or (status >= 500 and status != 501)
            or status in (408, 429)
            or code == "404"  # without S3's own code, it may be a gateway's
        ):
            return PassingError(message)
        return RefusedError(f"{message}: {ADVICE.get(code) or error.get('Message')}", code)


def connection(bucket: str) -> Connection:
    variables = frozenset((name, os.environ[name]) for name in os.environ if name[:4] == "AWS_")
    with _connecting:
        return _connection(bucket, os.getpid(), variables)


@cache
def _connection(bucket: str, _pid: int, _variables: object) -> Connection:
    return Connection(bucket)


def _client() -> tuple[Any, int | None]:
    """With the number of attempts, if the user's AWS settings give one."""
    session = botocore.session.get_session()
    try:
        if session.get_credentials() is None:
            raise InputError(NO_CREDENTIALS)
        if any("\n" in (part or "") for part in session.get_credentials().get_frozen_credentials()):
            raise InputError("the AWS credentials hold a line break")
        client = session.create_client("s3", config=CONFIG)
        attempts = session.get_config_variable("max_attempts")
    except exceptions.CredentialRetrievalError as error:  # its text may be a program's output
        raise InputError(f"the AWS credentials of {error.kwargs['provider']} fail") from None
    except (exceptions.BotoCoreError, exceptions.ClientError) as error:
        raise InputError(f"the AWS settings cannot be used: {error}") from None
    except ValueError:  # its text has the whole endpoint
        raise InputError("AWS_ENDPOINT_URL or another AWS setting is malformed") from None
    endpoint = client.meta.endpoint_url
    if "@" in endpoint or "?" in endpoint:
        raise InputError("AWS_ENDPOINT_URL must hold no login and no parameters")
    if urlsplit(endpoint).hostname in LOOPBACK:  # a proxy that is set for crawling cannot reach it
        client = session.create_client("s3", config=CONFIG.merge(Config(proxies={})))
    return client, attempts


def _add_md5(request: Any, **_: object) -> None:
    """botocore sends only a CRC32, and stores that do not know it insist on this."""
    checksum = hashlib.md5(request.body, usedforsecurity=False).digest()
    request.headers["Content-MD5"] = base64.b64encode(checksum).decode()


def _status(response: dict[str, Any]) -> int:
    return int(response["ResponseMetadata"]["HTTPStatusCode"])
