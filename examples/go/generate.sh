#!/usr/bin/env bash
# generate.sh PROTO_FOLDER: writes the stubs into gradwire/v1, under the current folder.
# Needs protoc, protoc-gen-go and protoc-gen-go-grpc.
set -euo pipefail

protos=${1:?usage: generate.sh PROTO_FOLDER}
package="$(go list -m)/gradwire/v1;gradwirev1"

# The proto files name no Go package, so each is mapped to one in this module.
options=paths=source_relative
for file in "$protos"/gradwire/v1/*.proto; do
  options+=",Mgradwire/v1/${file##*/}=$package"
done
protoc -I "$protos" --go_out=. --go_opt="$options" "$protos"/gradwire/v1/*.proto
protoc -I "$protos" --go-grpc_out=. --go-grpc_opt="$options" gradwire/v1/service.proto
