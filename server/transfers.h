// Tensors of any size, in chunks. The server holds about one chunk on the host at a time, and other
// calls use the device between chunks.
#pragma once

#include "absl/status/status.h"
#include "gradwire/v1/onnx.pb.h"
#include "gradwire/v1/transfer.pb.h"
#include "server/backend.h"
#include "server/caller.h"
#include "server/streams.h"

namespace gradwire::server {

// upload.cc
absl::Status Upload(Receive<v1::UploadRequest> receive, v1::UploadResponse& reply, Backend& backend,
                    const Caller& caller);

// onnx_import.cc. The model's own file is held whole while it is read.
absl::Status ImportOnnx(Receive<v1::ImportOnnxRequest> receive, Send<v1::ImportOnnxResponse> send,
                        Backend& backend, const Caller& caller);

// download.cc
absl::Status Download(const v1::DownloadRequest& request, Send<v1::DownloadResponse> send,
                      Backend& backend, const Caller& caller);

}  // namespace gradwire::server
