#include "server/fingerprint.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <xxhash.h>

#include <new>
#include <vector>

#include "absl/strings/str_cat.h"
#include "gradwire/v1/lifetime.pb.h"

namespace gradwire::server {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

// malloc has one at hand, unlike the default size.
constexpr int kSmallBufferBytes = 512;

class FingerprintStream final : public google::protobuf::io::CopyingOutputStream {
 public:
  explicit FingerprintStream(Fingerprinter& fingerprinter) : fingerprinter_(fingerprinter) {}

  bool Write(const void* bytes, int size) override {
    fingerprinter_.AddBytes({static_cast<const char*>(bytes), static_cast<size_t>(size)});
    return true;
  }

 private:
  Fingerprinter& fingerprinter_;
};

bool IsWork(const Message& request, const FieldDescriptor& field) {
  if (field.message_type() != v1::Lifetime::descriptor()) {
    return field.name() != "request_id" && field.name() != "release";
  }
  const Message& lifetime = request.GetReflection()->GetMessage(request, &field);
  return static_cast<const v1::Lifetime&>(lifetime).has_name();
}

}  // namespace

Fingerprinter::Fingerprinter()
    : state_(XXH3_createState(), [](XXH3_state_t* state) { XXH3_freeState(state); }) {
  if (state_ == nullptr) throw std::bad_alloc();
  XXH3_128bits_reset(state_.get());
}

void Fingerprinter::AddBytes(absl::string_view bytes) {
  XXH3_128bits_update(state_.get(), bytes.data(), bytes.size());
}

void Fingerprinter::AddWork(Message& request) {
  const google::protobuf::Reflection& reflection = *request.GetReflection();
  std::vector<const FieldDescriptor*> others;
  reflection.ListFields(request, &others);
  std::erase_if(others, [&](const FieldDescriptor* field) { return IsWork(request, *field); });
  const std::unique_ptr<Message> aside(request.New());
  reflection.SwapFields(&request, aside.get(), others);

  const size_t size_bytes = request.ByteSizeLong();
  AddBytes(absl::StrCat(request.GetDescriptor()->name(), " ", size_bytes, ":"));
  {
    FingerprintStream stream(*this);
    google::protobuf::io::CopyingOutputStreamAdaptor buffered(
        &stream, size_bytes < kSmallBufferBytes ? kSmallBufferBytes : -1);
    google::protobuf::io::CodedOutputStream coded(&buffered);
    coded.SetSerializationDeterministic(true);  // Otherwise maps come in any order.
    coded.EnableAliasing(true);                 // Large tensors are then read where they lie.
    request.SerializeWithCachedSizes(&coded);
  }
  reflection.SwapFields(&request, aside.get(), others);
}

Fingerprint Fingerprinter::Finish() const {
  const XXH128_hash_t digest = XXH3_128bits_digest(state_.get());
  return {digest.low64, digest.high64};
}

Fingerprint FingerprintOf(Message& request) {
  Fingerprinter fingerprinter;
  fingerprinter.AddWork(request);
  return fingerprinter.Finish();
}

}  // namespace gradwire::server
