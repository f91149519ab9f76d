"""Give the Prefect server at PREFECT_API_URL the work pools and deployments of prefect.yaml."""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import yaml
from prefect import get_client
from prefect.client.schemas.actions import WorkPoolCreate
from prefect.exceptions import ObjectAlreadyExists
from prefect.workers.process import ProcessWorker

FILE = Path(__file__).with_name("prefect.yaml")


def create_pools() -> None:
    """`prefect work-pool create` would have the server fetch a list of pool types from GitHub."""
    names = {item["work_pool"]["name"] for item in yaml.safe_load(FILE.read_text())["deployments"]}
    template = ProcessWorker.get_default_base_job_template()
    with get_client(sync_client=True) as client:
        for name in names:
            with suppress(ObjectAlreadyExists):
                pool = WorkPoolCreate(name=name, type="process", base_job_template=template)
                client.create_work_pool(pool)


if __name__ == "__main__":
    if not (os.environ.get("PREFECT_API_URL") and os.environ.get("CLUSTER_WORKSPACE")):
        sys.exit("set PREFECT_API_URL, and CLUSTER_WORKSPACE to the s3:// URL of the workspace")
    os.environ.setdefault("CLUSTER_NIGHTLY", "false")
    create_pools()
    deploy = ["prefect", "--no-prompt", "deploy", "--all", f"--prefect-file={FILE}"]
    subprocess.run([sys.executable, "-m", *deploy], check=True)
    print("Deployed")
