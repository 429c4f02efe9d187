#include "tests/fuzz/mutator.h"

#include <algorithm>
#include <array>
#include <limits>
#include <memory>
#include <random>
#include <vector>

namespace gradwire::fuzz {
namespace {

using Field = google::protobuf::FieldDescriptor;
using google::protobuf::Message;

constexpr auto kIntegers = std::to_array<int64_t>({0,
                                                   0,
                                                   1,
                                                   1,
                                                   2,
                                                   2,
                                                   3,
                                                   4,
                                                   7,
                                                   -1,
                                                   -1,
                                                   -2,
                                                   255,
                                                   1000,
                                                   65536,
                                                   INT32_MAX,
                                                   INT32_MIN,
                                                   int64_t{1} << 32,
                                                   int64_t{1} << 40,
                                                   int64_t{1} << 62,
                                                   INT64_MAX,
                                                   INT64_MIN});
constexpr auto kReals = std::to_array<double>({0, -0.0, 1, -1, 0.5, 3, 1e-30, 1e30, 1e308,
                                               std::numeric_limits<double>::infinity(),
                                               std::numeric_limits<double>::quiet_NaN()});

class Mutator {
 public:
  Mutator(Message& root, std::minstd_rand& random) : random_(random) { Collect(root); }

  void ChangeOneField() {
    Message& message = *Choose(messages_);
    const auto& type = *message.GetDescriptor();
    const auto& reflection = *message.GetReflection();
    if (type.field_count() == 0) return;
    std::vector<const Field*> present;
    reflection.ListFields(message, &present);
    const bool takes_any = present.empty() || Below(3) == 0;
    const Field& field = *(takes_any ? type.field(Below(type.field_count())) : Choose(present));

    const int size = field.is_repeated() ? reflection.FieldSize(message, &field) : 0;
    const int action = Below(8);
    if (action == 0 && size > 0) {
      reflection.SwapElements(&message, &field, Below(size), size - 1);
      if (Below(2) == 0) reflection.RemoveLast(&message, &field);
    } else if (action == 0) {
      reflection.ClearField(&message, &field);
    } else {
      Write(message, field, size == 0 || action < 3 ? kAppend : Below(size));
    }
  }

 private:
  static constexpr int kAppend = -1;

  int Below(size_t limit) { return static_cast<int>(random_() % limit); }

  template <typename List>
  const typename List::value_type& Choose(const List& list) {
    return list[Below(list.size())];
  }

  void Collect(Message& message) {
    messages_.push_back(&message);
    const auto& reflection = *message.GetReflection();
    std::vector<const Field*> fields;
    reflection.ListFields(message, &fields);
    for (const Field* field : fields) {
      const bool is_list = field->is_repeated();
      for (int i = 0; i < (is_list ? reflection.FieldSize(message, field) : 1); ++i) {
        if (field->cpp_type() == Field::CPPTYPE_MESSAGE) {
          Collect(is_list ? *reflection.MutableRepeatedMessage(&message, field, i)
                          : *reflection.MutableMessage(&message, field));
        } else if (field->cpp_type() == Field::CPPTYPE_STRING) {
          strings_.push_back(TextAt(message, *field, i));
        }
      }
    }
  }

  static std::string TextAt(const Message& message, const Field& field, int index) {
    if (!field.is_repeated()) return message.GetReflection()->GetString(message, &field);
    return index == kAppend ? ""
                            : message.GetReflection()->GetRepeatedString(message, &field, index);
  }

  // Names and handles must agree with others to get far, so half are copies.
  std::string NewText(std::string text, const Field& field) {
    if (Below(2) == 0) return Choose(strings_);
    const size_t size = text.size();
    text.resize(size + 16);
    text.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(text.data()), size, text.size()));
    if (field.type() == Field::TYPE_STRING) {
      for (char& letter : text) letter &= 0x7f;  // gRPC itself refuses what isn't UTF-8.
    }
    return text;
  }

  void WriteMessage(Message& message, const Field& field, int index) {
    std::vector<Message*> alike;
    for (Message* other : messages_) {
      if (other->GetDescriptor() == field.message_type()) alike.push_back(other);
    }
    // Copied first, since the write may destroy the original.
    std::unique_ptr<Message> copy;
    if (!alike.empty()) {
      copy.reset(alike[0]->New());
      copy->CopyFrom(*Choose(alike));
    }
    const auto& reflection = *message.GetReflection();
    Message* target = !field.is_repeated() ? reflection.MutableMessage(&message, &field)
                      : index == kAppend
                          ? reflection.AddMessage(&message, &field)
                          : reflection.MutableRepeatedMessage(&message, &field, index);
    if (copy != nullptr) target->CopyFrom(*copy);
  }

  void Write(Message& message, const Field& field, int index) {
    const auto& reflection = *message.GetReflection();
#define GW_WRITE(Type, value)                                           \
  (!field.is_repeated() ? reflection.Set##Type(&message, &field, value) \
   : index == kAppend   ? reflection.Add##Type(&message, &field, value) \
                        : reflection.SetRepeated##Type(&message, &field, index, value))
    switch (field.cpp_type()) {
      case Field::CPPTYPE_INT32: return GW_WRITE(Int32, static_cast<int32_t>(Choose(kIntegers)));
      case Field::CPPTYPE_INT64: return GW_WRITE(Int64, Choose(kIntegers));
      case Field::CPPTYPE_UINT32: return GW_WRITE(UInt32, Choose(kIntegers));
      case Field::CPPTYPE_UINT64: return GW_WRITE(UInt64, Choose(kIntegers));
      case Field::CPPTYPE_DOUBLE: return GW_WRITE(Double, Choose(kReals));
      case Field::CPPTYPE_FLOAT: return GW_WRITE(Float, static_cast<float>(Choose(kReals)));
      case Field::CPPTYPE_BOOL: return GW_WRITE(Bool, Below(2) == 0);
      case Field::CPPTYPE_ENUM:
        return GW_WRITE(EnumValue, Below(field.enum_type()->value_count() + 2) - 1);
      case Field::CPPTYPE_STRING:
        return GW_WRITE(String, NewText(TextAt(message, field, index), field));
      case Field::CPPTYPE_MESSAGE: return WriteMessage(message, field, index);
    }
#undef GW_WRITE
  }

  std::minstd_rand& random_;
  std::vector<Message*> messages_;
  std::vector<std::string> strings_ = {""};
};

}  // namespace

void Mutate(Message& root, unsigned seed) {
  std::minstd_rand random(seed);
  for (bool goes_on = true; goes_on; goes_on = random() % 3 == 0) {
    Mutator(root, random).ChangeOneField();
  }
}

size_t Replace(const std::string& bytes, uint8_t* data, size_t size, size_t max_size) {
  if (bytes.size() > max_size) return size;
  std::copy(bytes.begin(), bytes.end(), data);
  return bytes.size();
}

}  // namespace gradwire::fuzz
