# frozen_string_literal: true

# Accumulates two unequal micro-batches, adds weight decay to their mean, and reads the gradient.

require 'gradwire/v1/service_services_pb'

V1 = Gradwire::V1

address = ENV.fetch('GRADWIRE_SERVER', '127.0.0.1:50051')
client = V1::GradwireService::Stub.new(address, :this_channel_is_insecure)

params = client.create_parameters(V1::CreateParametersRequest.new(
  tensors: [{ name: 'w', tensor: { shape: [2], floats: [1, 2] } }]
)).parameters
total = client.create_accumulator(V1::CreateAccumulatorRequest.new(parameters: params)).gradients

batches = [
  [[[1, 0]], [3]],
  [[[0, 1], [1, 1], [2, 1]], [0, 4, 2]]
]
batches.each do |x, y|
  reply = client.compute_gradient(V1::ComputeGradientRequest.new(
    computation: {
      text: 'loss = mean((x @ w - y) ** 2)',
      parameters: [{ parameters: params }],
      inputs: [
        { name: 'x', tensor: { shape: [x.size, 2], floats: x.flatten } },
        { name: 'y', tensor: { shape: [y.size], floats: y } }
      ]
    },
    targets: [{ parameters: params, into: total, weight: y.size }]
  ))
  puts "loss: #{reply.outputs.tensors.first.tensor.floats.first}"
end

decayed = client.combine(V1::CombineRequest.new(
  expression: {
    text: 'g / weight(g) + 0.25 * p',
    operands: [{ name: 'g', set: total }, { name: 'p', set: params }]
  }
)).set

reply = client.read_gradients(V1::ReadGradientsRequest.new(
  gradients: decayed, release: [params, total, decayed]
))
reply.tensors.each { |entry| puts "gradient of #{entry.name}: #{entry.tensor.floats.to_a}" }
