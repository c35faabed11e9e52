#!/usr/bin/env bash
# Make a cluster's credentials: certificates.sh FOLDER
# Copy the folder to every host, and name it in FINCOMPUTE_TLS_DIR. Whoever holds it can run code on the cluster.
set -euo pipefail
folder=${1:?usage: certificates.sh FOLDER}
if [[ -e $folder/member.pem ]]; then
    echo "$folder holds credentials already. Choose another folder, or delete that one." >&2
    exit 1
fi
umask 077
mkdir -p -- "$folder"
cd -- "$folder"
trap 'rm -f ca.key member.key member.crt' EXIT  # with the authority's key gone, nobody can add a member

new=(openssl req -x509 -days 730 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1)
"${new[@]}" -subj "/CN=fincompute authority" -keyout ca.key -out ca.pem -addext "keyUsage=critical,keyCertSign"
"${new[@]}" -subj "/CN=fincompute member" -keyout member.key -out member.crt -CA ca.pem -CAkey ca.key \
    -addext "basicConstraints=critical,CA:FALSE"
cat member.key member.crt > member.pem
echo "export FINCOMPUTE_TLS_DIR=$PWD"
