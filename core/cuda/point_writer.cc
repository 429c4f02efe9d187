#include "core/cuda/point_writer.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "core/base/math.h"

namespace gradwire::cuda {
namespace {

using Kind = Instruction::Kind;

std::string Narrowed(DType dtype, absl::string_view value) {
  return absl::StrCat("Narrow<", StoredType(dtype), ">::from(", value, ")");
}

std::string PackType(DType dtype, const Pack& pack) {
  return absl::StrCat("Pack<", StoredType(dtype), ", ", pack.lanes, ">");
}

// What goes before a pointer in parentheses, to load from it.
absl::string_view Loader(const Strategy& strategy) {
  return strategy.is_member ? "read_only" : "*";
}

}  // namespace

PointWriter::PointWriter(const Kernel& kernel, const Strategy& strategy, SourceWriter& source)
    : kernel_(kernel),
      strategy_(strategy),
      source_(source),
      is_defined_(kernel.instructions.size()) {
  const absl::string_view offset_type = strategy.is_wide ? "i64" : "int";
  for (int dim = 0; dim < Count(kernel.dims); ++dim) {
    const bool is_outermost = dim == 0 || dim == kernel.row_rank;
    sizes_.push_back(is_outermost ? "" : source.Number(offset_type, kernel.dims[dim]));
  }
  const auto pointer = [&](absl::string_view qualifier, DType dtype, const Access& access) {
    return source.AddParameter(absl::StrCat(qualifier, StoredType(dtype), "* __restrict__"),
                               {access.buffer, access.offset * SizeBytes(dtype)});
  };
  for (const Instruction& each : kernel.instructions) {
    std::string start;
    if (each.kind == Kind::kConstant) {
      start = source.Constant(each.dtype, each.scalar);
    } else if (each.kind == Kind::kPosition) {
      start = source.Constant(DType::kInt64, Scalar::OfInteger(each.access.offset));
    } else if (each.access.buffer >= 0) {
      start = pointer("const ", each.dtype, each.access);
    } else if (each.elementwise == Elementwise::kCheckIndex) {
      start = source.Number("int", each.site);
      absl::StrAppend(&start, ", ", source.AddParameter("Fault*", {Parameter::kFault}));
    }
    reads_.push_back(AddressOf(each.access, std::move(start), each.index_stride));
  }
  for (const Sink& sink : kernel.sinks) {
    const DType dtype = kernel.instructions[sink.value].dtype;
    writes_.push_back(
        sink.kind > Sink::Kind::kScatter
            ? Address{}
            : AddressOf(sink.access, pointer("", dtype, sink.access), sink.index_stride));
  }
}

PointWriter::Address PointWriter::AddressOf(const Access& access, std::string start,
                                            int64_t index_stride) {
  const auto [strides, is_new] = strides_.try_emplace(access.strides);
  for (int dim = 0; is_new && dim < Count(access.strides); ++dim) {
    const int64_t stride = access.strides[dim];
    strides->second.push_back(stride == 0 ? ""
                              : stride == 1
                                  ? "1"
                                  : source_.Number(strategy_.is_wide ? "i64" : "int", stride));
  }
  const auto keeps_alignment = [&](int64_t step) { return step % strategy_.lanes == 0; };
  return {
      .start = std::move(start),
      .strides = strides->second,
      .index_stride = index_stride == 0 ? "0" : source_.Number("i64", index_stride),
      .is_aligned = access.buffer >= 0 && strategy_.lanes > 1 && access.strides.back() == 1 &&
                    keeps_alignment(access.offset) && keeps_alignment(index_stride) &&
                    std::all_of(access.strides.begin(), access.strides.end() - 1, keeps_alignment)};
}

std::string PointWriter::At(const Address& address, const Pack& pack, int lane, int index) const {
  std::vector<std::string> terms;
  const int rank = Count(address.strides);
  for (int dim = 0; dim < rank; ++dim) {
    if (address.strides[dim].empty()) continue;
    std::string coordinate = absl::StrCat("x", dim, dim < kernel_.row_rank ? "" : pack.suffix);
    if (dim == rank - 1 && lane > 0) coordinate = absl::StrCat("(", coordinate, " + ", lane, ")");
    terms.push_back(absl::StrCat(coordinate, " * ", address.strides[dim]));
  }
  std::string at = address.start;
  if (!terms.empty()) absl::StrAppend(&at, " + (", absl::StrJoin(terms, " + "), ")");
  if (index >= 0) absl::StrAppend(&at, " + ", Name(index, pack, lane), " * ", address.index_stride);
  return at;
}

void PointWriter::Unravel(absl::string_view variable, int first_dim, int end_dim,
                          absl::string_view suffix) {
  // Unsigned division is the faster kind.
  std::string rest = absl::StrCat("bits_of(", variable, ")");
  for (int dim = end_dim - 1; dim >= first_dim; --dim) {
    if (dim == first_dim) {
      source_.Line("const I x", dim, suffix, " = ", rest, ";");
    } else {
      source_.Line("const I x", dim, suffix, " = ", rest, " % ", sizes_[dim], ";");
      absl::StrAppend(&rest, " / ", sizes_[dim]);
    }
  }
}

void PointWriter::EnterRow(absl::string_view variable) {
  Unravel(variable, 0, kernel_.row_rank, "");
}

Pack PointWriter::EnterPack(absl::string_view variable, std::string suffix, int lanes) {
  Unravel(variable, kernel_.row_rank, Count(kernel_.dims), suffix);
  return {std::move(suffix), lanes, std::vector<bool>(kernel_.instructions.size())};
}

std::string PointWriter::Name(int instruction, const Pack& pack, int lane) const {
  if (!VariesByColumn(kernel_.instructions[instruction].varies)) {
    return absl::StrCat("v", instruction);
  }
  return absl::StrCat("v", instruction, pack.suffix, lane);
}

void PointWriter::Define(absl::Span<const int> roots, Pack& pack) {
  const int count = Count(kernel_.instructions);
  std::vector<bool> is_needed(count);
  for (const int root : roots) is_needed[root] = true;
  for (int i = count - 1; i >= 0; --i) {
    if (!is_needed[i]) continue;
    auto is_defined =
        VariesByColumn(kernel_.instructions[i].varies) ? pack.is_defined[i] : is_defined_[i];
    is_needed[i] = !is_defined;
    is_defined = true;
    if (!is_needed[i]) continue;
    for (const int operand : kernel_.instructions[i].operands) is_needed[operand] = true;
  }
  for (int i = 0; i < count; ++i) {
    if (is_needed[i]) DefineOne(i, pack);
  }
}

void PointWriter::DefineAll(Varies varies, int sweep, Pack& pack) {
  std::vector<int> roots;
  for (int i = 0; i < Count(kernel_.instructions); ++i) {
    const Instruction& each = kernel_.instructions[i];
    if (each.varies == varies && each.sweep == sweep) roots.push_back(i);
  }
  Define(roots, pack);
}

void PointWriter::DefineOne(int i, const Pack& pack) {
  const Instruction& each = kernel_.instructions[i];
  const int lanes = VariesByColumn(each.varies) ? pack.lanes : 1;
  const int index = each.kind == Kind::kGather ? each.operands[0] : -1;
  const bool is_packed = lanes > 1 && reads_[i].is_aligned &&
                         (index < 0 || !VariesByColumn(kernel_.instructions[index].varies));
  const std::string packed = absl::StrCat("in", i, pack.suffix);
  if (is_packed) {
    source_.Line("const auto ", packed, " = ", Loader(strategy_), "((const ",
                 PackType(each.dtype, pack), "*)(", At(reads_[i], pack, 0, index), "));");
  }
  for (int lane = 0; lane < lanes; ++lane) {
    source_.Line("const ", HeldType(each.dtype), " ", Name(i, pack, lane), " = ",
                 is_packed ? absl::StrCat("widen(", packed, ".lane[", lane, "])")
                           : Expression(i, pack, lane),
                 ";");
  }
}

std::string PointWriter::Expression(int i, const Pack& pack, int lane) const {
  const Instruction& each = kernel_.instructions[i];
  if (each.kind != Kind::kElementwise) {
    const std::string at = At(reads_[i], pack, lane, each.operands.empty() ? -1 : each.operands[0]);
    return each.access.buffer >= 0 ? absl::StrCat("widen(", Loader(strategy_), "(", at, "))") : at;
  }
  std::vector<std::string> operands;
  for (const int operand : each.operands) operands.push_back(Name(operand, pack, lane));
  std::string function = absl::StrCat("op_", InfoOf(each.elementwise).name);
  switch (each.elementwise) {
    case Elementwise::kCopy: return operands[0];
    case Elementwise::kCast: return absl::StrCat("widen(", Narrowed(each.dtype, operands[0]), ")");
    case Elementwise::kCheckIndex: operands.push_back(reads_[i].start); break;
    case Elementwise::kUniform: absl::StrAppend(&function, "<", HeldType(each.dtype), ">"); break;
    default: break;
  }
  if (strategy_.outlines_long_functions && IsLongFunction(each)) {
    function = absl::StrCat("outlined<op_", InfoOf(each.elementwise).name, "<",
                            HeldType(each.dtype), ">>");
  }
  return absl::StrCat(function, "(", absl::StrJoin(operands, ", "), ")");
}

void PointWriter::Write(int sink, const Pack& pack) {
  const Sink& each = kernel_.sinks[sink];
  const Address& address = writes_[sink];
  const DType dtype = kernel_.instructions[each.value].dtype;
  const auto new_value = [&](int lane, absl::string_view old) {
    const std::string value = Name(each.value, pack, lane);
    return each.kind == Sink::Kind::kStore ? Narrowed(dtype, value)
                                           : absl::StrCat("op_add(", old, ", ", value, ")");
  };

  if (pack.lanes > 1 && address.is_aligned) {
    const std::string out = absl::StrCat("out", sink, pack.suffix);
    const std::string target =
        absl::StrCat("*(", PackType(dtype, pack), "*)(", At(address, pack, 0, -1), ")");
    source_.Line(PackType(dtype, pack), " ", out,
                 each.kind == Sink::Kind::kStore ? "" : " = " + target, ";");
    for (int lane = 0; lane < pack.lanes; ++lane) {
      const std::string element = absl::StrCat(out, ".lane[", lane, "]");
      source_.Line(element, " = ", new_value(lane, element), ";");
    }
    source_.Line(target, " = ", out, ";");
    return;
  }
  for (int lane = 0; lane < pack.lanes; ++lane) {
    const std::string at = At(address, pack, lane, each.index);
    if (each.kind == Sink::Kind::kScatter && !strategy_.is_serial) {
      source_.Line("scatter(", CombinerType(each.combiner), "{}, ", at, ", ",
                   Name(each.value, pack, lane), ");");
    } else {
      const std::string element = absl::StrCat("*(", at, ")");
      source_.Line(element, " = ", new_value(lane, element), ";");
    }
  }
}

}  // namespace gradwire::cuda
