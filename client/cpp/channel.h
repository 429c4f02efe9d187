// The client's only contact with gRPC, whose headers are slow to build.
#pragma once

#include <memory>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "gradwire/credentials.h"

namespace google::protobuf {
class Message;
}

namespace grpc {
class Channel;
}

namespace gradwire::v1 {
class DownloadHeader;
class DownloadRequest;
class ImportOnnxRequest;
class ImportOnnxResponse;
class RunStreamRequest;
class RunStreamResponse;
class UploadRequest;
class UploadResponse;
}  // namespace gradwire::v1

namespace gradwire::client {

// A call with a stream each way. One thread may write while another reads, and any may cancel.
template <typename Request, typename Response>
class TwoWayCall {
 public:
  virtual ~TwoWayCall() = default;

  // These two return false once the call has ended.
  virtual bool Write(const Request& request) = 0;
  virtual bool Read(Response& response) = 0;
  virtual void CloseWrites() = 0;
  virtual void Cancel() = 0;
  // Call it once, after Read has returned false and the writer has stopped.
  virtual absl::Status Finish() = 0;
};

using StreamCall = TwoWayCall<v1::RunStreamRequest, v1::RunStreamResponse>;
using ImportCall = TwoWayCall<v1::ImportOnnxRequest, v1::ImportOnnxResponse>;

class DownloadReceiver {
 public:
  virtual ~DownloadReceiver() = default;

  virtual void ReceiveHeader(const v1::DownloadHeader& header) = 0;
  // In the pieces in which it arrived. A failure ends the call.
  virtual absl::Status ReceiveChunk(absl::Span<const absl::string_view> pieces) = 0;
};

// Makes single attempts at calls to one server. Thread-safe.
class Channel {
 public:
  // Reads the credentials' files. It connects at the first call.
  static absl::StatusOr<Channel> Open(std::string address, const Credentials& credentials);

  // Calls the method that the request's type is named after.
  absl::Status Call(const google::protobuf::Message& request, google::protobuf::Message& response,
                    absl::Time deadline) const;

  // `send` is given a function that writes one message, and is false once the call has ended.
  using UploadWriter = absl::FunctionRef<bool(const v1::UploadRequest&)>;
  absl::Status Upload(absl::FunctionRef<void(UploadWriter)> send, v1::UploadResponse& response,
                      absl::Time deadline) const;

  absl::Status Download(const v1::DownloadRequest& request, DownloadReceiver& receiver,
                        absl::Time deadline) const;

  std::unique_ptr<StreamCall> StartStream() const;
  std::unique_ptr<ImportCall> StartImport(absl::Time deadline) const;

  absl::StatusOr<bool> CheckHealth(absl::Time deadline) const;

  // Whether the last try to connect failed, which differs from a connection that broke.
  bool unreachable() const;
  // False if there is still no connection at the deadline.
  bool Reconnect(absl::Time deadline) const;

 private:
  Channel() = default;

  std::string address_;
  std::string authorization_;  // The header's value. Empty without a token.
  std::shared_ptr<grpc::Channel> channel_;
};

}  // namespace gradwire::client
