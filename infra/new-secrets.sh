#!/bin/sh
# Prints new secrets for one cluster, in a form that both a shell and Compose read.
set -eu

for name in S3_ACCESS_KEY S3_SECRET_KEY STORE_SIGNING_KEY DATABASE_PASSWORD PREFECT_PASSWORD SEARCH_TOKEN
do
    value=$(openssl rand -hex 20)
    echo "$name=$value"
done

# A key and its self-signed certificate. Whoever holds them is a member of the cluster.
pem=$(openssl req -x509 -newkey ed25519 -nodes -days 3650 -subj /CN=tuwen -keyout - 2> /dev/null)
echo "TLS_PEM='$pem'"
