#!/usr/bin/env bash
# Accumulates two unequal micro-batches, adds weight decay to their mean, and reads the gradient.
# Needs grpcurl and jq. The server's reflection stands in for the proto files.
set -euo pipefail

# call METHOD REQUEST
call() {
  grpcurl -plaintext -d "$2" "${GRADWIRE_SERVER:-127.0.0.1:50051}" "gradwire.v1.GradwireService/$1"
}

# jq leaves each handle in its quotes, ready for the next request.
params=$(call CreateParameters '{
  "tensors": [{"name": "w", "tensor": {"shape": [2], "floats": [1, 2]}}]
}' | jq .parameters)
total=$(call CreateAccumulator '{"parameters": '"$params"'}' | jq .gradients)

# accumulate ROWS X Y
accumulate() {
  call ComputeGradient '{
    "computation": {
      "text": "loss = mean((x @ w - y) ** 2)",
      "parameters": [{"parameters": '"$params"'}],
      "inputs": [
        {"name": "x", "tensor": {"shape": ['"$1"', 2], "floats": '"$2"'}},
        {"name": "y", "tensor": {"shape": ['"$1"'], "floats": '"$3"'}}
      ]
    },
    "targets": [{"parameters": '"$params"', "into": '"$total"', "weight": '"$1"'}]
  }' | jq -r '"loss: \(.outputs.tensors[0].tensor.floats[0])"'
}
accumulate 1 '[1, 0]' '[3]'
accumulate 3 '[0, 1, 1, 1, 2, 1]' '[0, 4, 2]'

decayed=$(call Combine '{
  "expression": {
    "text": "g / weight(g) + 0.25 * p",
    "operands": [{"name": "g", "set": '"$total"'}, {"name": "p", "set": '"$params"'}]
  }
}' | jq .set)

call ReadGradients '{
  "gradients": '"$decayed"',
  "release": ['"$params, $total, $decayed"']
}' | jq -r '.tensors[] | "gradient of \(.name): \(.tensor.floats)"'
