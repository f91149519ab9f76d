#!/bin/sh
# Gives the Prefect server at PREFECT_API_URL the work pools and deployments of prefect.yaml.
set -eu
: "${CLUSTER_WORKSPACE:?set it to the s3:// URL of the workspace}"
export CLUSTER_NIGHTLY="${CLUSTER_NIGHTLY:-false}"

for pool in tuwen-cpu tuwen-gpu; do
    prefect work-pool create "$pool" --type process --overwrite
done
prefect --no-prompt deploy --all --prefect-file "$(dirname "$0")/prefect.yaml"
echo Deployed
