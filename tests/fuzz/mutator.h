#pragma once

#include <google/protobuf/message.h>

#include <cstddef>
#include <cstdint>
#include <string>

// libFuzzer's own changes to bytes. Returns the new size.
extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace gradwire::fuzz {

// Changes a few fields anywhere in the message. Changing its bytes would mostly break the parse.
void Mutate(google::protobuf::Message& root, unsigned seed);

// Puts `bytes` in libFuzzer's buffer if they fit, and returns the size of what is there.
size_t Replace(const std::string& bytes, uint8_t* data, size_t size, size_t max_size);

}  // namespace gradwire::fuzz
