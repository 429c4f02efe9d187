#include "core/cuda/nccl_communicator.h"

#include <nccl.h>

#include <algorithm>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "core/base/job.h"
#include "core/base/status.h"

namespace gradwire::cuda {
namespace {

// clang-format off
#define GW_NCCL_FUNCTIONS(X)                                                       \
  X(ncclAllReduce) X(ncclBroadcast) X(ncclCommAbort) X(ncclCommGetAsyncError)      \
  X(ncclCommInitRankConfig) X(ncclGetErrorString) X(ncclGetLastError)              \
  X(ncclGetUniqueId) X(ncclGroupEnd) X(ncclGroupStart)
// clang-format on

struct Nccl {
  GW_NCCL_FUNCTIONS(GW_DECLARE_FUNCTION)
};

ncclDataType_t NcclTypeOf(DType dtype) {
  if (dtype == DType::kBFloat16) return ncclBfloat16;
  return dtype == DType::kFloat64 ? ncclFloat64 : ncclFloat32;
}

// It polls: a rank that waited inside NCCL or the driver for a dead peer would wait for ever.
// Nor does it take a turn, whose holder may be freeing memory, which waits for NCCL's kernel.
class NcclCommunicator final : public Communicator {
 public:
  NcclCommunicator(Context& context, const Nccl& api) : context_(context), api_(api) {}

  ~NcclCommunicator() override {
    Abort();
    if (stream_ != nullptr) context_.api().cuStreamDestroy(stream_);
  }

  absl::Status Start(const Membership& membership) {
    context_.MakeCurrent();
    GW_RETURN_IF_ERROR(context_.Check(
        context_.api().cuStreamCreate(&stream_, CU_STREAM_NON_BLOCKING), "making a stream"));
    ncclUniqueId id{};
    if (membership.rank == 0) GW_RETURN_IF_ERROR(Check(api_.ncclGetUniqueId(&id)));
    GW_ASSIGN_OR_RETURN(const auto ids,
                        membership.exchange(std::string(id.internal, sizeof id.internal)));
    ids[0].copy(id.internal, sizeof id.internal);
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    GW_RETURN_IF_ERROR(Check(api_.ncclCommInitRankConfig(&communicator_, membership.size, id,
                                                         membership.rank, &config)));
    return Await(membership.deadline);
  }

  absl::Status AllReduce(absl::Span<const Bucket> buckets, absl::Time deadline) override {
    return RunTogether(buckets, deadline, [&](const Bucket& bucket) {
      void* data = reinterpret_cast<void*>(bucket.buffer->address());
      return api_.ncclAllReduce(data, data, bucket.buffer->size_bytes() / SizeBytes(bucket.dtype),
                                NcclTypeOf(bucket.dtype), ncclSum, communicator_, stream_);
    });
  }

  absl::Status Broadcast(absl::Span<const BufferRef> buffers, int root,
                         absl::Time deadline) override {
    return RunTogether(buffers, deadline, [&](const BufferRef& buffer) {
      void* data = reinterpret_cast<void*>(buffer->address());
      return api_.ncclBroadcast(data, data, buffer->size_bytes(), ncclUint8, root, communicator_,
                                stream_);
    });
  }

 private:
  template <typename Item, typename Enqueue>
  absl::Status RunTogether(absl::Span<const Item> items, absl::Time deadline,
                           const Enqueue& enqueue) {
    context_.MakeCurrent();
    absl::Status status = Check(api_.ncclGroupStart());
    for (const Item& item : items) {
      if (status.ok()) status = Check(enqueue(item));
    }
    status.Update(Check(api_.ncclGroupEnd()));
    if (status.ok()) status = Await(deadline);
    if (!status.ok()) Abort();
    return status;
  }

  // Until NCCL has put its work on the stream, and the stream has run it.
  absl::Status Await(absl::Time deadline) const {
    for (const absl::Time start = absl::Now(); absl::Now() < deadline;) {
      ncclResult_t state = ncclSuccess;
      GW_RETURN_IF_ERROR(Check(api_.ncclCommGetAsyncError(communicator_, &state)));
      GW_RETURN_IF_ERROR(Check(state));
      if (state == ncclSuccess) {
        const CUresult work = context_.api().cuStreamQuery(stream_);
        if (work != CUDA_ERROR_NOT_READY) return context_.Check(work, "running a collective");
      }
      GW_RETURN_IF_ERROR(JobScope::CheckWanted());
      // This adds at most a few hundredths to the wait.
      absl::SleepFor(std::min((absl::Now() - start) / 32, absl::Milliseconds(1)));
    }
    return absl::UnavailableError("NCCL did not finish in time");
  }

  // Afterwards nothing of NCCL's runs, so the buffers may be used again.
  void Abort() {
    context_.MakeCurrent();
    if (communicator_ == nullptr) return;
    api_.ncclCommAbort(std::exchange(communicator_, nullptr));
    context_.Check(context_.api().cuStreamSynchronize(stream_), "ending a collective")
        .IgnoreError();
  }

  absl::Status Check(ncclResult_t result) const {
    if (result == ncclSuccess || result == ncclInProgress) return absl::OkStatus();
    return absl::UnavailableError(absl::StrCat("NCCL failed: ", api_.ncclGetErrorString(result),
                                               ": ", api_.ncclGetLastError(communicator_)));
  }

  Context& context_;
  const Nccl api_;
  CUstream stream_ = nullptr;
  ncclComm_t communicator_ = nullptr;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Communicator>> JoinOverNccl(Context& context,
                                                           const Membership& membership) {
  GW_ASSIGN_OR_RETURN(SharedLibrary library, SharedLibrary::Open("libnccl.so.2"));
  Nccl api;
  GW_NCCL_FUNCTIONS(GW_FIND_FUNCTION)
  GW_RETURN_IF_ERROR(library.status());
  auto communicator = std::make_unique<NcclCommunicator>(context, api);
  GW_RETURN_IF_ERROR(communicator->Start(membership));
  return std::unique_ptr<Communicator>(std::move(communicator));
}

}  // namespace gradwire::cuda
