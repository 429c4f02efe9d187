// The stand-in NCCL, for communicators that don't block. As the real one may, it puts work on the
// stream only when it is next polled, and never notices that a peer has died.
#include <nccl.h>
#include <unistd.h>

#include <bit>
#include <cstdio>
#include <cstring>
#include <random>

#include "absl/strings/strip.h"
#include "tests/cuda_sim/driver/device.h"
#include "tests/cuda_sim/nccl/mailbox.h"

namespace gradwire::cuda_sim {
namespace {

constexpr int kNoRoot = -1;

// An all-reduce, or with a root a broadcast.
struct Operation {
  uint64_t source;
  uint64_t destination;
  size_t size_bytes;
  ncclDataType_t type;
  int root;
  CUstream stream;
};

struct Rank {
  int number = 0;
  std::shared_ptr<Mailbox> mailbox;
  bool is_connected = false;
  std::vector<Operation> unqueued;
  CUstream stream = nullptr;  // The last that it has used.
};

Handles<ncclComm_t, Rank>& Ranks() {
  static auto* const ranks = new Handles<ncclComm_t, Rank>("NCCL communicator");
  return *ranks;
}

thread_local int group_depth = 0;

ncclResult_t NcclCall(const char* name, const std::function<void(Device&)>& body) {
  const CUresult result = Device::Call(name, Needs::kContext, body);
  return result == CUDA_SUCCESS ? ncclSuccess : ncclInvalidUsage;
}

size_t BytesOfType(ncclDataType_t type) {
  switch (type) {
    case ncclUint8: return 1;
    case ncclBfloat16: return 2;
    case ncclFloat32: return 4;
    case ncclFloat64: return 8;
    default: throw Fault(CUDA_ERROR_NOT_SUPPORTED, "this type is not simulated");
  }
}

template <typename T, typename Plus>
void AddElements(absl::string_view terms, std::string& sums, Plus plus) {
  for (size_t at = 0; at < sums.size(); at += sizeof(T)) {
    T sum;
    T term;
    std::memcpy(&sum, &sums[at], sizeof sum);
    std::memcpy(&term, &terms[at], sizeof term);
    sum = plus(sum, term);
    std::memcpy(&sums[at], &sum, sizeof sum);
  }
}

void AddTerms(ncclDataType_t type, absl::string_view terms, std::string& sums) {
  if (type == ncclFloat32) return AddElements<float>(terms, sums, std::plus());
  if (type == ncclFloat64) return AddElements<double>(terms, sums, std::plus());
  Require(type == ncclBfloat16, CUDA_ERROR_NOT_SUPPORTED, "only floats can be added");
  AddElements<uint16_t>(terms, sums, [](uint32_t a, uint32_t b) {
    const auto sum =
        std::bit_cast<uint32_t>(std::bit_cast<float>(a << 16) + std::bit_cast<float>(b << 16));
    return static_cast<uint16_t>((sum + 0x7fff + ((sum >> 16) & 1)) >> 16);
  });
}

// Whether it could finish.
bool Advance(const Operation& operation, int rank, Mailbox& mailbox, Device& device) {
  const auto& [source, destination, size_bytes, type, root, stream] = operation;
  const std::string heading = absl::StrCat(size_bytes, " ", static_cast<int>(type), " ", root, ":");
  std::string letter = heading;
  if (root == kNoRoot || root == rank) {
    Region& region = device.memory.Find(source, size_bytes);
    Require(region.WrittenPrefix(source, size_bytes) == size_bytes, CUDA_ERROR_LAUNCH_FAILED,
            "a collective sends unwritten memory");
    letter.append(reinterpret_cast<const char*>(region.At(source)), size_bytes);
  }
  const auto letters = mailbox.Swap(letter);
  if (!letters) return false;
  std::string result;
  for (absl::string_view bytes : *letters) {
    Require(absl::ConsumePrefix(&bytes, heading), CUDA_ERROR_LAUNCH_FAILED,
            "the ranks are in different collectives");
    if (result.empty()) {
      result = std::string(bytes);
    } else if (root == kNoRoot) {
      AddTerms(type, bytes, result);
    }
  }
  Region& region = device.memory.Find(destination, size_bytes);
  std::memcpy(region.At(destination), result.data(), size_bytes);
  region.SetWritten(destination, size_bytes);
  return true;
}

ncclResult_t Add(const char* name, ncclComm_t communicator, const void* source, void* destination,
                 size_t count, ncclDataType_t type, int root, CUstream stream) {
  return NcclCall(name, [&](Device& device) {
    Rank& rank = Ranks().Get(communicator);
    device.streams.Get(stream);
    Require(rank.is_connected, CUDA_ERROR_ILLEGAL_STATE, "the communicator is not ready");
    Require(group_depth > 0 && count > 0, CUDA_ERROR_NOT_SUPPORTED,
            "only grouped operations with elements are simulated");
    rank.unqueued.push_back({reinterpret_cast<uint64_t>(source),
                             reinterpret_cast<uint64_t>(destination), count * BytesOfType(type),
                             type, root, stream});
  });
}

}  // namespace

extern "C" {

const char* ncclGetErrorString(ncclResult_t result) {
  return result == ncclSuccess ? "no error" : "refused by the simulator";
}
const char* ncclGetLastError(ncclComm_t /*communicator*/) { return "see its standard error"; }

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  *id = {};
  std::snprintf(id->internal, sizeof id->internal, "nccl-sim-%d-%u", getpid(),
                std::random_device()());
  return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* communicator, int size, ncclUniqueId id, int rank,
                                    ncclConfig_t* config) {
  const ncclResult_t result = NcclCall(__func__, [&](Device&) {
    const ncclConfig_t fresh = NCCL_CONFIG_INITIALIZER;
    Require(config != nullptr && config->magic == fresh.magic && config->blocking == 0,
            CUDA_ERROR_NOT_SUPPORTED, "it needs an initialised config that doesn't block");
    Require(rank >= 0 && rank < size && id.internal[0] != 0, CUDA_ERROR_INVALID_VALUE,
            "the rank or the id is wrong");
    const auto folder = std::filesystem::temp_directory_path() / id.internal;
    *communicator = Ranks().Add({rank, std::make_shared<Mailbox>(folder, rank, size)});
  });
  return result == ncclSuccess ? ncclInProgress : result;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t communicator, ncclResult_t* state) {
  return NcclCall(__func__, [&](Device& device) {
    Rank& rank = Ranks().Get(communicator);
    *state = rank.is_connected && rank.unqueued.empty() ? ncclSuccess : ncclInProgress;
    rank.is_connected = rank.is_connected || rank.mailbox->Swap("hello").has_value();
    for (const Operation& operation : std::exchange(rank.unqueued, {})) {
      rank.stream = operation.stream;
      device.streams.Get(rank.stream)
          .collectives.emplace_back(
              [operation, number = rank.number, mailbox = rank.mailbox, &device] {
                return Advance(operation, number, *mailbox, device);
              });
    }
  });
}

ncclResult_t ncclCommAbort(ncclComm_t communicator) {
  return NcclCall(__func__, [&](Device& device) {
    const Rank& rank = Ranks().Get(communicator);
    if (rank.stream != nullptr) device.streams.Get(rank.stream).collectives.clear();
    rank.mailbox->Close();
    Ranks().Remove(communicator);
  });
}

ncclResult_t ncclGroupStart() {
  ++group_depth;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  if (group_depth == 0) return ncclInvalidUsage;
  return --group_depth == 0 ? ncclInProgress : ncclInvalidUsage;
}

ncclResult_t ncclAllReduce(const void* source, void* destination, size_t count, ncclDataType_t type,
                           ncclRedOp_t combiner, ncclComm_t communicator, cudaStream_t stream) {
  if (combiner != ncclSum) return ncclInvalidArgument;
  return Add(__func__, communicator, source, destination, count, type, kNoRoot, stream);
}

ncclResult_t ncclBroadcast(const void* source, void* destination, size_t count, ncclDataType_t type,
                           int root, ncclComm_t communicator, cudaStream_t stream) {
  if (root < 0) return ncclInvalidArgument;
  return Add(__func__, communicator, source, destination, count, type, root, stream);
}

}  // extern "C"
}  // namespace gradwire::cuda_sim
