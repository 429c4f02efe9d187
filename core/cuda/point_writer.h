#pragma once

#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/types/span.h"
#include "core/cuda/source_writer.h"
#include "core/cuda/strategy.h"

namespace gradwire::cuda {

// Adjacent columns that a thread works on. The default is none, for what doesn't vary by column.
struct Pack {
  std::string suffix;  // Sets its variables apart from those of other packs.
  int lanes = 1;
  std::vector<bool> is_defined;  // By instruction, among those that vary by column.
};

// Writes the statements for single points of a kernel: coordinates, loads, arithmetic and stores.
// The loops around them are the caller's. Offsets have the type `I`, which the caller declares.
class PointWriter {
 public:
  PointWriter(const Kernel& kernel, const Strategy& strategy, SourceWriter& source);

  // Each unravels the row or first column in `variable`, ahead of any instruction that varies so.
  void EnterRow(absl::string_view variable);
  Pack EnterPack(absl::string_view variable, std::string suffix, int lanes);

  // Defines `roots` and what they need, unless that is done. Row reductions must be declared.
  void Define(absl::Span<const int> roots, Pack& pack);
  // Likewise, all the instructions of `sweep` that vary in just this way.
  void DefineAll(Varies varies, int sweep, Pack& pack);
  // Takes a row reduction as defined, by a variable of its name.
  void Declare(int instruction) { is_defined_[instruction] = true; }
  std::string Name(int instruction, const Pack& pack = {}, int lane = 0) const;

  // Of a store, an accumulation or a scatter, whose value is defined.
  void Write(int sink, const Pack& pack);

 private:
  // An access, as the names of its parameters.
  struct Address {
    std::string start;                 // A pointer, or a position's offset.
    std::vector<std::string> strides;  // Empty where zero.
    std::string index_stride;
    bool is_aligned = false;  // Whether a whole pack is one aligned access.
  };

  Address AddressOf(const Access& access, std::string start, int64_t index_stride);
  std::string At(const Address& address, const Pack& pack, int lane, int index) const;
  void Unravel(absl::string_view variable, int first_dim, int end_dim, absl::string_view suffix);
  void DefineOne(int i, const Pack& pack);
  std::string Expression(int i, const Pack& pack, int lane) const;

  const Kernel& kernel_;
  const Strategy& strategy_;
  SourceWriter& source_;
  std::vector<std::string> sizes_;  // By dim.
  std::vector<Address> reads_;      // By instruction. A constant's or check's start is its extra.
  std::vector<Address> writes_;     // By sink.
  std::vector<bool> is_defined_;    // Among those that don't vary by column.
  // Accesses with equal strides share parameters, so that their offsets are computed once.
  absl::flat_hash_map<Dims, std::vector<std::string>> strides_;
};

}  // namespace gradwire::cuda
