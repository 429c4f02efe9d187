#include "core/onnx/wire_check.h"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/io/coded_stream.h>

#include <cstdint>

#include "absl/strings/match.h"
#include "core/language/error.h"
#include "core/onnx/schema.pb.h"

namespace gradwire::onnx {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;
using language::Fail;

enum WireType : uint8_t { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };

// About what parsing allocates, beyond the bytes themselves.
constexpr int64_t kBytesPerMessage = 256;
constexpr int64_t kBytesPerString = 48;
constexpr int64_t kBytesPerNumber = 8;
constexpr int64_t kMaxOverheadBytes = int64_t{1} << 30;

class WireChecker {
 public:
  explicit WireChecker(absl::string_view bytes)
      : stream_(reinterpret_cast<const uint8_t*>(bytes.data()), static_cast<int>(bytes.size())),
        size_bytes_(std::ssize(bytes)) {}

  // The schema has no cycle, so this recursion is only as deep as it is.
  void Walk(const Descriptor& message, int64_t end) {
    while (position() < end) {
      const uint32_t tag = stream_.ReadTag();
      if (tag >> 3 == 0) FailHere();
      if ((tag & 7) == kDelimited) {
        WalkDelimited(message.FindFieldByNumber(static_cast<int>(tag >> 3)), end);
      } else {
        SkipNumber(tag & 7);
      }
    }
    if (position() > end) FailHere();
  }

 private:
  int64_t position() const { return stream_.CurrentPosition(); }

  [[noreturn]] void FailHere() const {
    Fail(
        "the file is not an ONNX model, or is damaged or cut short: it stops making sense at byte ",
        position(), " of ", size_bytes_);
  }

  void Spend(int64_t overhead_bytes) {
    overhead_bytes_ += overhead_bytes;
    if (overhead_bytes_ <= kMaxOverheadBytes) return;
    language::Refuse("the model has so many parts that reading them takes more than ",
                     kMaxOverheadBytes, " bytes; large tensors belong in raw or external data");
  }

  void SkipNumber(uint32_t type) {
    uint64_t number = 0;
    const bool is_whole = type == kVarint    ? stream_.ReadVarint64(&number)
                          : type == kFixed64 ? stream_.Skip(8)
                                             : type == kFixed32 && stream_.Skip(4);
    if (!is_whole) FailHere();
    Spend(kBytesPerNumber);
  }

  void WalkDelimited(const FieldDescriptor* field, int64_t end) {
    uint64_t length = 0;
    if (!stream_.ReadVarint64(&length) || position() > end) FailHere();
    if (length > static_cast<uint64_t>(end - position())) {
      if (end < size_bytes_ || field == nullptr) FailHere();
      Fail("the file is cut short, or is not an ONNX model: its ", std::string(field->name()),
           " needs ", length, " bytes, and only ", end - position(), " are left");
    }
    const auto size_bytes = static_cast<int>(length);
    if (field != nullptr && field->message_type() != nullptr) {
      Spend(kBytesPerMessage);
      return Walk(*field->message_type(), position() + size_bytes);
    }
    const bool has_varints = field != nullptr && (field->type() == FieldDescriptor::TYPE_INT32 ||
                                                  field->type() == FieldDescriptor::TYPE_INT64);
    Spend(has_varints ? size_bytes * kBytesPerNumber : kBytesPerString);
    stream_.Skip(size_bytes);
  }

  google::protobuf::io::CodedInputStream stream_;
  const int64_t size_bytes_;
  int64_t overhead_bytes_ = 0;
};

}  // namespace

void CheckWireFormat(absl::string_view bytes) {
  if (absl::StartsWith(bytes, "version https://git-lfs")) {
    Fail("the file is a Git LFS pointer, not the model: run `git lfs pull`");
  }
  if (absl::StartsWith(bytes, "PK\3\4")) {
    Fail("the file is a zip archive, such as torch.save writes, not an ONNX model");
  }
  WireChecker(bytes).Walk(*wire::Model::descriptor(), std::ssize(bytes));
}

}  // namespace gradwire::onnx
