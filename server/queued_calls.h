// The calls that an event loop serves. They hold a thread only while they work.
#pragma once

#include <google/protobuf/message.h>
#include <grpcpp/server_context.h>
#include <grpcpp/support/async_stream.h>
#include <grpcpp/support/async_unary_call.h>
#include <grpcpp/support/byte_buffer.h>

#include <functional>

#include "server/event_loop.h"
#include "server/gate.h"

namespace gradwire::server {

// An instance of each.
struct MessageTypes {
  const google::protobuf::Message* request = nullptr;
  const google::protobuf::Message* reply = nullptr;
};

// Messages come as bytes, so that none is parsed before its call is admitted.
using UnaryWriter = grpc::ServerAsyncResponseWriter<grpc::ByteBuffer>;
using StepStream = grpc::ServerAsyncReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer>;

// Each asks gRPC for a method's next call.
using RequestUnary =
    std::function<void(grpc::ServerContext*, grpc::ByteBuffer* request, UnaryWriter*, void* tag)>;
using RequestStream = std::function<void(grpc::ServerContext*, StepStream*, void* tag)>;

// These return at once, and the loop serves the calls until the server is shut down.
void ServeUnaryCalls(EventLoop& loop, Gate& gate, MessageTypes types, RequestUnary request_call);
void ServeStepStreams(EventLoop& loop, Gate& gate, RequestStream request_call);

}  // namespace gradwire::server
