#pragma once

#include <memory>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/synchronization/notification.h"
#include "absl/time/time.h"
#include "gradwire/v1/service.grpc.pb.h"

namespace gradwire::client {

using Stub = v1::GradwireService::Stub;

// A channel to one server, its lease, and the handles that wait to be released. Thread-safe.
class Connection {
 public:
  template <typename Request, typename Response>
  using Method = grpc::Status (Stub::*)(grpc::ClientContext*, const Request&, Response*);

  Connection(std::string address, absl::Duration call_timeout);
  // Revokes the lease.
  ~Connection();

  // Takes a lease and keeps it alive from then on. Call it once, before sharing the connection.
  absl::Status StartLease(absl::Duration ttl, absl::Duration timeout);

  // Has a later call release the handle.
  void Drop(std::string handle);

  absl::StatusOr<bool> CheckHealth();

  // Fills in what the request has of `lifetime`, `format` and `release`, and sends it.
  template <typename Request, typename Response>
  absl::StatusOr<Response> Call(Method<Request, Response> method, Request& request) {
    return Call(method, request, call_timeout_);
  }

 private:
  using Handles = google::protobuf::RepeatedPtrField<std::string>;

  template <typename Request, typename Response>
  absl::StatusOr<Response> Call(Method<Request, Response> method, Request& request,
                                absl::Duration timeout) {
    constexpr bool kCanRelease = requires { request.mutable_release(); };
    if constexpr (kCanRelease) TakeDropped(*request.mutable_release());
    if constexpr (requires { request.lifetime(); }) request.mutable_lifetime()->set_lease(lease_);
    if constexpr (requires { request.format(); }) SetReplyFormat(*request.mutable_format());

    grpc::ClientContext context;
    SetDeadline(context, timeout);
    Response response;
    const grpc::Status status = (stub_.*method)(&context, request, &response);
    if (status.ok()) return response;
    if constexpr (kCanRelease) {
      for (const std::string& handle : request.release()) Drop(handle);
    }
    return Translate(status);
  }

  static void SetReplyFormat(v1::ReplyFormat& format);
  static void SetDeadline(grpc::ClientContext& context, absl::Duration timeout);
  absl::Status Translate(const grpc::Status& status) const;
  void TakeDropped(Handles& handles);
  void KeepLeaseAlive(absl::Duration interval);

  const std::string address_;
  const absl::Duration call_timeout_;
  const std::shared_ptr<grpc::Channel> channel_;
  Stub stub_;
  std::string lease_;

  absl::Mutex mutex_;
  std::vector<std::string> dropped_ ABSL_GUARDED_BY(mutex_);

  absl::Notification closing_;
  std::thread keep_alive_;
};

}  // namespace gradwire::client
